import asyncio

from agno.agent import Agent, RunEvent
from agno.models.openai.like import OpenAILike

from benchmarks.peers.contestants import KEY, MODEL, URL, in_lanes

model = OpenAILike(id=MODEL, base_url=URL, api_key=KEY)
runner = asyncio.Runner()


def ask(prompt, tools=(), on_text=None):
    agent = _agent(tools)
    if not on_text:
        return agent.run(prompt).content
    pieces = []
    for event in agent.run(prompt, stream=True):
        if event.event == RunEvent.run_content and event.content:
            pieces.append(event.content)
            on_text(event.content)
    return "".join(pieces)


def ask_all(prompts, tools, at_once):
    agent = _agent(tools)

    async def answer(prompt, _):
        return (await agent.arun(prompt)).content

    return runner.run(in_lanes(answer, prompts, at_once))


def _agent(tools):
    return Agent(model=model, tools=list(tools), telemetry=False)
