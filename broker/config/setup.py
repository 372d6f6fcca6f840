"""How sections reach the broker: through the actions that clients call, so the same rules hold."""

from collections.abc import Mapping
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from fanq.broker.config.decoding import Place, suggestion
from fanq.broker.node import Node
from fanq.core.arn import DEFAULT_ACCOUNT, Arn
from fanq.core.call import Call
from fanq.core.errors import ApiError, SetupError


class Declaration(Struct, kw_only=True, forbid_unknown_fields=True):
    """A resource, which lives in the broker's region and default account unless it says so."""

    region: Annotated[str, Meta(pattern="^[a-z0-9-]+$")] | None = None
    account: Annotated[str, Meta(pattern="^[0-9]{12}$")] = DEFAULT_ACCOUNT


class Refused(SetupError):
    """An action's refusal, with the key that led to it."""

    def __init__(self, place: Place, error: ApiError) -> None:
        super().__init__(str(place.error(error.message)))
        self.code = error.code
        self.reason = error.message


class Setup:
    def __init__(self, node: Node, declared: Mapping[str, Any]) -> None:
        self.node = node
        self.declared = declared
        self._apis = {api.name: api for api in node.apis}

    async def call(
        self, place: Place, owner: Arn, action: str, /, **parameters: Any
    ) -> dict[str, Any]:
        """Call an action of `owner`'s service as its account's administrator, in its region.

        Parameters and result are as in AWS's JSON. Parameters that are None are left out.
        """
        api = self._apis[owner.service]
        called = api.actions[action]
        call = Call.internal(owner.account, owner.region, self.node.base_url)
        given = {name: value for name, value in parameters.items() if value is not None}
        try:
            request = msgspec.convert(given, called.request)
            result = await called.handler(self.node.apis[api], call, request)
        except msgspec.ValidationError as error:
            raise place.error(str(error)) from None
        except ApiError as error:
            raise Refused(place, error) from None
        return msgspec.to_builtins(result) or {}

    def arn(self, service: str, name: str, declaration: Declaration) -> Arn:
        region = declaration.region or self.node.settings.region
        return Arn(service, region, declaration.account, name)

    def resolve(self, place: Place, section: str, reference: str) -> Arn:
        """The ARN that a key stands for: its own text, or a name from `queues` or `topics`."""
        if arn := Arn.parse(reference):
            return arn
        declared = self.declared.get(section, {})
        if reference not in declared:
            hint = suggestion(reference, declared) or "Declare it, or give its ARN."
            raise place.error(f"'{reference}' is not declared under [{section}]. {hint}")
        service = {"queues": "sqs", "topics": "sns"}[section]
        return self.arn(service, declared[reference].name or reference, declared[reference])
