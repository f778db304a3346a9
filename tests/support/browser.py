"""A real Chromium that can reach nothing but loopback."""

import contextlib
import shutil

import pytest

_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
# Generous, since a busy machine takes this long to load MLflow's pages. Waiting ends on success.
PATIENCE_MS = 120_000


@contextlib.contextmanager
def page(**options):
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        pytest.skip("needs Chromium: apt install chromium")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=_FLAGS)
        opened = browser.new_page(viewport={"width": 2000, "height": 1100}, **options)
        opened.set_default_timeout(PATIENCE_MS)
        yield opened
        browser.close()
