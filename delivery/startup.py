"""What starts with the first use of delivery."""

from fanq.core.runtime.jobs import Jobs
from fanq.core.runtime.node_info import NodeInfo
from fanq.core.runtime.records import Records
from fanq.delivery.kept import KeptMessages
from fanq.delivery.move_tasks import Mover
from fanq.delivery.outbox import Outboxes
from fanq.queues.move_task import MoveTask
from fanq.queues.service import Sqs


def start(
    sqs: Sqs, records: Records, jobs: Jobs, node: NodeInfo, outboxes: Outboxes, kept: KeptMessages
) -> None:
    """`outboxes` and `kept` start their own jobs as they are made."""
    jobs.for_each(
        MoveTask,
        lambda task: Mover(task, sqs, records, jobs, node).run(),
        lambda task: task.is_active,
    )
