"""Receipt handles, which any node can read and no caller can make up.

A handle is one AES block: the receipt, the time of the receive and part of the queue's id. Any
other block decrypts to noise, which fails to name the queue and a live message at once, but for
a chance below 2^-50. That is a MAC's assurance at a third of its cost.
"""

from struct import Struct

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from fanq.core.clock import Millis
from fanq.core.errors import ApiError
from fanq.queues.lifecycle import RECEIPT_COUNTS
from fanq.queues.message import Receipt
from fanq.queues.queue import Queue

_BLOCK = Struct(">QII")
_LOW_32 = 2**32 - 1


class ReceiptHandles:
    def __init__(self, key: bytes) -> None:
        cipher = Cipher(algorithms.AES(key), modes.ECB())
        self._encrypt = cipher.encryptor().update
        self._decrypt = cipher.decryptor().update

    def issue(self, queue: Queue, receipt: Receipt, received_at: Millis) -> str:
        sequence, receive_count = receipt
        packed = sequence * RECEIPT_COUNTS + receive_count % RECEIPT_COUNTS
        return self._encrypt(_BLOCK.pack(packed, received_at & _LOW_32, queue.id & _LOW_32)).hex()

    def read(self, queue: Queue, handle: str) -> tuple[Receipt, int]:
        """The receipt, and the time of the receive in the form that `elapsed` takes."""
        try:
            block = bytes.fromhex(handle)
        except ValueError:
            block = b""
        if len(block) == 16:
            packed, received_at, queue_check = _BLOCK.unpack(self._decrypt(block))
            if queue_check == queue.id & _LOW_32:
                return divmod(packed, RECEIPT_COUNTS), received_at
        raise ApiError(
            "ReceiptHandleIsInvalid",
            f'The input receipt handle "{handle}" is not a valid receipt handle.',
            404,
        )


def elapsed(received_at: int, now: Millis) -> Millis:
    """The time since a receive. A handle keeps 32 bits of it, which span any retention."""
    return (now - received_at + 2**31) % 2**32 - 2**31
