"""Helpers that start the binary and the browser, and that operate the page."""

import os
import shutil
import subprocess
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

BINARY_PATH = os.environ["APPSEC_GYM_BIN"]
OFFLINE_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]

expect.set_options(timeout=30_000)


@contextmanager
def start_default_server(*command, **variables):
    """Runs `serve` or `view` with the environment `variables`, and yields the two URLs that it prints."""
    arguments = [BINARY_PATH, *map(str, command), "--host", "127.0.0.1", "--port", "0"]
    environment = os.environ | {"APPSEC_GYM_TOKEN": ""} | variables
    with subprocess.Popen(arguments, env=environment, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield [server.stdout.readline().split()[-1] for _ in range(2)]
        finally:
            server.terminate()


@contextmanager
def start_server(*command, **variables):
    """Like `start_default_server`, but with public solutions, and yields only the server's URL."""
    with start_default_server(*command, "--public-solutions", **variables) as (url, _):
        yield url


def run_evaluation(output_directory, task, agent, episode_count, *flags):
    command = [
        "eval",
        "--task",
        task,
        "--agent",
        agent,
        "--episodes",
        episode_count,
        "--out",
        output_directory,
        *flags,
    ]
    subprocess.run([BINARY_PATH, *map(str, command)], check=True, stdout=subprocess.DEVNULL)
    return output_directory


@contextmanager
def launch_chromium():
    path = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
    assert path, "install Chromium, or set CHROMIUM to its path"
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=path, args=OFFLINE_FLAGS) as browser,
    ):
        yield browser


def fetch_solver_entries(page, url, **options):
    return page.request.post(f"{url}/playback", data=options).json()["trajectory"]["entries"]


def get_region(page, name):
    return page.get_by_role("region", name=name, exact=True)


def get_button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def select_radio(scope, name):
    scope.get_by_role("radio", name=name, exact=True).check()


@contextmanager
def wait_for_step(page):
    """Waits, after the `with` block, until the step list has one more entry."""
    steps = get_region(page, "Steps").locator("details")
    expect(get_region(page, "Steps")).to_be_visible()
    initial_count = steps.count()
    yield
    expect(steps).to_have_count(initial_count + 1)


def fill_fields(scope, arguments):
    for name, value in arguments.items():
        if value and isinstance(value, list) and isinstance(value[0], dict):
            for row_number, row in enumerate(value, 1):
                get_button(scope, f"Add to {name}").click()
                fill_fields(scope.get_by_role("group", name=f"{name} {row_number}", exact=True), row)
            continue
        field = scope.get_by_label(name, exact=True).first
        text = ", ".join(value) if isinstance(value, list) else str(value)
        if field.evaluate("field => field.tagName") == "SELECT":
            field.select_option(text.lower() if isinstance(value, bool) else text)
        else:
            field.fill(text)


def call_tool(page, tool_name, arguments):
    """Calls `tool_name` through the form that is generated from its schema."""
    form = get_region(page, "Call a tool")
    with wait_for_step(page):
        select_radio(form, tool_name)
        for field in form.locator(".field input, .field textarea").all():
            if field.input_value():
                field.fill("")
        fill_fields(form, arguments)
        get_button(form, f"Call {tool_name}").click()


def replace_editor_content(page, path, content):
    editor = page.get_by_role("textbox", name=path, exact=True)
    editor.press("ControlOrMeta+a")
    editor.press("Delete")
    page.keyboard.insert_text(content)
