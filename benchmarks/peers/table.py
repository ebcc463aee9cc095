"""The results as the Markdown table of docs/benchmarks.md."""

import statistics

from benchmarks.peers.measuring import Failed, TooSlow
from benchmarks.peers.rows import CONTESTANTS, HIVES, PEERS


def table(rows, names, outcomes):
    """`outcomes[work, name]` is a list of samples, or the exception that ended them."""
    head = ["work", *(CONTESTANTS[name].title for name in names), "ratio", "target", "met"]
    body = [_line(row, {name: outcomes[row.work, name] for name in names}) for row in rows]
    head, *body = (f"| {' | '.join(cells)} |" for cells in (head, *body))
    return "\n".join([head, "|---" * (len(names) + 4) + "|", *body])


def _line(row, outcomes):
    figures = {
        name: statistics.median(map(row.figure, samples))
        for name, samples in outcomes.items()
        if isinstance(samples, list)
    }
    best = min((name for name in figures if name in PEERS), key=figures.get, default=None)
    cells = []
    for name, outcome in outcomes.items():
        if isinstance(outcome, TooSlow):
            cells.append(f"not done in {row.work.patience} s")
        elif isinstance(outcome, Failed):
            cells.append("failed")
        else:
            text = f"{_rounded(figures[name])} {row.unit}"
            cells.append(f"**{text}**" if name == best else text)

    hives = [name for name in outcomes if name in HIVES]
    ratios = {
        name: (figures[best] - row.unavoidable) / (figures[name] - row.unavoidable)
        for name in hives
        if best and name in figures
    }
    # A peer that failed might have been the best.
    is_known = best and not any(isinstance(outcome, Failed) for name, outcome in outcomes.items() if name in PEERS)
    verdicts = ["yes" if ratios.get(name, 0) >= row.target else "no" for name in hives] if is_known else ["unknown"]
    shown = [f"{ratios[name]:.2f}" if name in ratios else "none" for name in hives]
    target = f"{row.target:.3g}" + (f", above {row.unavoidable} {row.unit}" if row.unavoidable else "")
    return [row.title, *cells, " / ".join(shown), target, " / ".join(dict.fromkeys(verdicts))]


def _rounded(figure):
    return f"{figure:,.{2 if figure < 10 else 1 if figure < 100 else 0}f}"
