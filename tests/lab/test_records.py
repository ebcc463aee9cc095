import pytest

from hive_nb import HiveError
from hive_nb.notebook.panel.records import Records


def test_an_edited_memory_keeps_its_tags_scope_and_expiry(hive):
    old = hive.memory.add("Tax is due monthly", tags="tax", expires="2200-01-31", global_=True)
    kept = hive.memory.list()[["tags", "scope", "expires_at"]]
    Records(hive).edit_memory(old, "Tax is due each quarter", "decision", 2)
    now = hive.memory.list()
    assert now[["text", "type", "importance"]].to_numpy().tolist() == [["Tax is due each quarter", "decision", 2]]
    assert now[kept.columns].equals(kept)


def test_an_edit_that_memory_merges_away_says_so(hive):
    old = hive.memory.add("Tax is due monthly", importance=8)
    with pytest.raises(HiveError, match="stays a fact of importance 8"):
        Records(hive).edit_memory(old, "Tax is due monthly", "fact", 2)


def test_an_unknown_price_is_never_shown_as_zero(hive, server):
    server.script("ok")
    hive.dispatch("go", model="custom:unpriced")
    [bar] = Records(hive).costs("model", None)["rows"]
    assert (bar["label"], bar["amount"]) == ("custom:unpriced", "unknown")
