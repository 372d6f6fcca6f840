"""Tells who sent a request."""

import re
from typing import TypeAlias
from urllib.parse import unquote

from fanq.broker.http.messages import Request
from fanq.broker.node import Node
from fanq.broker.settings import Settings
from fanq.core.arn import DEFAULT_ACCOUNT, is_account
from fanq.core.call import Peer
from fanq.core.caller import Caller
from fanq.core.errors import SetupError

Identified: TypeAlias = tuple[Caller, str | None, str | None]
"""The caller, and the region and the service that it signed for."""

_CREDENTIAL = re.compile(
    r"Credential=([^/,&\s]{0,256})/[0-9]{8}/([a-z0-9-]{1,40})/([a-z0-9-]{1,40})/", re.ASCII
)
_REMEMBERED = 1024


def is_open(settings: Settings) -> bool:
    """With no access keys configured, any credentials or none are accepted."""
    return not settings.access_key_id


def principal(node: Node, arn: str) -> Caller | None:
    """Today's caller for the ARN of a root, user or role; None if it is no longer configured."""
    return Caller.administrator(arn.split(":")[4], clock=node.clock)


class Authenticator:
    def __init__(self, node: Node) -> None:
        if not is_open(node.settings):
            raise SetupError("Access keys are not supported yet.")
        self._clock = node.clock
        self._unsigned = Caller.administrator(DEFAULT_ACCOUNT, signed=False, clock=node.clock)
        self._known: dict[bytes, Identified] = {}

    def identify(self, request: Request, peer: Peer) -> Identified:
        spelled = request.spelling.get(b"authorization")
        if spelled is None:
            if "X-Amz-Credential=" in request.query:
                return self._claimed(unquote(request.query))
            return self._unsigned, None, None
        credential = request.fields[spelled].partition(b",")[0]
        identified = self._known.get(credential)
        if identified is None:
            if len(self._known) >= _REMEMBERED:
                self._known.clear()
            identified = self._known[credential] = self._claimed(credential.decode("latin-1"))
        return identified

    def _claimed(self, text: str) -> Identified:
        found = _CREDENTIAL.search(text)
        key_id, region, service = found.groups() if found else ("", None, None)
        account = key_id if is_account(key_id) else DEFAULT_ACCOUNT
        return Caller.administrator(account, clock=self._clock), region, service
