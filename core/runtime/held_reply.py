"""Lets a call's reply wait for the disk, in place of the task that ran the call.

To suspend a task for each sync and wake it again costs about 6% of a small durable call.
"""

import asyncio
from collections.abc import Callable


class HeldReply:
    """Whoever provides this must not reply until `synced` is done, nor with a success if it fails.

    An action may give it to one step of the store. After that step it must do nothing that relies
    on the change being durable.
    """

    __slots__ = ("afterwards", "is_alone", "synced")

    def __init__(self) -> None:
        self.is_alone = False
        """No other call is in progress, so a sync need not wait for any to share it."""
        self.synced: asyncio.Future[None] | None = None
        """Set by a step that has returned before its change is durable. Many calls share it, so no
        task may await it: cancelling that task would cancel it for all."""
        self.afterwards: Callable[[], None] | None = None
        """Counts the change. It is called before the reply, and not if the sync fails."""
