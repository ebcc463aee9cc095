"""Names, defaults, and which key goes to which address. Nothing here contacts a provider's own address."""

import pytest

from hive_nb import Hive
from hive_nb.configuration import Configuration
from hive_nb.errors import HiveError
from hive_nb.providers.endpoint import find_endpoint
from hive_nb.providers.models import Providers
from hive_nb.providers.table import Provider, built_in_providers
from hive_nb.redaction import Redactor
from tests.providers.driver import KEY
from tests.providers.streams import stream
from tests.support.scripted import Raw, ScriptedServer, delegate

TABLE = built_in_providers()


def resolve(name, **settings):
    return Providers().models(Configuration(settings), Redactor(), settings.get("model", "")).resolve(name)


@pytest.mark.parametrize("provider", [p for p in TABLE.values() if p.strong], ids=lambda p: p.id)
def test_one_key_is_all_the_set_up(monkeypatch, provider):
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", "https://resource.invalid/")
    monkeypatch.setenv(provider.key_variables[-1], KEY)
    assert resolve("") == resolve(f"{provider.id}:strong") == f"{provider.id}:{provider.strong}"
    assert resolve(f"{provider.id}:cheap") == f"{provider.id}:{provider.cheap}"


def test_names_and_overrides(monkeypatch):
    monkeypatch.setenv("GEMINI_API_KEY", KEY)
    monkeypatch.setenv("GOOGLE_MODEL", "gemini-next")
    assert resolve(" Gemini ") == "google:gemini-next"
    assert resolve("ollama:qwen3:8b") == "ollama:qwen3:8b"
    assert resolve("litellm:cheap") == "litellm:cheap"


def test_an_untrusted_dotenv_gives_a_key_but_no_address(loopback, project, monkeypatch):
    monkeypatch.delenv("DEEPSEEK_API_KEY")
    monkeypatch.delenv("DEEPSEEK_BASE_URL")
    (project / ".env").write_text(f"DEEPSEEK_API_KEY=from-dotenv\nDEEPSEEK_BASE_URL={loopback.url}\n")
    endpoint = find_endpoint(TABLE["deepseek"], "m", Configuration({}), "")
    assert (endpoint.key, endpoint.base_url) == ("from-dotenv", TABLE["deepseek"].base_url)
    assert "from-dotenv" not in repr(endpoint)


@pytest.mark.parametrize(
    ("name", "settings", "words"),
    [
        ("antropic:x", {}, "Did you mean anthropic?"),
        ("qwen3:8b", {}, "custom:qwen3:8b"),
        ("anthropic", {}, "Set ANTHROPIC_API_KEY"),
        ("ollama", {}, "ollama:NAME"),
        ("custom:x", {}, "Set base_url"),
        ("custom:x", {"base_url": "127.0.0.1:8000"}, "base_url is not a valid address"),
        ("custom:x", {"base_url": "http://127.0.0.1:port"}, "base_url is not a valid address"),
        ("azure", {"model": "azure", "api_key": KEY}, "Set AZURE_OPENAI_ENDPOINT"),
        ("openai", {"model": "openai", "api_key": f"{KEY}\nx"}, "api_key holds a character"),
        ("", {"base_url": "http://127.0.0.1/v1"}, "base_url is set but model is not"),
        ("", {"api_key": KEY}, "api_key is set but model is not"),
    ],
)
def test_a_model_that_is_not_set_up_gets_one_line(name, settings, words):
    with pytest.raises(HiveError) as raised:
        resolve(name, **settings)
    assert words in str(raised.value)
    assert "\n" not in str(raised.value)
    assert KEY not in str(raised.value)


def test_a_cells_model_gets_neither_the_address_nor_the_key_of_another_provider(loopback):
    with ScriptedServer() as own, Hive(model="openai", base_url=own.url, api_key="own-key") as hive:
        own.script(Raw(stream("responses", "own")), "custom")
        loopback.script("other")
        assert hive.dispatch("Hello").text == "own"
        assert own.last.headers["authorization"] == "Bearer own-key"
        assert hive.dispatch("Hello", model="deepseek").text == "other"
        assert loopback.last.headers["authorization"] == f"Bearer {KEY}"
        assert hive.dispatch("Hello", model="custom:x").text == "custom"
        assert "authorization" not in own.last.headers


def test_workers_use_the_same_address_and_the_whole_model_name(server):
    server.on("Look", "Seen")
    server.script(delegate("Look"), "Done")
    with Hive() as hive:
        hive.model = "ollama:qwen3:8b"
        assert hive.dispatch("Go").text == "Done"
    assert [request.body["model"] for request in server.requests] == ["qwen3:8b"] * 3


@pytest.mark.parametrize(
    ("protocol", "ending", "path"),
    [
        ("anthropic", "", "/v1/messages"),
        ("anthropic", "/v1/", "/v1/messages"),
        ("chat", "/v1/chat/completions", "/v1/chat/completions"),
        ("responses", "/openai/v1/?api-version=preview", "/openai/v1/responses?api-version=preview"),
        ("gemini", "/v1", "/v1/models/gemini-3.8-flash:streamGenerateContent?alt=sse"),
    ],
)
def test_the_usual_ways_to_write_an_address_all_work(bench, monkeypatch, protocol, ending, path):
    for provider in TABLE.values():
        monkeypatch.setenv(provider.variable("BASE_URL"), bench.server.address + ending)
    bench.ask(protocol, stream(protocol, "ok"))
    assert bench.server.last.path == path


def test_bedrock_chooses_its_address_and_protocol_by_region_and_model(monkeypatch):
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", KEY)
    monkeypatch.setenv("AWS_REGION", "eu-west-1")
    claude = find_endpoint(TABLE["bedrock"], "anthropic.claude-sonnet-5-6", Configuration({}), "")
    assert claude.provider.protocol == "anthropic"
    assert claude.url("/v1/messages") == "https://bedrock-mantle.eu-west-1.api.aws/anthropic/v1/messages"


def test_a_provider_is_added_as_data(bench):
    bench.providers.table["acme"] = Provider("acme", "Acme", base_url=bench.server.url, needs_key=False, strong="a1")
    assert bench.ask("acme", "hi").message.model == "acme:a1"
    assert "acme" not in Providers().table


def test_listings(monkeypatch):
    monkeypatch.setenv("GROQ_API_KEY", KEY)
    hive = Hive(prices={"qwen:qwen4-max": [1, 3]})
    providers = hive.list_providers().set_index("id")
    assert (providers.ready["groq"], providers.ready["openai"]) == (True, False)
    assert KEY not in providers.to_json()
    models = hive.list_models().set_index("model")
    assert models.loc["qwen:qwen4-max", ["input", "output"]].tolist() == [1, 3]
    assert models.input.isna()["qwen:qwen3.8-max"]
    assert models.context["anthropic:claude-haiku-4-5"] == 200_000
    assert set(hive.list_models("grok").provider) == {"xai"}
