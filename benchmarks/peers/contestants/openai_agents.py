import asyncio

from agents import Agent, OpenAIChatCompletionsModel, Runner, function_tool, set_tracing_disabled
from openai import AsyncOpenAI

from benchmarks.peers.contestants import KEY, MODEL, MOST_TURNS, URL, in_lanes

set_tracing_disabled(True)
model = OpenAIChatCompletionsModel(MODEL, AsyncOpenAI(base_url=URL, api_key=KEY))
runner = asyncio.Runner()


def ask(prompt, tools=(), on_text=None):
    agent = _agent(tools)
    if not on_text:
        return runner.run(Runner.run(agent, prompt, max_turns=MOST_TURNS)).final_output

    async def stream():
        result = Runner.run_streamed(agent, prompt)
        async for event in result.stream_events():
            if event.type == "raw_response_event" and event.data.type == "response.output_text.delta":
                on_text(event.data.delta)
        return result.final_output

    return runner.run(stream())


def ask_all(prompts, tools, at_once):
    agent = _agent(tools)

    async def answer(prompt, _):
        return (await Runner.run(agent, prompt)).final_output

    return runner.run(in_lanes(answer, prompts, at_once))


def _agent(tools):
    return Agent(name="Assistant", model=model, tools=[function_tool(tool) for tool in tools])
