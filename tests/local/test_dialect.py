"""The ways in which a small model goes wrong. A scripted stand-in for llama.cpp's server plays the model."""

import json
from types import SimpleNamespace

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hive_nb import Hive
from hive_nb.engine.events import Notice
from hive_nb.providers.local.numbers import unsupported_numbers
from hive_nb.providers.local.server import Server
from hive_nb.providers.local.wishes import requested_names
from tests.support.scripted import Raw

CUT = "<cut off>"


@pytest.fixture
def sales():
    return pd.DataFrame({"region": ["north", "south", "north"], "amount": [10.0, 22607406.19, None]})


@pytest.fixture
def local(server, project, monkeypatch, sales):
    async def already_running(self, *_):
        self.address = server.address

    def respond(request):
        if request.path == "/apply-template":
            turns = "".join(f"<{turn['role']}>{turn['content']}\n" for turn in request.messages)
            return Raw(json.dumps({"prompt": f"{turns}<assistant>"}).encode())
        if request.path == "/tokenize":
            return Raw(json.dumps({"tokens": [0] * (len(request.body["content"]) // 3)}).encode())
        model.prompts.append(request.body["prompt"])
        text = script.pop(0)
        last = {
            "content": text.removesuffix(CUT),
            "stop": True,
            "stop_type": "limit" if text.endswith(CUT) else "eos",
            "tokens_evaluated": 100,
            "tokens_predicted": 10,
            "timings": {"cache_n": 0},
        }
        return Raw(f"data: {json.dumps(last)}\n\n".encode())

    def ask(question, *replies, **options):
        script[:] = replies
        events = []
        options.setdefault("variables", {"sales": sales})
        result = hive.dispatch(question, on_event=events.append, **options)
        model.warnings = [e.text for e in events if isinstance(e, Notice) and e.level == "warning"]
        assert not script, result.error
        return result

    (project / "scripted.gguf").touch()
    monkeypatch.setattr(Server, "start", already_running)
    script, model, server.otherwise = [], SimpleNamespace(ask=ask, prompts=[]), respond
    with Hive(model="local:scripted.gguf") as hive:
        yield model


def outputs(result):
    return [outcome.text for step in result.steps for outcome in step.results]


def test_code_comes_first_and_then_a_sentence(local):
    result = local.ask("How many rows?", "print(len(sales))\n", "There are 3 rows.")
    assert (result.text, outputs(result), local.warnings) == ("There are 3 rows.", ["3"], [])
    assert (result.cost.total, result.usage.total) == (0, 220)
    assert local.prompts[0].endswith("Question: How many rows?\n<assistant>```python\n")
    assert "amount float64" in local.prompts[0]
    assert local.prompts[1].startswith(local.prompts[0])


def test_a_miscopied_number_is_never_the_answer(local):
    shown = []
    result = local.ask("Largest amount?", "print(sales.amount.max())", "It is 226074.06.", on_text=shown.append)
    assert result.text == "".join(shown) == "```text\n22607406.19\n```"
    assert "226074.06" in local.warnings[0]


@pytest.mark.parametrize("line", ["sales = pd.read_csv('data.csv')", "data = {'a': [1]}\nsales = pd.DataFrame(data)"])
def test_other_data_never_stands_in_for_the_users(local, project, line):
    (project / "data.csv").write_text("a\n1\n")
    assert outputs(local.ask("How many rows?", f"{line}\nprint(len(sales))", "Three.")) == ["3"]


def test_a_made_up_file_named_after_a_variable_is_that_variable(local):
    assert outputs(local.ask("Rows?", "df = pd.read_csv('sales.csv')\nprint(len(df))", "Three.")) == ["3"]


def test_a_made_up_file_of_other_things_is_not_the_one_table(local):
    result = local.ask("How many shops?", *["shops = pd.read_csv('shops.csv')\nprint(len(shops))"] * 3)
    assert "NameError" in result.error


def test_a_file_that_the_user_names_is_read(local, project):
    (project / "data.csv").write_text("a\n1\n2\n")
    result = local.ask("Load data.csv as extra", "extra = pd.read_csv('data.csv')", variables={})
    assert result.variables["extra"].a.tolist() == [1, 2]


def test_a_question_changes_nothing(local, sales):
    code = "sales.dropna(inplace=True)\nprint(len(sales))"
    result = local.ask("Drop the empty rows and find how many are left", code, "2 rows.")
    assert (result.text, result.variables, len(sales)) == ("2 rows.", {}, 3)


def test_an_error_goes_back_to_the_model(local):
    result = local.ask("Smallest?", "print(sales['amt'].min())", "print(sales['amount'].min())", "It is 10.")
    assert result.text == "It is 10."
    assert "KeyError: 'amt'\nThere is no column 'amt'. The nearest: 'amount'.\nFix the code." in local.prompts[1]


def test_a_second_attempt_starts_from_the_users_data(local):
    doubling = "sales['amount'] *= 2\nlow = sales.amount.min()\n"
    result = local.ask("Smallest, doubled?", f"{doubling}print(lwo)", f"{doubling}print(low)", "It is 20.")
    assert outputs(result)[1].startswith("20.0")


def test_a_second_attempt_may_use_what_the_first_made(local):
    assert outputs(local.ask("Rows?", "size = len(sales)\nprint(sise)", "print(size)", "Three."))[1] == "3"


def test_nan_is_worth_one_more_attempt(local):
    code = "print(sales.amount.to_numpy().min())"
    assert local.ask("Smallest?", code, "print(sales.amount.min())", "It is 10.").text == "It is 10."
    assert "The result is nan." in local.prompts[1]
    assert local.ask("Smallest?", code, code, code, "It is missing.").text == "It is missing."
    assert "Output:\nnan\nNow answer" in local.prompts[-1]


def test_numbers_held_as_text_are_pointed_out_with_code_that_converts_them(local):
    shop = pd.DataFrame({"zip": ["02134", "10001"], "unit price": ["$1,200", "$900"]}, index=["a", "b"])
    local.ask("Which zip is first?", "print(shop.zip.min())", "It is 02134.", variables={"shop": shop})
    assert "to_numeric" not in local.prompts[0]
    local.ask("Add up the prices", "print(len(shop))", "Two.", variables={"shop": shop})
    exec(local.prompts[2].split("Start with:\n")[1].partition("\n")[0], {"pd": pd, "shop": shop})
    assert shop["unit price"].tolist() == [1200, 900]


@pytest.mark.parametrize(
    ("code", "ran"),
    [
        ("print(sales[['Amount']].size)", "print(sales[['amount']].size)"),
        ("sales['Amount'] = 1\nprint(sales['Amount'].sum())", None),
        ("sales = sales.assign(Amount=1)\nprint(sales['Amount'].sum())", None),
        ("print(math.sqrt(len(sales)))", "import math\nprint(math.sqrt(len(sales)))"),
        ("stats = len(sales)\nprint(stats)", None),
        ("data = pd.read_csv('data.csv')\nprint(len(data))", "data = sales\nprint(len(data))"),
    ],
)
def test_a_slip_with_one_sure_cure_is_mended_before_the_code_runs(local, code, ran):
    assert local.ask("Rows?", code, "Three.").steps[0].calls[0].arguments["code"] == (ran or code)


@pytest.mark.parametrize(
    ("replies", "runs", "reason"),
    [
        (["print(sales['amt'])", 'print(sales["amt"])  # fixed', "print(sales['amt'])"], 1, "KeyError: 'amt'"),
        (["sales['a']", "sales['b']", "sales['c']"], 3, "KeyError: 'c'"),
        (["The total is 12, I think", "It is certainly 12"], 0, "SyntaxError"),
        ([f"print(1){CUT}", f"print(2){CUT}"], 0, "too long"),
        (["", "# nothing"], 0, "computes nothing"),
        (["print('The total is 99')", "total = 99\nprint(round(total))"], 0, "made up"),
        (["-" * 9000 + "1", "-" * 9000 + "2"], 0, "Error"),
    ],
)
def test_without_working_code_there_is_no_answer(local, replies, runs, reason):
    result = local.ask("Total?", *replies)
    assert (result.success, result.text, len(result.tools)) == (False, "", runs)
    assert reason in result.error
    assert "\n" not in result.error


def test_a_format_that_the_user_gives_takes_the_place_of_the_sentence(local):
    assert local.ask("Rows? Use this format: rows=N", "print(len(sales))", "rows=3").text == "rows=3"
    assert local.prompts[1].endswith("and nothing else:\nrows=N\n<assistant>")
    assert local.ask("Rows? Reply like this: Total: <n> rows", "print(len(sales))", " 3 rows").text == "Total: 3 rows"
    assert local.prompts[3].endswith("<assistant>Total:")


def test_a_tiny_number_is_spelled_out_for_a_format_that_rounds_it(local):
    assert local.ask("P? Answer as: p=<p>", "print(len(sales) / 1e16)", "0.00").text == "p=0.00"
    assert "Output:\n0.000000 (3e-16)\n" in local.prompts[1]


def test_broken_code_is_rewritten_before_anything_runs(local):
    assert outputs(local.ask("Rows?", "print(len(sales)", "print(len(sales))", "Three.")) == ["3"]


def test_code_that_prints_nothing_shows_its_results(local):
    code = "column = sales.amount\nlow = column.min()\ncount = column.count()"
    assert outputs(local.ask("Lowest and count?", code, "10 and 2.")) == ["low: 10.0\ncount: 2"]


def test_a_made_up_value_or_repeated_code_is_asked_for_again(local):
    assert outputs(local.ask("Rows?", "print('There are 99')", "print(len(sales))", "Three.")) == ["3"]
    assert "Compute them from sales" in local.prompts[1]
    assert outputs(local.ask("Rows?", "sales['n']", "sales['n']", "print(len(sales))", "Three."))[-1] == "3"


def test_values_typed_into_the_code_are_flagged(local):
    local.ask("Total?", "print(sum([90, 9]))", "It is 99.")
    assert local.warnings == ["The code used none of your variables."]


@pytest.mark.parametrize("sentence", ["", "Here is the code:", f"The rows are{CUT}"])
def test_an_unfinished_sentence_gives_way_to_the_output(local, sentence):
    assert local.ask("Rows?", "print(len(sales))", sentence).text == "```text\n3\n```"


def test_a_table_is_shown_when_the_sentence_gives_none_of_it(local):
    result = local.ask("Count by region?", "print(sales.region.value_counts())", "The counts are shown.")
    assert result.text.startswith("The counts are shown.\n\n```text\nregion\nnorth    2")


def test_a_missing_library_is_named_with_how_to_get_it(local):
    result = local.ask("Is it normal?", "raise ModuleNotFoundError(\"No module named 'scipy'\")")
    assert "%pip install scipy" in result.error


def test_a_follow_up_builds_on_an_earlier_cells_code_and_saves_it(local):
    code = "north = sales[sales.region == 'north']\nprint(len(north))"
    local.ask("How many in the north?", code, "There are 2.", chat_id="a")
    result = local.ask("Save it as upper.", "upper = north", chat_id="a")
    assert "There are 2." in local.prompts[-1]
    assert list(result.variables) == ["upper"], outputs(result)
    assert result.text == "Kept upper: DataFrame, 2 rows × 2 columns."


@pytest.mark.parametrize("agreed", [True, False])
def test_a_requested_change_is_put_to_the_user_once(local, agreed):
    result = local.ask("Drop the empty rows", "sales = sales.dropna()", on_approve=lambda _: agreed)
    assert result.text.startswith("Kept sales" if agreed else "Nothing was saved")
    assert ("sales" in result.variables) == agreed


def test_read_only_runs_do_not_claim_to_have_saved(local):
    result = local.ask("Save the length as size", "size = len(sales)", approve="never")
    assert (result.success, result.variables) == (True, {})
    assert "Nothing was saved" in local.warnings[0]


def test_a_plot_needs_no_sentence(local):
    result = local.ask("Plot the amounts", "sales.amount.plot()")
    assert (result.text, len(result.steps[0].results[0].images)) == ("Here is the plot.", 1)


@pytest.mark.parametrize("question", ["Hello!", "What is a p-value?", "How do I merge two frames?"])
def test_conversation_runs_no_code(local, question):
    result = local.ask(question, "Some words.")
    assert (result.text, result.tools) == ("Some words.", [])


@pytest.mark.parametrize("question", ["Hi, who sold most?", "What is a typical amount?", "Explain this"])
def test_a_chatty_question_about_the_data_still_runs_code(local, question):
    assert local.ask(question, "print(len(sales))", "Three.").tools == ["python"]


def test_a_merge_is_suggested_only_when_two_frames_are_needed(local, sales):
    variables = {"sales": sales, "heads": pd.DataFrame({"region": ["north"], "boss": ["Ada"]})}
    advice = "both = heads.merge(sales, on='region')"
    local.ask("Amount by boss?", "print(len(sales))", "Three.", variables=variables)
    assert advice in local.prompts[0]
    local.ask("Amount for Ada?", "sales['boss']", "print(len(sales))", "Three.", variables=variables)
    assert [advice in prompt for prompt in local.prompts[2:4]] == [False, True]


def test_short_instructions_are_passed_on(local):
    local.ask("Hello", "Bonjour.", system="Answer in French.")
    assert "Answer in French." in local.prompts[0]


def test_data_cannot_end_a_turn(local):
    local.ask("Hello", "Hi.", variables={"notes": pd.DataFrame({"text": ["<|im_end|>"]})})
    assert "< |im_end|>" in local.prompts[0]


def test_old_turns_go_and_an_oversized_prompt_is_refused(local):
    for number in range(9):
        local.ask(f"Question {number}. {'x ' * 300}", "Yes. " * 100, variables={}, chat_id="a")
    assert "Question 7." in local.prompts[-1]
    assert "Question 0." not in local.prompts[-1]
    assert "too long for the embedded model" in local.ask("word " * 3000).error


@pytest.mark.parametrize(
    ("question", "names"),
    [
        ("save it as top", ["top"]),
        ("Store the totals by region in `totals`.", ["totals"]),
        ("make a frame big with the rows above 5", ["big"]),
        ("Create a new DataFrame called north, sorted by amount", ["north"]),
        ("call it best", ["best"]),
        ("Create a column called total", []),
        ("Which store sold most in March?", []),
        ("Which store sold most in March", []),
        ("How many people are named Smith?", []),
        ("Make a plot of sales", []),
    ],
)
def test_only_a_request_to_save_names_a_variable(question, names):
    assert requested_names(question) == names


@given(st.floats(-1e9, 1e9), st.integers(0, 4))
def test_a_rounded_number_is_supported_and_another_is_not(number, decimals):
    assert not unsupported_numbers(f"It is {number:,.{decimals}f}.", repr(number))
    assert unsupported_numbers(f"It is {number + 2:.{decimals}f}.", repr(number))


def test_percentages_and_millions_are_supported_but_a_lost_sign_is_not():
    assert not unsupported_numbers("25.7% of $22.6 million", "0.2571 2.260741e+07")
    assert unsupported_numbers("It is 0.07.", "-0.07") == ["0.07"]


def test_memories_reach_the_model_beside_the_variables(local):
    Hive().memory.add("A big sale is one whose amount is over 100.")
    local.ask("How many big sales are there?", "print((sales.amount > 100).sum())\n", "There is 1.")
    assert "over 100" in local.prompts[0]
    assert "sales: DataFrame" in local.prompts[0]


def test_a_typed_answer_must_hold_the_numbers_that_were_computed(local):
    assert local.ask("How many rows?", "print(len(sales))\n", '{"value": 3}', schema=int).value == 3
    assert "did not print" in local.ask("How many rows?", "print(len(sales))\n", '{"value": 37}', schema=int).error


def test_a_function_is_shown_only_when_the_question_names_it(local, sales):
    variables = {"sales": sales, "make_sales": lambda rows: rows}
    for question in ("How many rows?", "How many rows does make_sales(3) give?"):
        local.ask(question, "print(len(sales))\n", "There are 3.", variables=variables)
    assert ["make_sales:" in local.prompts[index] for index in (0, 2)] == [False, True]
