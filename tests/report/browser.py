"""Headless Chromium, driven through the few WebDriver calls that the tests need."""

import json
import os
import re
import shutil
import subprocess
import time
from contextlib import contextmanager
from http.client import HTTPConnection

FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-dev-shm-usage",
    "--window-size=1200,900",
    *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
]
TAB, ESCAPE, PAGE_DOWN, RIGHT = "\ue004", "\ue00c", "\ue00f", "\ue014"
CHROMIUM, DRIVER = shutil.which("chromium"), shutil.which("chromedriver")


class Browser:
    def __init__(self, port, profile):
        self.connection, self.path = HTTPConnection("127.0.0.1", port, timeout=60), "/session"
        options = {"binary": CHROMIUM, "args": [*FLAGS, f"--user-data-dir={profile}"]}
        wanted = {"goog:chromeOptions": options, "goog:loggingPrefs": {"browser": "ALL"}}
        self.path += "/" + self.call("", capabilities={"alwaysMatch": wanted})["sessionId"]

    def call(self, path, verb="POST", **body):
        self.connection.request(verb, self.path + path, json.dumps(body))
        response = self.connection.getresponse()
        value = json.load(response)["value"]
        assert response.status == 200, value
        return value

    def run(self, script, *arguments):
        return self.call("/execute/sync", script=script, args=arguments)

    def texts(self, selector):
        """The text of each visible element."""
        found = "[...document.querySelectorAll(arguments[0])].filter(e => e.checkVisibility())"
        return self.run(f"return {found}.map(e => e.textContent)", selector)

    def values(self, selector):
        return self.run(
            "return [...document.querySelectorAll(arguments[0])].map(e => e.value)", selector
        )

    def box(self, selector):
        """Where an element is in the window."""
        return self.run(
            "return document.querySelector(arguments[0]).getBoundingClientRect()", selector
        )

    def press(self, *keys):
        presses = [{"type": kind, "value": key} for key in keys for kind in ("keyDown", "keyUp")]
        self.call("/actions", actions=[{"type": "key", "id": "keys", "actions": presses}])

    def settle(self):
        """Let the events that a click has queued run."""
        self.run("return new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")

    def devtools(self, command, **params):
        self.call("/goog/cdp/execute", cmd=command, params=params)

    def download(self, selector, path):
        """Click, and return the file that arrives as `path`."""
        self.devtools(
            "Browser.setDownloadBehavior", behavior="allow", downloadPath=str(path.parent)
        )
        self.click(selector)
        for _ in range(3000):
            if path.exists() and path.stat().st_size:
                break
            time.sleep(0.02)
        content = path.read_bytes()
        path.unlink()
        return content

    def click(self, selector):
        # Otherwise the driver may leave it under the navigation bar.
        self.run("document.querySelector(arguments[0]).scrollIntoView({block: 'center'})", selector)
        (element,) = self.call("/element", using="css selector", value=selector).values()
        self.call(f"/element/{element}/click")

    def fill(self, selector, value):
        self.run(
            """const field = document.querySelector(arguments[0]);
            field.value = arguments[1];
            for (const kind of ["input", "change"])
              field.dispatchEvent(new Event(kind, { bubbles: true }));""",
            selector,
            value,
        )


@contextmanager
def open_browser(profile):
    with subprocess.Popen([DRIVER, "--port=0"], stdout=subprocess.PIPE, text=True) as driver:
        try:
            started = (re.search(r"successfully on port (\d+)", line) for line in driver.stdout)
            browser = Browser(int(next(filter(None, started))[1]), profile)
            try:
                yield browser
            finally:
                browser.call("", "DELETE")
        finally:
            driver.terminate()
