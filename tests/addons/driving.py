"""Short ways to run a scripted task and look at what happened."""

from types import SimpleNamespace

from hive_nb.engine.events import Notice
from tests.support.scripted import call


def run(hive, server, *calls, **options):
    """One reply with these (name, arguments) calls, if any, then an answer."""
    events = []
    server.script(*([call(*calls)] if calls else []), "done")
    result = hive.dispatch("go", on_event=events.append, **options)
    notices = [event.text for event in events if isinstance(event, Notice)]
    last = server.last
    return SimpleNamespace(
        result=result, notices=notices, results=last.results, tools=last.tools, system=last.messages[0]["content"]
    )


def addon(addon_id, initialize=lambda host: None, manifest=None, **methods):
    return SimpleNamespace(manifest={"id": addon_id, **(manifest or {})}, initialize=initialize, **methods)


def status(hive):
    return {row.check: (row.ok, row.detail) for row in hive.status().itertuples()}
