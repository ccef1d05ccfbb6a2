"""Open a page in headless Chromium, where that is installed."""

import html
import re
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright


@contextmanager
def opened(path, width):
    """Gives the page, and a list of its errors and of the requests that it makes."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page, trouble = browser.new_page(viewport={"width": width, "height": 800}), []
        page.on("console", lambda message: trouble.append(message.text))
        page.on("pageerror", trouble.append)
        page.on(
            "request", lambda request: request.url == path.as_uri() or trouble.append(request.url)
        )
        page.goto(path.as_uri())
        yield page, trouble
        browser.close()


def text_of(folder):
    page = (folder / "report.html").read_text().split("</style>")[1]
    text = html.unescape(re.sub(r"<[^>]*>", " ", page))
    assert not re.search(r"\b(nan|inf|None)\b", text, re.IGNORECASE)
    return text
