"""Drives the FiftyOne App in headless Chromium."""

import re
import shutil
from contextlib import contextmanager
from urllib.parse import quote, urlencode

from playwright.sync_api import expect, sync_playwright

TIMEOUT_MS = 120_000  # generous, since rendering is in software and the machine may be busy
CHROMIUM_FLAGS = [
    "--use-angle=swiftshader",
    "--enable-unsafe-swiftshader",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1",
]
NOT_LOCAL = re.compile(r"^https?://(?!(localhost|127\.0\.0\.1)[:/])")
DISMISS_TIPS = """
localStorage.setItem("fiftyone-enterprise-tooltip-seen", "true");
localStorage.setItem("fo-3d-annotation-tips-dismissed", "true");
"""


def find_chromium():
    return next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)


@contextmanager
def chromium(executable):
    expect.set_options(timeout=TIMEOUT_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=CHROMIUM_FLAGS)
        yield browser
        browser.close()


class App:
    """One browser window. `page` is Playwright's, and `errors` collects uncaught JavaScript errors."""

    def __init__(self, browser, url, screenshots):
        self.url, self.screenshots, self.errors = url, screenshots, []
        self.context = browser.new_context(viewport={"width": 1600, "height": 1000})
        self.context.set_default_timeout(TIMEOUT_MS)
        self.context.route(NOT_LOCAL, lambda route: route.abort())
        self.context.add_init_script(DISMISS_TIPS)
        self.page = self.context.new_page()
        self.page.on("pageerror", self.errors.append)

    def cy(self, name):
        """The elements with this test id of FiftyOne's."""
        return self.page.locator(f'[data-cy="{name}"]')

    def open(self, dataset, **query):
        """Opens a dataset, with any of `view`, `workspace`, `slice` and `id`, and waits for its grid."""
        self.page.goto(f"{self.url}/datasets/{quote(dataset.name)}?{urlencode(query)}")
        self.cy("looker").first.wait_for()

    def open_operator(self, label):
        """Picks an operator in the operator browser and returns its form."""
        self.cy("action-browse-operations").first.click()
        self.cy("operators-browser-search").fill(label)
        self.page.get_by_text(label, exact=True).last.click()
        return self.cy("operators-prompt-modal")

    def open_panel(self, name):
        self.cy("new-panel-btn").first.click()
        self.cy(f"new-panel-option-{name}").click()

    def screenshot(self, name):
        path = self.screenshots / (re.sub(r"[^\w.-]", "_", name) + ".png")
        self.page.screenshot(path=path, animations="disabled")
        return path

    def close(self):
        self.context.close()
