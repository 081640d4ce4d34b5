import pytest
from playwright.sync_api import sync_playwright

from tests.support import report_samples
from tests.support.browser import launch_chromium


@pytest.fixture(scope="session")
def app_binary(tmp_path_factory):
    return report_samples.build_report_sample(tmp_path_factory.mktemp("project"))


@pytest.fixture(scope="session")
def grown_binary(tmp_path_factory):
    """The sample built in another checkout, with a larger inlined function and one table removed."""
    return report_samples.build_report_sample(tmp_path_factory.mktemp("later"), "-DGROWN")


@pytest.fixture(scope="module")
def chromium():
    with sync_playwright() as playwright:
        yield launch_chromium(playwright)


@pytest.fixture
def open_report(chromium):
    """A function that opens a report. Any console message, script error, dialog or request fails the test."""
    errors, pages = [], []

    def open_page(path, fragment="", **options):
        page = chromium.new_page(viewport={"width": 1280, "height": 900}, offline=True, **options)
        allowed_prefixes = (path.as_uri(), "data:")
        page.on(
            "request", lambda request: request.url.startswith(allowed_prefixes) or errors.append(request.url)
        )
        page.on("console", lambda message: errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(error.stack))
        page.on("dialog", lambda dialog: (errors.append(dialog.message), dialog.dismiss()))
        page.goto(path.as_uri() + fragment)
        pages.append(page)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert errors == []
