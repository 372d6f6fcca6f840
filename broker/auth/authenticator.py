"""Tells who sent a request."""

import re
from collections.abc import Callable
from time import time
from typing import TYPE_CHECKING, TypeAlias
from urllib.parse import parse_qs, unquote

from msgspec.structs import replace

from fanq.broker.auth import errors, shortcut, sigv4
from fanq.broker.auth.frames import FrameSignatures
from fanq.broker.wire.messages import Request
from fanq.core.api.actions import Api
from fanq.core.api.arn import DEFAULT_ACCOUNT, is_account
from fanq.core.api.errors import ApiError
from fanq.core.iam.call import Call, Peer
from fanq.core.iam.caller import Caller, Identity
from fanq.core.runtime.clock import NEVER, SECOND, Millis
from fanq.core.runtime.log import log
from fanq.core.runtime.tables import remember
from fanq.services.iam.errors import unsigned
from fanq.services.iam.principals import Principals
from fanq.services.iam.sessions import SESSION_KEY_PREFIX

if TYPE_CHECKING:
    from fanq.broker.wire.rest_xml.exchange import Exchange

Identified: TypeAlias = tuple[Caller, str | None, str | None]
"""The caller, and the region and the service that it signed for."""


_CREDENTIAL = re.compile(
    r"Credential=([^/,&\s]*)(?:/[0-9]{8}/([a-z0-9-]{1,40})/([a-z0-9-]{1,40})/)?"
)
_SIGNATURE_LENGTH = 64
_REMEMBERED = 1024


class Authenticator:
    def __init__(self, principals: Principals) -> None:
        self._principals = principals
        mode = _Trusting(principals) if principals.open_mode else _Verifying(principals)
        self.identify: Callable[[Request, Peer], Identified] = mode.identify
        """Raises `ApiError` for credentials that do not hold."""

    def check_scope(self, api: Api, scope: str | None) -> None:
        """With access keys, a call is signed for its API, unless that admits anonymous callers."""
        if scope == api.name or self._principals.open_mode:
            return
        if scope:
            raise errors.wrong_scope(api.name)
        if not api.admits_anonymous:
            raise unsigned()

    def identify_again(self, call: Call) -> Call:
        """A call that has gone on for long, by today's keys and policies. Raises `ApiError`."""
        if self._principals.open_mode or not isinstance(request := call.request, Request):
            return call
        claim = sigv4.read_claim(request)
        credentials = self._principals.credentials(claim.key_id, claim.token)
        sigv4.verify(request, claim, credentials.secret, claim.signed_at.timestamp())
        return replace(call, caller=credentials.caller)

    def prepare_stream(self, exchange: "Exchange") -> None:
        """Gives a request that has been identified what it needs of its signature."""
        if not self._principals.open_mode:
            claim = sigv4.read_claim(exchange.request)
            secret = self._principals.credentials(claim.key_id, claim.token).secret
            exchange.verifier = FrameSignatures(claim, secret)
            if claim.lifetime is not None:
                exchange.presigned_age = max(
                    0, int((time() - claim.signed_at.timestamp()) * SECOND)
                )


class _Trusting:
    """Open mode: a request is from the account that it names, or the role whose session it has."""

    def __init__(self, principals: Principals) -> None:
        self._principals = principals
        caller = replace(principals.root(principals.default_account), signed=False)
        self._unsigned: Identified = caller, None, None
        self._known: dict[bytes, Identified] = {}
        """By the Authorization header, up to its first comma."""
        principals.on_change.append(self._known.clear)

    def identify(self, request: Request, peer: Peer) -> Identified:
        credential = request.fields[request.header_index.authorization].partition(b",")[0]
        if known := self._known.get(credential):
            return known
        if not request.header_index.authorization:
            if request.query and sigv4.is_presigned(request):
                token = parse_qs(request.query).get("X-Amz-Security-Token", [""])[0]
                return self._claimed(unquote(request.query), token)
            return self._unsigned
        token = request.header(sigv4.TOKEN_HEADER).decode("latin-1")
        claimed = self._claimed(credential.decode("latin-1"), token)
        return remember(self._known, credential, claimed, _REMEMBERED) if credential else claimed

    def _claimed(self, text: str, token: str) -> Identified:
        found = _CREDENTIAL.search(text)
        key_id, region, service = found.groups() if found else ("", None, None)
        if token and (session := self._principals.claimed_session(key_id, token)):
            return session, region, service
        account = key_id
        if key_id.startswith(SESSION_KEY_PREFIX):
            account = key_id.removeprefix(SESSION_KEY_PREFIX)[: len(DEFAULT_ACCOUNT)]
        if not is_account(account):
            account = self._principals.default_account
        root = self._principals.root(account)
        return root if region else replace(root, has_scope=False), region, service


class _Verifying:
    """With access keys: a request is from whoever signed it, or from nobody."""

    def __init__(self, principals: Principals) -> None:
        self._principals = principals
        keys = {"aws:principaltype": "Anonymous", "aws:principalaccount": "anonymous"}
        identity = Identity(keys=keys | {"aws:userid": "anonymous"}, clock=principals.clock)
        self._anonymous: Identified = (
            Caller("", "", "anonymous", False, False, identity),
            None,
            None,
        )
        self._known: dict[bytes, tuple[shortcut.Shortcut, Identified, Millis]] = {}
        """By the Authorization header, less its signature. Only a verified request adds one."""
        principals.on_change.append(self._known.clear)

    def identify(self, request: Request, peer: Peer) -> Identified:
        place = request.header_index.authorization
        if not place:
            return self._verify(request, peer) if sigv4.is_presigned(request) else self._anonymous
        header = request.fields[place]
        if known := self._known.get(header[:-_SIGNATURE_LENGTH]):
            quick, identified, expires_at = known
            if quick.accepts(request, header[-_SIGNATURE_LENGTH:], time()) and (
                expires_at == NEVER or self._principals.clock.now() < expires_at
            ):
                return identified
        return self._verify(request, peer)

    def _verify(self, request: Request, peer: Peer) -> Identified:
        try:
            claim = sigv4.read_claim(request)
            credentials = self._principals.credentials(claim.key_id, claim.token)
            sigv4.verify(request, claim, credentials.secret, time())
        except ApiError as error:
            log.warning("credentials refused", code=error.code, address=peer.address)
            if request.streamed:
                raise errors.in_s3_terms(error, presigned=sigv4.is_presigned(request)) from None
            raise
        identified = credentials.caller, claim.region, claim.service
        if shortcut.fits(request, claim):
            quick = shortcut.Shortcut(request, claim, credentials.secret)
            unsigned_part = request.header(b"authorization")[:-_SIGNATURE_LENGTH]
            known = quick, identified, credentials.expires_at
            remember(self._known, unsigned_part, known, _REMEMBERED)
        return identified
