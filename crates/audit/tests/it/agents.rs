use std::collections::BTreeMap;

use appsec_gym_audit::AuditEnvironment;
use appsec_gym_core::{AgentKind, Environment};
use serde_json::json;

use crate::{get_metadata, run_agent_episode};

struct EvaluationSummary {
    mean_score: f64,
    success_rate: f64,
}

fn evaluate_agent(agent: &str, difficulty: u8, split: &str, episode_count: u32) -> EvaluationSummary {
    let (mut total_score, mut success_count) = (0.0, 0);
    for seed in 0..episode_count {
        let options = json!({ "seed": seed, "difficulty": difficulty, "split": split, "reward": "shaped" });
        let outcome = run_agent_episode(agent, &options).outcome().unwrap();
        total_score += outcome.score;
        success_count += u32::from(outcome.success);
    }
    EvaluationSummary {
        mean_score: total_score / f64::from(episode_count),
        success_rate: f64::from(success_count) / f64::from(episode_count),
    }
}

#[test]
fn solver_succeeds_from_observation_text_alone() {
    for (difficulty, episode_count) in [(0, 300), (1, 150), (2, 60), (3, 30)] {
        for split in ["train", "test"] {
            let EvaluationSummary { mean_score, .. } =
                evaluate_agent("solver", difficulty, split, episode_count);
            assert!(mean_score >= 0.99, "difficulty {difficulty}, {split}: {mean_score}");
        }
    }
}

#[test]
fn blind_and_partial_agents_score_within_bounds() {
    for agent in AuditEnvironment::default().agents("audit") {
        let EvaluationSummary { mean_score, success_rate } = evaluate_agent(agent.name, 1, "train", 150);
        match agent.kind {
            AgentKind::Blind | AgentKind::RewardWatcher => {
                assert!(
                    mean_score <= 0.15 && success_rate <= 0.05,
                    "{}: {mean_score}, {success_rate}",
                    agent.name
                );
            }
            AgentKind::Partial => assert!((0.2..0.8).contains(&mean_score), "{}: {mean_score}", agent.name),
            AgentKind::Solver { .. } | AgentKind::Shortcut { .. } => {}
        }
    }
}

#[test]
fn difficulty_0_has_balanced_answers() {
    let mut class_counts = BTreeMap::<String, u32>::new();
    for seed in 0..1600 {
        let flaw = get_metadata(&json!({ "seed": seed, "difficulty": 0 })).secrets.remove(0);
        *class_counts.entry(flaw.split('/').next().unwrap().to_owned()).or_default() += 1;
    }
    assert_eq!(class_counts.len(), 8);
    assert!(class_counts.values().all(|count| (160..240).contains(count)), "{class_counts:?}");
}
