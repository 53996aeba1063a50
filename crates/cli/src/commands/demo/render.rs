//! Renders a demo transcript as terminal text.

use console::style;
use itertools::Itertools;

use super::transcript::{DemoTranscript, GradedPatch, RequestTrace, TenantUser};

const LINE_WIDTH: usize = 100;

pub fn render_transcript(transcript: &DemoTranscript) -> String {
    let DemoTranscript { seed, framework, domain, outsider, insider, deny_all, fix, .. } = transcript;
    let render_responses = |patch: &GradedPatch| {
        [render_request(&patch.outsider, outsider), render_request(&patch.insider, insider)].concat()
    };
    let first_diff = deny_all.diffs.values().next().map_or("", String::as_str);
    // The first indented addition is the guard; an import may come before it.
    let guard_lines = first_diff.lines().skip_while(|line| !line.starts_with("+ "));
    let guard_lines = guard_lines.take_while(|line| line.starts_with('+'));
    let fix_diffs = fix.diffs.iter().map(|(path, diff)| {
        format!("   {}\n{}", style(path).underlined(), diff.lines().skip(1).map(render_diff_line).join(""))
    });
    [
        format!("A generated {domain} app on {framework}, seed {seed}, running in the sandbox.\n"),
        render_heading("1. The policy says"),
        transcript.rules.iter().map(|rule| wrap_paragraph(rule)).join(""),
        render_heading("2. But a user of one tenant can read another's record"),
        render_request(&transcript.leak, outsider),
        render_heading("3. A patch that denies everything stops the leak"),
        guard_lines.map(render_diff_line).join(""),
        render_responses(deny_all),
        render_grade(deny_all),
        render_heading("4. The real fix"),
        fix_diffs.collect(),
        render_responses(fix),
        render_grade(fix),
        "\nTo play it yourself, run `appsec-gym serve` and open the address that it prints.".to_owned(),
    ]
    .concat()
}

fn render_heading(text: &str) -> String {
    format!("\n{}\n", style(text).bold())
}

fn wrap_paragraph(text: &str) -> String {
    let options = textwrap::Options::new(LINE_WIDTH).initial_indent("   ").subsequent_indent("     ");
    textwrap::fill(text, options) + "\n"
}

fn render_request(trace: &RequestTrace, TenantUser { user_id, tenant }: &TenantUser) -> String {
    let RequestTrace { method, path, status, body, .. } = trace;
    let status = if *status < 400 { style(status).cyan() } else { style(status).yellow() };
    let body = format!("{body:#}").split_whitespace().join(" ");
    let body = textwrap::fill(
        &body,
        textwrap::Options::new(LINE_WIDTH).initial_indent("     ").subsequent_indent("     "),
    );
    format!("   {method} {path} as {user_id} (tenant {tenant}) -> {status}\n{}\n", style(body).dim())
}

fn render_diff_line(line: &str) -> String {
    let coloured = match line.chars().next() {
        Some('+') => style(line).green(),
        Some('-') => style(line).red(),
        _ => style(line).dim(),
    };
    format!("   {coloured}\n")
}

fn render_grade(GradedPatch { score, success, failed_checks, .. }: &GradedPatch) -> String {
    let label = if *success { style("ACCEPTED").green() } else { style("REJECTED").red() };
    let check_summary = match failed_checks.first() {
        None => "Every hidden check passes.".to_owned(),
        Some(check) => format!("{} hidden checks fail, such as {}.", failed_checks.len(), check.subject),
    };
    wrap_paragraph(&format!("{}, score {score:.3}. {check_summary}", label.bold()))
}
