import pytest

from bitsweep.publish import report
from support import browser


@pytest.fixture(scope="module")
def opened_browser():
    with browser.page() as opened:
        yield opened


@pytest.fixture
def show(opened_browser, tmp_path):
    """Opens a sweep's report, alone in a folder. It must raise no error and ask for no other file."""
    page, problems = opened_browser.context.browser.new_page(viewport={"width": 1280, "height": 800}), []
    page.set_default_timeout(browser.PATIENCE_MS)
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda message: problems.append(message.text))
    page.on("request", lambda r: r.url.endswith(".html") or r.url[:5] == "blob:" or problems.append(r.url))

    def opened(results, folder=None, fragment=""):
        (tmp_path / "report.html").write_text(report.render(results, folder))
        page.goto("about:blank")
        page.goto((tmp_path / "report.html").as_uri() + fragment)
        return page

    yield opened
    page.close()
    assert problems == []
