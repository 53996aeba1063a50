use appsec_gym_core::build_tool_call;
use itertools::Itertools;
use serde_json::{Value, json};

use crate::{EpisodeFixture, build_close_call};

/// A scenario and the solver's actions, which include a call of every graded tool.
struct SolvedScenario {
    fixture: EpisodeFixture,
    actions: Vec<Value>,
}

impl SolvedScenario {
    fn sample_all() -> impl Iterator<Item = Self> {
        let solved = (0..).map(|seed| EpisodeFixture::from_seed(2, seed).with_option("max_steps", 1000));
        let solved = solved.map(|fixture| Self { actions: fixture.collect_solver_actions(), fixture });
        let uses_all_tools = |solved: &Self| {
            ["classify", "defer", "escalate"]
                .iter()
                .all(|tool| solved.actions.iter().any(|action| action["tool_name"] == *tool))
                && solved.get_list_argument("recommend", "remediation_plan").len() > 1
        };
        solved.filter(uses_all_tools).take(4)
    }

    fn get_arguments(&self, tool: &str) -> &Value {
        &self.actions.iter().find(|action| action["tool_name"] == tool).unwrap()["arguments"]
    }

    fn get_list_argument(&self, tool: &str, argument: &str) -> Vec<Value> {
        self.get_arguments(tool)[argument].as_array().unwrap().clone()
    }

    fn list_asset_ids(&self) -> Vec<String> {
        let observation = self.fixture.start_episode().1.observation.to_value();
        observation["assets"]
            .as_array()
            .unwrap()
            .iter()
            .map(|asset| asset["asset_id"].as_str().unwrap().to_owned())
            .collect()
    }

    /// Returns the ids of the affected assets and the ids of the unaffected assets.
    fn partition_assets(&self) -> (Vec<String>, Vec<String>) {
        let verdicts = self.get_arguments("check_applicability").to_string();
        self.list_asset_ids().into_iter().partition(|asset| verdicts.contains(asset))
    }

    /// Returns the solver's actions with the calls of `tool` replaced by one call per element of `calls`.
    fn replace_calls(&self, tool: &str, calls: impl IntoIterator<Item = Value>) -> Vec<Value> {
        let mut actions =
            self.actions.iter().filter(|action| action["tool_name"] != tool).cloned().collect_vec();
        let index = actions.len() - usize::from(tool != "close_report");
        actions.splice(index..index, calls.into_iter().map(|arguments| build_tool_call(tool, arguments)));
        actions
    }

    fn score_replacement(&self, tool: &str, calls: impl IntoIterator<Item = Value>) -> f64 {
        let outcome = self.fixture.run_actions(&self.replace_calls(tool, calls));
        assert_eq!(outcome.invalid_action_count, 0);
        outcome.score
    }

    fn score_extra_actions(&self, extra: &[Value]) -> f64 {
        let (last, earlier) = self.actions.split_last().unwrap();
        self.fixture.run_actions(&[earlier, extra, std::slice::from_ref(last)].concat()).score
    }

    fn score_summary(&self, summary: &str) -> f64 {
        let actions = self.replace_calls("close_report", [json!({ "resolution_summary": summary })]);
        self.fixture.run_actions(&actions).score_breakdown["summary_quality"]
    }
}

#[test]
fn grader_accepts_single_batched_and_per_pair_verdicts() {
    for solved in SolvedScenario::sample_all() {
        let decisions = solved.get_list_argument("check_applicability", "decisions");
        assert_eq!(solved.score_replacement("check_applicability", decisions.clone()), 1.0);
        let pairs = decisions.iter().cartesian_product(solved.list_asset_ids()).map(|(decision, asset)| {
            let applicable = decision["asset_ids"].as_array().unwrap().contains(&json!(asset));
            let id = decision["cve_id"].as_str().unwrap().to_lowercase();
            json!({ "cve_id": id, "asset_id": asset.to_lowercase(), "applicable": applicable })
        });
        let pairs = pairs.collect_vec();
        assert_eq!(solved.score_replacement("check_applicability", [json!({ "decisions": pairs })]), 1.0);
        assert_eq!(solved.score_replacement("check_applicability", pairs), 1.0);
    }
}

#[test]
fn grader_accepts_reordered_ties_and_penalizes_incorrect_order() {
    for solved in SolvedScenario::sample_all() {
        let steps = solved.get_list_argument("recommend", "remediation_plan");
        let ordered = steps
            .iter()
            .flat_map(|step| step["target_asset_ids"].as_array().unwrap().iter().rev())
            .collect_vec();
        let score_priorities = |priority: fn(i64) -> i64| {
            let plan = (0..)
                .zip(&ordered)
                .map(|(index, asset)| json!({ "priority": priority(index), "target_asset_ids": [asset] }));
            solved.score_replacement("recommend", [json!({ "remediation_plan": plan.collect_vec() })])
        };
        assert_eq!(score_priorities(|index| index + 1), 1.0);
        assert_eq!(score_priorities(|_| 1), 1.0);
        assert_eq!(
            solved.score_replacement(
                "recommend",
                [json!({ "remediation_plan": steps.iter().rev().collect_vec() })]
            ),
            1.0
        );
        let single_step_score = solved.score_replacement(
            "recommend",
            [json!({ "remediation_plan": [{ "priority": 1, "target_asset_ids": ordered }] })],
        );
        assert!(score_priorities(|index| 100 - index) < 0.9 && single_step_score < 0.9);
        assert!(single_step_score > solved.score_replacement("recommend", []));
    }
}

#[test]
fn grader_penalizes_incorrect_claims_until_corrected() {
    for solved in SolvedScenario::sample_all() {
        let (_, unaffected_assets) = solved.partition_assets();
        let unaffected = &unaffected_assets[0];
        let report = &solved.get_list_argument("check_applicability", "decisions")[0]["cve_id"];
        let escalated_teams = solved.actions.iter().map(|action| &action["arguments"]["team"]).collect_vec();
        let teams = ["security", "platform", "network", "development", "management"];
        let team = teams.into_iter().find(|team| !escalated_teams.contains(&&json!(team))).unwrap();
        let classification = solved.get_arguments("classify");
        let tier = if classification["severity_tier"] == "LOW" { "HIGH" } else { "LOW" };
        let claims = [
            (
                "check_applicability",
                json!({ "cve_id": report, "asset_id": unaffected }),
                json!({ "cve_id": report, "asset_id": unaffected, "applicable": false }),
            ),
            ("escalate", json!({ "team": team }), json!({ "team": team, "withdraw": true })),
            (
                "defer",
                json!({ "asset_ids": [unaffected], "defer_until": "2030-01-01" }),
                json!({ "asset_ids": [unaffected], "withdraw": true }),
            ),
            (
                "defer",
                json!({ "asset_ids": solved.get_list_argument("defer", "asset_ids"), "defer_until": "2030-01-01" }),
                solved.get_arguments("defer").clone(),
            ),
            (
                "classify",
                json!({ "cve_id": classification["cve_id"], "severity_tier": tier }),
                classification.clone(),
            ),
            (
                "recommend",
                json!({ "remediation_plan": [{ "priority": 1, "target_asset_ids": solved.list_asset_ids() }] }),
                solved.get_arguments("recommend").clone(),
            ),
        ];
        for (tool, incorrect, correction) in claims {
            let calls = [build_tool_call(tool, incorrect), build_tool_call(tool, correction)];
            assert!(solved.score_extra_actions(&calls[..1]) < 1.0, "{tool}");
            assert_eq!(solved.score_extra_actions(&calls), 1.0, "{tool}");
        }
    }
}

#[test]
fn submission_without_verdicts_scores_zero() {
    for solved in SolvedScenario::sample_all() {
        assert_eq!(solved.score_replacement("check_applicability", []), 0.0);
    }
}

#[test]
fn correct_summary_gets_full_credit_in_every_format() {
    for solved in SolvedScenario::sample_all() {
        let (affected, unaffected) = solved.partition_assets();
        let (affected_ids, unaffected_ids) = (affected.join(", "), unaffected.join(", "));
        let format_list = |assets: &[String], suffix: &str| {
            assets.iter().map(|asset| format!("- {asset}{suffix}\n")).join("")
        };
        let summaries = [
            affected_ids.to_lowercase(),
            affected_ids.replace('-', "\u{2011}"),
            format!("We must patch {affected_ids}. {unaffected_ids} are not affected."),
            format!("{affected_ids} are affected, while {unaffected_ids} are unaffected"),
            format!(
                "Found {affected_ids} (no patch yet for some); {unaffected_ids} already run fixed versions."
            ),
            format!("{affected_ids} are exposed but {unaffected_ids} are not affected."),
            format!("Affected: {affected_ids}, not affected: {unaffected_ids}"),
            format!(
                "Not affected: {} (old). Affected: {} (old)",
                unaffected.join(" (old); "),
                affected.join(" (old); ")
            ),
            format!(
                "AFFECTED\n{}\nNOT AFFECTED\n{}",
                format_list(&affected, ""),
                format_list(&unaffected, "")
            ),
            format!(
                "NOT AFFECTED\n{}\nAFFECTED\n{}",
                format_list(&unaffected, ""),
                format_list(&affected, "")
            ),
            format!("{affected_ids}\nNot affected:\n**By version**\n{}", format_list(&unaffected, "")),
            format!("Affected: {affected_ids}. {unaffected_ids} aren’t in range."),
            format!("Affected: {affected_ids}. {unaffected_ids} are look-alikes or below the range."),
            format!("{affected_ids} run the flawed versions, and the other reports do not apply."),
            format!("Findings on {affected_ids} with no action needed for the rest"),
            format!(
                "## Not affected\n\n{}\n## Affected\n{}",
                format_list(&unaffected, ""),
                format_list(&affected, ": upgrade")
            ),
            format!(
                "| asset | status |\n|--|--|\n{}{}",
                format_list(&affected, " | vulnerable"),
                format_list(&unaffected, " | safe")
            ),
        ];
        for summary in summaries {
            assert_eq!(solved.score_summary(&summary), 1.0, "{summary}");
        }
    }
}

#[test]
fn summary_without_decisions_scores_zero() {
    for solved in SolvedScenario::sample_all() {
        let first = solved.fixture.start_episode().1.observation;
        let summaries = [
            first.text().to_owned(),
            first.text().replace('\n', " "),
            first.text().replace(" | ", ", ").to_uppercase(),
            first.json().to_owned(),
            first.to_value()["assets"].to_string(),
            solved.list_asset_ids().join(" "),
            solved.list_asset_ids().join(" or not. ") + " or not",
            format!("Not affected:\n{}", solved.list_asset_ids().join("\n")),
            format!("Affected or not: {}", solved.list_asset_ids().join(" ")),
            format!("Affected or not: {}", solved.list_asset_ids().join("; ")),
            format!("NOT AFFECTED\n**All**\n{}", solved.list_asset_ids().join("\n")),
            solved.list_asset_ids().join(" or others are not affected. ") + " or others are not affected",
            format!("{} are not affected.", solved.partition_assets().0.join(", ")),
        ];
        for summary in summaries {
            assert!(solved.score_summary(&summary) < 1e-9, "{summary}");
        }
    }
}

#[test]
fn measures_count_false_negatives_and_missed_exploited_cves() {
    let fixture = EpisodeFixture::from_seed(3, 1);
    let collect_measures = |agent| fixture.run_agent(agent).outcome().unwrap().measures;
    let (solved, denied) = (collect_measures("solver"), collect_measures("deny-all"));
    assert!(solved["affected_pairs"] > 0.0 && solved["exploited_cves"] > 0.0);
    assert_eq!((solved["affected_called_safe"], solved["exploited_cves_missed"]), (0.0, 0.0));
    assert_eq!(denied["affected_called_safe"], solved["affected_pairs"]);
    assert_eq!(denied["exploited_cves_missed"], solved["exploited_cves"]);
    let no_verdict = fixture.run_actions(&[build_close_call("")]).measures;
    assert_eq!(
        (no_verdict["affected_called_safe"], no_verdict["exploited_cves_missed"]),
        (0.0, solved["exploited_cves"])
    );
}

#[test]
fn explanations_match_grade() {
    for fixture in EpisodeFixture::from_seed(2, 0).iter_seeds(5) {
        assert!(
            fixture
                .run_agent("solver")
                .explain_grade()
                .unwrap()
                .iter()
                .all(|explanation| explanation.passed && !explanation.rule.is_empty())
        );
        assert!(
            fixture
                .run_agent("name-match")
                .explain_grade()
                .unwrap()
                .iter()
                .any(|explanation| !explanation.passed)
        );
    }
}
