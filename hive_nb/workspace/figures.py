"""matplotlib's backend in an agent's process: `plt.show()` collects the open figures as PNG."""

from __future__ import annotations

import io
from typing import Any

from matplotlib._pylab_helpers import Gcf
from matplotlib.backends.backend_agg import FigureCanvasAgg as FigureCanvas  # noqa: F401 (matplotlib reads it)

from hive_nb.workspace.worker import images

_LONGEST_SIDE = 1600


def collect(figure: Any) -> None:
    Gcf.destroy_fig(figure)
    if figure.axes or figure.images or figure.texts:
        png = io.BytesIO()
        dpi = min(100, _LONGEST_SIDE / max(figure.get_size_inches()))
        figure.savefig(png, format="png", dpi=dpi, bbox_inches="tight", metadata={"Software": None})
        images.append(png.getvalue())


def show(*_: Any, **__: Any) -> None:
    figures = [manager.canvas.figure for manager in sorted(Gcf.get_all_fig_managers(), key=lambda m: m.num)]
    Gcf.destroy_all()
    for figure in figures:
        collect(figure)
