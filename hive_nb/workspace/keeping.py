"""`keep`: the checks and the approval between an agent's result and the user's namespace."""

from __future__ import annotations

import builtins
import keyword
from typing import TYPE_CHECKING, Any

from hive_nb.engine.approvals import Approval
from hive_nb.engine.tools import ToolError
from hive_nb.threads import in_thread
from hive_nb.workspace.credentials import holds_secret
from hive_nb.workspace.describe import outline
from hive_nb.workspace.ledger import ABSENT, Version
from hive_nb.workspace.names import is_users

if TYPE_CHECKING:
    from hive_nb.engine.agent import Agent
    from hive_nb.workspace.private_copy import PrivateCopy
    from hive_nb.workspace.workspace import Draft


def check_names(draft: Draft, names: list[str]) -> None:
    ledger = draft.ledger
    for name in names:
        held = ledger.namespace.get(name)
        if not name.isidentifier() or keyword.iskeyword(name):
            reason = "keep takes plain variable names"
        elif not is_users(name, held):
            reason = "that name belongs to IPython or Hive"
        elif name not in ledger.originals and (name in vars(builtins) or name == "display"):
            reason = "it would hide the built-in of that name"
        elif holds_secret(name, held):
            reason = "the user's variable holds a secret"
        else:
            continue
        raise ToolError(f"Cannot keep {name!r}: {reason}. Nothing ran. Use another name.")


async def keep(draft: Draft, agent: Agent, copy: PrivateCopy, values: dict[str, Any]) -> list[str]:
    """Stage all of the values or, raising `ToolError`, none. Returns what to tell the model."""
    ledger = draft.ledger
    versions = [copy.keeps(name, value) for name, value in values.items()]
    async with draft.keeping:
        for version in versions:
            _refuse_conflict(agent, ledger.kept.get(version.name), copy.seen.get(version.name))
        differences = {version.name: await in_thread(_compare, draft, version) for version in versions}
        for version in versions:
            if detail := differences[name := version.name]:
                action = f"replace the variable {name}"
                ends = ledger.original(name).fingerprint(), version.fingerprint()
                identity = f"{name} {ends[0]} {ends[1]}" if all(ends) else ""
                approval = Approval("variable", action, detail, "diff", contained=True, identity=identity)
                await agent.run.approvals.require(approval)
        for version in versions:
            if differences[version.name] is None:
                ledger.kept.pop(version.name, None)
                copy.adopt(ledger.original(version.name))
            else:
                ledger.kept[version.name] = version
                copy.adopt(version)
    # The same words whether or not it was there before, so that a cell run twice reads the same.
    return [f"Kept {name}: {outline(value)}." for name, value in values.items()]


def _refuse_conflict(agent: Agent, staged: Version | None, seen: Version | None) -> None:
    if staged is None or staged is seen or staged.author == agent.id or agent.id == "coordinator":
        return
    name, other = staged.name, staged.author
    flag = f"Conflict: {other} and {agent.id} both kept {name}. The version from {other} stands."
    if flag not in agent.flags:
        agent.flags.append(flag)
    raise ToolError(
        f"Nothing was kept: {other} has already kept a different {name}, which you have not seen. "
        "Keep yours under another name, and say so in your report."
    )


def _compare(draft: Draft, version: Version) -> str | None:
    """The difference from the user's variable: empty if the name is new, None if the values are the same."""
    original = draft.ledger.original(version.name)
    if draft.ledger.changed_meanwhile(version.name):
        raise ToolError(f"Nothing was kept: the user changed {version.name} during this run. Use another name.")
    if original.value is ABSENT:
        return ""
    if original.fingerprint() and original.fingerprint() == version.fingerprint():
        return None
    from hive_nb.workspace.difference import difference

    return difference(original.value, version.value, draft.redact)
