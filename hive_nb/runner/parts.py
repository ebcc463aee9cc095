"""What a Hive holds between runs."""

from __future__ import annotations

import os
from dataclasses import dataclass, field

from hive_nb.addons.registry import Registry
from hive_nb.engine.conversation import Conversation
from hive_nb.redaction import Redactor
from hive_nb.workspace.undo import UndoHistory
from hive_nb.workspace.workspace import Workspace


def new_conversation() -> Conversation:
    return Conversation(os.urandom(8).hex())


@dataclass
class Parts:
    registry: Registry = field(default_factory=Registry)
    workspace: Workspace = field(default_factory=Workspace)
    undo: UndoHistory = field(default_factory=UndoHistory)
    conversation: Conversation = field(default_factory=new_conversation)
    redact: Redactor = field(default_factory=Redactor)
    served: set[str] = field(default_factory=set)
    """The recordings made or used by cells with no id. For those, running a prompt again means asking again."""
    answers: dict[str, int] = field(default_factory=dict)
    """For each cell with `--out`, the id of the object that it last bound."""
