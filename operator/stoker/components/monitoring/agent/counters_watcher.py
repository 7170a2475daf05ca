"""Watches the ConfigMap that holds the admin's DCGM counters file."""

import asyncio
from base64 import b64decode
from collections.abc import Callable, Mapping

from stoker.api.base import Object
from stoker.api.monitoring import Counters
from stoker.components.monitoring import counters_file
from stoker.core.conditions import ConditionState, make_false_condition, make_unknown_condition
from stoker.core.reasons import Diagnostic, Reason
from stoker.kube.client import Client
from stoker.kube.informer import Informer
from stoker.kube.resources import CONFIG_MAPS
from stoker.process.worker import RestartingWorker


class CountersWatcher:
    def __init__(self, client: Client, namespace: str, on_change: Callable[[], None]) -> None:
        self.selection = counters_file.DEFAULT_SELECTION
        """The last valid selection, so that an invalid edit does not empty dashboards."""
        self.fault: Diagnostic | None = None
        self._is_loaded = True
        self._client = client
        self._namespace = namespace
        self._on_change = on_change
        self._settings = Counters()
        self._worker = RestartingWorker(self._watch_config_map)

    @property
    def error_condition(self) -> ConditionState | None:
        if not self._is_loaded:
            return make_unknown_condition(
                Diagnostic(Reason.NotReached, f"{self._description} has not been read yet.")
            )
        return make_false_condition(self.fault) if self.fault else None

    @property
    def _description(self) -> str:
        return f"ConfigMap {self._namespace}/{self._settings.config_map}"

    def configure(self, settings: Counters) -> None:
        if settings == self._settings:
            return
        self._settings, self.fault, self._is_loaded = settings, None, not settings.config_map
        if not settings.config_map:
            self.selection = counters_file.DEFAULT_SELECTION
        self._worker.set_target(settings)

    async def run(self) -> None:
        await self._worker.run()

    async def _watch_config_map(self, settings: Counters) -> None:
        if not (name := settings.config_map):
            return
        informer = Informer(
            self._client,
            CONFIG_MAPS.in_namespace(self._namespace),
            _get_files,
            lambda _name, _old, files: self._load_files(settings, files),
            {"fieldSelector": f"metadata.name={name}"},
        )
        async with asyncio.TaskGroup() as group:
            group.create_task(informer.run())
            await informer.synced.wait()
            if informer.get(name) is None:
                self._load_files(settings, None)

    def _load_files(self, settings: Counters, files: Mapping[str, str] | None) -> None:
        if settings != self._settings:
            return
        self._is_loaded = True
        try:
            if files is None:
                raise counters_file.InvalidCountersError("does not exist")
            self.selection, self.fault = counters_file.parse_config_map(files, settings.key), None
        except counters_file.InvalidCountersError as error:
            fallback = (
                "default"
                if self.selection is counters_file.DEFAULT_SELECTION
                else "last good file's"
            )
            diagnostic = Diagnostic(Reason.CountersInvalid, f"{self._description} {error}.")
            self.fault = diagnostic.with_detail(f"The {fallback} fields are served.")
        self._on_change()


def _get_files(config_map: Object) -> Mapping[str, str]:
    """Return the ConfigMap's files. kubectl puts one in binaryData if it is not valid UTF-8."""
    binary = config_map.get("binaryData", {})
    decoded = {key: b64decode(content).decode(errors="replace") for key, content in binary.items()}
    return {**decoded, **config_map.get("data", {})}
