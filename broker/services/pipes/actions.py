"""The actions on pipes, and their tags."""

from dataclasses import dataclass

from msgspec.structs import replace

from fanq.broker.auth import role_for_service
from fanq.broker.node import Node
from fanq.broker.services.consumers.api import authorise
from fanq.broker.services.consumers.rules import Rules, save_change
from fanq.broker.services.consumers.supervisor import Supervisor
from fanq.broker.services.pipes import shapes
from fanq.broker.services.pipes.api import PIPES, invalid
from fanq.broker.services.pipes.consumer import PipeConsumer
from fanq.broker.services.pipes.pipe import Pipe
from fanq.core.arn import Arn
from fanq.core.call import Call
from fanq.core.caller import Caller
from fanq.core.errors import ApiError
from fanq.core.paging import page

_PIPE = "/v1/pipes/{Name}"
_TAGS = "/tags/{resourceArn}"
_PIPES_PER_REGION = 1000
_FILTERS = 5
_RULES = Rules(invalid)


@dataclass(frozen=True)
class Pipes:
    node: Node

    def find(self, call: Call, arn: str, action: str) -> Pipe:
        if arn.startswith(_arn(call, "")):
            pipe = self.node.catalog.get(Pipe, arn)
            authorise(call, f"pipes:{action}", arn, keys=pipe.condition_keys if pipe else None)
            if pipe:
                return pipe
        raise ApiError("NotFoundException", f"Pipe {arn.rpartition('/')[2]} does not exist.", 404)

    def owner(self, call: Call, arn: str, role_arn: str) -> Caller:
        try:
            return role_for_service(self.node, call, role_arn, "pipes.amazonaws.com", arn)
        except ApiError as error:
            raise ApiError("AccessDeniedException", error.message, 403) from None

    def check(self, call: Call, pipe: Pipe) -> None:
        if (arn := Arn.parse(pipe.source_arn)) is None or arn.service != "sqs":
            raise invalid("The source must be the ARN of an SQS queue.")
        if len(pipe.filters) > _FILTERS:
            raise invalid(f"A pipe can have at most {_FILTERS} filters.")
        _RULES.check(PipeConsumer(self.node, pipe), call)

    async def switch(self, call: Call, name: str, *, on: bool) -> Pipe:
        async with self.node.store.edit_catalog() as edit:
            pipe = self.find(call, _arn(call, name), "StartPipe" if on else "StopPipe")
            return save_change(self.node, edit, pipe, replace(pipe, enabled=on))

    def state_reason(self, pipe: Pipe) -> str:
        activity = self.node.service(Supervisor).activity(pipe)
        return f"PROBLEM: {activity.last_error}" if activity.paused else "USER_INITIATED"


@PIPES.action(route=f"POST {_PIPE}")
async def create_pipe(pipes: Pipes, call: Call, request: shapes.CreateRequest) -> shapes.Status:
    node, arn = pipes.node, _arn(call, request.name)
    authorise(call, "pipes:CreatePipe", arn)
    if request.tags:
        authorise(call, "pipes:TagResource", arn)
    async with node.store.edit_catalog() as edit:
        if node.catalog.get(Pipe, arn):
            raise ApiError("ConflictException", f"Pipe {request.name} already exists.", 409)
        if len(_own(node, call)) >= _PIPES_PER_REGION:
            message = f"An account can have at most {_PIPES_PER_REGION} pipes in a region."
            raise ApiError("ServiceQuotaExceededException", message, 402)
        now = node.clock.now()
        blank = Pipe(
            key=arn,
            role_arn=request.role_arn,
            source_arn=request.source,
            target=request.target,
            tags=request.tags,
            created_at=now,
            modified_at=now,
        )
        pipe = shapes.with_options(blank, request).owned_by(pipes.owner(call, arn, blank.role_arn))
        pipes.check(call, pipe)
        edit.put(pipe)
    return shapes.status(pipe, "CREATING")


@PIPES.action(route=f"PUT {_PIPE}")
async def update_pipe(pipes: Pipes, call: Call, request: shapes.UpdateRequest) -> shapes.Status:
    async with pipes.node.store.edit_catalog() as edit:
        old = pipes.find(call, _arn(call, request.name), "UpdatePipe")
        pipe = replace(shapes.with_options(old, request), target=request.target or old.target)
        pipe = pipe.owned_by(pipes.owner(call, old.key, request.role_arn))
        pipes.check(call, pipe)
        pipe = save_change(pipes.node, edit, old, pipe)
    return shapes.status(pipe, "UPDATING")


@PIPES.action(route=f"POST {_PIPE}/start")
async def start_pipe(pipes: Pipes, call: Call, request: shapes.PipeRequest) -> shapes.Status:
    return shapes.status(await pipes.switch(call, request.name, on=True), "STARTING")


@PIPES.action(route=f"POST {_PIPE}/stop")
async def stop_pipe(pipes: Pipes, call: Call, request: shapes.PipeRequest) -> shapes.Status:
    return shapes.status(await pipes.switch(call, request.name, on=False), "STOPPING")


@PIPES.action(route=f"DELETE {_PIPE}")
async def delete_pipe(pipes: Pipes, call: Call, request: shapes.PipeRequest) -> shapes.Status:
    async with pipes.node.store.edit_catalog() as edit:
        pipe = pipes.find(call, _arn(call, request.name), "DeletePipe")
        edit.delete(pipe)
    return replace(shapes.status(pipe, "DELETING"), desired_state="DELETED")


@PIPES.action(route=f"GET {_PIPE}")
async def describe_pipe(
    pipes: Pipes, call: Call, request: shapes.PipeRequest
) -> shapes.Description:
    await pipes.node.store.refresh_catalog()
    pipe = pipes.find(call, _arn(call, request.name), "DescribePipe")
    return shapes.description(pipe, pipes.state_reason(pipe))


@PIPES.action(route="GET /v1/pipes")
async def list_pipes(pipes: Pipes, call: Call, request: shapes.ListRequest) -> shapes.ListResult:
    authorise(call, "pipes:ListPipes")
    await pipes.node.store.refresh_catalog()
    own = _own(pipes.node, call)
    wanted = (
        arn
        for arn, pipe in own.items()
        if pipe.name.startswith(request.name_prefix)
        and pipe.source_arn.startswith(request.source_prefix)
        and pipe.target.startswith(request.target_prefix)
        and {request.desired_state, request.current_state} <= {None, pipe.state}
    )
    arns, token = page(
        wanted, request.next_token, request.limit, lambda: invalid("NextToken is not valid.")
    )
    summaries = [shapes.summary(own[arn], pipes.state_reason(own[arn])) for arn in arns]
    return shapes.ListResult(summaries, token)


@PIPES.action(route=f"POST {_TAGS}")
async def tag_resource(pipes: Pipes, call: Call, request: shapes.TagRequest) -> None:
    async with pipes.node.store.edit_catalog() as edit:
        pipe = pipes.find(call, request.resource_arn, "TagResource")
        edit.put(replace(pipe, tags=_RULES.merged_tags(pipe, request.tags)))


@PIPES.action(route=f"DELETE {_TAGS}")
async def untag_resource(pipes: Pipes, call: Call, request: shapes.UntagRequest) -> None:
    async with pipes.node.store.edit_catalog() as edit:
        pipe = pipes.find(call, request.resource_arn, "UntagResource")
        edit.put(replace(pipe, tags=pipe.tags_without(request.tag_keys)))


@PIPES.action(route=f"GET {_TAGS}")
async def list_tags_for_resource(
    pipes: Pipes, call: Call, request: shapes.ResourceRequest
) -> shapes.TagsResult:
    await pipes.node.store.refresh_catalog()
    return shapes.TagsResult(pipes.find(call, request.resource_arn, "ListTagsForResource").tags)


def _arn(call: Call, name: str) -> str:
    return str(Arn("pipes", call.region, call.caller.account, f"pipe/{name}"))


def _own(node: Node, call: Call) -> dict[str, Pipe]:
    prefix = _arn(call, "")
    return {arn: pipe for arn, pipe in node.catalog.all(Pipe).items() if arn.startswith(prefix)}
