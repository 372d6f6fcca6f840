"""SNS: topics, subscriptions and fan-out."""

from fanq.core.resources.service import Service
from fanq.topics.api import SNS
from fanq.topics.settings import TopicSettings

SERVICE = Service(
    apis=(SNS,), eager=True, settings=TopicSettings, sections=("topics", "subscriptions")
)
