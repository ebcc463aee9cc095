// Highlights a `%%hive` cell as Markdown, in place of the kernel's language.

import { type Language, language } from "@codemirror/language";
import { Compartment, type EditorState, type Extension, Prec } from "@codemirror/state";
import { Decoration, EditorView, ViewPlugin } from "@codemirror/view";

const MAGIC_LINE = /^\s*%%hive(_nb)?(?=\s|$).*/;
const MENTION = /(?<![\w@])@[\p{L}_][\p{L}\p{N}_]*/gu;
const LONGEST_MARKED = 20_000;
const magicMark = Decoration.mark({ class: "hivelab-magic-line" });
const mentionMark = Decoration.mark({ class: "hivelab-mention" });

const isPrompt = (state: EditorState) => MAGIC_LINE.test(state.sliceDoc(0, 100));

const marks = EditorView.decorations.compute(["doc"], (state) => {
  const text = state.sliceDoc(0, LONGEST_MARKED);
  const magic = text.match(MAGIC_LINE)?.[0].length ?? 0;
  const mentions = [...text.matchAll(MENTION)].map(({ 0: name, index }) =>
    mentionMark.range(index, index + name.length),
  );
  return Decoration.set(magic ? [magicMark.range(0, magic), ...mentions] : [], true);
});

export function promptHighlighting(markdown: () => Promise<Language | undefined>): Extension {
  const mode = new Compartment();
  return [
    mode.of([]),
    ViewPlugin.define((view) => {
      let wasPrompt = false;
      let isGone = false;

      async function follow(): Promise<void> {
        if (isPrompt(view.state) === wasPrompt) return;
        wasPrompt = !wasPrompt;
        // Waiting also lets the editor finish the update that it is in.
        const prose = await markdown();
        if (isGone || !prose) return;
        // An editor uses the first of its languages.
        const prompt = [Prec.highest(language.of(prose)), prose.extension, marks, EditorView.lineWrapping];
        view.dispatch({ effects: mode.reconfigure(wasPrompt ? prompt : []) });
      }

      void follow();
      return {
        update: ({ docChanged }) => docChanged && void follow(),
        destroy: () => {
          isGone = true;
        },
      };
    }),
  ];
}
