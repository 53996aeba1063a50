//! The schemas of request bodies that handlers parse field by field, because they also accept reset options or
//! a bare action.

#![expect(dead_code, reason = "these types only generate schemas")]

use appsec_gym_core::{MAX_STEP_LIMIT, Split};
use schemars::JsonSchema;

pub(super) const DEFAULT_AGENT: &str = "solver";

/// A tool call. Any other value is executed as an invalid action, which the observation explains.
#[derive(JsonSchema)]
#[schemars(extend("anyOf" = [{ "$ref": "#/components/schemas/Action" }, {}]))]
struct AnyAction(serde_json::Value);

#[derive(JsonSchema)]
pub(super) struct ResetRequest {
    /// A session to reuse, if it is still open.
    session_id: Option<String>,
}

/// The scenario's seed is derived from `seed` and the operator's token, except on a private `test` split.
#[derive(JsonSchema)]
pub(super) struct EpisodeUrlRequest {}

#[derive(JsonSchema)]
pub(super) struct SessionRequest {
    /// The id that /reset returned. The default is the cookie's.
    session_id: Option<String>,
}

/// A body without `action` is itself the action.
#[derive(JsonSchema)]
#[schemars(extend("minProperties" = 1))]
pub(super) struct StepRequest {
    #[serde(flatten)]
    session: SessionRequest,
    action: Option<AnyAction>,
}

#[derive(JsonSchema)]
pub(super) struct GraderRequest {
    #[schemars(length(max = MAX_STEP_LIMIT))]
    actions: Vec<AnyAction>,
}

/// A classic task's own request format, without `actions`.
#[derive(JsonSchema)]
pub(super) struct ClassicGraderRequest {}

#[derive(JsonSchema)]
pub(super) struct PlaybackRequest {
    /// The name of a built-in agent.
    #[schemars(extend("default" = DEFAULT_AGENT))]
    agent: Option<String>,
}

#[derive(JsonSchema)]
pub(super) struct SplitRequest {
    split: Split,
}

/// `start` and `stop` have the meaning that they have in a Python slice.
#[derive(JsonSchema)]
pub(super) struct TaskRangeRequest {
    split: Split,
    start: Option<i64>,
    stop: Option<i64>,
}

/// A generated task has unlimited seeds, but OpenEnv's task routes require a finite list.
pub(super) const LISTED_SEED_COUNT: i64 = 10_000;

#[derive(JsonSchema)]
pub(super) struct TaskIndexRequest {
    split: Split,
    #[schemars(range(min = 0, max = LISTED_SEED_COUNT - 1))]
    index: i64,
}
