use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Observation;

/// The result of a reset or an action.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Step {
    pub observation: Observation,
    /// `None` at reset.
    pub reward: Option<f64>,
    pub done: bool,
}
