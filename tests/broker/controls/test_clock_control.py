from fanq.broker.controls.clock import Adjustment, ClockControl
from fanq.broker.http.server import Server
from fanq.broker.settings import Settings
from fanq.core.runtime.clock import SECOND


async def test_an_advance_stores_its_end_first_and_no_stop_on_the_way(tmp_path):
    settings = Settings(data_dir=str(tmp_path), port=0, test_controls=True)
    server = await Server.start(settings, listen=False)
    try:
        node, control, seen = server.node, server.node.service(ClockControl), []
        await control.freeze()
        start, version = node.clock.now(), node.catalog.version

        def note():
            stored = node.catalog.get(Adjustment, "clock")
            seen.append((node.clock.now() - start, stored.frozen_at - start))

        for second in range(1, 50):
            node.clock.call_at(start + second * SECOND, note)
        await control.advance(60 * SECOND)

        assert seen == [(second * SECOND, 60 * SECOND) for second in range(1, 50)]
        assert node.catalog.version == version + 2
    finally:
        await server.stop()
