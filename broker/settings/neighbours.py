"""Which AWS services the broker serves, and what it assumes in another emulator's place."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any
from urllib.parse import urlsplit

from fanq.broker.settings import Settings, known_services
from fanq.core.api.actions import Api
from fanq.core.api.aws_domains import is_aws
from fanq.core.api.errors import SetupError
from fanq.core.resources.place import suggestion

LOCALSTACK_HOST = "localhost.localstack.cloud"


def served_apis(settings: Settings) -> Sequence[Api]:
    return _apis_named(tuple(settings.services))


@cache
def _apis_named(services: tuple[str, ...]) -> Sequence[Api]:
    apis = [api for service in known_services().values() for api in service.apis]
    by_name = {name: api for api in apis for name in (api.name, api.sdk_name)}
    wanted = [name for each in services for name in each.lower().replace(",", " ").split()]
    for name in wanted:
        if name not in by_name:
            raise SetupError(f"services: fanq has no '{name}'. {suggestion(name, by_name)}")
    return [api for api in apis if not wanted or api.name in wanted or api.sdk_name in wanted]


def is_server_address(text: str) -> bool:
    try:
        url = urlsplit(text)
        is_http = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        return False
    return bool(is_http) and not (url.username or url.query or url.fragment)


def check_forward(settings: Settings) -> None:
    if settings.forward and not is_server_address(settings.forward):
        raise SetupError("forward: give a server's address, such as http://localhost:5000.")
    if settings.forward and is_aws(settings.forward):
        raise SetupError("forward: calls are not passed on to AWS itself.")


def with_assumptions(chosen: Mapping[str, Any]) -> dict[str, Any]:
    """The chosen settings, and those that `like` implies unless they were chosen."""
    if chosen.get("like") != "localstack":
        return dict(chosen)
    hosts = (*chosen.get("allow_host", ()), LOCALSTACK_HOST, f"*.{LOCALSTACK_HOST}")
    return {"policies": "warn", "cooldown": 0, **chosen, "allow_host": hosts}
