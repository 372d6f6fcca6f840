"""The condition keys of a request. They are gathered only when a decision is not remembered."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime

from msgspec.structs import replace

from fanq.core.api.arn import Arn
from fanq.core.iam.call import Call, Keys
from fanq.core.iam.caller import Identity
from fanq.core.runtime.clock import SECOND, Millis

_OF_A_VPC = ("aws:sourcevpc", "aws:sourcevpcarn", "aws:vpceaccount")
"""AWS supplies them through a VPC endpoint. A private listener here has only its own name."""


def with_keys(call: Call, keys: Keys) -> Call:
    """The call, with keys for every permission that is checked with it."""
    return replace(call, keys={**(call.keys or {}), **keys}) if keys else call


def with_parameters(call: Call, parameters: Mapping[str, str | list[str] | None]) -> Call:
    """As `with_keys`, for a request's optional parameters. One that is not given has no key."""
    given = {key: value for key, value in parameters.items() if value}
    return with_keys(call, {k: v if isinstance(v, str) else tuple(v) for k, v in given.items()})


def tag_keys(tags: Mapping[str, str], service: str = "aws") -> dict[str, str]:
    """A resource's tags as condition keys. Some services have their own beside the global ones."""
    return {f"{service}:ResourceTag/{key}": value for key, value in tags.items()}


def tagging(call: Call, tags: Mapping[str, str]) -> Call:
    """The call, as one that puts these tags on a resource."""
    keys = {f"aws:RequestTag/{key}": value for key, value in tags.items()}
    return with_keys(untagging(call, tags), keys)


def untagging(call: Call, keys: Iterable[str]) -> Call:
    """The call, as one that takes these tags off a resource."""
    named = tuple(keys)
    return with_keys(call, {"aws:TagKeys": named}) if named else call


def creating(call: Call, tags: Mapping[str, str]) -> Call:
    """As `tagging`, for the services in which a resource's first tags count as its own already."""
    return with_keys(tagging(call, tags), tag_keys(tags))


def via_service_keys(service: str) -> Keys:
    """For what a service, such as sqs.amazonaws.com, does with its caller's own credentials."""
    return {
        "aws:ViaAWSService": "true",
        "aws:CalledVia": (service,),
        "aws:CalledViaFirst": service,
        "aws:CalledViaLast": service,
    }


def time_keys(now: Millis) -> dict[str, str]:
    return {"aws:epochtime": str(now // SECOND), "aws:currenttime": date_text(now)}


def date_text(moment: Millis) -> str:
    return f"{datetime.fromtimestamp(moment // SECOND, UTC):%Y-%m-%dT%H:%M:%SZ}"


def request_context(
    call: Call, identity: Identity, resource: str, owner: str, keys: Keys | None
) -> dict[str, str | tuple[str, ...] | None]:
    """All but the time, by lower-case name."""
    # On AWS the call would have gone to the resource's region, so that is the requested one.
    arn = Arn.parse(resource)
    return {
        "aws:securetransport": "true" if call.peer.secure else "false",
        **identity.keys,
        "aws:requestedregion": (arn and arn.region) or call.region,
        "aws:resourceaccount": owner,
        "aws:viaawsservice": "false",
        "aws:viaawsmcpservice": "false",
        **_network_keys(call),
        **_header_keys(call),
        **_in_lower_case({**(call.keys or {}), **(keys or {})}),
    }


def _network_keys(call: Call) -> Keys:
    peer = call.peer
    # AWS always knows the client's address. Behind a Unix socket or a proxy, fanq may not.
    address = peer.address or None
    if peer.vpc_endpoint:
        known = {"aws:sourcevpce": peer.vpc_endpoint, "aws:vpcsourceip": address}
        return dict.fromkeys(_OF_A_VPC) | known
    return {"aws:sourceip": address} if address or call.request else {}


def _header_keys(call: Call) -> Keys:
    if call.request is None:
        return {"aws:useragent": call.caller.arn if call.caller.service else "AWS Internal"}
    keys = {"aws:useragent": call.request.header(b"user-agent").decode("latin-1")}
    if referer := call.request.header(b"referer"):
        keys["aws:referer"] = referer.decode("latin-1")
    return keys


def _in_lower_case(keys: Keys) -> Keys:
    """Tags whose keys differ only in case become one key with all their values.

    Otherwise a second tag, `ENV`, could hide the tag `env` from a Deny.
    """
    spellings: dict[str, list[str]] = {}
    for key in keys:
        spellings.setdefault(key.lower(), []).append(key)
    return {
        name: keys[first] if not others else tuple(str(keys[key]) for key in (first, *others))
        for name, (first, *others) in spellings.items()
    }
