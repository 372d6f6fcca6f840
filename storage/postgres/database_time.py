"""The time that all nodes share. The database's clock takes the place of their wall clocks.

Each node judges a step of that clock by itself. None stays behind the latest time that another
has written, so the first to follow a step leads the others. After a step back, all nodes run slow,
and that clock no longer keeps them together. Each then takes the time of the one that is furthest.
"""

import time

from fanq.core.runtime.clock import SECOND, Clock, Millis
from fanq.core.runtime.steady_time import DRIFT, MILLI, SLOWING, Boot, Nanos, SteadyTime
from fanq.storage import machine
from fanq.storage.postgres import sql
from fanq.storage.postgres.database import Connection

_FRESH: Millis = 2 * SECOND
"""While any node runs, the latest time in the database is no older than this."""


class DatabaseTime(SteadyTime):
    def __init__(self, clock: Clock) -> None:
        own_time = SteadyTime.of(clock)
        keeps_boot = own_time is not None and own_time.keeps_boot
        super().__init__(clock, machine.uptime, time.time_ns, machine.boot_id(), keeps_boot)
        self._own_wall_offset = self._offset
        self._database_doubt: Millis = 0
        self._database_offset = (self._offset, self._offset)
        """The least and the most by which its clock led the uptime at the last heartbeat."""
        self._heard_at: Nanos = 0
        self._lag: Nanos = 0
        """How far this node seemed to be behind another at the last heartbeat."""

    async def cannot_join_yet(self, connection: Connection) -> bool:
        """Whether the database's clock has stepped back since any node's last heartbeat.

        A starting node must then wait for the next heartbeat to learn the others' time.
        """
        if self._is_resumed:
            return False
        [(reading, skew, latest, _)] = await connection.fetch(sql.node.heartbeat, 0)
        return bool((reading + skew - latest) * MILLI < -DRIFT)

    async def heartbeat(self, connection: Connection) -> int:
        """Compare the time with the database's, and return the catalog's version."""
        if not self._is_resumed and await connection.fetchval(sql.node.has_boots):
            offset = await connection.fetchval(sql.node.read_boot, self._boot_id)
            self.last_boot = None if offset is None else Boot(self._boot_id, offset)
        asked = self._uptime()
        silence = asked - self._heard_at
        # A node that has been out of touch may have missed a step back, so it shares no time yet.
        is_in_touch = self._is_resumed and silence <= _FRESH * MILLI
        own_time = self._time_to_share() if is_in_touch else 0
        [(reading, skew, latest, version)] = await connection.fetch(sql.node.heartbeat, own_time)
        self._heard_at, answered = asked, self._uptime()
        least, most = int(reading * MILLI) - answered, int(reading * MILLI) - asked
        self._database_offset = least, most
        # `latest` is from the heartbeat before this one. Its skew gives that node's time now.
        age = reading + skew - latest
        is_fresh = 0 <= age <= _FRESH
        other_runs_slow = is_fresh and skew > 0
        if other_runs_slow:
            skew -= age / SLOWING
        shared = int((reading + skew if is_fresh else latest) * MILLI) - answered
        self._clock.doubt = self._database_doubt
        if not self._is_resumed:
            self._offset, self._latest = shared if is_fresh else least, 0
            self.resume(0 if is_fresh else int(latest))
        elif latest * MILLI > answered + self._offset + DRIFT:
            self._offset, self._step, self._clock.doubt = shared, None, 0
        elif other_runs_slow and not (is_in_touch or self._is_ahead):
            self._offset -= min(max(0, self._offset - shared), silence // SLOWING)
        self._observe(answered, least, most)
        self._catch_up(shared - self._offset if is_fresh and skew else 0)
        self._database_doubt = self._clock.doubt
        self._own_wall_offset = self._wall() - self._uptime()
        self.correct_timers()
        if self.now() > own_time + _FRESH:  # the others must hear of it at once
            await connection.execute(sql.node.heartbeat, self._time_to_share())
        if boot := self.boot_to_keep():
            if await connection.fetchval(sql.node.has_boots):
                await connection.execute(sql.node.write_boot, *boot)
            self.last_boot = boot
        return int(version)

    def _time_to_share(self) -> Millis:
        """Less than `now` while that stands still, until the others have got as far."""
        return min(self.now(), (self._uptime() + self._offset) // MILLI)

    def _catch_up(self, lag: Nanos) -> None:
        """Make up a lag that two heartbeats in a row have shown.

        A small step ahead of the database's clock looks like a lag too, but only at one heartbeat.
        """
        confirmed = max(0, min(lag, self._lag))
        self._offset += confirmed
        self._lag = lag - confirmed

    def _read_wall_clock(self) -> None:
        """A step of this machine's clock may be one of the database's that no heartbeat has met."""
        if self._is_ahead:  # a node that misses heartbeats must run as slow as the others
            self._observe(self._uptime(), *self._database_offset)
        step: Nanos = self._wall() - self._uptime() - self._own_wall_offset
        self._clock.doubt = self._database_doubt + (step // MILLI if step > DRIFT else 0)
