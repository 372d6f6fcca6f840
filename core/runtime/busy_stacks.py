"""The stacks that are being deployed, for the services that must not act in the middle of that."""

import asyncio

_LONGEST_WAIT_SECONDS = 60


class BusyStacks:
    """A schedule fires as soon as it exists, and a stack may create the policy that admits it
    later. AWS fires up to a minute late, by which time the policy is there.
    """

    def __init__(self) -> None:
        self._ends: dict[str, asyncio.Future[None]] = {}
        """By the stack's ARN."""

    def note(self, stack_arn: str, *, is_busy: bool) -> None:
        if is_busy:
            self._ends.setdefault(stack_arn, asyncio.get_running_loop().create_future())
        elif end := self._ends.pop(stack_arn, None):
            end.set_result(None)

    def busy_in(self, account: str, region: str) -> list[asyncio.Future[None]]:
        """For each such stack, the end of its deployment."""
        return [end for arn, end in self._ends.items() if f":{region}:{account}:" in arn]

    async def until_deployed(self, account: str, region: str) -> None:
        """Waits for that account's stacks in that region, for a real minute at most."""
        if ends := self.busy_in(account, region):
            await asyncio.wait(ends, timeout=_LONGEST_WAIT_SECONDS)
