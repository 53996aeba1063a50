"""Requests as ArmorFlo's and StateStrike's clients send them."""

import httpx


def test_step_accepts_bare_statestrike_action_and_returns_info(url):
    with httpx.Client(base_url=f"{url}/audit") as client:
        reset_response = client.post("/reset", json={"task": "endpoint_discovery"}).json()
        assert (reset_response["info"]["task"], reset_response["observation"]["step"]) == (
            "endpoint_discovery",
            0,
        )
        action = {"endpoint": "POST /users", "payload_strategy": "valid", "target_user_id": None}
        response = client.post("/step", json=action).json()
        assert response["observation"]["endpoints_discovered"] == ["POST /users"]
        assert response["info"]["reward_breakdown"]["total"] == response["reward"] == 0.25
        state = client.get("/state").json()
        assert (state["task_name"], state["session_id"]) == (
            "endpoint_discovery",
            reset_response["session_id"],
        )


def test_cookies_keep_one_episode_per_prefix(url):
    with httpx.Client(base_url=url) as client:
        for prefix in ("/audit", "", "/triage"):
            client.post(f"{prefix}/reset", json={"episode_id": f"at {prefix}"})
        for prefix in ("/audit", "", "/triage"):
            assert client.get(f"{prefix}/state").json()["episode_id"] == f"at {prefix}"


def test_armorflo_grader_score_matches_live_episode(url):
    task_id = "task_classify_severity"
    classify = {"action_type": "classify", "severity_tier": "CRITICAL", "cvss_score_estimate": 10.0}
    close = {"action_type": "close", "resolution_summary": ""}
    with httpx.Client(base_url=url) as client:
        client.post("/reset", json={"task_id": task_id})
        live_response = [
            client.post("/step", json={"action": action}).json() for action in (classify, close)
        ][-1]
        request = {"task_id": task_id, "classify_action": classify, "close_action": close, "step_count": 2}
        grade = client.post("/grader", json=request).json()
        assert grade["task_id"] == task_id
        assert grade["score"] == round(live_response["observation"]["score"], 4) > 0.5
        assert grade["breakdown"]["severity_score"] > 0.99
        assert client.post("/grader", json={"task_id": "nope"}).status_code == 404


def test_task_listing_has_armorflo_fields(url):
    listing = {task["task_id"]: task for task in httpx.get(f"{url}/triage/tasks").json()}["task_full_triage"]
    metadata = [listing[key] for key in ("difficulty", "par_steps", "max_steps", "num_reports", "num_assets")]
    assert metadata == ["hard", 18, 35, 8, 8]
    assert "action_type" in listing["action_schema"]["properties"]
