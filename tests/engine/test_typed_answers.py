import json
from dataclasses import dataclass
from typing import Literal, NotRequired, TypedDict

import pydantic
import pytest

from hive_nb import Hive
from tests.support.scripted import fail


class Triage(pydantic.BaseModel):
    topic: Literal["billing", "bug"]
    urgency: int = pydantic.Field(ge=1, le=5)


@dataclass
class Point:
    x: float


class Line(TypedDict):
    label: str
    note: NotRequired[str]


@pytest.mark.parametrize(
    ("schema", "reply", "value"),
    [
        (Triage, '{"topic": "bug", "urgency": 2}', Triage(topic="bug", urgency=2)),
        (Point, 'Here it is:\n```json\n{"x": 1.5}\n```', Point(1.5)),
        (Line, '{"label": "a"}', {"label": "a"}),
        (list[Line], '{"value": [{"label": "a"}]}', [{"label": "a"}]),
        (list[str], '["a", "```b```"]', ["a", "```b```"]),
        (dict[str, int], '{"value": 3}', {"value": 3}),
        (int | None, '{"value": null}', None),
    ],
)
def test_the_answer_is_the_validated_value(hive, server, schema, reply, value):
    server.script(reply)
    result = hive.dispatch("go", schema=schema, out="answer")
    assert result.success, result.error
    assert result.value == result.variables["answer"] == value
    assert "JSON Schema" in server.last.messages[0]["content"]


def test_an_invalid_answer_goes_back_with_its_faults_and_is_never_passed_on(hive, server):
    server.script('{"topic": "bug", "urgency": 9}', '{"topic": "bug", "urgency": 5}')
    assert hive.dispatch("go", schema=Triage).value.urgency == 5
    assert "urgency: Input should be less than or equal to 5" in server.last.prompt
    # Forced from the first token, JSON would have kept this kind of server from calling tools.
    assert ["response_format" in request.body for request in server.requests] == [False, True]

    server.otherwise = "I think it is a bug."
    result = hive.dispatch("go", schema=Triage, out="answer")
    assert (result.success, result.value, result.variables, len(server.requests)) == (False, None, {}, 5)
    assert "did not fit the schema" in result.error


@pytest.mark.parametrize(
    ("model", "path"),
    [
        ("anthropic:claude-sonnet-5-6", ("output_config", "format", "schema")),
        ("openai:gpt-6.2-sol", ("text", "format", "schema")),
        ("google:gemini-4-neon", ("generationConfig", "responseJsonSchema")),
    ],
)
def test_providers_that_can_enforce_a_schema_are_given_it(server, model, path):
    Hive(model=model, api_key="dummy-key").dispatch("go", schema=Triage)
    sent = server.last.body
    for key in path:
        sent = sent[key]
    assert sent == {
        "type": "object",
        "properties": {"topic": {"type": "string", "enum": ["billing", "bug"]}, "urgency": {"type": "integer"}},
        "required": ["topic", "urgency"],
        "additionalProperties": False,
    }


def test_a_server_that_refuses_the_schema_is_asked_without_it(hive, server):
    refusal = fail(400, "response_format is not available")
    server.otherwise = lambda request: refusal if "response_format" in request.body else json.dumps({"x": 1})
    assert hive.map("go", ["item"], schema=Point).x.tolist() == [1.0]


@pytest.mark.parametrize("schema", ["Triage", {"type": "string"}, 3, Hive])
def test_what_is_no_schema_is_refused_before_any_call(hive, server, schema):
    assert "cannot be a schema" in hive.dispatch("go", schema=schema).error
    assert server.requests == []


def test_the_magic_takes_a_type_from_the_notebook(kernel, server):
    server.script('{"value": {"a": 1}}')
    kernel.must("%%hive --schema dict[str, int] --out counts\nCount.")
    assert kernel.value("counts") == {"a": 1}
    assert "Define it in a cell first" in kernel.run("%hive --schema Missing go").error
