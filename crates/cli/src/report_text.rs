//! Renders run reports and comparisons as text.

use std::collections::BTreeMap;
use std::fmt::Display;

use appsec_gym_registry::report::{
    Comparison, Groups, Interval, MetricDifference, PairedComparison, RunReport, Summary,
};
use appsec_gym_registry::run_store::TokenUsage;
use itertools::Itertools;

use crate::output::render_table;

const MAX_PRINTED_ERRORS: usize = 5;

fn format_decimal(value: f64) -> String {
    format!("{value:.3}")
}

fn format_percent(rate: f64) -> String {
    format!("{:.1}%", rate * 100.0)
}

fn format_with_interval(
    value: Option<f64>,
    interval: Option<Interval>,
    format_value: fn(f64) -> String,
) -> String {
    let interval = interval.map(|[low, high]| format!(" ({} to {})", format_value(low), format_value(high)));
    format!("{}{}", value.map_or("-".to_owned(), format_value), interval.unwrap_or_default())
}

/// Returns `overall`, then each group of every grouping in `by` that has more than one group.
fn list_named_groups<'a, T>(overall: &'a T, by: &'a Groups<T>) -> impl Iterator<Item = (String, &'a T)> {
    let groupings = by.iter().filter(|(_, groups)| groups.len() > 1);
    let groups = groupings.flat_map(|(name, groups)| {
        groups.iter().map(move |(value, group)| (format!("{name} {value}"), group))
    });
    [("all".to_owned(), overall)].into_iter().chain(groups)
}

fn format_bounds([low, high]: Interval, format_value: fn(f64) -> String) -> String {
    format!("unknown: between {} and {}", format_value(low), format_value(high))
}

/// Returns a warning for the headline, unless every planned episode has a score.
pub fn describe_incompleteness(report: &RunReport) -> Option<String> {
    let unscored_count = report.overall.count_unscored() + report.unplayed_episodes;
    let total_count = report.overall.episodes + unscored_count;
    let causes = [
        (unscored_count > 0).then(|| format!("{unscored_count} of {total_count} episodes have no score")),
        report.stop_reason.as_ref().map(|_| "the run stopped early".to_owned()),
    ];
    (!report.is_complete()).then(|| format!("INCOMPLETE: {}.", causes.into_iter().flatten().join(", and ")))
}

/// Names the tasks, splits and difficulties, and any incompleteness.
fn render_headline(report: &RunReport) -> String {
    let scope = ["task", "split", "difficulty"]
        .into_iter()
        .filter_map(|name| Some(format!("{name} {}", report.by.get(name)?.keys().join(", "))))
        .join("; ");
    describe_incompleteness(report).into_iter().chain([format!("{} on {scope}", report.agent)]).join("\n")
}

pub fn render_report(report: &RunReport) -> String {
    let score_rows = list_named_groups(&report.overall, &report.by).map(|(name, summary)| {
        let episodes = match summary.count_unscored() {
            0 => summary.episodes.to_string(),
            unscored_count => format!("{} of {}", summary.episodes, summary.episodes + unscored_count),
        };
        let [score, success] = match &summary.partial {
            Some(partial) => [
                format_bounds(partial.score_bounds, format_decimal),
                format_bounds(partial.success_bounds, format_percent),
            ],
            None => [
                format_with_interval(summary.mean_score, summary.score_interval, format_decimal),
                format_with_interval(summary.success_rate, summary.success_interval, format_percent),
            ],
        };
        [
            name,
            episodes,
            score,
            success,
            summary.mean_steps.map_or("-".to_owned(), |steps| format!("{steps:.1}")),
        ]
    });
    let baseline_rows = report.baselines.iter().map(|baseline| {
        let role = if baseline.role == baseline.agent { "" } else { "best blind agent, " };
        let name = format!("{}: {role}{}", baseline.task, baseline.agent);
        [
            name,
            baseline.episodes.to_string(),
            format_decimal(baseline.mean_score),
            format_percent(baseline.success_rate),
            String::new(),
        ]
    });
    let header =
        [report.agent.as_str(), "Episodes", "Score (95% interval)", "Success (95% interval)", "Steps"];
    let mut sections = vec![
        render_headline(report),
        render_table(header, score_rows.chain(baseline_rows)),
        render_overview(&report.overall),
    ];
    if !report.overall.measures.is_empty() {
        let measures = report.overall.measures.iter().map(|(name, measure)| {
            [
                name.replace('_', " "),
                format_decimal(measure.mean),
                format_decimal(measure.median),
                format!("{:.0}", measure.total),
            ]
        });
        sections.push(render_table(["For each episode", "Mean", "Median", "Total"], measures));
    }
    sections.extend(
        report
            .errors
            .iter()
            .take(MAX_PRINTED_ERRORS)
            .map(|(cause, count)| format!("Not scored ({count}): {cause}")),
    );
    sections.extend(report.stop_reason.iter().map(|reason| format!("Stopped early: {reason}")));
    sections.join("\n\n")
}

fn render_counts(title: &str, counts: &BTreeMap<impl Display, usize>) -> Option<String> {
    let entries = counts.iter().map(|(name, count)| format!("{name} {count}")).join(", ");
    (!counts.is_empty()).then(|| format!("{title}: {entries}"))
}

fn render_usage(usage: TokenUsage) -> String {
    let [cached, reasoning] = [(usage.cached_tokens, "cached"), (usage.reasoning_tokens, "reasoning")]
        .map(|(count, kind)| count.map(|count| format!(" ({count} {kind})")).unwrap_or_default());
    format!(
        "Tokens: {} prompt{cached}, {} completion{reasoning}",
        usage.prompt_tokens, usage.completion_tokens
    )
}

fn render_overview(summary: &Summary) -> String {
    let pass_at_k =
        summary.pass_at_k.iter().map(|(k, rate)| format!("pass@{k} {}", format_percent(*rate))).join(", ");
    let lines = [
        (summary.pass_at_k.len() > 1).then_some(pass_at_k),
        summary.valid_completion_rate.map(|rate| format!("Valid completions: {}", format_percent(rate))),
        summary.valid_call_rate.map(|rate| format!("Valid calls: {}", format_percent(rate))),
        summary
            .pairs_solved
            .map(|rate| format!("Twin pairs solved: {} of {}", format_percent(rate), summary.pairs)),
        render_counts("Agent failures, scored (episodes)", &summary.agent_failures),
        render_counts("Changed conditions (episodes)", &summary.condition_changes),
        render_counts("Served by (episodes)", &summary.served_models),
        summary.tokens.map(render_usage),
        summary
            .tokens
            .and_then(|usage| usage.cost)
            .map(|cost| format!("Cost, as the endpoint reported it: {cost:.4}")),
        Some(format!(
            "Errors, never scored: {} environment, {} endpoint",
            summary.environment_errors, summary.endpoint_errors
        )),
    ];
    lines.into_iter().flatten().join("\n")
}

fn render_comparison_row(name: String, comparison: &PairedComparison) -> [String; 8] {
    let PairedComparison { scenarios, score, success } = comparison;
    let format_difference = |metric: &MetricDifference, format_value| {
        format_with_interval(Some(metric.difference), metric.interval, format_value)
    };
    [
        name,
        scenarios.to_string(),
        format_decimal(score.a),
        format_decimal(score.b),
        format_difference(score, |difference| format!("{difference:+.3}")),
        format_percent(success.a),
        format_percent(success.b),
        format_difference(success, |difference| format!("{:+.1}", difference * 100.0)),
    ]
}

pub fn render_comparison(comparison: &Comparison) -> String {
    let header = [
        "",
        "Paired",
        "Score A",
        "Score B",
        "B - A (95% interval)",
        "Success A",
        "Success B",
        "B - A, points",
    ];
    let rows = render_table(
        header,
        list_named_groups(&comparison.overall, &comparison.by)
            .map(|(name, group)| render_comparison_row(name, group)),
    );
    format!(
        "{rows}\n\nLeft out: {} scenarios only in A, {} only in B.",
        comparison.only_in_a, comparison.only_in_b
    )
}
