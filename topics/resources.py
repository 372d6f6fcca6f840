"""Topics and subscriptions as resource types: finding them, and who may do what to them."""

from functools import lru_cache

from msgspec import json

from fanq.core.api.arn import Arn
from fanq.core.api.errors import ApiError
from fanq.core.iam import access
from fanq.core.iam.call import Call, Keys, in_region_of
from fanq.core.iam.policy import Policy
from fanq.core.resources.resource_type import Permission, ResourceType
from fanq.core.resources.tags import TagRules
from fanq.core.runtime.catalog import CatalogStore
from fanq.topics import errors
from fanq.topics.definitions.subscription import Subscription
from fanq.topics.definitions.topic import Topic

_TAG_ACTIONS = ("TagResource", "UntagResource", "ListTagsForResource")
_TO_READ_MESSAGES = ("ListSubscriptionsByTopic", "Subscribe")
_WEBHOOK_CONTROLS = (
    "GetWebhookSecrets",
    "RotateWebhookSecret",
    "PauseWebhook",
    "ReplayWebhook",
    "TestWebhook",
)
_FOR_CUSTOMERS = ("GetSubscriptionAttributes", "ListWebhookAttempts", *_WEBHOOK_CONTROLS)
"""Not SetSubscriptionAttributes, by which one could lift the filter and read others' messages."""
_FOR_SUBSCRIBERS_ONLY = ("SetSubscriptionAttributes", *_WEBHOOK_CONTROLS)


class Topics(ResourceType[Topic]):
    service = "sns"
    stored = Topic
    read_action = "GetTopicAttributes"
    tag_rules = TagRules(
        lambda message: errors.invalid_parameter(f"Tags Reason: {message}"),
        repeated=errors.invalid_parameter,
        wrong_length=lambda message: ApiError("ValidationError", message),
        too_many=lambda _: ApiError(
            "TagLimitExceeded", "Could not complete request: tag quota of per resource exceeded"
        ),
    )

    def not_found(self, arn: str) -> ApiError:
        return errors.not_found("Topic")

    def denied(self, message: str) -> ApiError:
        return errors.not_authorized(message)

    def policy(self, resource: Topic, action: str) -> Policy:
        return resource.access_policy

    def condition_keys(self, resource: Topic) -> Keys:
        return resource.condition_keys

    def locate(self, call: Call, reference: str) -> tuple[str, Topic | None]:
        topic = self.all.get(reference)
        if topic is None or topic.region != call.region:
            parse_arn(call, reference, "TopicArn")
        return reference, topic

    def authorise_missing(self, call: Call, action: str, arn: str) -> None:
        self.authorise(call, action, arn)
        if action in _TAG_ACTIONS:
            raise ApiError("ResourceNotFound", "Resource does not exist", 404)

    def known(self, call: Call, arn: str) -> Topic | None:
        """A shortcut for `find`, if the caller is exempt from the topic's policy."""
        topic = self.all.get(arn)
        if topic and topic.region == call.region:
            return topic if call.caller.is_exempt(topic.account, topic.access_policy) else None
        return None

    def get(self, call: Call, arn: str, action: str) -> Topic:
        """As `find`, for a planner: its commit fails if the catalog was out of date."""
        return self._authorised(call, action, *self.locate(call, arn))

    def may_read_messages(self, call: Call, topic: Topic) -> bool:
        """Messages and their history are for those who may subscribe and list the subscribers."""
        return all(self.allows(call, action, topic) for action in _TO_READ_MESSAGES)

    async def find_readable(self, call: Call, arn: str) -> Topic:
        """A topic of any region, if `may_read_messages` holds."""
        call, (first, second) = in_region_of(call, arn), _TO_READ_MESSAGES
        topic = await self.read(call, arn, first)
        self.authorise(call, second, topic)
        return topic

    def may_subscribe(self, call: Call, arn: str) -> bool:
        """Decided as if the topic belonged to the caller's account."""
        action, _, policy, keys, _ = self.permission(call, "Subscribe", self.all.get(arn, arn))
        return access.decide(call, action, arn, policy, keys, call.caller.account).allowed


class Subscriptions(ResourceType[Subscription]):
    service = "sns"
    stored = Subscription
    read_action = "GetSubscriptionAttributes"

    def __init__(self, store: CatalogStore, topics: Topics) -> None:
        super().__init__(store)
        self._topics = topics

    def not_found(self, arn: str) -> ApiError:
        return errors.not_found("Subscription")

    def denied(self, message: str) -> ApiError:
        return errors.not_authorized(message)

    def locate(self, call: Call, reference: str) -> tuple[str, Subscription | None]:
        parse_arn(call, reference, "SubscriptionArn")
        found = self.all.get(reference)
        return reference, found if found and found.state != "cancelled" else None

    def authorise_missing(self, call: Call, action: str, arn: str) -> None:
        """The subscriber may be of any account, so any caller is told that it is gone."""

    def policy(self, resource: Subscription, action: str) -> Policy | None:
        topic = self._topics.all.get(resource.topic_arn)
        return topic.access_policy if topic else None

    def owned(self, call: Call) -> dict[str, Subscription]:
        place = call.caller.account, call.region
        return {arn: each for arn, each in self.all.items() if (each.owner, each.region) == place}

    def permission(self, call: Call, action: str, subject: Subscription | str) -> Permission:
        """IAM knows no subscription, so the permission is on its topic, in the caller's account."""
        if isinstance(subject, Subscription) and (customer := _as_customer(call, action, subject)):
            grant = _grant_to(customer)
            return Permission(f"sns:{action}", subject.topic_arn, grant, None, call.caller.account)
        topic = subject if isinstance(subject, str) else self._topics.all[subject.topic_arn]
        return self._topics.permission(call, action, topic)._replace(owner=call.caller.account)

    def authorise(self, call: Call, action: str, subject: Subscription | str = "*") -> None:
        if not _is_party(call, action, subject):
            raise self.denied(
                f"User: {call.caller.arn} is not authorized to perform: SNS:{action} on a "
                "subscription that another account owns"
            )
        super().authorise(call, action, subject)

    def allows(self, call: Call, action: str, subject: Subscription | str = "*") -> bool:
        return _is_party(call, action, subject) and super().allows(call, action, subject)

    def may_read(self, call: Call, resource: Subscription) -> bool:
        return (
            resource.state != "cancelled"
            and resource.topic_arn in self._topics.all
            and self.allows(call, "ListSubscriptionsByTopic", resource)
            and super().may_read(call, resource)
        )


def _is_party(call: Call, action: str, subject: Subscription | str) -> bool:
    """The subscriber may do anything; the topic's owner may see a subscription and end it."""
    account = call.caller.account
    return (
        isinstance(subject, str)
        or account in subject.subscribers
        or (account == subject.account and action not in _FOR_SUBSCRIBERS_ONLY)
        or bool(_as_customer(call, action, subject))
    )


def _as_customer(call: Call, action: str, subscription: Subscription) -> str | None:
    """The webhook's `customer`, if that is the caller and the action is open to it."""
    webhook, identity = subscription.webhook, call.caller.identity
    customer = webhook.settings.customer if webhook and action in _FOR_CUSTOMERS else None
    return customer if identity and customer in identity.names else None


@lru_cache(1024)
def _grant_to(customer: str) -> Policy:
    """As a policy, so that a Deny in the customer's own policies still holds."""
    statement = {
        "Effect": "Allow",
        "Principal": {"AWS": customer},
        "Action": "sns:*",
        "Resource": "*",
    }
    return Policy.parse(json.encode({"Statement": [statement]}).decode())


def parse_arn(call: Call, text: str, parameter: str) -> Arn:
    """The parts of an SNS ARN in the region that was called. An unsigned call names no region."""
    if (parts := text.count(":") + 1) < 6:
        raise errors.invalid_parameter(
            f"{parameter} Reason: An ARN must have at least 6 elements, not {parts}"
        )
    arn = Arn.parse(text)
    in_region = arn and (arn.region == call.region or not call.caller.names_region)
    if not (arn and in_region and arn.service == "sns" and arn.account):
        raise errors.invalid_parameter(parameter)
    return arn
