"""Loads the config's handlers in workers, as their first invocations would."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from fanq.core.api.arn import Arn
from fanq.core.api.text import parse_json
from fanq.delivery.invocation import InvocationError
from fanq.services.lambda_.runnable import Runnable
from fanq.services.lambda_.settings import FunctionSettings
from fanq.services.lambda_.workers.pool import WorkerPools


class LoadFailure(NamedTuple):
    error_type: str | None
    reason: str


def local_handlers(
    functions: Mapping[str, FunctionSettings], default_region: str
) -> list[Runnable]:
    found = []
    for name, settings in functions.items():
        if settings.url is None and settings.is_complete:
            region = settings.region or default_region
            arn = Arn("lambda", region, settings.account, f"function:{name}")
            found.append(settings.runnable(name, str(arn), region))
    return found


async def load_failures(pools: WorkerPools, functions: Iterable[Runnable]) -> list[LoadFailure]:
    failures = []
    for function in functions:
        try:
            await pools.end(await pools.start(function))
        except InvocationError as error:
            error_type, reason = None, str(error)
            match parse_json(error.report):
                case {"errorType": error_type, "errorMessage": message}:
                    reason = f"{message} ({error_type})"
            reason = f"functions.{function.name} cannot be loaded: {reason}"
            failures.append(LoadFailure(error_type, reason))
    return failures
