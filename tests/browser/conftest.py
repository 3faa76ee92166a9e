import pytest
from playwright.sync_api import expect

from tests.support.dashboard import chromium
from tests.support.lanes import listen
from tests.support.operator import Operator

expect.set_options(timeout=60_000)


# Playwright keeps an event loop running on this thread, which other tiers' tests must not find there.
@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    """Fails the test if a script throws, a dialog opens, or the content security policy has to step in."""
    with browser.new_context(viewport={"width": 1400, "height": 900}, ignore_https_errors=True) as context:
        context.set_default_timeout(60_000)
        page, faults = context.new_page(), []
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda said: "Content Security Policy" in said.text and faults.append(said.text))
        yield page
        assert faults == []


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """One dashboard for a module's tests. Its lanes start nothing, so cards move only when a test moves them."""
    with Operator(tmp_path_factory.mktemp("served") / "home") as operator:
        operator.configure(idle={"runtime": "pull", "max_runtime": "45m"}, other={"runtime": "pull"})
        operator.url = listen(operator)[1]
        yield operator
