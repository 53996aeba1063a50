use appsec_gym_core::build_tool_call;
use appsec_gym_core::trajectory::{Trajectory, TrajectoryReader};
use appsec_gym_testkit::build_answer;
use serde_json::{Value, json};

use crate::start_episode;

fn record_episode() -> (Trajectory, String) {
    let (mut episode, _) = start_episode(None, json!({"seed": u64::MAX}));
    episode.step(&json!(null)).unwrap();
    episode.step(&build_answer(0, 1)).unwrap();
    episode.finish().unwrap();
    let trajectory = episode.take_trajectory("test").unwrap();
    let text = String::from_utf8(trajectory.to_jsonl().unwrap()).unwrap();
    (trajectory, text)
}

fn parse_trajectories(text: &str) -> Result<Vec<Trajectory>, String> {
    TrajectoryReader::new(text.as_bytes()).collect::<Result<_, _>>().map_err(|error| error.to_string())
}

#[test]
fn reader_accepts_bom_crlf_and_blank_lines() {
    let (trajectory, text) = record_episode();
    let saved = format!("\u{feff}{text}\n{text}").replace('\n', "\r\n");
    assert_eq!(parse_trajectories(&saved).unwrap(), [trajectory.clone(), trajectory]);
}

#[test]
fn action_at_depth_limit_round_trips() {
    let parse_nested_array = |depth| serde_json::from_str::<Value>(&("[".repeat(depth) + &"]".repeat(depth)));
    assert!(parse_nested_array(128).is_err());
    let (mut episode, _) = start_episode(None, json!({}));
    episode.step(&parse_nested_array(127).unwrap()).unwrap();
    episode.step(&build_tool_call("answer", parse_nested_array(127).unwrap())).unwrap();
    episode.finish().unwrap();
    let trajectory = episode.take_trajectory("test").unwrap();
    assert_eq!(
        parse_trajectories(str::from_utf8(&trajectory.to_jsonl().unwrap()).unwrap()).unwrap(),
        [trajectory]
    );
}

#[test]
fn reader_reports_corruption_with_line_number() {
    let (_, text) = record_episode();
    let truncated_lines: Vec<&str> = text.lines().take(3).collect();
    assert!(parse_trajectories(&truncated_lines.join("\n")).unwrap_err().contains("has no `outcome` line"));
    assert!(
        parse_trajectories(&text.replacen("\"done\"", "done", 1))
            .unwrap_err()
            .starts_with("line 2: not a trajectory line")
    );
    assert!(
        parse_trajectories(&text.replace("\"format_version\":1", "\"format_version\":9"))
            .unwrap_err()
            .contains("newer")
    );
}
