"""Refusals of credentials, with AWS's codes. S3 has codes of its own."""

from fanq.core.errors import ApiError

_GENERIC = "com.amazon.coral.service#"


def incomplete(message: str) -> ApiError:
    return ApiError("IncompleteSignature", message, shape=f"{_GENERIC}IncompleteSignatureException")


def bad_signature(message: str) -> ApiError:
    shape = f"{_GENERIC}InvalidSignatureException"
    return ApiError("SignatureDoesNotMatch", message, 403, shape=shape)


def wrong_signature() -> ApiError:
    return bad_signature(
        "The request signature we calculated does not match the signature you provided. "
        "Check your AWS Secret Access Key and signing method. "
        "Consult the service documentation for details."
    )


def unknown_key() -> ApiError:
    message = "The security token included in the request is invalid."
    shape = f"{_GENERIC}UnrecognizedClientException"
    return ApiError("InvalidClientTokenId", message, 403, shape=shape)


def expired_token() -> ApiError:
    message = "The security token included in the request is expired"
    return ApiError("ExpiredToken", message, 403, shape=f"{_GENERIC}ExpiredTokenException")


def unsigned() -> ApiError:
    message = "Request is missing Authentication Token"
    shape = f"{_GENERIC}MissingAuthenticationTokenException"
    return ApiError("MissingAuthenticationToken", message, 403, shape=shape)


def access_denied(message: str) -> ApiError:
    return ApiError("AccessDenied", message, 403, shape=f"{_GENERIC}AccessDeniedException")


def in_s3_terms(error: ApiError, *, presigned: bool) -> ApiError:
    if error.code == "InvalidClientTokenId":
        message = "The AWS Access Key Id you provided does not exist in our records."
        return ApiError("InvalidAccessKeyId", message, 403)
    if error.code == "IncompleteSignature":
        code = "AuthorizationQueryParametersError" if presigned else "AuthorizationHeaderMalformed"
        return ApiError(code, error.message)
    if error.message.startswith(("Signature expired", "Signature not yet current")):
        if presigned:
            return ApiError("AccessDenied", "Request has expired", 403)
        return ApiError("RequestTimeTooSkewed", error.message, 403)
    return error
