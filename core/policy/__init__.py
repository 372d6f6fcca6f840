"""IAM policies: parsed and compiled once, then asked about each request."""

from fanq.core.policy.document import Policy
from fanq.core.policy.errors import PolicyError
from fanq.core.policy.statement import Question, Statement

__all__ = ["Policy", "PolicyError", "Question", "Statement"]
