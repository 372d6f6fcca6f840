"""The queue as a resource type: its URLs, and which queue a caller means by one."""

from functools import lru_cache
from typing import NamedTuple
from urllib.parse import urlsplit

from fanq.core.api.arn import Arn
from fanq.core.api.errors import ApiError, access_denied
from fanq.core.api.regions import region_in_host
from fanq.core.iam import access
from fanq.core.iam.call import Call
from fanq.core.iam.caller import Caller
from fanq.core.iam.policy import Policy
from fanq.core.iam.vault import Vault
from fanq.core.resources.resource_type import Permission, ResourceType
from fanq.core.resources.tags import TagRules
from fanq.core.runtime.catalog import CatalogStore
from fanq.core.runtime.log import log
from fanq.core.runtime.node_info import NodeInfo
from fanq.core.runtime.tables import remember
from fanq.queues import errors
from fanq.queues.queue import Queue, queue_arn
from fanq.queues.settings import QueueSettings

_LONGEST_URL = 1024
_REMEMBERED_URLS = 16_384
_OWNER_ONLY = frozenset({
    "CreateQueue", "DeleteQueue", "ListQueues", "SetQueueAttributes", "AddPermission",
    "RemovePermission", "TagQueue", "UntagQueue", "ListQueueTags", "StartMessageMoveTask",
    "CancelMessageMoveTask", "ListMessageMoveTasks",
})  # fmt: skip
"""Actions that no policy can grant to another account."""
_MESSAGE_ACTIONS = frozenset(
    {"SendMessage", "ReceiveMessage", "DeleteMessage", "ChangeMessageVisibility", "PurgeQueue"}
)


class QueueAddress(NamedTuple):
    arn: str
    name: str
    account: str
    region_is_guess: bool


class Queues(ResourceType[Queue]):
    service = "sqs"
    stored = Queue
    read_action = "GetQueueAttributes"
    tag_rules = TagRules(errors.invalid_parameter, limit=1000)  # on SQS, 50 is only advice
    tag_action, untag_action = "TagQueue", "UntagQueue"

    def __init__(
        self, store: CatalogStore, node: NodeInfo, settings: QueueSettings, vault: Vault
    ) -> None:
        super().__init__(store)
        self._vault = vault
        self._public_url = node.public_url and node.public_url.rstrip("/")
        self._regional_urls = settings.url_style == "regional"
        self._by_name: dict[str, dict[str, Queue]] = {}
        self._last_found: dict[str, tuple[Caller, str, Queue]] = {}
        """By URL: the last exempt caller, its region, and the queue that it meant."""
        store.catalog.watch(Queue, self._index)

    def not_found(self, arn: str) -> ApiError:
        return errors.no_such_queue()

    def denied(self, message: str) -> ApiError:
        return access_denied(message)

    def policy(self, resource: Queue, action: str) -> Policy | None:
        return resource.access_policy

    def permission(self, call: Call, action: str, subject: Queue | str) -> Permission:
        asked = super().permission(call, action, subject)
        grantable = action not in _OWNER_ONLY or call.caller.account == asked.owner
        return asked if grantable else asked._replace(policy=None)

    def may_read(self, call: Call, resource: Queue) -> bool:
        return not resource.hidden and super().may_read(call, resource)

    def locate(self, call: Call, reference: str) -> tuple[str, Queue | None]:
        """The queue at a URL, or else at the path of the call. A bare name or an ARN will do."""
        if not reference and call.path == "/":
            raise errors.missing_parameter("QueueUrl")
        address = _address_in(call, reference)
        return address.arn, self._lookup(address)

    def authorise_missing(self, call: Call, action: str, arn: str) -> None:
        """SQS tells any caller that a queue does not exist. The log adds a hint for clients."""
        if call.request is not None and (elsewhere := self._by_name.get(arn.rpartition(":")[2])):
            log.warning(
                "queue not found, but one of that name is in another region or account",
                asked_for=arn,
                exists=list(elsewhere)[:5],
            )

    def url(self, call: Call, queue: Queue) -> str:
        base = self._public_url or call.base_url
        if self._regional_urls:
            scheme, _, host = base.partition("://")
            if host.startswith("sqs.") and host.count(".") >= 2:
                host = host.split(".", 2)[2]
            base = f"{scheme}://sqs.{queue.region}.{host}"
        return f"{base}/{queue.account}/{queue.name}"

    def known(self, call: Call, url: str | None, action: str) -> Queue | None:
        """A shortcut for `find`: the caller is exempt, or was allowed the same before."""
        last = self._last_found.get(url or call.path)
        if last and last[0] is call.caller and last[1] == call.region:
            return last[2]
        caller, url = call.caller, url or call.path
        if caller.unrestricted and len(url) <= _LONGEST_URL:
            queue = self.all.get(_address_in(call, url).arn)
            is_plain = queue and not (queue.hidden or queue.kms_key)
            if queue and is_plain and caller.is_exempt(queue.account, queue.access_policy):
                remember(self._last_found, url, (caller, call.region, queue), _REMEMBERED_URLS)
                return queue
        if caller.identity:
            allowed: Queue | None = caller.identity.decisions.get(_decision_key(call, url, action))
            if allowed and self.all.get(allowed.key) is allowed:
                return allowed
        return None

    def named_by(self, call: Call, url: str | None) -> Queue | None:
        """The queue that served a call, for its metrics. Nothing is authorised here."""
        return self._lookup(_address_in(call, url))

    async def find(self, call: Call, reference: str | None, action: str) -> Queue:
        queue = await super().find(call, reference or "", action)
        if queue.kms_key and action in _MESSAGE_ACTIONS:
            self._vault.check_transport(call, queue.key)
        caller = call.caller
        if (
            caller.identity
            and not caller.is_exempt(queue.account, queue.access_policy)
            and not _address_in(call, reference).region_is_guess
            and access.can_be_remembered(call, queue.access_policy)
        ):
            url = (reference or call.path)[:_LONGEST_URL]
            caller.identity.remember(_decision_key(call, url, action), queue)
        return queue

    async def find_name(self, call: Call, account: str, name: str, action: str) -> Queue:
        arn = queue_arn(call.region, account, name)
        if arn not in self.all and not call.caller.names_region:
            await self.store.refresh_catalog()
            if queue := self._lookup(QueueAddress(arn, name, account, region_is_guess=True)):
                arn = queue.arn
        return await self.find(call, arn, action)

    def current(self, queue: Queue) -> Queue:
        """The queue as the catalog has it now."""
        current = self.all.get(queue.key)
        if current is None or current.id != queue.id:
            raise errors.no_such_queue()
        return current

    def _lookup(self, address: QueueAddress) -> Queue | None:
        same_name = self._by_name.get(address.name, {})
        if (queue := same_name.get(address.arn)) or not address.region_is_guess:
            return queue
        own = [queue for queue in same_name.values() if queue.account == address.account]
        return own[0] if len(own) == 1 else None

    def _index(self, old: Queue | None, new: Queue | None) -> None:
        if old:
            self._last_found.clear()
        if new and not new.hidden:
            self._by_name.setdefault(new.name, {})[new.key] = new
        elif old and not old.hidden:
            del self._by_name[old.name][old.key]
            if not self._by_name[old.name]:
                del self._by_name[old.name]


def _address_in(call: Call, url: str | None) -> QueueAddress:
    caller = call.caller
    url = (url or call.path)[:_LONGEST_URL]
    return _address(url, call.region, caller.account, caller.names_region)


def _decision_key(call: Call, url: str, action: str) -> tuple[object, ...]:
    """All that `find` depends on, apart from the caller and the queue's definition."""
    peer = call.peer
    return action, url, call.region, peer.address, peer.secure, peer.vpc_endpoint


@lru_cache(1024)  # calls that move messages have a larger table, in `known`
def _address(url: str, region: str, account: str, names_region: bool) -> QueueAddress:
    """Read the URL shapes that users bring from AWS and from other brokers.

    A signed call's region is that of its credentials, whatever host the URL names.
    """
    if arn := Arn.parse(url):
        return QueueAddress(url, arn.resource, arn.account, False)
    try:
        parts = urlsplit(url)
    except ValueError:
        raise errors.no_such_queue() from None
    guess = not names_region
    if guess and (named := region_in_host(parts.netloc)):
        region, guess = named, False
    match parts.path.strip("/").split("/"):
        case ["queue", region, account, name]:
            guess = False
        case ["queue", name] | [name]:
            pass
        case [*_, account, name]:
            pass
    return QueueAddress(queue_arn(region, account, name), name, account, guess)
