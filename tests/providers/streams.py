"""Scripted replies in each protocol. Each reports 100 tokens in, 60 of them cached, and 10 out."""

import json

CALLS = (("plot", {"column": "12公斤"}), ("plot", {"column": "b"}))


def sse(*events):
    def framed(event):
        if isinstance(event, str):
            return f"data: {event}\n\n"
        name = f"event: {event['type']}\n" if "type" in event else ""
        return f"{name}data: {json.dumps(event, ensure_ascii=False)}\n\n"

    return "".join(map(framed, events)).encode()


def halves(text):
    return [half for half in (text[: len(text) // 2], text[len(text) // 2 :]) if half]


def anthropic(text="", calls=(), reasoning="", stop=None, tag="a"):
    blocks = []
    if reasoning:
        deltas = [{"type": "thinking_delta", "thinking": half} for half in halves(reasoning)]
        deltas.append({"type": "signature_delta", "signature": f"signed-{tag}"})
        blocks.append(({"type": "thinking", "thinking": "", "signature": ""}, deltas))
        blocks.append(({"type": "redacted_thinking", "data": f"hidden-{tag}"}, []))
    if text:
        blocks.append(({"type": "text", "text": ""}, [{"type": "text_delta", "text": h} for h in halves(text)]))
    for number, (name, arguments) in enumerate(calls):
        deltas = [{"type": "input_json_delta", "partial_json": h} for h in halves(json.dumps(arguments))]
        blocks.append(({"type": "tool_use", "id": f"toolu_{tag}{number}", "name": name, "input": {}}, deltas))
    usage = {"input_tokens": 40, "cache_read_input_tokens": 60, "output_tokens": 1}
    message = {"id": "m", "type": "message", "role": "assistant", "model": "m", "content": [], "usage": usage}
    events = [{"type": "message_start", "message": message}, {"type": "ping"}]
    for index, (block, deltas) in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    ending = {"stop_reason": stop or ("tool_use" if calls else "end_turn")}
    events.append({"type": "message_delta", "delta": ending, "usage": {"output_tokens": 10}})
    return [*events, {"type": "message_stop"}]


def responses(text="", calls=(), reasoning="", stop=None, tag="a"):
    items = []
    if reasoning:
        summary = [{"type": "summary_text", "text": reasoning}]
        item = {"type": "reasoning", "id": f"rs_{tag}", "summary": summary, "encrypted_content": f"signed-{tag}"}
        items.append((item, "reasoning_summary_text", reasoning))
    if text:
        content = [{"type": "output_text", "text": text, "annotations": []}]
        item = {"type": "message", "id": f"msg_{tag}", "role": "assistant", "status": "completed"}
        phase = "commentary" if calls else "final_answer"
        items.append((item | {"content": content, "phase": phase}, "output_text", text))
    for number, (name, arguments) in enumerate(calls):
        item = {"type": "function_call", "id": f"fc_{tag}{number}", "call_id": f"call_{tag}{number}"}
        written = json.dumps(arguments)
        items.append((item | {"name": name, "arguments": written}, "function_call_arguments", written))
    events = [{"type": "response.created", "response": {"status": "in_progress", "output": []}}]
    for item, kind, content in items:
        events.append({"type": "response.output_item.added", "item": {"type": item["type"]}})
        events += [{"type": f"response.{kind}.delta", "delta": half} for half in halves(content)]
        events.append({"type": "response.output_item.done", "item": item})
    response = {
        "output": [item for item, *_ in items],
        "incomplete_details": stop and {"reason": stop},
        "usage": {"input_tokens": 100, "input_tokens_details": {"cached_tokens": 60}, "output_tokens": 10},
    }
    return [*events, {"type": "response.incomplete" if stop else "response.completed", "response": response}]


def chunk(delta, finish=None, **rest):
    choice = {"index": 0, "delta": delta, "finish_reason": finish, **rest}
    return {"id": "c", "object": "chat.completion.chunk", "created": 0, "model": "m", "choices": [choice]}


def chat(text="", calls=(), reasoning="", stop=None, tag="a"):
    events = [chunk({"role": "assistant", "content": ""})]
    events += [chunk({"reasoning_content": half}) for half in halves(reasoning)]
    events += [chunk({"content": half}) for half in halves(text)]
    for index, (name, arguments) in enumerate(calls):
        opening = {"id": f"call_{tag}{index}", "type": "function", "function": {"name": name, "arguments": ""}}
        written = json.dumps(arguments, ensure_ascii=False, separators=(",", ":"))
        for fragment in (opening, *({"function": {"arguments": half}} for half in halves(written))):
            events.append(chunk({"tool_calls": [{"index": index, **fragment}]}))
    usage = {"prompt_tokens": 100, "completion_tokens": 10, "prompt_tokens_details": {"cached_tokens": 60}}
    ending = chunk({}, stop or ("tool_calls" if calls else "stop"))
    return [*events, ending, chunk({}) | {"choices": [], "usage": usage}, "[DONE]"]


def gemini(text="", calls=(), reasoning="", stop=None, tag="a"):
    parts = [{"text": half, "thought": True} for half in halves(reasoning)]
    parts += [{"text": half} for half in halves(text)]
    signature = {"thoughtSignature": f"signed-{tag}"} if reasoning else {}
    for number, (name, arguments) in enumerate(calls):
        call = {"functionCall": {"name": name, "args": arguments, "id": f"g{tag}{number}"}}
        parts.append(call | (signature if number == 0 else {}))
    parts.append({"text": ""} | ({} if calls else signature))
    events = [{"candidates": [{"content": {"role": "model", "parts": [part]}}]} for part in parts]
    events[-1]["candidates"][0]["finishReason"] = stop or "STOP"
    counts = {"prompt": 100, "cachedContent": 60, "candidates": 7, "thoughts": 3}
    events[-1]["usageMetadata"] = {f"{kind}TokenCount": number for kind, number in counts.items()}
    return events


EVENTS = {"anthropic": anthropic, "responses": responses, "chat": chat, "gemini": gemini}


def stream(protocol, *arguments, **options):
    return sse(*EVENTS[protocol](*arguments, **options))
