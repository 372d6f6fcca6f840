"""Takes new and changed functions. One that the config no longer has stays until a restart."""

from collections.abc import Callable

from msgspec.structs import replace

from fanq.core.api.errors import SetupError
from fanq.core.resources.reloading import SettingsReload
from fanq.core.runtime.log import log
from fanq.core.runtime.node_info import NodeInfo
from fanq.services.lambda_.service import Functions
from fanq.services.lambda_.settings import FunctionSettings, LambdaSettings
from fanq.services.lambda_.trial_loading import load_failures, local_handlers
from fanq.services.lambda_.workers.pool import WorkerPools

_MISTAKES = (
    "Runtime.InvalidEntrypoint",
    "Runtime.ImportModuleError",
    "Runtime.UserCodeSyntaxError",
    "Runtime.HandlerNotFound",
    "Runtime.ExitError",
    "Runtime.NodeJsExit",
    "Sandbox.Timedout",
)
"""Any other failure may only be for want of a queue or a role that this reload will add."""


class LambdaReload(SettingsReload[LambdaSettings]):
    settings = LambdaSettings

    def __init__(self, functions: Functions, pools: WorkerPools, node: NodeInfo) -> None:
        self._functions = functions
        self._pools = pools
        self._node = node

    def reloadable(self, old: LambdaSettings, wanted: LambdaSettings) -> LambdaSettings:
        return replace(old, functions=old.functions | wanted.functions)

    async def check(self, old: LambdaSettings, new: LambdaSettings) -> None:
        handlers = local_handlers(_changed(old, new), self._node.region)
        failures = await load_failures(self._pools, handlers)
        if mistakes := [each.reason for each in failures if each.error_type in _MISTAKES]:
            raise SetupError("\n".join(mistakes))
        for each in failures:
            log.warning("a handler failed to load before the reload", reason=each.reason)

    def prepare(self, old: LambdaSettings, new: LambdaSettings) -> Callable[[], None]:
        def add_changed() -> None:
            for name, function in _changed(old, new).items():
                self._functions.add(name, function)

        return add_changed


def _changed(old: LambdaSettings, new: LambdaSettings) -> dict[str, FunctionSettings]:
    return {name: each for name, each in new.functions.items() if each != old.functions.get(name)}
