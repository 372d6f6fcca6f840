"""Who sent a request: access keys, signatures and sessions."""

from fanq.broker.auth.authenticator import Authenticator, is_open, principal

__all__ = ["Authenticator", "is_open", "principal"]
