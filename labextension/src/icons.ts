import { LabIcon } from "@jupyterlab/ui-components";

function icon(name: string, path: string): LabIcon {
  const shape = `<path class="jp-icon3 jp-icon-selectable" fill="#616161" fill-rule="evenodd" d="${path}"/>`;
  const svgstr = `<svg xmlns="http://www.w3.org/2000/svg" width="16" viewBox="0 0 24 24">${shape}</svg>`;
  return new LabIcon({ name: `hive-nb:${name}`, svgstr });
}

const cell = (x: number, y: number) => `M${x} ${y}l4.6 2.65v5.3l-4.6 2.65-4.6-2.65v-5.3z`;
const OUTLINE = "M12 1l9.5 5.5v11L12 23l-9.5-5.5v-11zM12 3.3L4.5 7.65v8.7L12 20.7l7.5-4.35v-8.7z";

export const hiveIcon = icon("hive", cell(12, 2) + cell(6.6, 11.4) + cell(17.4, 11.4));
export const newCellIcon = icon("new-cell", `${OUTLINE}M11 7.5h2V11h3.5v2H13v3.5h-2V13H7.5v-2H11z`);
export const explainIcon = icon("explain", `${OUTLINE}M11 7h2v2h-2zM11 10.5h2V17h-2z`);
export const fixIcon = icon("fix", `${OUTLINE}M7 12.4L8.4 11l2.3 2.3 4.9-4.9L17 9.8l-6.3 6.3z`);
