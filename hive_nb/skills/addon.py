"""Mounts skills: the `skill` tool, their list in the prompt, and three methods of `Hive`."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from anyio import to_thread

from hive_nb.engine.tools import ToolError, ToolResult, parameters
from hive_nb.errors import HiveError
from hive_nb.portal import announce
from hive_nb.skills.listing import listing
from hive_nb.skills.shelf import Shelf, survey
from hive_nb.skills.skill import Skill, new_skill, read_skill
from hive_nb.text import counted, did_you_mean

if TYPE_CHECKING:
    import pandas as pd

    from hive_nb.addons.host import AddonHost
    from hive_nb.addons.run_setup import RunSetup
    from hive_nb.configuration import Configuration
    from hive_nb.engine.agent import Agent

MOST_FAULTS_SHOWN = 5
_PARAMETERS = parameters(
    {"name": {"type": "string"}}, {"file": {"type": "string"}, "offset": {"type": "integer", "minimum": 0}}
)


class SkillsAddon:
    manifest: ClassVar = {"id": "skills", "description": "SKILL.md folders, loaded on use"}

    def initialize(self, host: AddonHost) -> None:
        self._hive = host.hive
        self._registered: dict[str, Skill] = {}
        self._reported: set[str] = set()
        host.reserve_tool("skill")
        host.extend("run", self._prepare)
        for method in (self.list_skills, self.match_skill, self.register_skill):
            host.expose(method.__name__, method)

    def health(self) -> dict[str, str]:
        skills, faults = self._shelf()
        details = " ".join([f"{counted(len(skills), 'skill')}.", *faults[:MOST_FAULTS_SHOWN]])
        return {"status": "degraded" if faults else "ok", "details": details}

    def list_skills(self) -> pd.DataFrame:
        """The skills that a run would be offered now."""
        import pandas as pd

        rows = [
            (skill.name, skill.description, skill.source, skill.version, list(skill.tags), str(skill.folder or ""))
            for skill in self._shelf().skills.values()
        ]
        return pd.DataFrame(rows, columns=["name", "description", "source", "version", "tags", "folder"])

    def match_skill(self, text: str) -> Skill | None:
        """The skill that fits this request best, if any does. No model is called."""
        if not isinstance(text, str):
            raise HiveError(f"match_skill takes the text of a request, not {type(text).__name__}.")
        if skill := _best_match(text, self._shelf()):
            announce(self._hive.hooks, "skill:match", skill=skill.name, text=text, via="match_skill")
        return skill

    def register_skill(
        self, name: str | os.PathLike[str], description: str = "", instructions: str = "", *, tags: Sequence[str] = ()
    ) -> Skill:
        """Add a skill to this Hive: a name with its description and instructions, or the path of its folder."""
        try:
            if description or instructions:
                skill = new_skill({"name": name, "description": description, "tags": tags}, instructions, "registered")
            else:
                path = Path(name).expanduser().absolute()
                skill = read_skill(path if path.is_file() else path / "SKILL.md", "registered")
        except (OSError, TypeError):
            raise HiveError(
                f"There is no readable SKILL.md in {name}. Give a skill's folder, or a name, a description and "
                "instructions."
            ) from None
        except HiveError as error:
            raise HiveError(f"The skill {name} was not registered: {error}.") from None
        self._registered[skill.name] = skill
        return skill

    def _shelf(self) -> Shelf:
        return survey(self._hive.configuration(), self._registered)

    async def _prepare(self, setup: RunSetup) -> None:
        shelf = await to_thread.run_sync(survey, setup.configuration, self._registered, abandon_on_cancel=True)
        for fault in [fault for fault in shelf.faults if fault not in self._reported][:MOST_FAULTS_SHOWN]:
            setup.notice(fault, "warning")
        self._reported = set(shelf.faults)
        setup.add_tool(
            partial(_load, shelf, setup.configuration),
            name="skill",
            description="Load a skill's instructions, or one of its files.",
            parameters=_PARAMETERS,
            read_only=True,
            repeatable=True,
            with_agent=True,
        )
        setup.instruct(listing(list(shelf.skills.values())))
        hooks = self._hive.hooks
        if "skill:match" in hooks and (skill := await to_thread.run_sync(_best_match, setup.prompt, shelf)):
            fields = {"run_id": setup.run_id, "session_id": setup.session_id, "skill": skill.name}
            fields |= {"text": setup.prompt, "via": "prompt"}
            await hooks.fire("skill:match", fields, lambda failure: setup.notice(failure, "warning"))


async def _load(
    shelf: Shelf, configuration: Configuration, agent: Agent, name: str, file: str = "", offset: int = 0
) -> ToolResult:
    from hive_nb.skills.loading import page

    run, skill = agent.run, shelf.skills.get(name)
    if skill is None:
        near = await to_thread.run_sync(_best_match, name, shelf)
        hint = f" Did you mean {near.name}? {near.description}" if near else did_you_mean(name, shelf.skills)
        raise ToolError(f"There is no skill {name!r}.{hint}")
    if not file and not offset:
        fields: dict[str, Any] = {"run_id": run.id, "session_id": run.session_id, "agent": agent.id}
        fields |= {"role": agent.role.name, "skill": name, "text": agent.task, "via": "tool"}
        await run.hooks.fire("skill:match", fields, lambda failure: agent.notice(failure, "warning"))
    read = partial(page, skill, file, offset, configuration, run.redact)
    return ToolResult(await to_thread.run_sync(read, abandon_on_cancel=True))


def _best_match(text: str, shelf: Shelf) -> Skill | None:
    from hive_nb.skills.matching import best_match

    return best_match(text, shelf.skills.values())
