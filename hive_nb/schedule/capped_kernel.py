"""The kernel of a scheduled notebook. All its runs share one cap, whatever their own budgets are."""

from __future__ import annotations

import sys
from pathlib import Path

from hive_nb.engine import budget
from hive_nb.engine.usage import dollars


class NotebookCap(budget.RunCap):
    def __init__(self, limit: float, receipts: Path) -> None:
        super().__init__(limit)
        self._receipts = receipts

    def settle(self, held: float, spent: float) -> None:
        super().settle(held, spent)
        with self._receipts.open("a") as file:
            print(spent, file=file)

    def explain(self, needed: float) -> str:
        return (
            f"The schedule's budget of {dollars(self.limit)} for the whole notebook is reached: {dollars(self.spent)} "
            f"is spent, and the next call could cost {dollars(needed)}. Add the schedule again with a higher budget."
        )


def start(limit: str, receipts: str, *kernel_arguments: str) -> None:
    from ipykernel.kernelapp import IPKernelApp

    budget.PROCESS_CAPS.append(NotebookCap(float(limit), Path(receipts)))
    IPKernelApp.launch_instance(list(kernel_arguments))


if __name__ == "__main__":
    start(*sys.argv[1:])
