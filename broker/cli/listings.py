"""The table that `fanq ls` prints for each type of resource."""

from collections.abc import Callable
from typing import Any, TypeAlias

from fanq.broker.cli.output import duration, moment, short_name

Resource: TypeAlias = dict[str, Any]
Row: TypeAlias = dict[str, object]
"""By heading."""


def row_of(kind: str, resource: Resource) -> Row:
    """A type with no row of its own here shows its plain details and its connections."""
    region = resource["arn"].split(":")[3] or None
    row: Row = {kind.upper().replace("_", "-"): resource["name"], "REGION": region}
    if kind == "subscription":  # its own name is only its topic's and a random id
        row = {"TOPIC": short_name(resource["details"]["topic_arn"]), "REGION": region}
    return row | _COLUMNS.get(kind, _plain)(resource)


def _queue(queue: Resource) -> Row:
    return {
        "VISIBLE": queue["visible"],
        "IN FLIGHT": queue["in_flight"],
        "DELAYED": queue["delayed"],
        "OLDEST": duration(queue["oldest_age"]),
    }


def _subscription(node: Resource) -> Row:
    details = node["details"]
    options = [word for word, key in (("raw", "raw"), ("filter", "has_filter")) if details[key]]
    return {
        "PROTOCOL": details["protocol"],
        "ENDPOINT": short_name(details["endpoint"]),
        "OPTIONS": ",".join(options) or "-",
        "KEPT": details["kept"],
        "PROBLEM": _problems(node),
    }


def _consumer(node: Resource) -> Row:
    details, counts = node["details"], node["counts"]
    return {
        "SOURCE": short_name(details["source_arn"]),
        "TARGET": short_name(details["target"]),
        "ENABLED": _cell("enabled", details["enabled"]),
        "DELIVERED": counts["delivered"],
        "FAILED": counts["failed"],
        "PROBLEM": _problems(node),
    }


def _rule(node: Resource) -> Row:
    details = node["details"]
    pattern = details["event_pattern"] and " ".join(details["event_pattern"].split())
    return {
        "ENABLED": _cell("enabled", details["enabled"]),
        "TARGETS": _targets(node),
        "WHEN": " or ".join(filter(None, (details["schedule"], pattern))),
    }


def _plain(node: Resource) -> Row:
    details = node.get("details", {}).items()
    row: Row = {
        _heading(name): _cell(name, value) for name, value in details if not isinstance(value, dict)
    }
    return row | {"TARGETS": _targets(node)}


_COLUMNS: dict[str, Callable[[Resource], Row]] = {
    "queue": _queue,
    "subscription": _subscription,
    "trigger": _consumer,
    "pipe": _consumer,
    "rule": _rule,
}


def _heading(name: str) -> str:
    return name.removesuffix("_at").replace("_", " ").upper()


def _cell(name: str, value: Any) -> object:
    """None leaves the column out, if no row has a value for it."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, str):
        return short_name(value) or None
    return moment(value) if value is not None and name.endswith("_at") else value


def _targets(node: Resource) -> str | None:
    targets = (
        short_name(edge["target"]) + (f" ({edge['problem']['kind']})" if "problem" in edge else "")
        for edge in node.get("edges", ())
    )
    return ", ".join(targets) or None


def _problems(node: Resource) -> str | None:
    problems = (edge["problem"] for edge in node.get("edges", ()) if "problem" in edge)
    return " ".join(f"{each['kind']}: {each['reason']}" for each in problems) or None
