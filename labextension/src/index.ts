import { ILayoutRestorer, type JupyterFrontEndPlugin } from "@jupyterlab/application";
import { ICommandPalette, ISanitizer } from "@jupyterlab/apputils";
import { EditorExtensionRegistry, IEditorExtensionRegistry, IEditorLanguageRegistry } from "@jupyterlab/codemirror";
import { INotebookTracker } from "@jupyterlab/notebook";
import type { IRenderMime } from "@jupyterlab/rendermime";
import { IStatusBar } from "@jupyterlab/statusbar";
import { addCommands, COMMANDS } from "./commands";
import { promptHighlighting } from "./highlight";
import { Model, type Tab } from "./model";
import { SidePanel } from "./panel";
import { spendItem } from "./spend";
import frameStyle from "./style/frame.css";
import outsideStyle from "./style/outside.css";
import recordsStyle from "./style/records.css";
import runsStyle from "./style/runs.css";

const style = [frameStyle, runsStyle, recordsStyle, outsideStyle].join("\n");
document.head.append(Object.assign(document.createElement("style"), { textContent: style }));

const panel: JupyterFrontEndPlugin<void> = {
  id: "hive-nb:plugin",
  description: "Hive's side panel, commands and status bar item.",
  autoStart: true,
  requires: [INotebookTracker, ISanitizer],
  optional: [ICommandPalette, IStatusBar, ILayoutRestorer],
  activate(
    app,
    notebooks: INotebookTracker,
    sanitizer: IRenderMime.ISanitizer,
    palette: ICommandPalette | null,
    statusBar: IStatusBar | null,
    restorer: ILayoutRestorer | null,
  ) {
    const model = new Model(notebooks);
    const side = new SidePanel(model, sanitizer);
    app.shell.add(side, "right", { rank: 50 });
    restorer?.add(side, side.id);

    function open(tab?: Tab): void {
      if (tab) model.show(tab);
      app.shell.activateById(side.id);
    }

    addCommands(app, notebooks, model, open);
    for (const command of Object.values(COMMANDS)) palette?.addItem({ command, category: "Hive" });
    statusBar?.registerStatusItem("hive-nb:spend", spendItem({ model, open }));
  },
};

const highlighting: JupyterFrontEndPlugin<void> = {
  id: "hive-nb:highlighting",
  description: "Highlights the prompt in a %%hive cell as Markdown.",
  autoStart: true,
  requires: [IEditorExtensionRegistry, IEditorLanguageRegistry],
  activate(_, extensions: IEditorExtensionRegistry, languages: IEditorLanguageRegistry) {
    const markdown = async () => (await languages.getLanguage("markdown"))?.support?.language;
    extensions.addExtension({
      name: "hive-nb:highlighting",
      factory: ({ inline }) =>
        inline ? EditorExtensionRegistry.createImmutableExtension(promptHighlighting(markdown)) : null,
    });
  },
};

export default [panel, highlighting];
