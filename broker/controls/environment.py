"""The environment in which AWS SDKs find the broker, and cannot find AWS."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from fanq.broker.settings import Settings
from fanq.broker.settings.neighbours import is_server_address, served_apis
from fanq.core.api.aws_domains import is_aws

_ENDPOINT_OF = "AWS_ENDPOINT_URL_"
_LEADS_ELSEWHERE = (
    "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS",
    "AWS_USE_FIPS_ENDPOINT",
    "AWS_USE_DUALSTACK_ENDPOINT",
    "AWS_PROFILE",
    "AWS_DEFAULT_PROFILE",
    "AWS_SESSION_TOKEN",
    "AWS_SECURITY_TOKEN",
    "AWS_CREDENTIAL_",
    "AWS_CONTAINER_",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_ROLE_ARN",
)


def of_outputs(outputs: Mapping[str, str]) -> dict[str, str]:
    """A key such as `QueueUrl` is its own variable. Any other, such as `PATH`, gets a prefix.

    Whoever deploys a stack must not choose the variables that steer a shell.
    """
    variables = {}
    for key, value in outputs.items():
        is_plain = key[:1].isalpha() and not (key.isupper() or key.islower())
        variables[re.sub(r"[^a-zA-Z0-9]", "_", key if is_plain else f"STACK_{key}")] = value
    return variables


def variables(url: str, region: str, key_id: str, secret: str) -> dict[str, str]:
    return {
        "AWS_ENDPOINT_URL": url,
        "AWS_REGION": region,
        "AWS_DEFAULT_REGION": region,
        "AWS_ACCESS_KEY_ID": key_id,
        "AWS_SECRET_ACCESS_KEY": secret,
    }


def leading_elsewhere(settings: Settings) -> list[str]:
    """The variables that are set now, and would win over ours or supply real credentials.

    A user's own endpoint for a service that the broker does not serve is not among them.
    """
    served = {f"{_ENDPOINT_OF}{api.sdk_name.upper()}" for api in served_apis(settings)}
    return [
        name
        for name in os.environ
        if name.startswith(_LEADS_ELSEWHERE)
        or name in served
        or (name.startswith(_ENDPOINT_OF) and not _is_another_server(os.environ[name]))
    ]


def forwarding_default() -> dict[str, str]:
    """AWS_ENDPOINT_URL is about to name the broker, which passes other services' calls on."""
    url = os.getenv("AWS_ENDPOINT_URL", "")
    return {"forward": url} if _is_another_server(url) else {}


def _is_another_server(url: str) -> bool:
    return is_server_address(url) and not is_aws(url)


def for_child(variables: Mapping[str, str], settings: Settings) -> dict[str, str]:
    """The whole environment, as `changed` would make it."""
    merged = {**os.environ, **_changes(variables, settings)}
    return {name: value for name, value in merged.items() if value is not None}


@contextmanager
def changed(variables: Mapping[str, str], settings: Settings) -> Iterator[None]:
    """Set the variables, and hide whatever would override them or supply real credentials."""
    changes = _changes(variables, settings)
    before = {name: os.environ.get(name) for name in changes}
    _apply(changes)
    try:
        yield
    finally:
        _apply(before)


def _changes(variables: Mapping[str, str], settings: Settings) -> dict[str, str | None]:
    direct = ",".join(filter(None, [os.getenv("no_proxy") or os.getenv("NO_PROXY"), "127.0.0.1"]))
    return {
        **dict.fromkeys(leading_elsewhere(settings)),
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_EC2_METADATA_DISABLED": "true",
        "NO_PROXY": direct,
        "no_proxy": direct,
        **variables,
    }


def _apply(changes: Mapping[str, str | None]) -> None:
    for name, value in changes.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
