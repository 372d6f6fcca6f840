"""Who makes a call."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from msgspec import Struct

from fanq.core.iam.policy import Policy
from fanq.core.runtime.clock import Clock
from fanq.core.runtime.tables import remember

_REMEMBERED_DECISIONS = 1024


@dataclass(slots=True, kw_only=True, eq=False, repr=False)
class Identity:
    """What policies know of a caller, and what its own policies allow."""

    names: frozenset[str] = frozenset()
    """What a Principal element may call it."""
    keys: Mapping[str, str | tuple[str, ...]] = field(default_factory=dict)
    """Its condition keys, by lower-case name."""
    policies: dict[str, Policy] = field(default_factory=dict)
    """By the name that a log gives them."""
    session_policy: Policy | None = None
    boundary: Policy | None = None
    """Its permissions boundary: the most that its own policies can grant."""
    warn_only: bool = False
    """What the policies refuse it is allowed, and logged."""
    clock: Clock | None = None
    """Without one, a policy that reads the time refuses."""
    decisions: dict[Hashable, Any] = field(default_factory=dict)
    """What it has been allowed, by everything that the decision depended on."""
    keys_read: frozenset[str] = field(init=False, default=frozenset())
    """The condition keys that its own policies test."""

    def __post_init__(self) -> None:
        for policy in self.session_policy, self.boundary, *self.policies.values():
            if policy:
                self.keys_read |= policy.keys

    def remember(self, asked: Hashable, answer: object) -> None:
        remember(self.decisions, asked, answer, _REMEMBERED_DECISIONS)


class Caller(Struct, frozen=True):
    account: str
    """Empty for an anonymous caller."""
    arn: str
    user_id: str
    """What SQS reports as SenderId."""
    unrestricted: bool = False
    """Within its own account it needs no Allow, as in open mode. A Deny still binds it."""
    signed: bool = True
    """The request carried credentials."""
    identity: Identity | None = None
    service: bool = False
    """A service that acts for a resource of `account`."""
    has_scope: bool = True
    """False in open mode for credentials whose region cannot be read."""
    internal: bool = False
    """The broker itself, which not even a Deny binds within this account."""

    def is_exempt(self, owner: str | None, policy: Policy | None) -> bool:
        """Whether it may do anything to a resource of this account that has this policy."""
        return (
            self.unrestricted
            and self.account == owner
            and (policy is None or self.internal or not policy.has_deny)
        )

    @property
    def names_region(self) -> bool:
        return self.signed and self.has_scope

    @classmethod
    def administrator(
        cls,
        account: str,
        *,
        unrestricted: bool = True,
        internal: bool = False,
        clock: Clock | None = None,
    ) -> Self:
        arn = root_arn(account)
        keys = principal_keys("Account", account, arn, account)
        identity = Identity(names=frozenset({arn}), keys=keys, clock=clock)
        return cls(account, arn, account, unrestricted, identity=identity, internal=internal)

    @property
    def is_root(self) -> bool:
        return self.arn == root_arn(self.account)


def root_arn(account: str) -> str:
    return f"arn:aws:iam::{account}:root"


def principal_keys(kind: str, account: str, arn: str, user_id: str) -> dict[str, str]:
    return {
        "aws:principaltype": kind,
        "aws:principalaccount": account,
        "aws:principalarn": arn,
        "aws:principalisawsservice": "false",
        "aws:userid": user_id,
        # The default topic policy admits everyone whose SourceOwner is the topic's account.
        "aws:sourceowner": account,
    }
