"""`Hive`: the settings, and the one way in for every front end. Heavy imports wait for first use."""

from __future__ import annotations

import atexit
import os
import threading
import warnings
import weakref
from collections.abc import Callable, Iterator, Mapping, MutableMapping, Sequence
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, Self, TypeVar, Unpack, overload

from hive_nb.configuration import TRAITS, Configuration
from hive_nb.configured import Configured
from hive_nb.errors import HiveError
from hive_nb.redaction import MASK, Redactor
from hive_nb.runner import options as run_options
from hive_nb.runner.options import Options

if TYPE_CHECKING:
    import pandas as pd

    from hive_nb.addons.addons import Addons
    from hive_nb.engine.conversation import Conversation
    from hive_nb.engine.events import Event
    from hive_nb.engine.hooks import Hooks
    from hive_nb.engine.result import Result
    from hive_nb.engine.tools import Tool
    from hive_nb.history.costs import Costs
    from hive_nb.history.sessions import Sessions
    from hive_nb.providers.models import Models
    from hive_nb.runner.job import Job
    from hive_nb.runner.parts import Parts
    from hive_nb.runner.status import Check
    from hive_nb.tools.cells import CellLog
    from hive_nb.workspace.undo import RunChanges

Function = TypeVar("Function", bound=Callable[..., Any])
_FIRST_USE = threading.RLock()
_IN_USE: weakref.WeakSet[Hive] = weakref.WeakSet()


class Hive(Configured):
    """A team of agents. Keyword arguments are settings.

    Runs read and bind variables in `namespace`, such as `globals()`. A run given its own `variables` leaves both
    alone, and returns what it kept in `result.variables`.
    """

    def __init__(self, *, namespace: MutableMapping[str, Any] | None = None, **settings: Any) -> None:
        self.namespace = namespace
        self.cells: CellLog | None = None
        self.last: Result | None = None
        self._addons: Addons | None = None
        self._started_parts: Parts | None = None
        self._jobs: weakref.WeakSet[Job] = weakref.WeakSet()
        super().__init__(**settings)

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in TRAITS:
            return super().__setattr__(name, value)
        change = {"setting": name, "value": MASK if name == "api_key" else value}
        self._announce("config:beforeUpdate", **change)
        super().__setattr__(name, value)
        return self._announce("config:afterUpdate", **change)

    def _announce(self, name: str, **fields: Any) -> None:
        if self._started_parts:
            from hive_nb.portal import announce

            announce(self.hooks, name, **fields)

    def dispatch(self, prompt: str, **options: Unpack[Options]) -> Result:
        """Run a task to its end. A failure comes back as a result; an interrupt stops the run and is raised."""
        from hive_nb.runner.callbacks import Follower

        job = self._start(prompt, options, all_events=False)
        for _ in Follower(job, options).follow():
            pass
        return job.result

    async def adispatch(self, prompt: str, **options: Unpack[Options]) -> Result:
        """`dispatch` for asyncio. Callbacks may be coroutines, and cancelling stops the run."""
        from hive_nb.runner.callbacks import Follower

        job = self._start(prompt, options, all_events=False)
        await Follower(job, options).afollow()
        return job.result

    def map(self, prompt: str, items: Any, **options: Unpack[Options]) -> pd.DataFrame:
        """One worker for each row, value or file. The frame has the items' index, `hive_error` and `hive_cost`.

        A run that ends early still returns its frame, with a warning. Raises `HiveError` if it could not start.
        """
        if items is None:
            raise HiveError("There is nothing to map over. Give a DataFrame, a Series, a list or file paths.")
        options["each"] = items
        result = self.dispatch(prompt, **options)
        if result.value is None:
            raise HiveError(result.error)
        if not result.success:
            warnings.warn(str(result.error), stacklevel=2)
        frame: pd.DataFrame = result.value
        return frame

    def stream(self, prompt: str, **options: Unpack[Options]) -> Iterator[Event]:
        """Run a task and yield its events, the last being `RunFinished`. Leaving the loop stops the run."""
        from hive_nb.runner.callbacks import Follower

        yield from Follower(self.start(prompt, **options), options).follow()

    def start(self, prompt: str, **options: Unpack[Options]) -> Job:
        """For front ends: start a task and return at once. The caller reads the job's events and answers it."""
        return self._start(prompt, options, all_events=True)

    def _start(self, prompt: str, options: Options, *, all_events: bool) -> Job:
        from hive_nb.engine.events import RunFinished
        from hive_nb.runner.assembly import Assembly
        from hive_nb.runner.callbacks import WATCHERS
        from hive_nb.runner.execution import Execution
        from hive_nb.runner.job import Job

        def remember(event: Event) -> None:
            if isinstance(event, RunFinished):
                self.last = event.result

        options = run_options.normalised(options)
        job = Job()
        job.all_events = all_events or not WATCHERS.isdisjoint(options)
        job.listeners.append(remember)
        self._jobs.add(job)
        try:
            run_options.check(options)
            overrides = {name: value for name, value in options.items() if name in run_options.SETTINGS}
            request = (
                job,
                *self._for_a_run(options.get("cwd"), overrides),
                prompt,
                options,
                self.namespace,
                self.cells,
            )
            if "each" in options:
                from hive_nb.each.assembly import EachAssembly
                from hive_nb.each.execution import EachExecution

                EachExecution(EachAssembly(*request)).launch()
            else:
                Execution(Assembly(*request)).launch()
        except HiveError as error:
            job.result.error = self._parts.redact(str(error))
            job.finish()
        except BaseException:
            job.stop()
            raise
        return job

    def _for_a_run(
        self, cwd: str | os.PathLike[str] | None = None, overrides: Mapping[str, Any] | None = None
    ) -> tuple[Parts, Configuration, Models]:
        configuration = self.configuration(cwd, overrides)
        configuration.teach(self._parts.redact)
        return self._parts, configuration, self._models(configuration)

    def call_tool(self, name: str, arguments: dict[str, Any]) -> Job:
        """For front ends: start one tool call with no model, under the usual checks. `ToolFinished` has its result."""
        from hive_nb.runner import direct

        job = direct.call_tool(*self._for_a_run(), name, arguments)
        self._jobs.add(job)
        return job

    def added_tools(self) -> dict[str, Tool]:
        """What addons and the user would give to a run that started now."""
        from hive_nb.runner import direct

        return direct.added_tools(*self._for_a_run())

    def undo(self, run_id: str | None = None) -> RunChanges:
        """Reverse the latest run that changed variables or files. With an id, refuse unless it is that run."""
        return self._parts.undo.undo(run_id)

    def redactor(self) -> Redactor:
        """Masks the keys and passwords known now, in the settings, the environment and the variables."""
        redact = Redactor()
        self.configuration().teach(redact)
        redact.learn(self.namespace or {})
        return redact

    def forget_cells(self, cell_ids: Sequence[str]) -> None:
        """Leave deleted cells out of the conversation."""
        if self._started_parts:
            self._parts.conversation.forget(cell_ids)

    @overload
    def tool(self, function: Function, /, **details: Any) -> Function: ...

    @overload
    def tool(self, /, **details: Any) -> Callable[[Function], Function]: ...

    def tool(self, function: Function | None = None, /, **details: Any) -> Function | Callable[[Function], Function]:
        """Make a typed function a tool. Read-only roles get it only with `read_only=True`."""
        from hive_nb.addons.registry import refuse_built_in
        from hive_nb.tools.functions import function_tool

        def register(function: Function) -> Function:
            tool = function_tool(function, **details)
            refuse_built_in(tool)
            if tool.name in self.addons.registry.reserved_tools:
                raise HiveError(f"{tool.name} is the name of an addon's tool. Give yours another.")
            self._parts.registry.tools[tool.name] = tool
            return function

        return register(function) if function else register

    def chore(self, name: str, instructions: str, text: str, **options: Unpack[Options]) -> Result:
        """Housekeeping: one question to the provider's cheap model, with no tools. It is budgeted and recorded."""
        from hive_nb.engine.roles import Role

        configuration, last = self.configuration(), self.last
        models = self._models(configuration)
        model = configuration.settings.role_models.get(name) or models.cheaper(configuration.settings.model)
        role = Role(name, name, instructions, tools=(), max_turns=4, model=model)
        options["role"], options["variables"] = role, {}
        try:
            return self.dispatch(text, **options)
        finally:
            self.last = last

    @property
    def hooks(self) -> Hooks:
        """`hive.hooks.on("tool:before", guard)`"""
        return self._parts.registry.hooks

    @property
    def addons(self) -> Addons:
        """`mount`, `unmount` and `health`. The installed ones are mounted at first use."""
        if self._addons and threading.current_thread().name == "hive-engine":
            return self._addons  # An async `initialize` runs here while its caller holds the lock.
        with _FIRST_USE:
            if self._addons is None:
                from hive_nb.addons.addons import Addons

                self._addons = Addons(self, self._parts.registry)
                self._addons.discover()
            return self._addons

    @property
    def conversation(self) -> Conversation:
        """The one that cells continue."""
        return self._parts.conversation

    @conversation.setter
    def conversation(self, conversation: Conversation) -> None:
        self._parts.conversation = conversation

    @cached_property
    def sessions(self) -> Sessions:
        from hive_nb.history.sessions import Sessions

        return Sessions(self)

    @cached_property
    def costs(self) -> Costs:
        from hive_nb.history.costs import Costs

        return Costs(self)

    def __getattr__(self, name: str) -> Any:
        """What addons expose."""
        if not name.startswith("_") and "_inherited" in vars(self) and name in self.addons.registry.attributes:
            return self._parts.registry.attributes[name]
        raise AttributeError(f"Hive has no attribute {name!r}. If an addon should give it, see %hive_status.")

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *(self._parts.registry.attributes if self._addons else ())]

    def sql(self, query: str, parameters: Sequence[Any] = ()) -> pd.DataFrame:
        """One read-only query on the tables of docs/tables.md, with `?` for each parameter."""
        from hive_nb.store.store import store_at

        return store_at(self.configuration().db).sql(query, parameters)

    def status(self) -> pd.DataFrame:
        """The set-up and its health. No model is called."""
        from hive_nb.runner.status_frame import Report

        return Report(self.checks())

    def checks(self) -> list[Check]:
        """The rows of `status`, without the wait for pandas."""
        from hive_nb.runner.status import check_all

        return check_all(self.configuration, self._models, self.addons, self._parts.redact)

    def use_provider(self, provider: str, model: str = "", *, api_key: str = "", base_url: str = "") -> str:
        """Switch later runs to a provider, by default to its strong model. Returns the model's full name."""
        # The old key and address must not go to the new provider.
        chosen = {
            "model": f"{provider}:{model}" if model else provider,
            "api_key": api_key,
            "base_url": base_url,
        }
        configuration = self.configuration(overrides=chosen)
        configuration.configured_model = chosen["model"]
        name = self._models(configuration).resolve(chosen["model"])
        change = {"previous": self.model, "model": name}
        self._announce("provider:beforeChange", **change)
        self.api_key, self.base_url = "", ""
        self.model, self.api_key, self.base_url = name, api_key, base_url
        self._announce("provider:afterChange", **change)
        return name

    def list_providers(self) -> pd.DataFrame:
        import pandas as pd

        return pd.DataFrame(self._models(self.configuration()).list_providers())

    def list_models(self, provider: str | None = None) -> pd.DataFrame:
        """The models with a known price, offline. Any other name that a provider accepts works too."""
        import pandas as pd

        return pd.DataFrame(self._models(self.configuration()).list_models(provider))

    def close(self) -> None:
        """Stop its runs, addons and helper processes. A later run starts the installed addons again."""
        from hive_nb.portal import portal

        for job in list(self._jobs):
            job.stop()
            job.finished.wait(5)
        if self._addons:
            self._addons.close()
            self._addons = None
        if self._started_parts:
            portal().call(self._parts.workspace.aclose)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Hive(model={self.model!r}, budget={self.budget!r}, approve={self.approve!r})"

    @property
    def _parts(self) -> Parts:
        if self._started_parts:
            return self._started_parts
        with _FIRST_USE:
            if self._started_parts is None:
                from hive_nb.runner.parts import Parts

                self._started_parts = Parts()
                _IN_USE.add(self)
            return self._started_parts

    def _models(self, configuration: Configuration) -> Models:
        return self.addons.registry.providers.models(configuration, self._parts.redact, configuration.configured_model)


@cache
def current() -> Hive:
    """The Hive that the magics use."""
    return Hive()


@atexit.register
def _close_all() -> None:
    for hive in list(_IN_USE):
        hive.close()
