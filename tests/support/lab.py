"""Real JupyterLab on loopback, in Chromium."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager

import nbformat
from playwright.sync_api import expect, sync_playwright

from tests.support.scripted import wait_until

TOKEN = "dummy-token"
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
# A page that missed the kernel's first status shows none until it sends something.
IS_IDLE = """() => {
    const kernel = window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel;
    if (kernel?.connectionStatus === "connected" && kernel.status !== "idle") {
        kernel.requestKernelInfo().catch(() => {});
    }
    return kernel?.status === "idle";
}"""
expect.set_options(timeout=45_000)


class Lab:
    def __init__(self, page, address, folder):
        self.page, self._address, self._folder = page, address, folder

    def open(self, *sources, name="test.ipynb"):
        """Write a notebook, open it and wait for its kernel."""
        self.write(name, *sources)
        self.show(name)

    def write(self, name, *sources):
        metadata = {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}}
        cells = [nbformat.v4.new_code_cell(source) for source in sources]
        nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=metadata), self._folder / name)

    def show(self, name):
        self.page.goto(f"{self._address}doc/tree/{name}?token={TOKEN}&reset")
        self.page.wait_for_function(IS_IDLE, polling=250)

    def show_in_notebook_7(self, name):
        self.page.goto(f"{self._address}notebooks/{name}?token={TOKEN}")
        self.page.wait_for_function(IS_IDLE, polling=250)

    def shut_down_kernels(self):
        self.page.evaluate("() => window.jupyterapp?.serviceManager.sessions.shutdownAll()")

    def command(self, name, **arguments):
        self.page.evaluate("([name, args]) => { window.jupyterapp.commands.execute(name, args) }", [name, arguments])

    def run_all(self):
        self.command("notebook:run-all-cells")

    def output(self, index):
        return self.page.locator(".jp-Notebook .jp-Cell").nth(index).locator(".jp-OutputArea")

    def save(self):
        self.page.evaluate("() => window.jupyterapp.shell.currentWidget.context.save()")


@contextmanager
def jupyter_lab(folder, home, chromium):
    runtime = home / "runtime"
    inherited = {name: value for name, value in os.environ.items() if name.startswith("HIVE_") or name == "PATH"}
    options = {
        "ServerApp.ip": "127.0.0.1",
        "ServerApp.port": 0,
        "ServerApp.allow_root": True,
        "IdentityProvider.token": TOKEN,
        "LabApp.expose_app_in_browser": True,
        "JupyterNotebookApp.expose_app_in_browser": True,
        "LabApp.news_url": None,
        "LabApp.check_for_updates_class": "jupyterlab.NeverCheckForUpdate",
        "LabApp.extension_manager": "readonly",
    }
    settings = home / ".jupyter/lab/user-settings/@jupyterlab/apputils-extension"
    settings.mkdir(parents=True)
    (settings / "notification.jupyterlab-settings").write_text('{"fetchNews": "false", "checkForUpdates": false}')
    server = subprocess.Popen(
        [sys.executable, "-m", "jupyterlab", "--no-browser", *(f"--{k}={v}" for k, v in options.items())],
        cwd=folder,
        env=inherited | {"HOME": str(home), "JUPYTER_RUNTIME_DIR": str(runtime)},
    )
    try:
        wait_until(lambda: any(path.stat().st_size for path in runtime.glob("jpserver-*.json")), 60)
        address = json.loads(next(runtime.glob("jpserver-*.json")).read_text())["url"]
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=chromium, args=OFFLINE)
            page = browser.new_page(viewport={"width": 1100, "height": 800})
            page.set_default_timeout(60_000)
            yield Lab(page, address, folder)
    finally:
        server.terminate()
        server.wait(30)


def find_chromium():
    return next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
