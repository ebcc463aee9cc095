"""A bare httpx loop that streams, calls the tools and keeps nothing."""

import asyncio
import json
import ssl

import httpx

from benchmarks.peers.contestants import MODEL, URL, in_lanes

no_certificates = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def ask(prompt, tools=(), on_text=None):
    return ask_all([prompt], tools, 1, on_text)[0]


def ask_all(prompts, tools, at_once, on_text=None):
    async def work():
        # A client for each lane, since the work in httpx's pool grows with the square of its size.
        clients = [httpx.AsyncClient(verify=no_certificates, timeout=None, trust_env=False) for _ in range(at_once)]
        answers = await in_lanes(lambda prompt, lane: _answer(clients[lane], prompt, tools, on_text), prompts, at_once)
        for client in clients:
            await client.aclose()
        return answers

    return asyncio.run(work())


async def _answer(client, prompt, tools, on_text):
    messages, functions = [{"role": "user", "content": prompt}], {tool.__name__: tool for tool in tools}
    while True:
        pieces, calls, body = [], [], {"model": MODEL, "stream": True, "messages": messages}
        async with client.stream("POST", f"{URL}/chat/completions", json=body) as response:
            async for line in response.aiter_lines():
                for choice in json.loads(line[6:])["choices"] if line.startswith("data: {") else ():
                    calls += choice["delta"].get("tool_calls", ())
                    if piece := choice["delta"].get("content"):
                        pieces.append(piece)
                        if on_text:
                            on_text(piece)
        if not calls:
            return "".join(pieces)
        messages.append({"role": "assistant", "tool_calls": calls})
        for call in calls:
            result = functions[call["function"]["name"]](**json.loads(call["function"]["arguments"]))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
