"""The figures of a run as Markdown tables: medians, spread, and how each target fares."""

from collections.abc import Iterator, Sequence
from statistics import median

from bench.trial import RATE
from bench.workloads import Target, Workload

# Each run's value, by workload, server and figure.
Results = dict[str, dict[str, dict[str, list[float]]]]


def report(results: Results, workloads: Sequence[Workload]) -> str:
    tables = [_figures(name, servers) for name, servers in results.items() if servers]
    verdicts = [
        row for load in workloads for t in load.targets for row in _verdicts(results, load.name, t)
    ]
    if verdicts:
        tables.append(_table(["workload", "server", "figure", "measured", "target", ""], verdicts))
    return "\n\n".join(tables)


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _figures(workload: str, servers: dict[str, dict[str, list[float]]]) -> str:
    names = list(dict.fromkeys(name for figures in servers.values() for name in figures))
    rows = [
        [server, *(_with_spread(figures[name]) if name in figures else "" for name in names)]
        for server, figures in servers.items()
    ]
    return _table([workload, *names], rows)


def _with_spread(values: list[float]) -> str:
    """The median, give or take half the distance from the least to the greatest."""
    middle = median(values)
    if len(values) == 1 or not middle:
        return number(middle)
    return f"{number(middle)} ±{(max(values) - min(values)) / 2 / abs(middle):.0%}"


def _verdicts(results: Results, workload: str, target: Target) -> Iterator[list[str]]:
    def middle(workload: str, server: str) -> float | None:
        values = results.get(workload, {}).get(server, {}).get(target.figure)
        return median(values) if values else None

    for server in target.on:
        value, label = middle(workload, server), target.figure
        if value is None:
            continue
        if versus := " ".join(filter(None, [target.of_server, target.of_workload])):
            yardstick = middle(target.of_workload or workload, target.of_server or server)
            if not yardstick:
                continue
            value /= yardstick
            label = f"times {versus}" if label == RATE else f"{label}, times {versus}"
        met = value >= target.bound if target.relation == ">=" else value <= target.bound
        wanted = f"{target.relation} {number(target.bound)}"
        yield [workload, server, label, number(value), wanted, "met" if met else "MISSED"]


def _table(header: list[str], rows: list[list[str]]) -> str:
    widths = [max(3, *map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = [header, ["-" * width for width in widths], *rows]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
