"""Who makes a call."""

from typing import Self

from msgspec import Struct


class Caller(Struct, frozen=True):
    account: str
    arn: str
    user_id: str
    """What SQS reports as SenderId."""
    unrestricted: bool = False
    """No policy binds this caller within its own account, as in open mode."""
    signed: bool = True
    """The request carried credentials, and so a region."""

    @classmethod
    def administrator(cls, account: str, *, signed: bool = True) -> Self:
        return cls(account, f"arn:aws:iam::{account}:root", account, True, signed)
