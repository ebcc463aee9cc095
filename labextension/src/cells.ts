// Reads and changes a notebook's cells.

import type { Cell, CodeCellModel } from "@jupyterlab/cells";
import type { IError } from "@jupyterlab/nbformat";
import { NotebookActions, type NotebookPanel } from "@jupyterlab/notebook";
import type { Fix } from "./protocol";

const LOAD = "%load_ext hive_nb";

export function insertCode({ content }: NotebookPanel, source: string): void {
  const active = content.activeCell?.model;
  if (active?.type !== "code" || active.sharedModel.getSource()) {
    const index = content.activeCellIndex + 1;
    content.model?.sharedModel.insertCell(index, { cell_type: "code", source, metadata: { trusted: true } });
    content.activeCellIndex = index;
    content.deselectAll();
  } else active.sharedModel.setSource(source);
}

/** With a cell that loads Hive before it, if the notebook has none, so that it still runs after a restart. */
export async function insertPrompt(notebook: NotebookPanel): Promise<void> {
  const { content } = notebook;
  if (!content.widgets.some((cell) => cell.model.sharedModel.getSource().includes(LOAD))) {
    insertCode(notebook, LOAD);
    void NotebookActions.run(content, notebook.sessionContext);
  }
  insertCode(notebook, "%%hive\n");
  const cell = content.activeCell;
  await content.scrollToItem(content.activeCellIndex);
  await cell?.ready;
  content.mode = "edit";
  cell?.editor?.setCursorPosition({ line: 1, column: 0 });
  cell?.editor?.focus();
}

/** Empty unless the cell's own code raised an error. */
export function tracebackOf(cell: Cell | null | undefined): string {
  if (cell?.model.type !== "code") return "";
  const { outputs } = cell.model as CodeCellModel;
  for (let index = outputs.length - 1; index >= 0; index--) {
    if (outputs.get(index).type !== "error") continue;
    const { ename, evalue, traceback } = outputs.get(index).toJSON() as IError;
    if (ename !== "HiveError" && ename !== "KeyboardInterrupt") return traceback.join("\n") || `${ename}: ${evalue}`;
  }
  return "";
}

export function applyFix({ content }: NotebookPanel, fix: Fix): void {
  const index = content.widgets.findIndex((cell) => cell.model.id === fix.cell);
  const cell = content.widgets[index]?.model;
  if (cell?.sharedModel.getSource() !== fix.before) {
    throw new Error("That cell has been changed or deleted since, so it was left alone. Ask for the fix again.");
  }
  if (content.model?.readOnly || cell.getMetadata("editable") === false) throw new Error("That cell is read-only.");
  cell.sharedModel.setSource(fix.after);
  content.activeCellIndex = index;
  void content.scrollToItem(index);
}
