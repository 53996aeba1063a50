//! Renders a stored episode as the model saw it.

use appsec_gym_core::trajectory::{ModelTurn, Trajectory, TrajectoryEntry};
use appsec_gym_core::{Explanation, ToolSpec};
use itertools::Itertools;
use serde_json::Value;

/// The keys under which providers put readable reasoning, at any depth.
const REASONING_TEXT_KEYS: [&str; 5] = ["reasoning_content", "reasoning", "text", "summary", "thinking"];

pub fn render_episode(Trajectory { header, entries, outcome }: &Trajectory, tools: &[ToolSpec]) -> String {
    let options = &header.options;
    let mut sections = vec![format!(
        "{} v{}, split {}, difficulty {}, seed {}, attempt {}, agent {}",
        options.task_id,
        header.task_version,
        options.split,
        options.difficulty,
        options.seed,
        header.attempt,
        header.agent
    )];
    let first_system_prompt =
        entries.get(1).and_then(|entry| entry.model_turn.as_ref()?.system_prompt.as_deref());
    sections.extend(first_system_prompt.map(|prompt| render_section("system", prompt)));
    let tool_lines =
        tools.iter().map(|tool| format!("{}: {}\n  {}", tool.name, tool.description, tool.input_schema));
    sections
        .extend((!tools.is_empty()).then(|| render_section("tools", &tool_lines.format("\n").to_string())));
    sections.extend(entries.first().map(|reset| render_section("briefing", reset.step.observation.text())));
    for (step_number, entry) in entries.iter().enumerate().skip(1) {
        sections.extend(entry.model_turn.iter().flat_map(|turn| render_model_turn(turn, step_number == 1)));
        sections.extend(render_step(step_number, entry));
    }
    let mut result = format!(
        "Score {:.3}, {}, ended by `{}` after {} steps.",
        outcome.score,
        if outcome.success { "success" } else { "no success" },
        outcome.end_reason,
        outcome.steps
    );
    if !outcome.agent.failures.is_empty() {
        result += &format!("\nAgent failures: {}.", outcome.agent.failures.iter().join(", "));
    }
    sections.push(render_section("outcome", &result));
    sections.join("\n\n")
}

fn render_model_turn(turn: &ModelTurn, is_first: bool) -> impl Iterator<Item = String> {
    let changes = (!turn.condition_changes.is_empty()).then(|| {
        let dropped =
            (turn.dropped_turns > 0).then(|| format!("the first {} turns are omitted", turn.dropped_turns));
        turn.condition_changes.iter().map(ToString::to_string).chain(dropped).join(", ")
    });
    let reasoning = turn.reasoning.as_ref().map(|reasoning| {
        let text = collect_reasoning_text(reasoning).into_iter().unique().join("\n");
        if text.is_empty() { "(none that is readable)".to_owned() } else { text }
    });
    let sections = [
        ("conditions changed", changes),
        ("system", turn.system_prompt.clone().filter(|_| !is_first)),
        ("reasoning", reasoning),
        ("model", Some(turn.text.clone()).filter(|text| !text.trim().is_empty())),
        ("agent failure", turn.failure.map(|failure| failure.to_string())),
    ];
    sections.into_iter().filter_map(|(title, text)| Some(render_section(title, &text?)))
}

fn collect_reasoning_text(value: &Value) -> Vec<&str> {
    let members = value.as_object().into_iter().flatten().flat_map(|(key, member)| match member {
        Value::String(text) if REASONING_TEXT_KEYS.contains(&key.as_str()) => vec![text.as_str()],
        other => collect_reasoning_text(other),
    });
    members.chain(value.as_array().into_iter().flatten().flat_map(collect_reasoning_text)).collect()
}

fn render_step(step_number: usize, entry: &TrajectoryEntry) -> impl Iterator<Item = String> {
    let action = entry.action.clone().map(|mut action| {
        // The model's text is already shown with its turn.
        if let (Some(_), Some(members)) = (&entry.model_turn, action.as_object_mut()) {
            members.shift_remove("metadata");
        }
        render_section(&format!("action {step_number}"), &action.to_string())
    });
    action.into_iter().chain([render_section("result", entry.step.observation.text())])
}

fn render_section(title: &str, text: &str) -> String {
    // Indentation keeps a model's text from imitating a section title.
    format!("[{title}]\n{}", textwrap::indent(text.trim_end(), "  "))
}

pub fn render_failed_checks(checks: &[Explanation]) -> String {
    let descriptions = checks.iter().map(render_check).join("\n");
    render_section("failed checks", if checks.is_empty() { "none" } else { &descriptions })
}

pub fn render_check(Explanation { subject, expected, actual, rule, .. }: &Explanation) -> String {
    format!("{subject}\n  expected: {expected}\n  got: {actual}\n  rule: {rule}")
}
