"""The client's side of Signature Version 4. Importing the server's would load the server."""

import hmac
import os
import time
from hashlib import sha256
from typing import NamedTuple, Self
from urllib.parse import quote


class Credentials(NamedTuple):
    key_id: str
    secret: str
    session_token: str | None = None

    @classmethod
    def from_environment(cls) -> Self | None:
        for prefix in "FANQ", "AWS":
            if key_id := os.getenv(f"{prefix}_ACCESS_KEY_ID"):
                secret = os.getenv(f"{prefix}_SECRET_ACCESS_KEY", "")
                return cls(key_id, secret, os.getenv(f"{prefix}_SESSION_TOKEN"))
        return None


def signed(
    credentials: Credentials,
    region: str,
    service: str,
    method: str,
    path: str,
    query: str,
    headers: dict[str, str],
    body: bytes,
) -> dict[str, str]:
    """The headers to send. Their names must be in lower case, and the query sorted."""
    stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
    headers = headers | {"x-amz-date": stamp}
    if credentials.session_token:
        headers["x-amz-security-token"] = credentials.session_token
    names = ";".join(sorted(headers))
    lines = "".join(f"{name}:{value}\n" for name, value in sorted(headers.items()))
    request = "\n".join([method, quote(path), query, lines, names, sha256(body).hexdigest()])

    scope = f"{stamp[:8]}/{region}/{service}/aws4_request"
    text = "\n".join(["AWS4-HMAC-SHA256", stamp, scope, sha256(request.encode()).hexdigest()])
    digest = f"AWS4{credentials.secret}".encode()
    for part in (*scope.split("/"), text):
        digest = hmac.digest(digest, part.encode(), "sha256")
    return headers | {
        "authorization": f"AWS4-HMAC-SHA256 Credential={credentials.key_id}/{scope}, "
        f"SignedHeaders={names}, Signature={digest.hex()}"
    }
