import type { JupyterFrontEnd } from "@jupyterlab/application";
import { type INotebookTracker, NotebookActions } from "@jupyterlab/notebook";
import { insertPrompt, tracebackOf } from "./cells";
import { explainIcon, fixIcon, hiveIcon, newCellIcon } from "./icons";
import type { Link } from "./link";
import type { Model, Tab } from "./model";

export const COMMANDS = {
  open: "hive:open-panel",
  newCell: "hive:new-cell",
  explain: "hive:explain-cell",
  fix: "hive:fix-error",
};

export function addCommands(
  { commands }: JupyterFrontEnd,
  notebooks: INotebookTracker,
  model: Model,
  open: (tab?: Tab) => void,
): void {
  function askInChat(ask: (link: Link) => Promise<unknown>): Promise<unknown> | undefined {
    const { link } = model;
    open("Chat");
    return link?.attempt(() => link.load().then(() => ask(link)));
  }

  commands.addCommand(COMMANDS.open, {
    label: "Show Hive Panel",
    icon: hiveIcon,
    execute: () => open(),
  });
  commands.addCommand(COMMANDS.newCell, {
    label: "New Hive Cell",
    caption: "Insert a Hive cell below",
    icon: newCellIcon,
    isEnabled: () => notebooks.currentWidget !== null,
    execute: () => notebooks.currentWidget && insertPrompt(notebooks.currentWidget),
  });
  commands.addCommand(COMMANDS.explain, {
    label: "Explain This Cell with Hive",
    caption: "Explain this cell with Hive",
    icon: explainIcon,
    isEnabled: () => notebooks.activeCell?.model.type === "code",
    execute: () => {
      const source = notebooks.activeCell?.model.sharedModel.getSource() ?? "";
      return askInChat((link) => link.request("explain", { source }));
    },
  });
  commands.addCommand(COMMANDS.fix, {
    label: "Fix This Error with Hive",
    caption: "Fix this cell's error with Hive",
    icon: fixIcon,
    isEnabled: () => tracebackOf(notebooks.activeCell) !== "",
    execute: () => {
      const cell = notebooks.activeCell;
      const traceback = tracebackOf(cell);
      if (!cell || !traceback) return;
      const failure = { source: cell.model.sharedModel.getSource(), traceback, cell_id: cell.model.id };
      return askInChat((link) => link.request("fix", failure));
    },
  });

  const update = () => {
    for (const id of [COMMANDS.newCell, COMMANDS.explain, COMMANDS.fix]) commands.notifyCommandChanged(id);
  };
  notebooks.currentChanged.connect(update);
  notebooks.activeCellChanged.connect(update);
  NotebookActions.executed.connect(update);
}
