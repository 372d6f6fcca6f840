"""Schedule groups and schedules as resource types."""

from collections.abc import AsyncIterator, Callable

from msgspec.structs import replace

from fanq.core.api.errors import ApiError
from fanq.core.iam.call import Call
from fanq.core.iam.request_context import tag_keys
from fanq.core.resources.resource_type import Permission, ResourceType
from fanq.core.resources.tags import TagRules
from fanq.core.runtime.catalog import CatalogStore
from fanq.core.runtime.clock import NEVER, Clock
from fanq.delivery.owners import hidden_queue
from fanq.queues.queue import Queue
from fanq.queues.sending import new_message
from fanq.queues.service import Sqs
from fanq.queues.store import Transaction
from fanq.services.scheduler.api import NOT_FOUND, conflict, invalid
from fanq.services.scheduler.group import DEFAULT_GROUP, ScheduleGroup, group_arn_of
from fanq.services.scheduler.records import ScheduleRecords, StoredSchedule
from fanq.services.scheduler.schedule import Schedule


class ScheduleGroups(ResourceType[ScheduleGroup]):
    """The default group always exists, but is stored only once it has a schedule or a tag."""

    service = "scheduler"
    stored = ScheduleGroup
    arn_prefix = "schedule-group/"
    read_action = "GetScheduleGroup"
    tag_rules = TagRules(invalid)

    def __init__(self, store: CatalogStore, records: ScheduleRecords, clock: Clock) -> None:
        super().__init__(store)
        self.clock = clock
        self._records = records
        self._queues = store.catalog.all(Queue)

    def not_found(self, arn: str) -> ApiError:
        return ApiError(NOT_FOUND, f"Schedule group {arn.rpartition('/')[2]} does not exist.", 404)

    def locate(self, call: Call, reference: str) -> tuple[str, ScheduleGroup | None]:
        arn, group = super().locate(call, reference)
        if group is None and arn == self.arn(call, DEFAULT_GROUP):
            group = ScheduleGroup(key=arn, created_at=self.clock.now())
        return arn, group

    def named(self, call: Call, name: str) -> ScheduleGroup:
        """For a call that is authorised for a schedule in the group."""
        arn, group = self.locate(call, name)
        if group is None:
            raise self.not_found(arn)
        return group

    def owned(self, call: Call) -> dict[str, ScheduleGroup]:
        default = self.named(call, DEFAULT_GROUP)
        return super().owned(call) | {default.arn: default}

    def is_prepared(self, call: Call, name: str, function_arn: str | None) -> bool:
        """Whether the group has the hidden queues that a schedule needs."""
        group = self.named(call, name)
        return group.changes_arn in self._queues and function_arn in (None, *group.functions)

    async def prepare(self, call: Call, name: str, function_arn: str | None) -> None:
        async with self.store.edit_catalog() as edit:
            group = self.named(call, name)
            if function_arn and function_arn not in group.functions:
                group = replace(group, functions=(*group.functions, function_arn))
            for arn in group.queue_arns():
                if arn not in self._queues:
                    edit.put(hidden_queue(arn, self.clock.now()))
            edit.put(group)

    async def finish_deleting(self, group: ScheduleGroup) -> None:
        """The catalog says `deleting` meanwhile, so a job finishes this after a crash."""
        await self._records.delete_all(group)
        async with self.store.edit_catalog() as edit:
            if (current := self.all.get(group.arn)) and current.id == group.id:
                edit.delete(current)
                for queue in filter(None, map(self._queues.get, current.queue_arns())):
                    edit.delete(queue)


class Schedules(ResourceType[Schedule]):
    """They are records, so `all` is empty and the methods below take the place of `read`."""

    service = "scheduler"
    stored = Schedule
    arn_prefix = "schedule/"
    read_action = "GetSchedule"

    def __init__(self, groups: ScheduleGroups, records: ScheduleRecords, sqs: Sqs) -> None:
        super().__init__(groups.store)
        self.groups = groups
        self._records = records
        self._sqs = sqs

    def summary(self, resource: Schedule) -> dict[str, object]:
        options = resource.options
        return {
            "enabled": options.state != "DISABLED",
            "when": options.schedule_expression,
            "time_zone": options.schedule_expression_timezone,
            "next_at": resource.due_at if resource.due_at < NEVER else None,
            "target": resource.address,
        }

    def not_found(self, arn: str) -> ApiError:
        return ApiError(NOT_FOUND, f"Schedule {arn.rpartition('/')[2]} does not exist.", 404)

    def permission(self, call: Call, action: str, subject: Schedule | str) -> Permission:
        """A schedule has the tags of its group."""
        asked = super().permission(call, action, subject)
        group = self.groups.all.get(group_arn_of(asked.resource))
        return asked._replace(keys=tag_keys(group.tags)) if group else asked

    async def authorised_arn(self, call: Call, action: str, group_name: str, name: str) -> str:
        await self.store.refresh_catalog()
        self.authorise(call, action, arn := self.arn(call, f"{group_name}/{name}"))
        return arn

    async def stored_as(self, call: Call, group_name: str, name: str) -> StoredSchedule:
        return await self._records.read(self.groups.named(call, group_name), name)

    async def change(
        self,
        call: Call,
        group_name: str,
        name: str,
        changed: Callable[[Schedule | None], Schedule | None],
    ) -> None:
        """Replace a schedule, or its absence, with what `changed` makes of it."""

        async def planner() -> list[Transaction]:
            stored = await self.stored_as(call, group_name, name)
            new, deliveries = changed(stored.schedule), []
            if new:
                changes = self._sqs.catalog.get(Queue, stored.group.changes_arn)
                if changes is None or stored.group.deleting:
                    raise conflict(f"Schedule group {group_name} is being deleted.")
                if new.due_at < NEVER:
                    deliveries.append((changes, new_message(name, "", self._sqs.clock.now())))
            change = Transaction(deliveries, swap=stored.replaced_by(new))
            # Only a new one adds to the store. To refuse the config's would prevent a start.
            if stored.schedule or call.caller.internal:
                change.admission = "always"
            return [change]

        while (await self._sqs.commit(planner))[0][1].source_gone:
            pass  # another call changed it first, or it fired

    async def in_groups(
        self, groups: list[ScheduleGroup], after: str, prefix: str
    ) -> AsyncIterator[Schedule]:
        """In the order of their ARNs, from the one after `after`. `prefix` begins a name."""
        for group in sorted(groups, key=lambda group: group.schedule_prefix):
            start = group.schedule_prefix
            if after.startswith(start) or after < start:
                last_name = after[len(start) :] if after.startswith(start) else ""
                async for schedule in self._records.by_name(group, prefix, last_name):
                    yield schedule

    async def in_order(self, call: Call, after: str, prefix: str) -> AsyncIterator[Schedule]:
        """A schedule's name here is `GROUP/NAME`. No policy shares one with another account."""
        group_name, slash, name_prefix = prefix.partition("/")
        groups = [
            group
            for group in self.groups.all.values()
            if group.account == call.caller.account
            and (group.name == group_name if slash else group.name.startswith(group_name))
        ]
        async for schedule in self.in_groups(groups, after, name_prefix):
            yield schedule
