"""Who sent a request: access keys, signatures and sessions."""

from fanq.broker.auth.authenticator import Authenticator
from fanq.broker.auth.principals import is_open, principal, role_for_service

__all__ = ["Authenticator", "is_open", "principal", "role_for_service"]
