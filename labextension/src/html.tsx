// The one place where HTML from the kernel enters the page.

import type { IRenderMime } from "@jupyterlab/rendermime";
import * as React from "react";

export const Sanitizer = React.createContext<IRenderMime.ISanitizer | null>(null);

export function Html({ html }: { html: string }) {
  const sanitizer = React.useContext(Sanitizer);
  const box = React.useRef<HTMLDivElement>(null);
  React.useLayoutEffect(() => {
    if (!box.current || !sanitizer) return;
    const template = document.createElement("template");
    template.innerHTML = sanitizer.sanitize(html);
    for (const link of template.content.querySelectorAll("a")) {
      Object.assign(link, { target: "_blank", rel: "noopener noreferrer" });
    }
    patch(box.current, template.content);
  }, [html, sanitizer]);
  return <div ref={box} className="hivelab-html jp-RenderedHTMLCommon" />;
}

/** Changes only what differs, so that a live run keeps the user's selection, scrolling and open folds. */
function patch(shown: Node, wanted: Node): void {
  const [old, next] = [[...shown.childNodes], [...wanted.childNodes]];
  for (const extra of old.slice(next.length)) extra.remove();
  next.forEach((node, index) => {
    const current = old[index];
    if (!current) shown.appendChild(node);
    else if (current.isEqualNode(node)) return;
    else if (node instanceof Element && tagOf(current) === tagOf(node)) patch(current, node);
    else current.replaceWith(node);
  });
}

function tagOf(node: Node): string {
  if (!(node instanceof Element)) return "";
  const attributes = [...node.attributes].filter(({ name }) => name !== "open");
  return JSON.stringify([node.tagName, attributes.map(({ name, value }) => [name, value])]);
}
