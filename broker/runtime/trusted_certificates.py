"""The TLS context of requests to endpoints."""

import asyncio
import ssl
from contextlib import suppress


class TrustedCertificates:
    def __init__(self) -> None:
        self._loading: asyncio.Future[ssl.SSLContext] | None = None

    async def context(self) -> ssl.SSLContext:
        """Made once for all requests, since that reads every certificate. Raises `OSError`."""
        if self._loading is None or (self._loading.done() and self._loading.exception()):
            self._loading = asyncio.get_running_loop().run_in_executor(None, _load)
        return await asyncio.shield(self._loading)


def _load() -> ssl.SSLContext:
    context = ssl.create_default_context()
    file = ssl.get_default_verify_paths().cafile
    if file and not context.cert_store_stats()["x509"]:
        # OpenSSL ignores a file that it fails to open. A passing failure must not be remembered.
        with suppress(ssl.SSLError, PermissionError):
            context.load_verify_locations(file)
    return context
