"""The web console in real Chromium."""

import os
import shutil
import subprocess
import sys

import pytest
from filelock import FileLock
from playwright.sync_api import expect, sync_playwright

from tests.console.scene import admins, key_of
from tests.support.client import PATIENCE, text_of
from tests.support.deployment import grant
from tests.support.fake_server import tool
from tests.support.tools import CACHE

MARKUP = '<img src=x onerror="document.title=1"></dd><script>document.title=1</script>'

expect.set_options(timeout=PATIENCE * 1000)


def chromium():
    """Its path, or None for Playwright's own."""

    def on_path():
        return next(filter(None, map(shutil.which, ("chromium", "google-chrome"))), None)

    CACHE.mkdir(parents=True, exist_ok=True)
    with FileLock(CACHE / "chromium.lock"):
        if not on_path() and shutil.which("apt-get") and os.geteuid() == 0:
            env = {**os.environ, "DEBIAN_FRONTEND": "noninteractive"}
            for step in (["update"], ["install", "--no-install-recommends", "chromium"]):
                subprocess.run(["apt-get", "-qqy", *step], check=True, env=env)
        elif not on_path():
            subprocess.run([sys.executable, "-m", "playwright", "install", "chromium"], check=True)
    return on_path()


@pytest.fixture
def browser():
    """For one test only: while Playwright is open, no other test could start an event loop."""
    path = chromium()

    class Opener:
        playwright = None

        def page(self, **options):
            if self.playwright is None:
                self.playwright = sync_playwright().start()
                self.browser = self.playwright.chromium.launch(executable_path=path)
            page = self.browser.new_context(**options).new_page()
            page.set_default_timeout(PATIENCE * 1000)
            page.on("pageerror", faults.append)
            page.on("console", lambda m: "Security Policy" in m.text and faults.append(m.text))
            return page

    faults, opener = [], Opener()
    yield opener
    if opener.playwright:
        opener.playwright.stop()
    assert faults == []


def test_calls_arrive_live_and_are_approved_denied_and_cancelled(scene, web, browser):
    scene.server.set(tools=[tool("act"), tool("slow")])
    grants = {"ask": grant("s", "approve", tools="act"), "free": grant("s", tools="slow")}
    scene.deploy(grants=grants, admins=admins(ops="operator"))
    console, client, page = web(), scene.run(), browser.page()
    page.goto(console.url)
    page.get_by_label("Admin key").fill(key_of("ops"))
    page.get_by_role("button", name="Sign in").click()
    expect(page.get_by_text("No call is waiting")).to_be_visible()

    first = client.start_call("act", n=1)
    cards = page.locator(".approval")
    cards.get_by_label("Reason").fill("not today")
    shown = cards.locator("time").inner_text()
    expect(cards.locator("time")).not_to_have_text(shown)
    second = client.start_call("act", n=2)
    expect(page).to_have_title("(2) Calls · Pinfold")
    cards.first.get_by_role("button", name="Deny").click()
    assert "ops denied" in text_of(client.response(first))
    assert "not today" in text_of(client.response(first))
    expect(cards).to_have_count(1)
    cards.get_by_role("button", name="Approve").click()
    client.response(second)
    assert scene.sent() == [{"n": 2}]

    slow = client.start_call("slow", sleep=120)
    page.get_by_role("button", name="Cancel").click()
    assert "ops cancelled" in text_of(client.response(slow))

    page.get_by_role("link", name="Journal").click()
    page.locator("[name=decision]").select_option("deny")
    page.get_by_role("button", name="Filter").click()
    expect(page.locator("#records tr")).to_have_count(1)
    client.call("unknown")
    expect(page.locator("#records tr")).to_have_count(2)
    console.close()
    expect(page.get_by_role("alert")).to_contain_text("does not answer")


def test_text_stays_text_and_every_page_fits_a_phone_in_the_dark(scene, web, browser):
    scene.server.set(tools=[tool("act") | {"description": MARKUP}])
    scene.deploy(rule={"reason": MARKUP}, entry={"description": MARKUP, "recheck": "0s"})
    client = scene.run()
    client.start_call("act", **{MARKUP: MARKUP + "\u202e", "long": "x" * 400})
    [approval] = scene.waiting()
    scene.server.set(tools=[tool("act") | {"description": MARKUP * 2}, tool("new")])
    assert "quarantined" in text_of(client.call("act"))

    console, asked = web(), []
    page = browser.page(viewport={"width": 375, "height": 700}, color_scheme="dark")
    page.on("request", lambda request: asked.append(request.url))
    page.goto(console.link())
    home = page.url
    expect(page.locator("mark")).to_have_text("\\u202e")
    expect(page.locator("body")).to_have_css("background-color", "rgb(14, 18, 19)")
    with_markup = ["", "servers/s", "journal", f"journal/calls/{approval.call}"]
    for path in [*with_markup, "servers", "access", "hosts", "bundle"]:
        assert page.goto(home + path).ok
        assert ("<img src=x" in page.inner_text("main")) == (path in with_markup), path
        assert page.locator("main img, main script").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") == 375, path
    assert all(url.startswith(console.url) for url in asked)
