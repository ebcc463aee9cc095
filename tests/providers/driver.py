"""Calls models one attempt at a time, as the engine does."""

import pytest

from hive_nb.configuration import Configuration
from hive_nb.engine.messages import Image, Message
from hive_nb.engine.model import ModelError, Request, ToolSpec
from hive_nb.engine.tools import parameters
from hive_nb.portal import portal
from hive_nb.providers.models import Providers
from hive_nb.redaction import Redactor
from tests.support.scripted import Raw

KEY = "dummy-key-0123456789"
MODELS = {
    "anthropic": "anthropic:claude-sonnet-5-6",
    "responses": "openai:gpt-6.2-sol",
    "chat": "deepseek:deepseek-flash",
    "gemini": "google:gemini-3.8-flash",
}
QUESTION = Message("user", "Plot sales for Zoë")
PLOT = ToolSpec("plot", "Draw a column.", parameters({"column": {"type": "string"}}))
PICTURE = Image(b"\x89PNG\r\n\x1a\nnot a real picture")


class Heard:
    def __init__(self):
        self.texts, self.thoughts, self.notices, self.was_sent, self.signs = [], [], [], False, 0

    def sent(self):
        self.was_sent = True

    def text(self, delta):
        self.texts.append(delta)

    def reasoning(self, delta):
        self.thoughts.append(delta)

    def alive(self):
        self.signs += 1

    def notice(self, text, level="info"):
        self.notices.append(text)


class Bench:
    def __init__(self, server):
        self.server, self.providers, self._opened = server, Providers(), []

    def models(self, **settings):
        return self.providers.models(Configuration(settings), Redactor(), settings.get("model", ""))

    def open(self, name, **settings):
        self._opened.append(self.models(**settings).open(MODELS.get(name, name)))
        return self._opened[-1]

    def ask(self, model, response, messages=(QUESTION,), *, system="Be brief.", tools=(PLOT,), limit=2000):
        """One attempt. `response` is a scripted reply, or the bytes of a stream."""
        model = self.open(model) if isinstance(model, str) else model
        if response is not None:
            self.server.script(Raw(response) if isinstance(response, bytes | list) else response)
        self.heard = Heard()
        return portal().call(model.reply, Request(system, messages, tools, limit), self.heard)

    def error(self, *arguments, **options):
        with pytest.raises(ModelError) as raised:
            self.ask(*arguments, **options)
        assert "\n" not in str(raised.value)
        assert KEY not in str(raised.value)
        return raised.value

    def close(self):
        for model in self._opened:
            portal().call(model.aclose)


def answered(turn, images=()):
    """A turn and a result for each of its calls. The last result carries the images."""
    last = turn.tool_calls[-1]
    results = [
        Message("tool", f"result {number}", call=call, images=tuple(images) if call is last else ())
        for number, call in enumerate(turn.tool_calls)
    ]
    return [turn, *results]
