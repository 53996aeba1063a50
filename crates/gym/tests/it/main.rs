#![allow(clippy::unwrap_used, clippy::indexing_slicing, reason = "test helpers may panic")]

mod action_fuzzing;
mod checks;
mod dataset;
mod endpoint;
mod endpoint_errors;
mod evaluation;
mod golden;
mod mock_endpoint;
mod model_agent;
mod model_settings;
mod reasoning;
mod registry;
mod replay;
mod run_recovery;
mod twins;

use std::sync::Arc;

use appsec_gym_registry::Gym;
use appsec_gym_testkit::{Defect, SumsEnvironment};

fn create_sums_gym(defect: Option<Defect>) -> Gym {
    Gym::with_environments(vec![Arc::new(SumsEnvironment::new(defect))], None)
}
