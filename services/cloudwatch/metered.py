"""The resource types that declare metrics, and how to find one by its ARN or its namespace."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import fields
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, get_args

from fanq.core.api.arn import Arn
from fanq.core.resources.metrics import CloudWatchMetric, ResourceMetrics
from fanq.core.resources.resource_type import ResourceType
from fanq.core.resources.service import Services
from fanq.core.runtime.clock import HOUR, MINUTE, Millis
from fanq.services.cloudwatch.api import Dimension, MetricName, Statistic
from fanq.services.cloudwatch.history import KEPT_MINUTES, Sample

if TYPE_CHECKING:
    from fanq.services.cloudwatch.metric_math.queries import MetricStat

_ACTIVE_MINUTES = 6 * HOUR // MINUTE
"""AWS goes on reporting an empty queue for so long after it was last used."""
_RESOURCE_NAME = re.compile(r"[\w.-]{1,256}", re.ASCII)


class MeteredType:
    """A resource type together with its metrics."""

    def __init__(self, resources: ResourceType[Any], metrics: ResourceMetrics[Any]) -> None:
        self.resources = resources
        self.metrics = metrics
        self.counter_names = tuple(field.name for field in fields(metrics.counters))

    def get(self, arn: str) -> Any:
        """The resource, or None if there is none that has metrics."""
        resource = self.resources.all.get(arn)
        return resource if resource and self.metrics.has_metrics(resource) else None

    def arn(self, region: str, account: str, name: str) -> str:
        return str(Arn(self.resources.service, region, account, self.resources.arn_prefix + name))

    def dimensions(self, resource: Any) -> dict[str, str]:
        name, metrics = self.resources.name_of(resource), self.metrics
        if metrics.parent_dimension and "/" in name:
            parent, _, name = name.rpartition("/")
            return {metrics.parent_dimension: parent, metrics.dimension: name}
        return {metrics.dimension: name}

    def name_in(self, dimensions: Sequence[Dimension]) -> str | None:
        """The name of the resource that has just these dimensions, if one could."""
        given = {each.name: each.value for each in dimensions}
        names = self.metrics.parent_dimension, self.metrics.dimension
        parts = [given[name] for name in names if name in given]
        is_whole = self.metrics.dimension in given and len(parts) == len(dimensions)
        return "/".join(parts) if is_whole and all(map(_RESOURCE_NAME.fullmatch, parts)) else None

    async def take_sample(self, arn: str, now: Millis, minute: int) -> Sample:
        """The gauges as they are now, to stand for `minute`."""
        metrics, resource = self.metrics, self.get(arn)
        read = await metrics.sample(resource) if resource and metrics.has_gauges(resource) else None
        if read is None:
            return Sample(now, minute, [0] * len(metrics.gauges))
        if not any(read.values):
            return self.idle_sample(now, minute)
        until = min(max(read.changes_at // MINUTE, minute + 1), minute + KEPT_MINUTES)
        return Sample(now, until, read.values)

    def idle_sample(self, now: Millis, minute: int) -> Sample:
        return Sample(now, minute + 1 + _ACTIVE_MINUTES, [0] * len(self.metrics.gauges))


class Subject(NamedTuple):
    """One metric of one resource, which need not exist."""

    type: MeteredType
    arn: str
    metric: CloudWatchMetric


class MeteredTypes:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._types: dict[type, MeteredType] = {}

    def all(self) -> Sequence[MeteredType]:
        """Those of the services that are loaded. The others have no resources."""
        self._find(beside=None)
        return list(self._types.values())

    def counted_by(self, counters: type) -> MeteredType:
        """The first message asks, and must not wait for other services' modules to load."""
        if counters not in self._types:
            self._find(beside=counters)
        return self._types[counters]

    def _find(self, beside: type | None) -> None:
        declared = partial(self._services.declared, beside=beside)
        for metrics in declared(ResourceMetrics, "metrics"):
            if metrics.counters not in self._types:
                types = declared(ResourceType)  # type: ignore[type-abstract]
                resources = next(each for each in types if each.stored is metrics.resource)
                self._types[metrics.counters] = MeteredType(resources, metrics)

    def in_namespace(self, namespace: str) -> list[MeteredType]:
        self._services.load(namespace.rpartition("/")[2].lower())
        return [each for each in self.all() if each.metrics.namespace == namespace]

    def subject(
        self, name: MetricName, region: str, account: str, unit: str | None
    ) -> Subject | None:
        """None if the broker never publishes such a metric."""
        if not name.dimensions:
            return None
        for each in self.in_namespace(name.namespace):
            metric = each.metrics.cloudwatch.get(name.metric_name)
            if metric and unit in (None, metric.unit) and (own := each.name_in(name.dimensions)):
                return Subject(each, each.arn(region, account, own), metric)
        return None

    def subjects(
        self, stats: Mapping[str, "MetricStat"], region: str, account: str
    ) -> dict[str, Subject]:
        """Leaves out those that can have no data: other services' metrics, and percentiles."""
        return {
            name: subject
            for name, stat in stats.items()
            if stat.stat in get_args(Statistic)
            and (subject := self.subject(stat.metric, region, account, stat.unit))
        }
