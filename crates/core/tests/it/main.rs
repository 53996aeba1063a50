#![allow(clippy::unwrap_used, clippy::indexing_slicing, reason = "test helpers may panic")]

mod episode;
mod options;
mod trajectory;

use std::sync::Arc;

use appsec_gym_core::{Environment, Episode, EpisodeOptions, ResetOptions, ScenarioConfig, Step};
use appsec_gym_testkit::{Defect, SumsEnvironment};
use serde_json::Value;

fn resolve_options(options: Value) -> EpisodeOptions {
    EpisodeOptions::resolve(
        ResetOptions::from_json(&options, []).unwrap(),
        &SumsEnvironment::new(None).tasks()[0],
    )
    .unwrap()
}

fn start_episode(defect: Option<Defect>, options: Value) -> (Episode, Step) {
    Episode::start(
        Arc::new(SumsEnvironment::new(defect)),
        ScenarioConfig::new(resolve_options(options), None),
        "e".to_owned(),
        true,
    )
    .unwrap()
}
