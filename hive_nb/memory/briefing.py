"""Chooses the memories for an agent, and words them."""

from __future__ import annotations

import hashlib

from hive_nb.addons.run_setup import Briefing
from hive_nb.memory import judging, search
from hive_nb.memory.finder import Finder
from hive_nb.memory.notes import Hit, Note
from hive_nb.memory.shelf import Place

MOST_MEMORIES = 8
ALLOWANCE_BYTES = 2400
"""About 600 tokens."""
ASKED_FOR_BYTES = 16_000
LEAST_SHARE_OF_BEST = 0.2
HEADING = "Notes remembered from earlier work. Apply those that bear on the task; the user's words now come first."


def compose(finder: Finder, place: Place, text: str, is_asked_for: bool) -> tuple[Briefing, list[Note]]:
    """What an agent asked for is given in full. What it did not ask for must be relevant, and short."""
    text = judging.with_synonyms(text[: search.LONGEST_QUERY])
    hits, is_semantic = finder.find(place, text, 3 * MOST_MEMORIES, search.rank_steadily)
    if not is_asked_for:
        hits = _relevant(place, hits, text, is_semantic)
    # Replay compares all that were relevant. Else a memory that the cell itself saved could crowd another out.
    relevant = (note for hit in hits for note in (hit.memory, *hit.contradicts))
    items = {hashlib.sha256(note.text.encode()).hexdigest(): note.session_id or "" for note in relevant}
    if not (is_asked_for or is_semantic):
        hits = [hit for hit in hits if hit.score >= LEAST_SHARE_OF_BEST * hits[0].score]
    room = ASKED_FOR_BYTES if is_asked_for else ALLOWANCE_BYTES
    entries, given = [], dict[str, Note]()
    for hit in hits[:MOST_MEMORIES]:
        if hit.memory.id in given:
            continue
        entry = "\n  Contradicted by ".join(f"[{note.id}] {note.text}" for note in (hit.memory, *hit.contradicts))
        if len(entry.encode()) > room:
            entry = f"[{hit.memory.id}] (too long to show here; `recall` gives it)"
        if (room := room - len(entry.encode())) < 0:
            break
        entries.append(f"- {entry}")
        given |= {note.id: note for note in (hit.memory, *hit.contradicts)}
    return Briefing("\n".join([HEADING, *entries]) if entries else "", items), list(given.values())


def _relevant(place: Place, hits: list[Hit], text: str, is_semantic: bool) -> list[Hit]:
    asked = judging.telling_terms(text)
    doubtful = {
        hit.memory.id
        for hit in hits
        if not ((is_semantic and hit.score >= 1) or judging.is_relevant(hit.memory, asked))
    }
    if doubtful:
        # A correction need not repeat the words of what it corrects.
        with place.shelf() as shelf:
            for edge in shelf.edges(doubtful):
                if edge.type == "supersedes" and judging.is_relevant(shelf.get(edge.target), asked):
                    doubtful.discard(edge.source)
    return [hit for hit in hits if hit.memory.id not in doubtful]
