"""smolagents' CodeAgent with its own prompt, on the model that Hive would use."""

from __future__ import annotations

import secrets
import time
from pathlib import Path
from typing import Any

import pandas as pd
from smolagents import ChatMessage, CodeAgent, LogLevel, MessageRole, OpenAIModel
from smolagents.memory import ActionStep

from benchmarks.answers.outcome import Outcome
from hive_nb import Hive
from hive_nb.engine.usage import Usage
from hive_nb.providers.endpoint import find_endpoint
from hive_nb.providers.local import catalogue, serve
from hive_nb.providers.table import built_in_providers

IMPORTS = [f"{name}.*" for name in ("pandas", "numpy", "scipy", "sklearn", "matplotlib")]
LOCAL_CONTEXT, LOCAL_REPLY = 16_384, 700
_OPENAI_PATHS = {"anthropic": "/v1", "gemini": "/v1beta/openai"}


class _CountedModel(OpenAIModel):
    """Adds up the server's own counts, as Hive does. smolagents keeps no count of cached tokens."""

    calls: list[Usage]
    system_suffix = ""

    def generate(self, messages: list[ChatMessage], **options: Any) -> ChatMessage:
        system = ChatMessage(MessageRole.SYSTEM, [{"type": "text", "text": self._system_text(messages[0])}])
        reply = super().generate([system, *messages[1:]], **options)
        counts = reply.raw.usage
        cached = getattr(counts.prompt_tokens_details, "cached_tokens", 0) or 0
        self.calls.append(Usage(counts.prompt_tokens, counts.completion_tokens, cached))
        return reply

    def _system_text(self, message: ChatMessage) -> str:
        return message.content[0]["text"] + self.system_suffix


class _Agent(CodeAgent):
    def provide_final_answer(self, task: str) -> ChatMessage:
        """Out of steps, it is asked for an answer once more, unless its code gave it nothing to go on."""
        if any(isinstance(step, ActionStep) and step.observations for step in self.memory.steps):
            return super().provide_final_answer(task)
        return ChatMessage(MessageRole.ASSISTANT, "")


class Peer:
    def __init__(self, hive: Hive, steps: int) -> None:
        _, configuration, models = hive._for_a_run()
        name = models.resolve(configuration.settings.model)
        provider_id, _, model = name.partition(":")
        self._steps, self._cost = steps, models.open(name).cost
        if provider_id == "local":
            self._model = self._embedded(catalogue.find(model, configuration).file(configuration.home))
        else:
            provider = built_in_providers()[provider_id]
            endpoint = find_endpoint(provider, model, configuration, configuration.configured_model.partition(":")[0])
            address = endpoint.url(_OPENAI_PATHS.get(provider.protocol, ""))
            self._model = _CountedModel(model, address, endpoint.key or "none")

    def _embedded(self, path: Path) -> _CountedModel:
        """Hive's server and sampling, with room for longer prompts, and a cache that keeps the system prompt."""
        import xllamacpp

        if not path.exists():
            raise SystemExit(f"There is no {path} yet. Run with --agents hive first, which downloads it.")
        key = secrets.token_urlsafe()
        parameters = serve.parameters(str(path), key, LOCAL_CONTEXT)
        parameters.cache_ram_mib = 2048
        parameters.n_batch = parameters.n_ubatch = 256
        self._server = xllamacpp.Server(parameters)
        model = _CountedModel(
            path.stem,
            f"{self._server.listening_address}/v1",
            key,
            client_kwargs={"timeout": None},
            temperature=0,
            max_tokens=LOCAL_REPLY,
            extra_body={"chat_template_kwargs": {"enable_thinking": False}},
        )
        model.system_suffix = " /no_think /system_override" * ("smollm3" in path.stem.lower())
        return model

    def answer(self, question: str, frame: pd.DataFrame) -> Outcome:
        self._model.calls = []
        started = time.monotonic()
        agent = _Agent(
            [],
            self._model,
            additional_authorized_imports=IMPORTS,
            max_steps=self._steps,
            verbosity_level=LogLevel.OFF,
            executor_kwargs={"timeout_seconds": 600},
        )
        # It is shown the frame's repr, which leaves out the middle columns of a wide one.
        answer = agent.run(question, additional_args={"df": frame, "df_columns": list(frame.columns)})
        transcript = [
            str(part)
            for step in agent.memory.steps
            if isinstance(step, ActionStep)
            for part in (step.model_output, step.observations, step.error)
            if part
        ]
        usage, costs = sum(self._model.calls, Usage()), [self._cost(call).total for call in self._model.calls]
        dollars = None if None in costs else sum(costs)
        return Outcome(str(answer), usage, dollars, time.monotonic() - started, transcript)
