"""A whole policy."""

from functools import lru_cache
from typing import Any, Self

from msgspec import DecodeError, json

from fanq.core.iam.policy.errors import PolicyError
from fanq.core.iam.policy.statement import Statement

MAX_CHARACTERS = 65_536
"""Above every service's own limit."""
TIME_KEYS = frozenset({"aws:currenttime", "aws:epochtime"})
_NEVER_KNOWN = {
    "kms:TrailingDaysWithoutKeyUsage": (
        ("kms:schedulekeydeletion", "kms:disablekey"),
        "fanq does not record when a key was last used",
    ),
}
"""Keys that AWS always supplies: on which actions, and why fanq cannot."""


def read_document(text: str) -> dict[str, Any]:
    """A policy's JSON, with its keys in the order given."""
    if len(text) > MAX_CHARACTERS:
        raise PolicyError(f"The policy is longer than {MAX_CHARACTERS} characters.")
    try:
        return json.decode(text, type=dict[str, Any])
    except (DecodeError, UnicodeError):
        raise PolicyError("The policy is not a JSON object.") from None
    except RecursionError:
        raise PolicyError("The policy is nested too deeply.") from None


class Policy:
    def __init__(self, document: dict[str, Any]) -> None:
        if unknown := document.keys() - {"Version", "Id", "Statement"}:
            raise PolicyError(f"{min(unknown)} is not an element of a policy.")
        version = document.get("Version", "2008-10-17")
        if version not in ("2008-10-17", "2012-10-17"):
            raise PolicyError("Version must be 2012-10-17 or 2008-10-17.")
        if not isinstance(document.get("Id", ""), str):
            raise PolicyError("Id must be a string.")
        self.statements = [
            Statement(source, position, variables=version == "2012-10-17")
            for position, source in enumerate(statements_of(document), 1)
        ]
        self.text = json.encode(document).decode()
        """Without whitespace, and with its keys in the order given."""
        self.keys = frozenset[str]().union(*(each.keys for each in self.statements))
        """The condition keys that a decision may depend on."""
        self.has_deny = not all(each.allows for each in self.statements)
        self.depends_on_time = not self.keys.isdisjoint(TIME_KEYS)

    @classmethod
    @lru_cache(16)  # a policy is parsed to be checked, and again when it is first applied
    def parse(cls, text: str) -> Self:
        """A resource's or a trust policy. A statement with no principal binds no one."""
        return cls(read_document(text))

    @classmethod
    def parse_identity(cls, text: str) -> Self:
        """The policy of a user, a role or a session."""
        policy = cls(read_document(text))
        if any(each.principals for each in policy.statements):
            raise PolicyError("An identity policy cannot name a Principal.")
        if not all(each.names_resources for each in policy.statements):
            raise PolicyError("Each statement of an identity policy needs a Resource.")
        return policy

    @classmethod
    def parse_trusted(cls, text: str) -> Self:
        """One that was checked when it was set, or one of AWS's own, which may be of any length."""
        return cls(json.decode(text))

    def checked(self) -> Self:
        """For a policy that is being set. One that is stored already must load regardless."""
        for key, (actions, why) in _NEVER_KNOWN.items():
            for statement in self.statements:
                if key.lower() in statement.keys and any(map(statement.covers_action, actions)):
                    raise PolicyError(
                        f"Statement {statement.label} tests {key}, which cannot be enforced: {why}."
                    )
        return self

    @property
    def principal_count(self) -> int:
        return sum(len(each.principals) for each in self.statements)

    @property
    def most_actions(self) -> int:
        """In any one statement."""
        return max((len(each.actions) for each in self.statements), default=0)


def statements_of(document: dict[str, Any]) -> list[Any]:
    if "Statement" not in document:
        raise PolicyError("The policy has no Statement.")
    statements = document["Statement"]
    return statements if isinstance(statements, list) else [statements]
