import subprocess
import sys
from datetime import UTC, datetime, timedelta

import genai_prices
import pytest
from genai_prices.data_snapshot import get_snapshot
from hypothesis import given, settings
from hypothesis import strategies as st

from hive_nb.engine.usage import Cost, Usage
from hive_nb.providers import prices
from hive_nb.providers.prices import PriceBook
from hive_nb.providers.table import built_in_providers

TABLE = built_in_providers()
LISTED = [
    (provider, model)
    for provider in TABLE.values()
    if provider.catalogue
    for model in get_snapshot().find_provider(None, provider.catalogue, None).models
    if model.is_match(model.id)
]
INTRICATE = [(p, m) for p, m in LISTED if isinstance(m.prices, list) or "Tier" in repr(m.prices)]
models = st.sampled_from(LISTED) | st.sampled_from(INTRICATE)
moments = st.datetimes(datetime(2024, 1, 1), datetime(2029, 1, 1), timezones=st.just(UTC)) | st.builds(
    lambda minutes: datetime(2027, 1, 4, tzinfo=UTC) + timedelta(minutes=30 * minutes), st.integers(0, 48)
)


@st.composite
def usages(draw):
    edges = st.sampled_from([100_000, 128_000, 200_000, 272_000]).flatmap(lambda n: st.integers(n - 1, n + 1))
    total = draw(st.integers(0, 2_000_000) | edges)
    cached = draw(st.integers(0, total))
    return Usage(total, draw(st.integers(0, 128_000)), cached, draw(st.integers(0, total - cached)))


@settings(max_examples=400)
@given(models, usages(), moments)
def test_a_cached_price_agrees_with_the_library(tmp_path, listed, usage, when):
    provider, model = listed
    PriceBook().find(provider, model.id, {}, tmp_path)
    cost = PriceBook().find(provider, model.id, {}, tmp_path).cost(usage, when)
    counts = genai_prices.Usage(
        input_tokens=usage.input,
        output_tokens=usage.output,
        cache_read_tokens=usage.cached,
        cache_write_tokens=usage.cache_write,
    )
    theirs = genai_prices.calc_price(counts, model.id, provider_id=provider.catalogue, genai_request_timestamp=when)
    expected = [float(part) for part in (theirs.total_price, theirs.input_price, theirs.output_price)]
    assert [cost.total, cost.input, cost.output] == pytest.approx(expected, rel=1e-12)


@settings(max_examples=300)
@given(models, usages(), st.integers(1, 300_000), moments, st.timedeltas(timedelta(0), timedelta(days=400)))
def test_the_highest_rates_bound_any_later_cost(tmp_path, listed, usage, slack, when, later):
    price = PriceBook().find(listed[0], listed[1].id, {}, tmp_path)
    per_input, per_output = price.highest_rates(usage.input + slack, when)
    bound = (usage.input + slack) * per_input + usage.output * per_output
    assert price.cost(usage, when + later).total <= bound * (1 + 1e-12)


@pytest.mark.parametrize(("rates", "paid_in"), [([1, 2], 10), ([1, 2, 0.5], 8), ([1, 2, 0.5, 3], 12)])
def test_the_prices_setting_overrides_the_catalogue(bench, rates, paid_in):
    model = bench.open("google:gemini-3.8-flash", prices={"gemini:gemini-3.8-flash": rates})
    assert model.cost(Usage(10**7, 10**6, 4 * 10**6, 2 * 10**6)) == Cost(paid_in + 2, paid_in, 2)
    assert model.highest_rates(1) == (max(rates[:1] + rates[2:]) / 1e6, 2e-6)


@pytest.mark.parametrize("name", ["anthropic:unheard-of", "qwen", "ollama:gpt-oss-120b", "custom:gpt-4o"])
def test_an_unknown_price_is_not_zero(bench, name):
    model = bench.open(name)
    assert (model.cost(Usage(5, 5)), model.highest_rates(5)) == (Cost(None), None)


def test_more_cached_tokens_than_input_is_no_refund(bench):
    assert bench.open("custom:x", prices={"custom:x": [9, 9, 1]}).cost(Usage(10**6, 0, 10**8)).total == 1


def test_a_model_used_before_is_priced_without_the_library(tmp_path):
    code = f"""
import pathlib, sys
from hive_nb.providers.prices import PriceBook
from hive_nb.providers.table import built_in_providers
def find(name): return PriceBook().find(built_in_providers()["openai"], name, {{}}, pathlib.Path({str(tmp_path)!r}))
assert find("gpt-4o") and not find("unheard-of") and "genai_prices" not in sys.modules
"""
    for name in ("gpt-4o", "unheard-of"):
        PriceBook().find(TABLE["openai"], name, {}, tmp_path)
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_a_damaged_stale_or_unwritable_cache_still_gives_the_right_price(tmp_path, monkeypatch):
    def find(home):
        return PriceBook().find(TABLE["openai"], "gpt-4o", {}, home)

    right = find(tmp_path)
    (copy,) = tmp_path.glob(f"cache/prices/genai_prices-{genai_prices.__version__}/*.json")
    for damage in ("", "[[", "[1, 2]", "[[], null]"):
        copy.write_text(damage)
        assert find(tmp_path) == right
    assert find(copy) == right  # A home that is a file.
    copy.write_text("null")
    monkeypatch.setattr(prices, "_catalogue_release", lambda: "genai_prices-99")
    assert find(tmp_path) == right
