"""Connects to the primary among the hosts that the store's URL lists.

asyncpg can search such a list, but under one timeout, so it never gets past a silent host. And it
would search for each connection anew, which could spread one node over two servers.
"""

from typing import TypeAlias
from urllib.parse import urlsplit

import asyncpg
from asyncpg.connect_utils import SessionAttribute

from fanq.core.errors import SetupError

Connection: TypeAlias = "asyncpg.Connection[asyncpg.Record]"

FAILURES = (OSError, asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError)
"""What a database that is away, full or refusing looks like. A timeout is an OSError."""

CONNECT_SECONDS = 5

_SERVER_SETTINGS = {
    "application_name": "fanq",
    "default_transaction_isolation": "read committed",
    # A node that hangs in a transaction must not keep a queue's lock.
    "idle_in_transaction_session_timeout": "10s",
    # Nor may one that has vanished keep its connections for hours.
    "tcp_keepalives_idle": "30",
    "tcp_keepalives_interval": "5",
    # Each statement has one right plan, an indexed one, whatever the statistics say.
    "plan_cache_mode": "force_generic_plan",
    "enable_seqscan": "off",
    "enable_bitmapscan": "off",
    "jit": "off",
}


class Hosts:
    def __init__(self, url: str) -> None:
        self._urls = _split(url)
        """One for each host, beginning with the last known primary."""

    async def find_primary(self) -> Connection:
        reasons = []
        for url in self._urls:
            try:
                connection = await _connect(url)
            except FAILURES as error:
                reasons.append(describe(error))
            except ValueError:  # its text may quote the password
                raise _invalid_url() from None
            else:
                self._urls = [url, *(other for other in self._urls if other != url)]
                return connection
        raise ConnectionError("; ".join(reasons))

    async def connect(self) -> Connection:
        """To the primary that was last found."""
        return await _connect(self._urls[0])


def describe(error: Exception) -> str:
    """The first line alone, since the server's details may quote a row."""
    if isinstance(error, asyncpg.TargetServerAttributeNotMatched):
        return "the server is a standby or read-only"
    if isinstance(error, TimeoutError):
        return "no answer in time"
    return str(error).partition("\n")[0] or type(error).__name__


def _split(url: str) -> list[str]:
    if not url.startswith(("postgresql://", "postgres://")):
        raise SetupError("--store takes a URL that begins with postgresql://.")
    try:
        location = urlsplit(url).netloc
        user, at, listed = location.rpartition("@")
        hosts = listed.split(",")
        ports = [urlsplit(f"//{host}").port for host in hosts]
    except ValueError:
        raise _invalid_url() from None
    # asyncpg would take what follows a bare @ in the password for a host, and look it up.
    if "@" in user or 0 in ports or (listed and "" in hosts):
        raise _invalid_url()
    return [url.replace(location, user + at + host, 1) for host in hosts]


def _invalid_url() -> SetupError:
    return SetupError(
        "The URL given to --store is not a valid one. "
        "Check its hosts, ports and options, and percent-encode its password."
    )


async def _connect(url: str) -> Connection:
    connection: Connection = await asyncpg.connect(
        url,
        server_settings=_SERVER_SETTINGS,
        timeout=CONNECT_SECONDS,
        target_session_attrs=SessionAttribute.read_write,
    )
    return connection
