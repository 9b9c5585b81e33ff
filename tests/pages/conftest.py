import re
from html import unescape
from urllib.parse import urlsplit

import pytest
from fastapi.testclient import TestClient

from opengrade.server import create_app
from opengrade.store import open_store
from tests.pages import shop
from tests.store.servers import running


@pytest.fixture
def store(home):
    store = open_store(None, home=home)
    yield store
    store.close()


@pytest.fixture
def client(store):
    return TestClient(create_app(store), "http://127.0.0.1", headers={"accept": "text/html"})


@pytest.fixture
def read(client):
    """The words of the page at an address."""

    def words(url, status=200):
        reply = client.get(url)
        assert reply.status_code == status
        assert reply.headers["content-type"].startswith("text/html")
        return " ".join(unescape(re.sub("<[^>]*>", " ", reply.text)).split())

    return words


class Switch:
    """An ASGI app that hands each request to the current test's, so that one server does."""

    app = None

    async def __call__(self, scope, receive, send):
        if scope["type"] == "http":
            await self.app(scope, receive, send)


@pytest.fixture(scope="package")
def server():
    with running(switch := Switch()) as url:
        yield switch, url


@pytest.fixture
def site(server, store, monkeypatch):
    """The address of this test's store. List it before `og`, whose links then lead there."""
    switch, url = server
    switch.app = create_app(store)
    monkeypatch.setenv("OPENGRADE_UI_URL", url)
    return url


@pytest.fixture(scope="module")  # Playwright holds the thread's event loop for as long as it runs
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if shop.CHROMIUM is None:
        pytest.skip("Chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=shop.CHROMIUM, args=shop.OFFLINE)


@pytest.fixture
def page(browser, site):
    """A tab, which may log no error and call no other host."""
    faults, hosts = [], set()
    with browser.new_context(base_url=site) as context:
        page = context.new_page()
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("pageerror", faults.append)
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda request: hosts.add(urlsplit(request.url).netloc))
        yield page
    assert [fault for fault in faults if "status of 404" not in str(fault)] == []
    assert hosts <= {urlsplit(site).netloc, ""}
