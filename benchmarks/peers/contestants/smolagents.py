"""It has no async agent, and an agent holds one task's memory, so many at once take a thread and an agent each."""

import threading
from concurrent.futures import ThreadPoolExecutor

from smolagents import ChatMessageStreamDelta, LogLevel, OpenAIModel, ToolCallingAgent, tool

from benchmarks.peers.contestants import KEY, MODEL, MOST_TURNS, URL

model = OpenAIModel(MODEL, api_base=URL, api_key=KEY)


def ask(prompt, tools=(), on_text=None):
    agent = _agent(map(tool, tools), stream_outputs=bool(on_text))
    if not on_text:
        return str(agent.run(prompt))
    for event in agent.run(prompt, stream=True):
        if isinstance(event, ChatMessageStreamDelta) and event.content:
            on_text(event.content)
    return str(event.output)


def ask_all(prompts, tools, at_once):
    wrapped, own = [tool(function) for function in tools], threading.local()

    def begin():
        own.agent = _agent(wrapped)

    with ThreadPoolExecutor(at_once, initializer=begin) as threads:
        return list(threads.map(lambda prompt: str(own.agent.run(prompt)), prompts))


def _agent(tools, **options):
    return ToolCallingAgent(list(tools), model, max_steps=MOST_TURNS, verbosity_level=LogLevel.OFF, **options)
