"""A notebook in JupyterLab with Hive's panel beside it, as a user works them."""

import nbformat
from playwright.sync_api import expect

CURRENT = "window.jupyterapp.shell.currentWidget"
KERNEL = f"{CURRENT}?.sessionContext?.session?.kernel"


class Notebook:
    def __init__(self, lab, folder, server):
        self.lab, self.page, self.server, self.folder = lab, lab.page, server, folder
        self.panel = self.page.locator("#hive-panel")
        self.spend = self.page.locator(".hivelab-spend")
        self.cells = self.page.locator(".jp-NotebookPanel:not(.lm-mod-hidden) .jp-Cell")
        folder.mkdir()
        settings = {
            "HOME": str(folder / "hive-home"),
            "MODEL": "custom:scripted",
            "BASE_URL": server.url,
            "PRICES": '{"custom:scripted": [1, 2]}',
        }
        # The kernels share a server, and so an environment. IPython runs this as each one starts.
        startup = lab.home / ".ipython/profile_default/startup"
        startup.mkdir(parents=True, exist_ok=True)
        variables = {f"HIVE_{name}": value for name, value in settings.items()}
        (startup / "hive.py").write_text(f"__import__('os').environ.update({variables!r})")

    def open(self, *sources, name="test.ipynb"):
        metadata = {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}}
        cells = [nbformat.v4.new_code_cell(source) for source in sources]
        nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=metadata), self.folder / name)
        if self.page.url == "about:blank":
            self.lab.show(f"{self.folder.name}/{name}")
        self.switch_to(name)
        self.page.wait_for_function(f"() => {KERNEL}?.status === 'idle'")

    def switch_to(self, name):
        path = f"{self.folder.name}/{name}"
        self.lab.command("docmanager:open", path=path)
        self.page.wait_for_function(f"path => {CURRENT}?.context?.path === path", arg=path)

    def reload(self):
        self.lab.save()
        self.page.reload()
        self.page.wait_for_function(f"() => window.jupyterapp && {KERNEL}")

    def restart(self):
        self.page.evaluate(f"() => {CURRENT}.sessionContext.restartKernel()")

    def select(self, index):
        self.page.evaluate(f"index => {{ {CURRENT}.content.activeCellIndex = index }}", index)

    def run(self, index):
        self.select(index)
        self.lab.command("notebook:run-cell")

    def output(self, index):
        return self.cells.nth(index).locator(".jp-OutputArea")

    def sources(self):
        return self.page.evaluate(f"() => {CURRENT}.content.widgets.map(cell => cell.model.sharedModel.getSource())")

    def tab(self, name):
        self.lab.command("hive:open-panel")
        self.panel.get_by_role("tab", name=name).click()
        return self.panel.get_by_role("tabpanel", name=name)

    def say(self, prompt):
        box = self.tab("Chat").get_by_label("Message to Hive")
        box.fill(prompt)
        expect(button(self.panel, "Send")).to_be_enabled()
        box.press("Enter")
        expect(box).to_have_value("")

    def tool(self, title):
        return self.page.locator(".jp-NotebookPanel:not(.lm-mod-hidden) .jp-NotebookPanel-toolbar").get_by_title(title)

    def confirm(self):
        button(self.page.locator(".jp-Dialog"), "Delete").click()

    def close(self):
        self.page.evaluate(
            """async () => {
                const app = window.jupyterapp;
                for (const widget of [...app.shell.widgets("main")]) if (widget.sessionContext) widget.dispose();
                app.shell.collapseRight();
                await app.serviceManager.sessions.shutdownAll();
            }"""
        )


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)
