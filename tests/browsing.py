"""Pages in a real headless Chromium, which can reach nothing but the page's own place."""

import contextlib
import shutil

import pytest
from playwright.sync_api import sync_playwright

PHONE = {"width": 360, "height": 700}


@contextlib.contextmanager
def chromium():
    program = next(filter(None, map(shutil.which, ("chromium", "google-chrome", "chromium-browser"))), None)
    if program is None:
        pytest.skip("needs Chromium on PATH")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program) as browser:
        yield browser


@contextlib.contextmanager
def tab(browser, url, allowed):
    """Fails on an error in the console, a dialog, or a request for anything that does not start with `allowed`."""
    troubles = []

    def route(asked):
        if asked.request.url.startswith(allowed):
            asked.continue_()
        else:
            troubles.append(f"asked for {asked.request.url}")
            asked.abort()

    with contextlib.closing(browser.new_page(viewport={"width": 1280, "height": 900})) as page:
        page.route("**/*", route)
        page.on("console", lambda said: said.type == "error" and troubles.append(f"{said.text} {said.location}"))
        page.on("pageerror", lambda error: troubles.append(str(error)))
        page.on("dialog", lambda dialog: (troubles.append("a dialog"), dialog.dismiss()))
        page.goto(url)
        yield page
    assert troubles == []


@contextlib.contextmanager
def opened(url, allowed):
    with chromium() as browser, tab(browser, url, allowed) as page:
        yield page


def words(locator):
    return " ".join(" ".join(locator.all_inner_texts()).split())


def fits_the_screen(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")
