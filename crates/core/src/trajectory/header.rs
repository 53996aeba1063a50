use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Environment, EpisodeOptions, ScenarioConfig};

pub const FORMAT_VERSION: u32 = 1;

/// Identifies a stored episode's scenario and agent.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TrajectoryHeader {
    pub format_version: u32,
    pub task_version: u32,
    pub options: EpisodeOptions,
    pub agent: String,
    /// The index among a run's attempts at one seed.
    #[serde(default)]
    pub attempt: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key_fingerprint: Option<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub provenance: BTreeMap<String, String>,
}

/// The reason that a stored episode may differ from the one that its options generate now.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum HeaderMismatch {
    #[error("the episode has version {stored} of `{task_id}`, but the current version is {current}")]
    TaskVersion { task_id: String, stored: u32, current: u32 },
    #[error(
        "the fingerprint of the episode's APPSEC_GYM_EVAL_KEY or stored secret (`--scenarios secret`) is {stored}, \
         but the current one is {current}"
    )]
    EvalKey { stored: String, current: String },
    #[error("the episode's `{name}` is {stored}, but the current one is {current}")]
    Provenance { name: String, stored: String, current: String },
}

impl TrajectoryHeader {
    pub fn new(environment: &dyn Environment, config: &ScenarioConfig, agent_name: &str) -> Self {
        let task = environment.tasks().iter().find(|task| task.task_id == config.options.task_id);
        Self {
            format_version: FORMAT_VERSION,
            task_version: task.map_or(0, |task| task.version),
            options: config.options.clone(),
            agent: agent_name.to_owned(),
            attempt: 0,
            key_fingerprint: config.key_fingerprint(),
            provenance: environment.provenance(),
        }
    }

    /// Compares this stored header with `current`, and returns the first mismatch.
    pub fn find_mismatch(&self, current: &Self) -> Option<HeaderMismatch> {
        let format_value = |value: Option<&String>| value.map_or("none", String::as_str).to_owned();
        if self.task_version != current.task_version {
            return Some(HeaderMismatch::TaskVersion {
                task_id: self.options.task_id.clone(),
                stored: self.task_version,
                current: current.task_version,
            });
        }
        if self.key_fingerprint != current.key_fingerprint {
            let [stored, current] =
                [self, current].map(|header| format_value(header.key_fingerprint.as_ref()));
            return Some(HeaderMismatch::EvalKey { stored, current });
        }
        let mut names = self.provenance.keys().chain(current.provenance.keys());
        let name = names.find(|name| self.provenance.get(*name) != current.provenance.get(*name))?.clone();
        let [stored, current] = [self, current].map(|header| format_value(header.provenance.get(&name)));
        Some(HeaderMismatch::Provenance { name, stored, current })
    }
}
