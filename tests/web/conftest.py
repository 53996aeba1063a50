import pytest
from harness import launch_chromium, start_server


@pytest.fixture(scope="session")
def url():
    with start_server("serve") as server_url:
        yield server_url


@pytest.fixture(scope="session")
def browser():
    with launch_chromium() as launched_browser:
        yield launched_browser


@pytest.fixture
def page(browser):
    """Yields a page, and fails on a script error, a CSP violation or a request to another host."""
    errors = []
    with browser.new_context() as context:
        new_page = context.new_page()
        new_page.on("pageerror", lambda error: errors.append(error.stack))
        new_page.on(
            "console",
            lambda message: "Failed to load resource" in message.text or errors.append(message.text),
        )
        new_page.on(
            "request",
            lambda request: request.url.startswith("http://127.0.0.1:") or errors.append(request.url),
        )
        yield new_page
    assert errors == []
