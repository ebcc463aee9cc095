"""Each official SDK holds the same scripted conversation as Hive, and must send the same requests.

The SDK reads the streams itself and sends back its own objects. Which options to ask for is Hive's choice.
"""

import base64

from hive_nb.engine.messages import Message
from tests.providers.driver import KEY, PICTURE, PLOT, QUESTION, answered
from tests.providers.streams import CALLS, stream
from tests.support.scripted import Raw

ENCODED = base64.b64encode(PICTURE.data).decode()
DATA_URL = f"data:image/png;base64,{ENCODED}"
FUNCTION = {"name": PLOT.name, "description": PLOT.description, "parameters": PLOT.parameters}


def replies(protocol):
    return [
        stream(protocol, "Plotting.", CALLS, "Two plots", tag="a"),
        stream(protocol, "It rose.", reasoning="It rises", tag="b"),
        stream(protocol, "Yes."),
    ]


def hive_requests(bench, protocol):
    model, messages, (first, second, third) = bench.open(protocol), [QUESTION], replies(protocol)
    messages += answered(bench.ask(model, first, messages).message, [PICTURE])
    messages += [bench.ask(model, second, messages).message, Message("user", "Sure?")]
    bench.ask(model, third, messages)
    bench.server.script(*map(Raw, replies(protocol)))
    return list(bench.server.requests)


def assert_same(ours, server, *headers):
    theirs = server.requests[3:]
    assert [request.body for request in ours] == [request.body for request in theirs]
    assert [request.path for request in ours] == [request.path for request in theirs]
    for header in ("content-type", *headers):
        assert ours[0].headers[header] == theirs[0].headers[header]


def test_anthropic(bench):
    from anthropic import Anthropic

    ours, cache = hive_requests(bench, "anthropic"), {"type": "ephemeral"}
    messages = []

    def ask(*content):
        messages.append({"role": "user", "content": content})
        with client.messages.stream(
            model="claude-sonnet-5-6",
            max_tokens=2000,
            system=[{"type": "text", "text": "Be brief.", "cache_control": cache}],
            tools=[{"name": PLOT.name, "description": PLOT.description, "input_schema": PLOT.parameters}],
            thinking={"type": "adaptive", "display": "summarized"},
            cache_control=cache,
            messages=messages,
        ) as events:
            messages.append({"role": "assistant", "content": events.get_final_message().content})
        return [block.id for block in messages[-1]["content"] if block.type == "tool_use"]

    def text(words):
        return {"type": "text", "text": words}

    def result(call_id, *content):
        return {"type": "tool_result", "tool_use_id": call_id, "content": content, "is_error": False}

    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": ENCODED}}
    with Anthropic(api_key=KEY, base_url=bench.server.address, max_retries=0) as client:
        first, second = ask(text(QUESTION.text))
        ask(result(first, text("result 0")), result(second, text("result 1"), image))
        ask(text("Sure?"))
    assert_same(ours, bench.server)
    # The SDK sends the key as a bearer token; the API's documentation, and Hive, use x-api-key.
    assert (ours[0].headers["x-api-key"], ours[0].headers["anthropic-version"]) == (KEY, "2023-06-01")


def test_openai_responses(bench):
    from openai import OpenAI

    ours, items = hive_requests(bench, "responses"), []

    def ask(*new):
        items.extend(new)
        *_, completed = client.responses.create(
            model="gpt-6.2-sol",
            instructions="Be brief.",
            input=items,
            tools=[{"type": "function", **FUNCTION, "strict": False}],
            max_output_tokens=2000,
            reasoning={"summary": "auto"},
            include=["reasoning.encrypted_content"],
            prompt_cache_key=ours[0].body["prompt_cache_key"],
            store=False,
            stream=True,
        )
        items.extend(completed.response.output)
        return [item.call_id for item in completed.response.output if item.type == "function_call"]

    output = [
        {"type": "input_text", "text": "result 1"},
        {"type": "input_image", "image_url": DATA_URL, "detail": "auto"},
    ]
    with OpenAI(api_key=KEY, base_url=bench.server.url, max_retries=0) as client:
        first, second = ask({"role": "user", "content": QUESTION.text})
        ask(
            {"type": "function_call_output", "call_id": first, "output": "result 0"},
            {"type": "function_call_output", "call_id": second, "output": output},
        )
        ask({"role": "user", "content": "Sure?"})
    assert_same(ours, bench.server, "authorization")


def test_openai_chat(bench):
    from openai import OpenAI

    ours, messages = hive_requests(bench, "chat"), [{"role": "system", "content": "Be brief."}]
    call_fields = {"__all__": {"id": True, "type": True, "function": {"name", "arguments"}}}

    def ask(*new):
        messages.extend(new)
        with client.chat.completions.stream(
            model="deepseek-flash",
            messages=messages,
            tools=[{"type": "function", "function": FUNCTION}],
            max_tokens=2000,
            stream_options={"include_usage": True},
        ) as events:
            message = events.get_final_completion().choices[0].message
        fields = {"role": True, "content": True, "reasoning_content": True, "tool_calls": call_fields}
        messages.append(message.model_dump(include=fields, exclude_none=True))
        return [call.id for call in message.tool_calls or ()]

    shown = [
        {"type": "text", "text": "The images from the tool results above:"},
        {"type": "image_url", "image_url": {"url": DATA_URL}},
    ]
    with OpenAI(api_key=KEY, base_url=bench.server.url, max_retries=0) as client:
        first, second = ask({"role": "user", "content": QUESTION.text})
        ask(
            {"role": "tool", "tool_call_id": first, "content": "result 0"},
            {"role": "tool", "tool_call_id": second, "content": "result 1"},
            {"role": "user", "content": shown},
        )
        ask({"role": "user", "content": "Sure?"})
    assert_same(ours, bench.server, "authorization")


def in_camel_case(value):
    """The SDK leaves some field names in snake case. Google's JSON accepts both."""
    from pydantic.alias_generators import to_camel

    if isinstance(value, dict):
        return {to_camel(name): in_camel_case(inner) for name, inner in value.items()}
    return [in_camel_case(inner) for inner in value] if isinstance(value, list) else value


def test_gemini(bench):
    from google.genai import Client, types

    ours, contents = hive_requests(bench, "gemini"), []
    declaration = types.FunctionDeclaration(
        name=PLOT.name, description=PLOT.description, parameters_json_schema=PLOT.parameters
    )
    config = types.GenerateContentConfig(
        system_instruction="Be brief.",
        tools=[types.Tool(function_declarations=[declaration])],
        max_output_tokens=2000,
        thinking_config=types.ThinkingConfig(include_thoughts=True),
    )

    def ask(*parts):
        contents.append(types.Content(role="user", parts=parts))
        chunks = client.models.generate_content_stream(model="gemini-3.8-flash", contents=contents, config=config)
        said = [part for chunk in chunks for part in chunk.parts if not part.thought]
        # Hive joins plain text and leaves out the summaries of thoughts; signed parts must be untouched.
        text = types.Part(text="".join(part.text or "" for part in said))
        rest = [part for part in said if part.function_call or part.thought_signature]
        contents.append(types.Content(role="model", parts=[text, *rest]))
        return [part.function_call for part in said if part.function_call]

    def result(call, output, **more):
        answer = types.FunctionResponse(id=call.id, name=call.name, response={"output": output}, **more)
        return types.Part(function_response=answer)

    image = types.FunctionResponsePart.from_bytes(data=PICTURE.data, mime_type="image/png")
    # The SDK's default version is v1. Hive uses v1beta, which also serves the preview models.
    address = {"base_url": bench.server.address, "api_version": "v1beta"}
    with Client(api_key=KEY, vertexai=False, http_options=address) as client:
        first, second = ask(types.Part(text=QUESTION.text))
        ask(result(first, "result 0"), result(second, "result 1", parts=[image]))
        ask(types.Part(text="Sure?"))
    for request in bench.server.requests[3:]:
        request.body = in_camel_case(request.body)
    assert_same(ours, bench.server, "x-goog-api-key")
