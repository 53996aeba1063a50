"""Runs episodes on the page. The expected actions come from the solver, through `/playback`."""

import re

import pytest
from harness import (
    call_tool,
    fetch_solver_entries,
    get_button,
    get_region,
    replace_editor_content,
    select_radio,
    start_default_server,
    start_server,
    wait_for_step,
)
from playwright.sync_api import expect

MARKUP = '<img src=x onerror="document.title=1"><script>document.title=1</script><b id="injected">bold</b>'


def start_episode(page, url, task, seed, difficulty=1):
    page.goto(url)
    page.get_by_role("radio", name=task).check()
    select_radio(page, str(difficulty))
    page.get_by_label("Seed", exact=True).fill(str(seed))
    get_button(page, "Play it yourself").click()
    return fetch_solver_entries(page, url, task_id=task, seed=seed, difficulty=difficulty)[1:]


def assert_solved(page):
    expect(get_region(page, "Result").get_by_text("Solved", exact=True)).to_be_visible()
    expect(get_region(page, "Result").get_by_text("Met:")).to_be_visible()
    expect(page.get_by_text("refused", exact=True)).to_have_count(0)


def assert_markup_not_rendered(page):
    expect(page.locator("#injected, main img, main script")).to_have_count(0)
    assert page.title() == "appsec-gym"


@pytest.mark.parametrize("difficulty", [0, 1])
def test_grid_solves_triage(page, url, difficulty):
    entries = start_episode(page, url, "triage", 1, difficulty)
    explanation = page.request.post(f"{url}/playback", data={"seed": 1, "difficulty": difficulty}).json()[
        "explanation"
    ]
    for item in explanation:
        if item["subject"].endswith(" affects") and item["expected"] != "none":
            for asset in item["expected"].split(", "):
                page.get_by_role("checkbox", name=f"{item['subject']} {asset}").check()
    with wait_for_step(page):
        get_button(page, "Record verdicts").click()
    for entry in entries:
        if entry["action"]["tool_name"] not in ("assess", "check_applicability"):
            call_tool(page, **entry["action"])
    assert_solved(page)
    expect(page.locator(".pair.wrong")).to_have_count(0)


def test_tool_forms_solve_audit(page, url):
    entries = start_episode(page, url, "audit", 3)
    for entry in entries:
        call_tool(page, **entry["action"])
    assert_solved(page)
    request_count = sum("request_id" in entry["observation"] for entry in entries)
    expect(page.get_by_role("table", name="Requests").locator("tbody tr")).to_have_count(request_count)
    expect(page.get_by_role("img", name="latency").locator("canvas")).to_be_visible()


def test_editor_solves_repair_and_escapes_file_markup(page, url):
    entries = start_episode(page, url, "repair", 1)
    patches = [
        entry["observation"]["file"] for entry in entries if entry["action"]["tool_name"] == "patch_file"
    ]
    with wait_for_step(page):
        get_button(page, "Read the policy").click()
    expect(page.get_by_role("list", name="Rules")).to_contain_text("R1")
    select_radio(page, "Requests")
    [listing] = [entry["observation"] for entry in entries if entry["action"]["tool_name"] == "list_routes"]
    routes = listing["workspace_summary"]["routes"]
    public_path = next(route["path"] for route in routes if route["public"] and "{" not in route["path"])
    page.get_by_role("form", name="Request").get_by_label("Path").fill(public_path)
    with wait_for_step(page):
        get_button(page, "Send as both").click()
    expect(page.locator(".exchange .badge")).to_have_text(["200", "200"])

    select_radio(page, "Files")
    for path, content in {file["path"]: file["content"] for file in patches}.items():
        with wait_for_step(page):
            get_button(page, path).click()
        replace_editor_content(page, path, f"{'#' if path.endswith('.py') else '//'} {MARKUP}\n{content}")
        expect(get_button(page, "Submit the fix")).to_be_disabled()
        with wait_for_step(page):
            get_button(page, "Save the file").click()
    get_button(page, "Submit the fix").click()
    assert_solved(page)
    expect(get_region(page, f"Changes to {path}").locator(".cm-changedLine").first).to_contain_text(MARKUP)
    assert_markup_not_rendered(page)


def test_result_explains_failed_items_and_escapes_summary_markup(page, url):
    start_episode(page, url, "triage", 1)
    call_tool(page, "assess", {"query": MARKUP})
    call_tool(page, "close_report", {"resolution_summary": MARKUP})
    failed_item = page.request.post(f"{url}/playback", data={"seed": 1, "agent": "no-op"}).json()[
        "explanation"
    ][0]
    definitions = get_region(page, "Result").get_by_role("listitem").first.get_by_role("definition")
    expect(definitions).to_have_text([failed_item["expected"], failed_item["actual"], failed_item["rule"]])
    expect(page.locator(".pair.wrong").first).to_have_text("missed")
    expect(get_region(page, "Steps").get_by_role("definition").first).to_have_text(MARKUP)
    assert_markup_not_rendered(page)


def test_task_without_panel_is_solvable_by_keyboard(page, url):
    [entry] = fetch_solver_entries(page, url, task_id="audit", seed=5, difficulty=0)[1:]
    page.goto(f"{url}/web#/?task_id=audit&difficulty=0&seed=5")

    def focus_with_tab(target):
        expect(target).to_be_visible()
        for _ in range(20):
            page.keyboard.press("Tab")
            if target.evaluate("target => target === document.activeElement"):
                return
        raise AssertionError(f"{target} cannot be reached with Tab")

    focus_with_tab(get_button(page, "Play it yourself"))
    page.keyboard.press("Enter")
    focus_with_tab(page.get_by_label("flaw_class"))
    page.keyboard.type(entry["action"]["arguments"]["flaw_class"])
    focus_with_tab(get_button(page, "Call classify_flaw"))
    page.keyboard.press("Enter")
    assert_solved(page)
    expect(get_region(page, "Result")).to_be_focused()


def test_episode_resumes_after_reload_and_failed_request(page, url):
    start_episode(page, url, "triage", 2)
    call_tool(page, "assess", {"query": "AST-001"})
    page.reload()
    page.route("**/step", lambda route: route.abort(), times=1)
    get_button(page, "Record verdicts").click()
    expect(page.get_by_role("alert")).to_have_text("The server cannot be reached.")
    get_button(page, "Try again").click()
    expect(page.get_by_text("step 2 of")).to_be_visible()


def test_closing_page_with_unsaved_edit_requires_confirmation(page, url):
    reset_entry, *_ = fetch_solver_entries(page, url, task_id="repair", seed=1)
    path = reset_entry["observation"]["workspace_summary"]["editable_files"][0]
    page.goto(f"{url}/web#/play?task_id=repair&seed=1")
    get_button(page, path).click()
    replace_editor_content(page, path, "a draft")
    expect(get_button(page, "Submit the fix")).to_be_disabled()
    with page.expect_event("dialog") as dialog_event:
        page.close(run_before_unload=True)
    assert dialog_event.value.type == "beforeunload"
    dialog_event.value.accept()


def test_playback_shows_every_task_at_phone_width(page, url):
    page.set_viewport_size({"width": 360, "height": 700})
    seed = 2**64 - 1
    for task in page.request.get(f"{url}/tasks").json():
        page.goto(f"{url}/web#/watch?task_id={task['task_id']}&seed={seed}")
        expect(page.get_by_role("heading", level=1)).to_contain_text(task["task_id"])
        with wait_for_step(page):
            get_button(page, "Next step").click()
        expect(get_region(page, "Result")).to_have_count(0)
        page.get_by_role("slider").press("End")
        assert_solved(page)
        expect(page.get_by_text("cannot be drawn")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") == 360
    expect(page.get_by_text(f"seed {seed}")).to_be_visible()


def test_reset_form_offers_only_options_of_selected_environment(page, url):
    page.goto(f"{url}/web#/?task_id=triage")
    expect(page.get_by_label("Seed", exact=True)).to_be_visible()
    expect(page.get_by_role("combobox", name="Family")).to_have_count(0)
    page.get_by_role("radio", name="repair").check()
    page.get_by_role("combobox", name="Framework").select_option("express")
    page.get_by_role("combobox", name="Family").select_option("cross_tenant")
    get_button(page, "Watch").click()
    expect(page).to_have_url(re.compile("framework=express&family=cross_tenant"))


def test_printed_address_unlocks_solutions(page):
    with start_default_server("serve") as (url, page_url):
        page.goto(page_url)
        expect(page).to_have_url(f"{url}/web#/")
        get_button(page, "Watch").click()
        page.get_by_role("slider").press("End")
        assert_solved(page)
        other_tab = page.context.new_page()
        other_tab.goto(page.url)
        expect(other_tab.get_by_text("agent solver")).to_be_visible()


def test_page_without_token_explains_only_generated_seed(page):
    with start_default_server("serve") as (url, page_url):
        page.goto(f"{url}/web#/play?task_id=triage")
        get_button(page, "End and score").click()
        expect(get_region(page, "Result").get_by_text("Missed:")).to_be_visible()
        page.goto(f"{url}/web#/play?task_id=triage&seed=1")
        get_button(page, "End and score").click()
        expect(page.get_by_role("alert")).to_contain_text("Open the address that appsec-gym printed")
        # Only the fragment differs, so the page does not reload.
        page.goto(page_url)
        expect(page).to_have_url(f"{url}/web#/")
        page.go_back()
        expect(get_region(page, "Result").get_by_text("Missed:")).to_be_visible()


def test_private_split_prompts_for_operator_token(page):
    with start_server(
        "serve", APPSEC_GYM_EVAL_KEY="a test key, long enough", APPSEC_GYM_TOKEN="test-token"
    ) as url:
        page.goto(f"{url}/web#/watch?task_id=triage&split=test&seed=1")
        page.get_by_label("Operator's token").fill("test-token")
        get_button(page, "Try again").click()
        expect(page.get_by_text("split test")).to_be_visible()
