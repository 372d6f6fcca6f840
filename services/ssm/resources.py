"""The resource type of parameters. They have no policies, so each account sees only its own."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from fanq.core.api.errors import ApiError
from fanq.core.iam.call import Call, Keys
from fanq.core.iam.request_context import tag_keys
from fanq.core.iam.vault import Vault
from fanq.core.resources.resource_type import ResourceType
from fanq.core.resources.service import Services
from fanq.core.resources.tags import TagRules
from fanq.core.runtime.catalog import CatalogStore
from fanq.core.runtime.clock import Clock
from fanq.queues.stored_urls import StoredUrls
from fanq.services.ssm.api import NOT_FOUND, invalid
from fanq.services.ssm.parameter import Parameter, ParameterVersion, check_name


class Parameters(ResourceType[Parameter]):
    service = "ssm"
    stored = Parameter
    arn_prefix = "parameter/"
    read_action = "GetParameter"
    tag_rules = TagRules(invalid, too_many=partial(ApiError, "TooManyTagsError"))
    tag_action = "AddTagsToResource"
    untag_action = "RemoveTagsFromResource"

    def __init__(
        self, store: CatalogStore, clock: Clock, urls: StoredUrls, services: Services
    ) -> None:
        super().__init__(store)
        self.clock = clock
        self._urls = urls
        self._services = services  # the vault is slow to load, and only a SecureString needs it

    def summary(self, resource: Parameter) -> dict[str, object]:
        latest = resource.latest
        return {"type": latest.type, "version": latest.number, "changed_at": latest.modified_at}

    def not_found(self, arn: str) -> ApiError:
        return ApiError(NOT_FOUND, "")

    def denied(self, message: str) -> ApiError:
        return ApiError("AccessDeniedException", message)

    def condition_keys(self, resource: Parameter) -> Keys:
        return tag_keys(resource.tags) | tag_keys(resource.tags, self.service)

    def arn(self, call: Call, name: str) -> str:
        return super().arn(call, name.removeprefix("/"))

    def locate(self, call: Call, reference: str) -> tuple[str, Parameter | None]:
        if not reference.startswith("arn:"):
            check_name(reference)
        arn, found = super().locate(call, reference)
        return arn, found if found and found.account == call.caller.account else None

    async def encrypt(self, call: Call, arn: str, key_id: str, value: str) -> tuple[str, bytes]:
        """Outside an edit of the catalog, since the default key is made when it is first used."""
        with self._vault() as vault:
            return await vault.seal(call, arn, key_id, 0, value)

    async def value(self, call: Call, arn: str, version: ParameterVersion, *, decrypt: bool) -> str:
        if not (decrypt and version.data_key):
            return self._urls.current(call, version.value)
        with self._vault() as vault:
            return await vault.unseal(call, arn, 0, version.value, version.data_key)

    @contextmanager
    def _vault(self) -> Iterator[Vault]:
        try:
            yield self._services.get(Vault)  # type: ignore[type-abstract]
        except ApiError as error:
            if error.code == "KMS.AccessDeniedException":
                raise self.denied(error.message) from None
            if error.code.startswith("KMS."):
                raise ApiError("InvalidKeyId", error.message) from None
            raise
