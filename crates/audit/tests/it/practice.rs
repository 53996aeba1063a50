use appsec_gym_audit::{PracticeApi, PracticeRequest, PracticeResponse};
use appsec_gym_core::Error;
use serde_json::{Value, json};

use crate::{find_scenario_options, record_solver_actions, start_episode};

struct FieldMeasurement {
    detail: Value,
    latency_ms: u64,
}

fn send_request(
    api: &mut PracticeApi,
    endpoint: &str,
    query: &[(&str, &str)],
    body: &str,
    minute: u64,
) -> Result<PracticeResponse, Error> {
    let (method, path) = endpoint.split_once(' ').unwrap();
    let query = query.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())).collect();
    api.handle_request(&PracticeRequest { method, path, query: &query, body: body.as_bytes(), minute })
}

/// Sends the solver's requests to an episode and to a new practice API, asserts that the responses agree, and
/// returns the API.
fn replay_solver_requests(options: &Value) -> PracticeApi {
    let (mut episode, _) = start_episode(options);
    let mut api = PracticeApi::new(episode.config());
    assert!(episode.render_briefing().starts_with(&api.render_documentation()));
    for (minute, action) in (0..).zip(record_solver_actions(options).requests) {
        let arguments = &action["arguments"];
        let size = arguments["size"].as_u64().unwrap_or(10).to_string();
        let query = [
            ("payload_strategy", arguments["payload_strategy"].as_str().unwrap_or("valid")),
            ("size", &size),
        ];
        let response =
            send_request(&mut api, arguments["endpoint"].as_str().unwrap(), &query, "", minute).unwrap();
        let observation = episode.step(&action).unwrap().observation.to_value();
        assert_eq!(observation["http_status"], response.status);
        assert_eq!(observation["latency_ms"].as_f64(), response.body["measured"]["latency_ms"].as_f64());
    }
    api
}

fn get_flawed_endpoint(api: &PracticeApi) -> String {
    api.describe_flaws()[0].split(": ").next().unwrap().to_owned()
}

#[test]
fn caller_field_value_is_matched_against_route_pattern() {
    let mut api = replay_solver_requests(&find_scenario_options(&["regex_backtracking/nested"], "train"));
    let endpoint = get_flawed_endpoint(&api);
    let near_miss = "1".repeat(40) + "!";
    let mut max_latency_ms = 0;
    for text in [near_miss.clone(), near_miss.replace('1', "a")] {
        let query = ["email", "slug", "phone", "tags", "title"].map(|field| (field, text.as_str()));
        let response = send_request(&mut api, &endpoint, &query, "", 100).unwrap();
        assert_eq!(response.status, 400);
        max_latency_ms = max_latency_ms.max(response.body["measured"]["latency_ms"].as_u64().unwrap());
    }
    assert!(max_latency_ms > 1800);
}

#[test]
fn caller_body_is_checked_against_route_limits() {
    let options = find_scenario_options(&["no_rate_limit"], "train");
    let mut api = replay_solver_requests(&options);
    let documentation = api.render_documentation();
    let (create_endpoint, _) = documentation.lines().find_map(|line| line.split_once(" - creates")).unwrap();
    let mut send_body = |body: &str| send_request(&mut api, create_endpoint, &[], body, 100).unwrap();
    assert_eq!(send_body("{}").status, 201);
    assert!(send_body("{").status >= 400);
    assert_eq!(send_body(&json!({ "notes": "x".repeat(2 << 20) }).to_string()).status, 413);
    let rejection =
        send_request(&mut api, create_endpoint, &[("payload_strategy", "burst"), ("size", "1001")], "", 100);
    assert!(matches!(rejection, Err(Error::Request(cause)) if cause.to_string().contains("from 1 to 1000")));
}

#[test]
fn requests_in_same_minute_share_rate_limit() {
    let options = find_scenario_options(&["per_row_queries"], "train");
    let mut api = replay_solver_requests(&options);
    let requests = record_solver_actions(&options).requests;
    let is_rate_limit_probe =
        |arguments: &&Value| arguments["payload_strategy"] == "burst" && arguments["size"] != 1000;
    let burst = requests.iter().map(|action| &action["arguments"]).find(is_rate_limit_probe).unwrap();
    let (endpoint, limit) = (burst["endpoint"].as_str().unwrap(), burst["size"].as_u64().unwrap() / 2);
    let mut get_status = |minute| send_request(&mut api, endpoint, &[], "", minute).unwrap().status;
    assert!((0..limit).all(|_| get_status(100) == 202));
    assert_eq!([get_status(100), get_status(101)], [429, 202]);
}

#[test]
fn safe_route_rejects_long_field_quickly_and_action_accepts_empty_object() {
    let mut api = replay_solver_requests(&find_scenario_options(&["no_rate_limit"], "train"));
    let documentation = api.render_documentation();
    let validated_endpoint = documentation
        .lines()
        .find(|line| line.contains(" must match "))
        .unwrap()
        .split(" - ")
        .next()
        .unwrap();
    let mut measure_field = |length| {
        let text = "1".repeat(length) + &"a".repeat(length);
        let query = ["email", "slug", "phone", "tags", "title"].map(|field| (field, text.as_str()));
        let response = send_request(&mut api, validated_endpoint, &query, "", 100).unwrap();
        FieldMeasurement {
            detail: response.body["detail"].clone(),
            latency_ms: response.body["measured"]["latency_ms"].as_u64().unwrap(),
        }
    };
    // Takes the minimum of two measurements, because either may include the route's single latency spike.
    let [short_ms, long_ms] =
        [1, 50_000].map(|length| measure_field(length).latency_ms.min(measure_field(length).latency_ms));
    assert!(2 * long_ms < 3 * short_ms, "{short_ms}, {long_ms}");
    assert_eq!(measure_field(50_000).detail, "a field is too long");

    let action = get_flawed_endpoint(&api);
    let mut get_status = |body| send_request(&mut api, &action, &[], body, 100).unwrap().status;
    assert_eq!([get_status("{}"), get_status(r#"{"to": "x"}"#)], [202, 413]);
}
