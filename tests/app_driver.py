"""Drives the FiftyOne App in headless Chromium."""

import re
import shutil
from contextlib import contextmanager
from urllib.parse import quote, urlencode

from playwright.sync_api import expect, sync_playwright

TIMEOUT_MS = 180_000  # generous, since rendering is in software and the machine may be busy
CHROMIUM_FLAGS = [
    "--use-angle=swiftshader",
    "--enable-unsafe-swiftshader",
    "--disable-gpu-compositing",  # only the 3D viewer needs the emulated GPU, which is slow
    "--disable-gpu-rasterization",
    "--disable-accelerated-2d-canvas",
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
# The 3D viewer redraws without a pause, which in software would take all of the processor.
SLOW_THE_VIEWER = """
const [request, cancel] = [requestAnimationFrame, cancelAnimationFrame];
const viewing = () => document.querySelector('[data-cy="looker3d"]');
window.requestAnimationFrame = (draw) => (viewing() ? -setTimeout(() => request(draw), 1000) : request(draw));
window.cancelAnimationFrame = (id) => (id < 0 ? clearTimeout(-id) : cancel(id));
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
        self.context = browser.new_context(viewport={"width": 1440, "height": 900})
        self.context.set_default_timeout(TIMEOUT_MS)
        self.context.route(NOT_LOCAL, lambda route: route.abort())
        self.context.add_init_script(DISMISS_TIPS + SLOW_THE_VIEWER)
        self.page = self.context.new_page()
        self.page.on("pageerror", self.errors.append)

    def cy(self, name):
        """The elements with this test id of FiftyOne's."""
        return self.page.locator(f'[data-cy="{name}"]')

    def open(self, dataset, **query):
        """Opens a dataset, with any of `view`, `workspace`, `slice` and `id`, and waits for its grid."""
        self.page.goto(f"{self.url}/datasets/{quote(dataset.name)}?{urlencode(query)}")
        self.cy("looker").first.wait_for()

    def open_empty(self):
        """Opens the App with no dataset."""
        with self.page.expect_response("**/operators"):
            self.page.goto(self.url)
        self.page.get_by_text(re.compile("No dataset selected|No datasets yet")).wait_for()

    def open_operator(self, label):
        """Picks an operator in the operator browser and returns its form."""
        expect(self.cy("operators-prompt-modal")).to_have_count(0)
        self.page.evaluate("document.activeElement.blur()")
        self.page.keyboard.press("`")  # beside the panel, the grid's toolbar has no room for the button
        self.cy("operators-browser-search").fill(label)
        self.page.get_by_text(label, exact=True).last.click()
        form = self.cy("operators-prompt-modal")
        expect(form.get_by_role("button", name="Cancel")).to_be_visible()
        return form

    def submit(self, form, button="Execute", report=None):
        """Returns the report, which must hold this text, and closes it."""
        form.get_by_role("button", name=button, exact=True).click()
        if report is None:
            return expect(form).to_have_count(0)
        text = self.page.get_by_role("alert").filter(has_text=report).first.inner_text()
        self.page.get_by_role("button", name="Done").click()
        return text

    def filter(self, field, value):
        """Chooses a value of a text field in the sidebar."""
        self.cy(f"sidebar-field-arrow-enabled-{field}").click()
        self.cy(f"selector-sidebar-search-{field}").fill(value)
        self.page.locator('[data-cy^="selector-results-container"]').get_by_text(value, exact=True).click()

    def expect_samples(self, count):
        expect(self.cy("entry-counts")).to_have_text(re.compile(rf"^\s*{count:,}\D"))

    @property
    def faults(self):
        """Uncaught errors, less the one that FiftyOne's sidebar throws when a dataset reloads under it."""
        return [error for error in self.errors if error.message != "entry is loading"]

    def open_panel(self, name):
        self.cy("new-panel-btn").first.click()
        self.cy(f"new-panel-option-{name}").click()

    def screenshot(self, name):
        path = self.screenshots / (re.sub(r"[^\w.-]", "_", name) + ".png")
        self.page.screenshot(path=path, animations="disabled")
        return path

    def close(self):
        self.context.close()


KEYS = {
    "confirm": "c",
    "dismiss": "d",
    "skip": "s",
    "undo": "u",
    "adjust": "a",
    "apply-one": "f",
    "revert": "r",
    "open": "o",
    "track": "g",
    "forward": "ArrowRight",
    "back": "ArrowLeft",
}


class Panel:
    """The review panel, worked by "mouse" or by "keyboard"."""

    def __init__(self, app, hand, name="panel"):
        self.app, self.hand, self.root = app, hand, app.page.locator(f'[data-fixy="{name}"]')

    def __getitem__(self, name):
        return self.root.locator(f'[data-fixy="{name}"]')

    def current(self):
        """The id of the finding on show, once its picture is there and all is saved."""
        expect(self.root).to_have_attribute("data-saving", "0")
        expect(self.root.locator('[aria-busy="false"]')).to_be_visible()
        expect(self["detail"]).to_have_attribute("data-ready", "true")
        return self["detail"].get_attribute("data-id")

    def do(self, action):
        """Returns the finding that it was done to."""
        finding = self.current()
        if self.hand == "mouse":
            self[action].click()
        else:
            self.app.page.keyboard.press(KEYS[action])
        return finding

    def choose(self, name, text):
        option = self[name].locator("option").filter(has_text=re.compile(f"^{re.escape(text)}"))
        self[name].select_option(option.first.get_attribute("value"))
