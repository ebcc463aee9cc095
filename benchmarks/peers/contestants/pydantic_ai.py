import asyncio

from pydantic_ai import Agent, UsageLimits
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from benchmarks.peers.contestants import KEY, MODEL, MOST_TURNS, URL, in_lanes

model = OpenAIChatModel(MODEL, provider=OpenAIProvider(base_url=URL, api_key=KEY))
runner = asyncio.Runner()


def ask(prompt, tools=(), on_text=None):
    agent = Agent(model, tools=tools)
    if not on_text:
        return runner.run(agent.run(prompt, usage_limits=UsageLimits(request_limit=MOST_TURNS))).output

    async def stream():
        async with agent.run_stream(prompt) as result:
            async for piece in result.stream_text(delta=True, debounce_by=None):
                on_text(piece)
            return await result.get_output()

    return runner.run(stream())


def ask_all(prompts, tools, at_once):
    agent = Agent(model, tools=tools)

    async def answer(prompt, _):
        return (await agent.run(prompt)).output

    return runner.run(in_lanes(answer, prompts, at_once))
