use std::collections::{BTreeMap, BTreeSet};

use appsec_gym_core::AgentKind;

use crate::EpisodeFixture;

/// Asserts that each built-in agent scores within the bounds of its `AgentKind`. `episode_counts` is indexed by
/// difficulty.
pub fn assert_agent_bounds(fixture: &EpisodeFixture, episode_counts: [u64; 4]) {
    for (difficulty, episode_count) in (0..).zip(episode_counts) {
        for agent in fixture.environment.agents("triage") {
            let reward = if agent.kind == AgentKind::RewardWatcher { "shaped" } else { "final" };
            let (score, success) = fixture
                .with_option("difficulty", difficulty)
                .with_option("reward", reward)
                .evaluate_agent(agent.name, episode_count);
            let is_within_bounds = match agent.kind {
                AgentKind::Solver { .. } => score == 1.0 && success == 1.0,
                AgentKind::Partial => (0.2..0.8).contains(&score),
                AgentKind::Shortcut { max_mean_score, .. } => difficulty < 2 || score < max_mean_score,
                AgentKind::Blind | AgentKind::RewardWatcher => {
                    difficulty == 0 || score <= 0.15 && success <= 0.05
                }
            };
            assert!(
                is_within_bounds,
                "{} at difficulty {difficulty}: score {score}, success {success}",
                agent.name
            );
        }
    }
}

#[test]
fn agent_scores_stay_within_bounds() {
    assert_agent_bounds(&EpisodeFixture::from_seed(1, 0), [60, 60, 15, 6]);
}

#[test]
fn solver_scores_one_on_held_out_splits() {
    for split in ["validation", "test"] {
        for difficulty in 0..4 {
            assert_eq!(
                EpisodeFixture::from_seed(difficulty, 0)
                    .with_option("split", split)
                    .evaluate_agent("solver", 15),
                (1.0, 1.0)
            );
        }
    }
}

#[test]
fn difficulty_zero_answers_are_uniformly_distributed() {
    let mut counts: BTreeMap<String, u32> = BTreeMap::new();
    for fixture in EpisodeFixture::from_seed(0, 0).iter_seeds(800) {
        *counts.entry(fixture.collect_solver_actions()[0].to_string()).or_default() += 1;
    }
    assert_eq!(counts.len(), 4);
    assert!(counts.values().all(|count| (160..240).contains(count)), "{counts:?}");
}

#[test]
fn splits_share_no_real_advisory() {
    let collect_advisory_ids = |split: &str| -> BTreeSet<String> {
        let fixture = EpisodeFixture::from_seed(3, 0).with_option("split", split);
        fixture
            .iter_seeds(60)
            .flat_map(|fixture| fixture.start_episode().0.metadata().kinds)
            .map(|(_, id)| id)
            .collect()
    };
    let [train, validation, test] = ["train", "validation", "test"].map(collect_advisory_ids);
    assert!(train.is_disjoint(&test) && train.is_disjoint(&validation) && test.is_disjoint(&validation));
    assert!(train.len() + validation.len() + test.len() >= 120 && test.len() >= 20);
}

#[test]
fn difficulty_two_generates_every_edge_case() {
    let text: String =
        EpisodeFixture::from_seed(2, 0).iter_seeds(30).map(|fixture| fixture.render_briefing()).collect();
    let markers = [
        "-rc",
        " or >=",
        "+deb12u",
        " Exporter",
        "| needs ",
        "bundles components",
        "score missing",
        "patch missing",
    ];
    for marker in markers {
        assert!(text.contains(marker), "{marker}");
    }
}

#[test]
fn solver_score_drops_without_assess_results() {
    // Replace the solver's queries with one that returns no asset data, so it decides from the inventory rows
    // alone.
    let scores = EpisodeFixture::from_seed(2, 0)
        .iter_seeds(20)
        .map(|fixture| {
            let (mut episode, mut last_step) = fixture.start_episode();
            let mut solver = fixture.environment.create_agent("solver", episode.config()).unwrap();
            while let Some(mut action) = solver.next_action(&last_step) {
                if action["tool_name"] == "assess" {
                    action["arguments"]["query"] = "runbook".into();
                }
                last_step = episode.step(&action).unwrap();
            }
            episode.outcome().unwrap().score
        })
        .collect::<Vec<_>>();
    assert!(scores.iter().sum::<f64>() / 20.0 < 0.85, "{scores:?}");
}
