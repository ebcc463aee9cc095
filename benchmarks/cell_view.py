"""How smooth the cell view stays under a large team and a long stream, in real JupyterLab and Chromium.

    python -m benchmarks.cell_view

The model is the tests' scripted server. Each case also runs with --quiet, which draws nothing live.
"""

import os
import tempfile
from pathlib import Path

from playwright.sync_api import expect

from tests.support.lab import find_chromium, jupyter_lab
from tests.support.scripted import Say, ScriptedServer, delegate

PARAGRAPH = "Revenue **fell** by $5 in `March`, " + "and so on " * 31 + "again.\n\n"  # 100 words, sent one by one.
WATCH = """() => {
    window.gaps = [];
    let last = performance.now();
    const tick = (now) => { window.gaps.push(now - last); last = now; window.frame = requestAnimationFrame(tick) };
    cancelAnimationFrame(window.frame);
    window.frame = requestAnimationFrame(tick);
}"""
TIMED = """
import time
started = time.perf_counter(), time.process_time()
%hive --fresh --budget 100 --session {name} {flags} go
print(f"took {{time.perf_counter() - started[0]:.1f}} s, kernel CPU {{time.process_time() - started[1]:.1f}} s")
"""


def team(server):
    server.script(delegate(*(f"task {n}" for n in range(256))))
    server.script(*[Say(PARAGRAPH, pause=0.05)] * 256, "Done.")


def stream(server):
    server.script(Say(PARAGRAPH.replace("\n\n", "\n\n ") * 1000, pause=0.0001))


def main():
    with tempfile.TemporaryDirectory() as scratch, ScriptedServer() as server:
        folder = Path(scratch)
        os.environ.update(HIVE_HOME=f"{folder}/hive", HIVE_MODEL="custom:scripted", HIVE_BASE_URL=server.url)
        os.environ.update(HIVE_PRICES='{"custom:scripted": [1, 2]}', HIVE_MAX_WORKERS="256")
        with jupyter_lab(folder, folder / "home", find_chromium()) as lab:
            for case, flags in ((team, ""), (team, "--quiet"), (stream, ""), (stream, "--quiet")):
                name = case.__name__ + flags.strip("-")
                server.script("Warm.")
                case(server)
                lab.open(
                    "%load_ext hive_nb\n%hive --fresh hello", TIMED.format(name=name, flags=flags), name=f"{name}.ipynb"
                )
                lab.command("notebook:run-cell-and-select-next")
                expect(lab.output(0).locator(".hive-run")).to_be_visible()
                lab.page.evaluate(WATCH)
                lab.command("notebook:run-cell")
                # A locator would search the whole page again and again, and be measured too.
                lab.page.wait_for_function("document.querySelector('[data-mime-type$=stdout]')", polling=500, timeout=0)
                gaps = sorted(lab.page.evaluate("window.gaps"))
                took = lab.output(1).locator("[data-mime-type$=stdout]").inner_text().strip()
                lab.save()
                frames = ", ".join(f"{gaps[int(share * (len(gaps) - 1))]:.0f}" for share in (0.5, 0.95, 1))
                size = (folder / f"{name}.ipynb").stat().st_size
                print(f"{name}: {took}; frame ms (median, 95%, worst) {frames}; saved {size / 1000:.0f} kB", flush=True)
                lab.shut_down_kernels()


if __name__ == "__main__":
    main()
