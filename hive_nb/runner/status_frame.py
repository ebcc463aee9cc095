"""The checks of `status` as a DataFrame."""

from __future__ import annotations

import pandas as pd

from hive_nb.runner.status import as_text


class Report(pd.DataFrame):
    """A frame that shows its sentences whole."""

    def __repr__(self) -> str:
        return as_text(list(self.itertuples()))  # type: ignore[arg-type]

    def _repr_html_(self) -> str:
        return self.to_html(index=False, justify="left", border=0).replace("<td>", '<td style="text-align: left">')
