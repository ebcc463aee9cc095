import pandas as pd
import pytest

from tests.support.scripted import python


@pytest.fixture
def run(hive, server):
    """Runs calls, given as code or as scripted replies. The result's `.said` is what the model got back."""

    class Ran:
        def __init__(self, *calls, variables=None, prompt="go", **options):
            server.script(*[python(call) if isinstance(call, str) else call for call in calls], "done")
            self.result = hive.dispatch(prompt, variables={} if variables is None else variables, **options)
            self.said = server.last.results[-len(calls) :] if calls else []
            self.prompt = server.last.prompt

    return Ran


@pytest.fixture
def df():
    return pd.DataFrame({"day": [1, 2, 3], "price": [10.0, None, 30.0], "city": ["Oslo", "Lima", "Zoë"]})
