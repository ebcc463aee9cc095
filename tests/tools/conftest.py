import pytest

from tests.support.scripted import tool


class Tools:
    """Makes the scripted model call tools, and gives back what it was told."""

    def __init__(self, hive, server):
        self.hive, self.server = hive, server
        self.asked = []

    def run(self, *replies, answer=None, **options):
        """`answer` decides approvals; without it the run is `auto` and nobody is there."""
        self.server.script(*replies, "done")
        if answer is not None:
            options = {
                "approve": "ask",
                "on_approve": lambda approval: self._decide(approval, answer),
            } | options
        self.result = self.hive.dispatch("go", **{"role": "coder", "approve": "auto"} | options)
        return self.server.last.results[-len(replies) :]

    def __call__(self, name, /, answer=None, **arguments):
        return self.run(tool(name, **arguments), answer=answer)[-1]

    def _decide(self, approval, answer):
        self.asked.append(approval)
        return answer(approval) if callable(answer) else answer


@pytest.fixture
def use(hive, server):
    return Tools(hive, server)


@pytest.fixture
def make(project):
    def make(name, content=""):
        path = project / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return make
