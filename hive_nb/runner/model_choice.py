"""Which model each agent of a run gets."""

from __future__ import annotations

from contextlib import suppress

from hive_nb.engine.model import Model, ModelUnusable
from hive_nb.engine.roles import Role
from hive_nb.errors import HiveError
from hive_nb.providers.models import Models
from hive_nb.runner.replay import same_model
from hive_nb.settings import Settings
from hive_nb.store.recordings import RecordedCall


class ModelChoice:
    """While there is a recording, a model that is out of reach is an error only once it is needed."""

    def __init__(
        self,
        models: Models,
        settings: Settings,
        role: Role,
        option: str,
        recorded: RecordedCall | None,
        *,
        offline: bool,
    ) -> None:
        self._models, self._settings = models, settings
        self._lead_has_model = role.driver is None
        self.lead_wanted = option or (self._lead_has_model and self._for(role)) or settings.model
        self._recorded = recorded["model"] if recorded and same_model(self.lead_wanted, recorded) else ""
        if self._recorded.startswith("local:") and not (self.lead_wanted or offline):
            # The embedded model stood in for a key. Whoever has one now wants their model.
            with suppress(HiveError):
                if not (default := models.resolve("")).startswith("local:"):
                    self.lead_wanted, self._recorded = default, ""
        self._is_patient = bool(self._recorded) or offline
        self.lead = (self._recorded or self.name(self.lead_wanted)) if self._lead_has_model else role.model
        if settings.worker_model and self._lead_has_model:
            self.name(settings.worker_model)

    def of_worker(self, role: Role, requested: str) -> str:
        wanted = self.worker_wanted(role, requested)
        return self.lead if self._lead_has_model and not wanted else self.name(wanted or self.lead_wanted)

    def worker_wanted(self, role: Role, requested: str) -> str:
        return requested or self._for(role) or self._settings.worker_model

    def name(self, wanted: str) -> str:
        try:
            return self._models.resolve(wanted)
        except HiveError:
            if self._is_patient:
                return wanted
            raise

    def open(self, name: str) -> Model:
        try:
            return self._models.open(name)
        except HiveError as error:
            if not self._recorded:
                raise
            raise ModelUnusable(
                f"Something differs from the recording, and its model {name} is out of reach: {error} "
                "To ask another model, add --fresh."
            ) from None

    def _for(self, role: Role) -> str:
        return self._settings.role_models.get(role.name) or role.model
