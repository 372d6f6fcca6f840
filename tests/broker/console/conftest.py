import pytest
from playwright.sync_api import expect

from fanq.testing.kit import Kit
from tests.broker.console.browser import Console, chromium
from tests.broker.console.shop import Shop

expect.set_options(timeout=40_000)  # a console that gets slow answers pauses for up to 15 s


# Playwright keeps an event loop running in this thread, so it must end before any async test.
@pytest.fixture(scope="package")
def tab():
    with chromium() as browser:
        yield browser.new_page(reduced_motion="reduce", color_scheme="light")


@pytest.fixture
def kit(request):
    """Parametrise it indirectly to give it settings."""
    with Kit(memory=True, port=0, cooldown=0, **getattr(request, "param", {})) as kit:
        yield kit


@pytest.fixture
def shop(kit):
    return Shop(kit)


@pytest.fixture
def console(tab, kit):
    """The test fails if a script throws, or if the page's security policy is violated."""
    console = Console(tab, kit.url)
    yield console
    console.leave()
    assert console.faults == []
