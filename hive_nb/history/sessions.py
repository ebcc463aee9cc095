"""`hive.sessions`: conversations that outlive the kernel. docs/sessions.md explains each method."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from hive_nb.engine.conversation import Conversation
from hive_nb.errors import HiveError
from hive_nb.history.shared_takes import export_runs, import_runs
from hive_nb.store.catalogue import CATCHUP, FORK_OF, IMPORT_OF, Catalogue, Entry
from hive_nb.store.forgetting import erase_session, forget_runs
from hive_nb.store.recordings import Recordings
from hive_nb.store.sessions import StoredTurn, named_id, new_id, stored_conversation, stored_turns, write_session
from hive_nb.store.store import store_at

if TYPE_CHECKING:
    import pandas as pd

    from hive_nb.history.handover import Wrap
    from hive_nb.hive import Hive

LONGEST_NAME = 200


class Sessions:
    """A `session` is a name, an id or the start of an id, in this project. None is the current conversation."""

    def __init__(self, hive: Hive) -> None:
        self._hive = hive
        self._deleted_cells: dict[str, datetime] = {}
        self._resumed_as_latest = ""

    def list(self, *, all: bool = False) -> pd.DataFrame:
        """The latest first. `all` adds the dispatches and chores that stood alone."""
        self.save()
        table = self._catalogue().table(one_offs=all)
        table.insert(2, "current", table["id"] == self._hive.conversation.id)
        return table

    def show(self, session: str | None = None) -> pd.DataFrame:
        """One row a turn of the conversation."""
        import pandas as pd

        columns = ["prompt", "answer", "status", "error", "role", "model", "cell_id", "id"]
        _, turns = self._read(session)
        return pd.DataFrame([turn.run for turn in turns], columns=columns).rename(columns={"id": "run_id"})

    def new(self, name: str | None = None) -> str:
        """Start an empty conversation. Returns its id. The turns that `name` had so far move to an unnamed copy."""
        return self._continue_in(self._create(name, ()))

    def resume(self, session: str | None = None) -> str:
        """Continue a session, by default the latest earlier one. Nothing runs. Returns its id."""
        catalogue, current = self._catalogue(), self._hive.conversation
        # Running the same line again must not walk further back.
        is_repeat = current.id == self._resumed_as_latest
        with catalogue.store.reading():
            entry = self._entry(session) if session is not None or is_repeat else catalogue.latest(but=current.id)
            if entry is None:
                raise HiveError(f"There is no earlier session in {catalogue.project}. `%%hive` starts one.")
            conversation = stored_conversation(catalogue.store, entry.id, entry.name)
        if session is None:
            self._resumed_as_latest = entry.id
        if self._record_deletions(conversation, self._deleted_cells):
            conversation = stored_conversation(catalogue.store, entry.id, entry.name)
        return self._continue_in(conversation)

    def fork(self, session: str | None = None, name: str | None = None) -> str:
        """Continue in a copy of a session, which stays as it is. Returns the copy's id."""
        with self._catalogue().store.reading():
            entry, turns = self._read(session)
            return self._continue_in(self._create(name, _copies(turns), FORK_OF + entry.id))

    def delete(self, session: str) -> None:
        """Remove its text and recordings from the disk, for good. What it spent still counts."""
        catalogue = self._catalogue()
        with catalogue.store.rewriting() as connection:
            entry = catalogue.find(session)
            run_ids = catalogue.run_ids(entry.id)
            brought = self._brought(entry.id, run_ids) if catalogue.import_behind(entry.id) else ()
            forget_runs(self._hive.configuration().home, catalogue.project, [*run_ids, *brought])
            erase_session(connection, entry.id, run_ids)
        if entry.id == self._hive.conversation.id:
            self._hive.conversation = Conversation(new_id())

    def export(
        self,
        path: str | os.PathLike[str],
        session: str | None = None,
        *,
        memories: bool = False,
        cells: Mapping[str, str] | None = None,
    ) -> Path:
        """Write a `.md` transcript, a plain `.ipynb` notebook, or else the JSON that `import_` reads.

        `cells` are the user's own, for the current conversation's notebook: by cell id, else by their run's id.
        """
        from hive_nb.history import archive, documents, sharing

        target, (entry, stored), redact = Path(path).expanduser(), self._read(session), self._hive.redactor()
        stored = [turn for turn in stored if memories or turn.run["role"] != CATCHUP]
        if not stored:
            raise HiveError("That session has no turn to export. Name another from `%hive_session list`.")
        turns = [sharing.shareable(turn, redact, memories=memories) for turn in stored]
        if target.suffix.lower() == ".md":
            sharing.write(target, documents.markdown(entry.name, turns), may_replace=documents.MARKDOWN_START)
        elif target.suffix.lower() == ".ipynb":
            from hive_nb.history.plain_notebook import plain_notebook

            own = cells if cells and entry.id == self._hive.conversation.id else {}
            masked = {key: redact.code(source) for key, source in own.items()}
            sharing.write(target, plain_notebook(entry.name, turns, masked), may_replace=None)
        else:
            configuration, run_ids = self._hive.configuration(), [turn.recorded_as for turn in stored]
            recordings = export_runs(configuration.home, configuration.project, run_ids, memories=memories)
            text = archive.dump(entry.name, turns, redact.nested(recordings))
            sharing.write(target, text, may_replace=archive.START)
        return target

    def unreplayable(self, session: str | None = None) -> Sequence[str]:
        """The prompts of the turns that did not finish, or whose recordings have been deleted."""
        configuration, catalogue = self._hive.configuration(), self._catalogue()
        with catalogue.store.reading():
            entry, turns = self._read(session)
            # An imported session's recordings are all tied to its first turn.
            is_imported = bool(catalogue.import_behind(entry.id))
        turns = [turn for turn in turns if turn.run["role"] != CATCHUP]
        made = [] if is_imported else [turn.recorded_as for turn in turns if turn.run["status"] == "done"]
        recorded = Recordings(configuration.home, configuration.project).recorded(made)
        return [
            turn.run["prompt"]
            for turn in turns
            if turn.run["status"] != "done" or not (is_imported or turn.recorded_as in recorded)
        ]

    def import_(self, path: str | os.PathLike[str]) -> str:
        """Read an exported JSON file into this project. Repeating it adds nothing. Returns the session's id."""
        from hive_nb.history import archive

        catalogue, found = self._catalogue(), archive.load(Path(path).expanduser(), self._hive.redactor())
        name, origin = found.name and _checked(found.name), IMPORT_OF + found.digest
        session: Entry | Conversation | None = catalogue.with_origin(origin)
        home = self._hive.configuration().home
        try:
            added = import_runs(home, catalogue.project, found.recordings)
            if added or not session:
                session = session or self._create(
                    None if name and catalogue.has_name(name) else name, found.turns, origin
                )
                # This ties the recordings to the session, for its export and its deletion.
                takes = {take["run_id"] for take in found.recordings}
                for turn in stored_turns(catalogue.store, session.id)[:1]:
                    Recordings(home, catalogue.project).note_replayed(turn.recorded_as, takes)
        except OSError as error:
            raise HiveError(f"Cannot write in {home}: {error.strerror}. Make room, and import again.") from None
        return session.id

    def wrap(self, session: str | None = None) -> Wrap:
        """Save what a session learned and what it left open. It costs one call to the cheap model."""
        from hive_nb.history import handover

        entry, turns = self._read(session)
        return handover.wrap(self._hive, self._catalogue(), entry.id, turns, self._hive.redactor())

    def catchup(self, *, cell_id: str | None = None) -> str:
        """Brief the current conversation on earlier sessions, with no model call. Returns the briefing."""
        from hive_nb.history import handover

        catalogue, conversation = self._catalogue(), self._hive.conversation
        briefing = self._hive.redactor()(handover.briefing(self._hive, catalogue, conversation.id))
        # Even an empty one is a turn, so that the cells after it replay whether or not there are notes.
        write_session(catalogue.store, catalogue.project, conversation, [handover.as_turn(briefing, cell_id)])
        return briefing

    def exists(self, session: str) -> bool:
        return bool(self._catalogue().matching(session))

    def is_in_use(self, name: str) -> bool:
        """Whether a session of this name has turns."""
        catalogue = self._catalogue()
        return bool(stored_turns(catalogue.store, named_id(catalogue.project, name)))

    def save(self) -> None:
        """For front ends: note that the current conversation is one to list and to come back to."""
        conversation = self._hive.conversation
        if conversation.is_stored and not conversation.is_listed:
            catalogue = self._catalogue()
            write_session(catalogue.store, catalogue.project, conversation)

    def forget_cells(self, cell_ids: Collection[str]) -> None:
        """For front ends: keep deleted cells out of the conversation when it is resumed, now or later."""
        deletions = dict.fromkeys(cell_ids, datetime.now(UTC))
        self._deleted_cells |= deletions
        self._hive.forget_cells([*cell_ids])
        self._record_deletions(self._hive.conversation, deletions)

    def _record_deletions(self, conversation: Conversation, deletions: dict[str, datetime]) -> bool:
        affected = conversation.cells & deletions.keys()
        for cell_id in affected:
            row = {"id": new_id(), "session_id": conversation.id, "cell_id": cell_id}
            self._catalogue().store.write("deleted_cells", row | {"deleted_at": deletions[cell_id].isoformat()})
        return bool(affected)

    def _create(self, name: str | None, turns: Sequence[StoredTurn], origin: str | None = None) -> Conversation:
        catalogue = self._catalogue()
        if name is not None and catalogue.has_name(_checked(name)):
            self._vacate(named_id(catalogue.project, name))
        conversation = Conversation(named_id(catalogue.project, name) if name else new_id(), name)
        if name or turns:
            write_session(catalogue.store, catalogue.project, conversation, turns, origin)
        return conversation

    def _vacate(self, session_id: str) -> None:
        """Run All gives the same name again. An id comes from the name, so it is the turns that have to move."""
        catalogue = self._catalogue()
        store = catalogue.store
        with store.reading():
            turns, earlier = stored_turns(store, session_id), stored_conversation(store, session_id, None)
            origin = catalogue.import_behind(session_id) or FORK_OF + session_id
        self._create(None, _copies(turns), origin)
        self._record_deletions(earlier, dict.fromkeys(earlier.cells, datetime.now(UTC)))

    def _brought(self, session_id: str, run_ids: Sequence[str]) -> Sequence[str]:
        """The runs whose recordings came with an imported session, even if its turns have moved since."""
        catalogue = self._catalogue()
        recordings = Recordings(self._hive.configuration().home, catalogue.project)
        originals = catalogue.originals_of(session_id)
        return catalogue.run_elsewhere(recordings.sources_of([*run_ids, *originals]))

    def _continue_in(self, conversation: Conversation) -> str:
        self.save()
        self._hive.conversation = conversation
        return conversation.id

    def _entry(self, session: str | None) -> Entry:
        current = self._hive.conversation
        return (
            Entry(current.id, current.name) if session in (None, current.id) else self._catalogue().find(str(session))
        )

    def _read(self, session: str | None) -> tuple[Entry, Sequence[StoredTurn]]:
        store = self._catalogue().store
        with store.reading():
            entry = self._entry(session)
            return entry, stored_turns(store, entry.id)

    def _catalogue(self) -> Catalogue:
        configuration = self._hive.configuration()
        return Catalogue(store_at(configuration.db), configuration.project)


def _copies(turns: Sequence[StoredTurn]) -> list[StoredTurn]:
    return [StoredTurn(turn.run | {"copy_of": turn.recorded_as}, turn.messages) for turn in turns]


def _checked(name: str) -> str:
    if not (0 < len(name.strip()) <= LONGEST_NAME and name.isprintable()):
        raise HiveError(f"A session's name is one line of 1 to {LONGEST_NAME} characters. Choose another.")
    return name
