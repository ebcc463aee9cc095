"""Model calls made by the workers of a Dask cluster. The budget, retries and records stay with the caller.

A call is a direct request to one worker, not a Dask task: Dask runs a dead worker's tasks again unasked, which
would spend twice under one reservation.
"""

from __future__ import annotations

import asyncio
import itertools
import os
from collections import defaultdict
from contextlib import suppress
from typing import Any

import anyio

from hive_nb.configuration import Configuration
from hive_nb.engine.model import Listener, Model, ModelError, ModelUnusable, Reply, Request
from hive_nb.engine.usage import Cost, Usage
from hive_nb.errors import describe_failure
from hive_nb.portal import portal
from hive_nb.providers.models import Providers
from hive_nb.providers.remote import RemoteModel
from hive_nb.redaction import Redactor
from hive_nb.threads import in_thread

Address = tuple[tuple[str, Any], ...]
"""The settings that let a worker open the same model."""


class Cluster:
    def __init__(self, client: Any) -> None:
        self._client = client
        self._workers: list[str] = []
        self._turns = itertools.count()

    def around(self, model: Model) -> Model:
        if not isinstance(model, RemoteModel):
            raise ModelUnusable("The embedded model runs on this machine only. Leave --client out, or name a server.")
        return _OnCluster(model, self)

    async def next_worker(self) -> str:
        turn = next(self._turns)
        if not self._workers or turn % 256 == 0:  # Workers come and go.
            try:
                self._workers = list(await in_thread(self._client.nthreads))
            except Exception as error:  # noqa: BLE001 (Dask raises many kinds)
                raise ModelUnusable(f"The Dask cluster is out of reach ({describe_failure(error)}).") from None
        if not self._workers:
            raise ModelError("The Dask cluster has no worker. Start some.", retryable=True, retry_after=2)
        return self._workers[turn % len(self._workers)]

    async def call(self, worker: str, function: Any, *arguments: Any) -> Any:
        try:
            return (await in_thread(lambda: self._client.run(function, *arguments, workers=[worker])))[worker]
        except ImportError:
            raise ModelUnusable("The Dask workers lack hive-nb. Install the same version on them.") from None
        except Exception as error:  # noqa: BLE001 (Dask raises many kinds)
            self._workers = []
            lost = f"The Dask worker at {worker} was lost ({describe_failure(error)})."
            raise ModelError(lost, retryable=True, billed=True) from None


class _OnCluster:
    def __init__(self, model: RemoteModel, cluster: Cluster) -> None:
        self._model, self._cluster = model, cluster
        self.name, self.max_output_tokens = model.name, model.max_output_tokens

    def cost(self, usage: Usage) -> Cost:
        return self._model.cost(usage)

    def highest_rates(self, input_tokens: int) -> tuple[float, float] | None:
        return self._model.highest_rates(input_tokens)

    async def ready(self, listener: Listener) -> None:
        await self._model.ready(listener)

    def back_off(self, error: ModelError, attempt: int) -> float | None:
        return self._model.back_off(error, attempt)

    async def reply(self, request: Request, listener: Listener) -> Reply:
        worker, attempt_id = await self._cluster.next_worker(), os.urandom(8).hex()
        listener.sent()
        try:
            outcome = await self._cluster.call(
                worker, _attempt, attempt_id, tuple(self._model.settings.items()), request
            )
        except anyio.get_cancelled_exc_class():
            with anyio.move_on_after(0.5, shield=True), suppress(ModelError):
                await self._cluster.call(worker, _cancel, attempt_id)
            raise
        if isinstance(outcome, Reply):
            return outcome
        raise outcome

    async def aclose(self) -> None:
        await self._model.aclose()


# From here on, the code runs in a Dask worker's process.

_providers = Providers()
_idle: dict[Address, list[Model]] = defaultdict(list)
_attempts: dict[str, asyncio.Future[Any] | None] = {}


async def _attempt(attempt_id: str, address: Address, request: Request) -> Reply | ModelError:
    if attempt_id in _attempts:  # Its cancellation overtook it.
        return ModelError("Stopped.")
    _attempts[attempt_id] = running = asyncio.wrap_future(portal().start_task_soon(_reply, address, request))
    try:
        await asyncio.wait([running])
        return ModelError("Stopped.") if running.cancelled() else running.result()
    finally:
        del _attempts[attempt_id]


async def _cancel(attempt_id: str) -> None:
    if running := _attempts.setdefault(attempt_id, None):
        running.cancel()


async def _reply(address: Address, request: Request) -> Reply | ModelError:
    try:
        model = _idle[address].pop() if _idle[address] else _open(dict(address))
        try:
            return await model.reply(request, _Deaf())
        finally:
            _idle[address].append(model)
    except ModelError as error:
        return error
    except Exception as error:  # noqa: BLE001 (raised, Dask would log the request)
        return ModelUnusable(f"A Dask worker could not call the model: {describe_failure(error)}")


def _open(settings: dict[str, Any]) -> Model:
    return _providers.models(Configuration(settings), Redactor(), settings["model"]).open(settings["model"])


class _Deaf:
    def _ignore(self, *arguments: Any, **options: Any) -> None:
        pass

    sent = text = reasoning = alive = notice = progress = _ignore
