"""Puts a changed config in force on a running broker.

All of it is tried first, the resources on a copy of the catalog, so a mistake changes nothing.
"""

import asyncio
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

from msgspec.structs import asdict, replace

from fanq.broker.config import Config
from fanq.broker.config.dry_run import dry_run
from fanq.broker.http.server import Server
from fanq.broker.runtime.node import Node
from fanq.broker.settings import Settings, settings_part
from fanq.core.api.errors import ApiError, SetupError
from fanq.core.resources.reloading import SettingsReload
from fanq.core.resources.service import Service
from fanq.core.runtime.log import log
from fanq.delivery.consumers.supervisor import Supervisor

_TLS_FILES = ("tls_cert", "tls_key")


async def reload(server: Server, load: Callable[[], Config]) -> None:
    """Logs the outcome, and raises nothing: the broker serves on whatever happens."""
    outcome = "reload refused, so nothing has changed"
    try:
        wanted = await asyncio.to_thread(load)
        await server.until_prepared()
        node = server.node
        reloads = _service_reloads(node, wanted.settings)
        settings = _reloadable(server.settings, wanted.settings, reloads)
        config = dataclasses.replace(wanted, settings=settings)
        await asyncio.to_thread(dry_run, config, list(server.node.catalog.rows()))
        for each in _service_reloads(server.node, wanted.settings):
            await each.check(*_parts(each, server.node.settings, settings))
        node = server.node  # a reset may have replaced it meanwhile
        changes = [
            each.prepare(*_parts(each, node.settings, settings))
            for each in _service_reloads(node, wanted.settings)
        ]
        server.reconfigure(settings, config.apply)

        outcome = "reload incomplete: some declared resources are not applied"
        node.settings = settings
        for put_in_force in changes:
            put_in_force()
        node.service(Supervisor).resume_paused()
        await config.apply(node)
    except (SetupError, ApiError) as error:
        log.error(outcome, reason=str(error))
    except Exception:
        log.exception(outcome)
    else:
        if waiting := _differing(settings, wanted.settings):
            log.warning("some changed settings need a restart", settings=waiting)
        log.info("reloaded")


def _service_reloads(node: Node, wanted: Settings) -> Sequence[SettingsReload[Any]]:
    """Those of the services that are loaded, or whose settings change."""

    def changes(service: Service) -> bool:
        part = service.settings
        return bool(part and settings_part(wanted, part) != settings_part(node.settings, part))

    node.services.load_where(changes)
    return node.services.declared(SettingsReload, "reloading")  # type: ignore[type-abstract]


def _reloadable(old: Settings, new: Settings, reloads: Sequence[SettingsReload[Any]]) -> Settings:
    """The old settings, with those changes that can take effect without a restart."""
    tls_files = _TLS_FILES if old.tls_cert and new.tls_cert else ()
    changes = {name: getattr(new, name) for name in ("metrics_secret", *tls_files)}
    for each in reloads:
        changes |= asdict(each.reloadable(*_parts(each, old, new)))
    return replace(old, **changes)


def _parts(service: SettingsReload[Any], old: Settings, new: Settings) -> tuple[Any, Any]:
    return settings_part(old, service.settings), settings_part(new, service.settings)


def _differing(one: Settings, other: Settings) -> list[str]:
    return [name for name in one.__struct_fields__ if getattr(one, name) != getattr(other, name)]
