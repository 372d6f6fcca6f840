"""Putting, describing, switching and deleting rules."""

from msgspec.structs import replace

from fanq.core.api.actions import Shape
from fanq.core.iam.call import Call, Keys
from fanq.core.iam.request_context import creating, with_keys
from fanq.core.patterns import Pattern, PatternError, parse_event_pattern
from fanq.core.patterns.dialects import RULES as PATTERNS
from fanq.core.resources.tags import Tag
from fanq.core.runtime.timetable import RULES as SCHEDULES
from fanq.core.runtime.timetable import parse_schedule
from fanq.services.events.api import EVENTS, check, error, invalid, limit_exceeded
from fanq.services.events.constraints import PrefixRequest, check_name
from fanq.services.events.definitions import DEFAULT_BUS, Rule
from fanq.services.events.resources import Rules

_FIELDS_WITH_KEYS = (
    "source",
    "detail-type",
    "detail.service",
    "detail.eventTypeCode",
    "detail.userIdentity.principalId",
)
_STATES = "ENABLED", "DISABLED", "ENABLED_WITH_ALL_CLOUDTRAIL_MANAGEMENT_EVENTS"


class RuleRequest(Shape, kw_only=True):
    name: str
    event_bus_name: str = DEFAULT_BUS


class PutRuleRequest(RuleRequest, kw_only=True):
    event_pattern: str | None = None
    schedule_expression: str | None = None
    state: str = "ENABLED"
    description: str | None = None
    role_arn: str | None = None
    tags: list[Tag] = []


class PutRuleResult(Shape):
    rule_arn: str


def checked_pattern(text: str) -> Pattern:
    check.length("eventPattern", text, 0, 4096)
    try:
        return parse_event_pattern(text, PATTERNS)
    except PatternError as fault:
        raise error("InvalidEventPattern", f"Event pattern is not valid. Reason: {fault}") from None


@EVENTS.action()
async def put_rule(rules: Rules, call: Call, request: PutRuleRequest) -> PutRuleResult:
    arn = rules.arn_on(call, request.event_bus_name, _checked_name(request))
    schedule, now = request.schedule_expression or None, rules.clock.now()
    if request.event_pattern:
        call = with_keys(call, _pattern_keys(checked_pattern(request.event_pattern)))
    tags = rules.tag_rules.merged({}, rules.tag_rules.by_key(request.tags))
    async with rules.store.edit_catalog() as edit:
        if old := rules.all.get(arn):
            rules.authorise(creating(call, tags), "PutRule", old)
        else:
            rules.authorise_create(call, "PutRule", arn, tags)
        bus_arn, bus = rules.buses.locate(call, request.event_bus_name)
        if bus is None:
            raise rules.buses.not_found(bus_arn)
        if schedule:
            _check_schedule(schedule, bus.name)
        elif not request.event_pattern:
            raise invalid("Parameter(s) EventPattern or ScheduleExpression must be specified.")
        if request.role_arn:
            rules.pass_role(call, request.role_arn, arn)
        if not old and len(rules.on_bus(bus_arn)) >= rules.quota:
            raise limit_exceeded()
        if bus_arn not in rules.buses.all:  # the default bus joins the map and the metrics
            edit.put(bus)
        rule = replace(
            old or Rule(key=arn, tags=tags, created_at=now, modified_at=now),
            event_pattern=request.event_pattern or None,
            schedule=schedule,
            state=request.state,
            description=request.description or None,
            role_arn=request.role_arn or None,
        )
        rules.put(edit, old, rule)
    return PutRuleResult(arn)


def _checked_name(request: PutRuleRequest) -> str:
    check_name("name", request.name)
    check.choice("state", request.state, *_STATES)
    check.length("description", request.description, 0, 512)
    check.length("scheduleExpression", request.schedule_expression, 0, 256)
    return request.name


def _check_schedule(expression: str, bus_name: str) -> None:
    if bus_name != DEFAULT_BUS:
        raise invalid("ScheduleExpression is supported only on the default event bus.")
    try:
        parse_schedule(expression, SCHEDULES)
    except ValueError:
        raise invalid("Parameter ScheduleExpression is not valid.") from None


def _pattern_keys(pattern: Pattern) -> Keys:
    """A field gives its condition key only if every alternative lists plain values for it."""
    keys = {}
    for path in _FIELDS_WITH_KEYS:
        found = [[c for c in each if c.path == path] for each in pattern.alternatives]
        conditions = [condition for each in found for condition in each]
        if all(found) and not any(each.tests or each.if_absent for each in conditions):
            keys[f"events:{path}"] = tuple({str(v) for each in conditions for v in each.exact})
    return keys


class RuleDescription(Shape):
    name: str
    arn: str
    state: str
    event_bus_name: str
    event_pattern: str | None = None
    schedule_expression: str | None = None
    description: str | None = None
    role_arn: str | None = None


class FullRuleDescription(RuleDescription):
    created_by: str | None = None


def _facts(rule: Rule) -> tuple[str, str, str, str, str | None, str | None, str | None, str | None]:
    given = rule.event_pattern, rule.schedule, rule.description, rule.role_arn
    return rule.name, rule.arn, rule.state, rule.bus_name, *given


@EVENTS.action()
async def describe_rule(rules: Rules, call: Call, request: RuleRequest) -> FullRuleDescription:
    arn = rules.arn_on(call, request.event_bus_name, request.name)
    rule = await rules.read(call, arn, "DescribeRule")
    return FullRuleDescription(*_facts(rule), rule.account)


class ListRulesRequest(PrefixRequest, kw_only=True):
    event_bus_name: str = DEFAULT_BUS


class RuleList(Shape):
    rules: list[RuleDescription]
    next_token: str | None = None


@EVENTS.action()
async def list_rules(rules: Rules, call: Call, request: ListRulesRequest) -> RuleList:
    found = await rules.listed(call, request.event_bus_name, "ListRules")
    names, token = request.page(found)
    return RuleList([RuleDescription(*_facts(found[name])) for name in names], token)


@EVENTS.action()
async def enable_rule(rules: Rules, call: Call, request: RuleRequest) -> None:
    await _switch(rules, call, request, "EnableRule", "ENABLED")


@EVENTS.action()
async def disable_rule(rules: Rules, call: Call, request: RuleRequest) -> None:
    await _switch(rules, call, request, "DisableRule", "DISABLED")


async def _switch(rules: Rules, call: Call, request: RuleRequest, action: str, state: str) -> None:
    arn = rules.arn_on(call, request.event_bus_name, request.name)
    async with rules.editing(call, arn, action) as (rule, edit):
        rules.put(edit, rule, replace(rule, state=state))


@EVENTS.action()
async def delete_rule(rules: Rules, call: Call, request: RuleRequest) -> None:
    async with rules.store.edit_catalog() as edit:
        arn, rule = rules.locate(call, rules.arn_on(call, request.event_bus_name, request.name))
        rules.authorise(call, "DeleteRule", rule or arn)
        bus_arn, bus = rules.buses.locate(call, request.event_bus_name)
        if bus is None:
            raise rules.buses.not_found(bus_arn)
        if rule and rule.targets:
            raise invalid("Rule can't be deleted since it has targets.")
        if rule:
            edit.delete(rule)
