"""The Lambda API, as far as triggers need it, and its errors."""

from fanq.broker.services.consumers.api import as_unsupported
from fanq.core.api import Api
from fanq.core.errors import ApiError


def invalid(message: str) -> ApiError:
    return ApiError("InvalidParameterValueException", message)


def not_found(message: str) -> ApiError:
    return ApiError("ResourceNotFoundException", message, 404)


LAMBDA = Api(
    name="lambda",
    version="2015-03-31",
    protocols=("rest-json",),
    missing_parameter=lambda name: invalid(f"{name} is required."),
    invalid_parameter=lambda message: invalid(as_unsupported(message)),
)
