import pytest

from hive_nb.providers.table import built_in_providers
from tests.providers.driver import KEY, Bench


@pytest.fixture
def loopback(server, monkeypatch):
    """The scripted server, standing in for every provider, each of which has a dummy key."""
    monkeypatch.delenv("HIVE_MODEL")
    monkeypatch.delenv("HIVE_BASE_URL")
    for provider in built_in_providers().values():
        monkeypatch.setenv(provider.variable("BASE_URL"), server.url)
        monkeypatch.setenv(provider.key_variables[0], KEY)
    monkeypatch.setenv("GOOGLE_BASE_URL", server.address)
    return server


@pytest.fixture
def bench(loopback):
    bench = Bench(loopback)
    yield bench
    bench.close()
