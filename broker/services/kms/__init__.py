"""A built-in keyring that speaks the part of KMS that queues and topics need."""

from fanq.broker.node import Node
from fanq.broker.services.kms.api import KMS
from fanq.broker.services.kms.key import Key
from fanq.broker.services.kms.keyring import Keyring
from fanq.broker.services.kms.vault import KeyringVault
from fanq.core.clock import NEVER
from fanq.core.discovery import import_children

import_children(f"{__name__}.actions")


def install(node: Node) -> None:
    keyring = Keyring(node)
    node.provide(keyring, KMS)
    node.sqs.vault = KeyringVault(node, keyring)
    node.jobs.for_each(Key, keyring.keep_schedule, wanted=lambda key: key.due_at != NEVER)
