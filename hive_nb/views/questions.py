"""An approval or question as the cell's widget and the side panel show it."""

from __future__ import annotations

from typing import Any

from hive_nb.engine.approvals import Approval, Question
from hive_nb.views import markup


def question_card(question_id: int, about: Approval | Question) -> dict[str, Any]:
    if isinstance(about, Question):
        buttons = [(option, option) for option in about.options]
        return {"id": question_id, "html": markup.markdown(about.text), "buttons": buttons, "typed": True}
    detail = markup.block(about.detail, about.language) if about.detail else ""
    always = [] if about.every_time else [("Always for this run", "always")]
    return {
        "id": question_id,
        "html": f"<b>Hive wants to {markup.plain(about.action)}.</b>{detail}",
        "buttons": [("Approve", "yes"), ("Deny", "no"), *always],
        "typed": False,
    }
