"""What browser tests share. Importing this skips a module where Playwright is missing."""

import pytest

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=20_000)


def press(page, keys):
    """Press keys that each lead to another page."""
    for key in keys:
        with page.expect_navigation():
            page.keyboard.press(key)
