import re
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from tests.support.lab import find_chromium, jupyter_lab

MARKUP = "<img src=x onerror='window.hacked = 1'> from $5 to $10"


@pytest.mark.timeout(240)
def test_the_explorer_filters_drills_down_and_leaves_a_readable_notebook(spend, project, tmp_path):
    if not (chromium := find_chromium()):
        pytest.skip("needs Chromium on PATH")
    noon = datetime(2026, 3, 20, 12, tzinfo=UTC)
    for days in range(1, 20):
        spend({"cost": 1}, at=noon - timedelta(days))
    spend({"cost": 2}, {"agent": "w1", "role": "explore", "model": MARKUP, "cost": None}, at=noon, prompt=MARKUP)

    with jupyter_lab(project, tmp_path / "lab-home", chromium) as lab:
        lab.open("%load_ext hive_nb", "%hive_cost --explore")
        lab.run_all()
        explorer = lab.output(1).locator(".hive-costs")
        rows, status = explorer.locator("tbody tr"), explorer.get_by_role("status")
        expect(status).to_contain_text("$21.00 plus an unknown amount on 21 calls")
        expect(rows.first).to_contain_text("$2.00 + unknown")
        explorer.get_by_role("button", name="Next").click()
        expect(rows).to_have_count(5)
        explorer.get_by_label("Search prompts").press_sequentially("add a")
        expect(status).to_contain_text("No model call")
        explorer.get_by_label("Search prompts").fill("ONERROR")
        expect(rows).to_have_count(1)
        rows.get_by_role("button").click()
        rows.get_by_role("button", name=MARKUP).click()
        expect(rows).to_have_count(2)
        explorer.get_by_label("role").select_option("explore")
        expect(status).to_contain_text("An unknown amount on 1 call")
        expect(rows).to_contain_text(MARKUP)
        explorer.get_by_role("button", name="All days").click()
        expect(rows).to_contain_text(str(noon.astimezone().date()))

        first_page = lab.output(1).get_by_role("cell", name="$2.00 + unknown")
        expect(lab.output(1).locator(".hive-costs-saved")).to_be_hidden()
        lab.save()
        saved = (project / "test.ipynb").read_text()
        (project / "trusted.ipynb").write_text(saved)
        lab.show("trusted.ipynb")
        expect(first_page).to_be_visible()
        expect(lab.output(1).get_by_text(re.compile("model not found|Loading widget"))).to_be_hidden()
        (project / "untrusted.ipynb").write_text(saved.replace("%load_ext", " %load_ext"))
        lab.show("untrusted.ipynb")
        expect(lab.output(1)).to_contain_text("$21.00 plus an unknown amount on 21 calls")
        expect(first_page).to_be_visible()
        expect(lab.output(1).locator("img")).to_have_count(0)
        assert lab.page.evaluate("window.hacked") is None
