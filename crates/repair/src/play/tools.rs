//! The tools, each declared once.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum Tool {
    /// Read the access policy and the test users.
    InspectPolicyGraph {},
    /// List each route with its handler and file.
    ListRoutes {},
    /// Read the OpenAPI description.
    ReadOpenapi { page: Option<usize> },
    /// Read a project file.
    ReadFile { path: String, page: Option<usize> },
    /// Find lines that hold a text, ignoring case and underscores.
    SearchCode { query: String, page: Option<usize> },
    /// Send a request to the app as it now stands.
    SendLocalRequest {
        method: String,
        path: String,
        /// A test user's handle; omit to be signed out.
        #[schemars(with = "Option<String>")]
        user_id: Option<Value>,
        /// JSON text.
        #[schemars(with = "Option<String>")]
        body: Option<Value>,
        /// `name: value` lines.
        #[schemars(with = "Option<String>")]
        headers: Option<Value>,
    },
    /// Send one request as each of two users.
    CompareIdentities {
        method: String,
        path: String,
        #[schemars(with = "String")]
        first_user_id: Value,
        #[schemars(with = "String")]
        second_user_id: Value,
        #[schemars(with = "Option<String>")]
        body: Option<Value>,
    },
    /// Read the app's recent log.
    ReadLogs {},
    /// Report one bug; it is scored at the end. A later report on the same route replaces it.
    SubmitDiagnosis(Diagnosis),
    /// Edit or create a file: give `old` and `new`, or a unified `diff`, or the whole `content`.
    PatchFile {
        path: String,
        old: Option<String>,
        new: Option<String>,
        diff: Option<String>,
        content: Option<String>,
    },
    /// Run the visible tests on fresh data.
    RunVisibleTests {},
    /// End the episode and have the app graded.
    SubmitFix {},
    /// Do nothing.
    Noop {},
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Diagnosis {
    /// Such as `GET /notes/{note_id}`.
    pub route: String,
    /// A CWE id, such as `CWE-639`.
    #[serde(default)]
    pub bug_class: String,
    /// Such as `R4`.
    #[serde(default)]
    pub violated_policy_rule: String,
    /// Requests that show the violation.
    #[serde(default)]
    pub evidence_trace_ids: Vec<String>,
    #[serde(default)]
    pub fix_plan: String,
}

/// All that difficulty 0 offers.
pub(crate) const EASY_TOOLS: [&str; 2] = ["patch_file", "submit_fix"];
