"""The errors that callers and operators see."""


class ApiError(Exception):
    """A refusal in AWS's terms, which each protocol renders in its own way.

    `code` is the Query code. The JSON protocols name an error by `shape`, which may carry its own
    `namespace#`. `query_message` is for the few texts that AWS words differently over Query.
    """

    def __init__(
        self,
        code: str,
        message: str,
        status: int = 400,
        *,
        shape: str | None = None,
        query_message: str | None = None,
    ) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.status = status
        self.shape = shape or code
        self.query_message = query_message or message


def generic_error(code: str, shape: str, message: str, status: int = 400) -> ApiError:
    """An error of the framework that AWS's services share, which JSON names in its namespace."""
    return ApiError(code, message, status, shape=f"com.amazon.coral.service#{shape}")


def access_denied(message: str) -> ApiError:
    return generic_error("AccessDenied", "AccessDeniedException", message, 403)


def violation(path: str, value: str, constraint: str) -> str:
    """The words in which AWS refuses a parameter that breaks a constraint of the API's model."""
    return (
        f"1 validation error detected: Value {value} at '{path}' failed to satisfy constraint: "
        f"Member must {constraint}"
    )


class StoreUnavailable(ApiError):
    """The store could not make a change durable. SDKs retry a 503."""

    def __init__(self, reason: str) -> None:
        super().__init__("ServiceUnavailable", reason, 503)


class StoreFull(ApiError):
    """The store has no room, and has stored nothing. SDKs do not retry a 403."""

    def __init__(self, reason: str) -> None:
        super().__init__("OverLimit", reason, 403)


class SetupError(Exception):
    """A mistake that the operator can mend, shown as one line with no traceback."""
