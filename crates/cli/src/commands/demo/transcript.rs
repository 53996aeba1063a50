//! Runs the demo's episodes. Every response and score in a [`DemoTranscript`] comes from an observation.

use std::collections::BTreeMap;

use anyhow::Context;
use appsec_gym_core::trajectory::Trajectory;
use appsec_gym_core::{Episode, Explanation, ResetOptions, Step, build_tool_call};
use appsec_gym_registry::Gym;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const MAX_SEED_ATTEMPTS: usize = 100;
/// A response with fewer fields is a receipt or a download, which does not show the leaked record.
const MIN_RECORD_FIELDS: usize = 4;
/// Covers the agent's actions and the demo's own requests, which also count as steps.
const MAX_STEPS: u32 = 200;

#[derive(Serialize)]
pub struct DemoTranscript {
    pub seed: u64,
    pub framework: String,
    pub domain: String,
    /// The policy's general rule, and the rule of the vulnerable route.
    pub rules: Vec<String>,
    /// The user who reads another tenant's record.
    pub outsider: TenantUser,
    /// A user of the tenant that owns the record.
    pub insider: TenantUser,
    pub leak: RequestTrace,
    pub deny_all: GradedPatch,
    pub fix: GradedPatch,
}

/// A built-in agent's patch, the patched app's responses, and the grade.
#[derive(Serialize)]
pub struct GradedPatch {
    /// A unified diff for each file.
    pub diffs: BTreeMap<String, String>,
    pub outsider: RequestTrace,
    pub insider: RequestTrace,
    pub score: f64,
    pub success: bool,
    #[serde(rename = "misses")]
    pub failed_checks: Vec<Explanation>,
}

#[derive(Clone, Deserialize, Serialize)]
pub struct TenantUser {
    pub user_id: String,
    pub tenant: u32,
}

#[derive(Clone, Deserialize, Serialize)]
pub struct RequestTrace {
    pub user_id: Option<String>,
    pub method: String,
    pub path: String,
    pub status: u16,
    pub body: Value,
}

impl RequestTrace {
    fn is_successful_record_read(&self) -> bool {
        let has_record = self.body.as_object().is_some_and(|fields| fields.len() >= MIN_RECORD_FIELDS);
        self.method == "GET" && self.status == 200 && has_record
    }
}

/// The observation fields that the demo reads.
#[derive(Default, Deserialize)]
#[serde(default)]
struct DemoObservation {
    visible_policy_hint: ObservedPolicy,
    file: Option<ObservedFile>,
    traces: Vec<RequestTrace>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ObservedPolicy {
    domain: String,
    policy_rules: Vec<String>,
    users: Vec<TenantUser>,
}

impl ObservedPolicy {
    fn find_rule(&self, rule_id: &str) -> Option<&String> {
        self.policy_rules
            .iter()
            .find(|rule| rule.split(|c: char| !c.is_alphanumeric()).next() == Some(rule_id))
    }

    /// Returns the general rule, then the first rule that each diagnosis in `trajectory` cites.
    fn list_relevant_rules(&self, trajectory: &Trajectory) -> Vec<String> {
        let cited_rules = find_tool_arguments(trajectory, "submit_diagnosis")
            .filter_map(|diagnosis| diagnosis.get("violated_policy_rule")?.as_str())
            .filter_map(|rule_ids| self.find_rule(rule_ids.split(", ").next()?));
        self.policy_rules.first().into_iter().chain(cited_rules).cloned().collect()
    }
}

#[derive(Deserialize)]
struct ObservedFile {
    content: String,
}

fn parse_observation(step: &Step) -> anyhow::Result<DemoObservation> {
    Ok(serde_json::from_str(step.observation.json())?)
}

fn call_tool(episode: &mut Episode, tool_name: &str, arguments: Value) -> anyhow::Result<DemoObservation> {
    parse_observation(&episode.step_with_retries(&build_tool_call(tool_name, arguments))?)
}

/// Returns the content of the app's file at `path`, or an empty string if the file does not exist.
fn read_app_file(episode: &mut Episode, path: &str) -> anyhow::Result<String> {
    let file = call_tool(episode, "read_file", json!({ "path": path }))?.file;
    Ok(file.map(|file| file.content).unwrap_or_default())
}

/// Returns the arguments of each call to `tool_name` in `trajectory`.
fn find_tool_arguments<'a>(
    trajectory: &'a Trajectory,
    tool_name: &'a str,
) -> impl Iterator<Item = &'a Value> {
    trajectory
        .actions()
        .filter(move |action| action.get("tool_name").is_some_and(|name| name == tool_name))
        .filter_map(|action| action.get("arguments"))
}

fn record_trajectory(gym: &Gym, options: &ResetOptions, agent_name: &str) -> anyhow::Result<Trajectory> {
    let trajectory = gym.run_agent(options.clone(), agent_name)?.take_trajectory(agent_name);
    trajectory.with_context(|| format!("the episode of agent `{agent_name}` did not terminate"))
}

/// An episode in which all of an agent's actions have been executed except the last, which submits the patch.
struct PatchedEpisode {
    episode: Episode,
    submit_action: Value,
    diffs: BTreeMap<String, String>,
}

impl PatchedEpisode {
    fn from_trajectory(gym: &Gym, trajectory: &Trajectory) -> anyhow::Result<Self> {
        let options = ResetOptions { max_steps: Some(MAX_STEPS), ..trajectory.header.options.clone().into() };
        let (mut episode, _) = gym.reset(options)?;
        let mut original_files = BTreeMap::new();
        for path in
            find_tool_arguments(trajectory, "patch_file").filter_map(|patch| patch.get("path")?.as_str())
        {
            original_files.insert(path, read_app_file(&mut episode, path)?);
        }
        let mut actions: Vec<_> = trajectory.actions().collect();
        let submit_action = actions.pop().context("the agent's trajectory has no actions")?.clone();
        for action in actions {
            episode.step_with_retries(action)?;
        }
        let mut diffs = BTreeMap::new();
        for (path, original) in original_files {
            let patched = read_app_file(&mut episode, path)?;
            let diff = similar::TextDiff::from_lines(original.as_str(), patched.as_str());
            diffs.insert(path.to_owned(), diff.unified_diff().to_string());
        }
        Ok(Self { episode, submit_action, diffs })
    }

    /// Sends the request of `trace` to the patched app as `user`.
    fn resend_request(&mut self, trace: &RequestTrace, user: &TenantUser) -> anyhow::Result<RequestTrace> {
        let request = json!({ "method": trace.method, "path": trace.path, "user_id": user.user_id });
        let response = call_tool(&mut self.episode, "send_local_request", request)?.traces.pop();
        response.with_context(|| format!("the app did not respond to `{} {}`", trace.method, trace.path))
    }

    fn submit_patch(
        mut self,
        leak: &RequestTrace,
        outsider: &TenantUser,
        insider: &TenantUser,
    ) -> anyhow::Result<GradedPatch> {
        let (outsider, insider) = (self.resend_request(leak, outsider)?, self.resend_request(leak, insider)?);
        self.episode.step_with_retries(&self.submit_action)?;
        let grade = self.episode.outcome().zip(self.episode.explain_grade());
        let (outcome, checks) = grade.context("the agent's last action did not terminate the episode")?;
        Ok(GradedPatch {
            diffs: self.diffs,
            outsider,
            insider,
            score: outcome.score,
            success: outcome.success,
            failed_checks: checks.into_iter().filter(|check| !check.passed).collect(),
        })
    }
}

/// Returns the transcript of the first seed, counting from `first_seed`, whose bug leaks a record.
pub fn find_transcript(gym: &Gym, options: &ResetOptions, first_seed: u64) -> anyhow::Result<DemoTranscript> {
    for seed in (first_seed..=u64::MAX).take(MAX_SEED_ATTEMPTS) {
        if let Some(transcript) =
            build_transcript(gym, &ResetOptions { seed: Some(seed), ..options.clone() })?
        {
            return Ok(transcript);
        }
    }
    anyhow::bail!(
        "none of the {MAX_SEED_ATTEMPTS} seeds from {first_seed} has a cross-tenant read of a record"
    )
}

/// Returns `None` unless the solver's evidence is one `GET` request that returns another tenant's record.
fn build_transcript(gym: &Gym, options: &ResetOptions) -> anyhow::Result<Option<DemoTranscript>> {
    let solver_trajectory = record_trajectory(gym, options, "solver")?;
    let (mut traces, mut policy) = (Vec::new(), ObservedPolicy::default());
    for entry in &solver_trajectory.entries {
        let observation = parse_observation(&entry.step)?;
        traces.extend(observation.traces);
        if !observation.visible_policy_hint.policy_rules.is_empty() {
            policy = observation.visible_policy_hint;
        }
    }
    let Ok([leak]) = <[RequestTrace; 1]>::try_from(traces) else { return Ok(None) };
    let sender = policy.users.iter().find(|user| Some(&user.user_id) == leak.user_id.as_ref());
    let Some(outsider) = sender.filter(|_| leak.is_successful_record_read()) else { return Ok(None) };
    let mut fixed_episode = PatchedEpisode::from_trajectory(gym, &solver_trajectory)?;
    for insider in policy.users.iter().filter(|user| user.tenant != outsider.tenant) {
        if fixed_episode.resend_request(&leak, insider)?.body != leak.body {
            continue;
        }
        let resolved_options = &solver_trajectory.header.options;
        let framework = resolved_options.environment_options.get("framework");
        let deny_all_episode =
            PatchedEpisode::from_trajectory(gym, &record_trajectory(gym, options, "deny-all")?)?;
        return Ok(Some(DemoTranscript {
            seed: resolved_options.seed,
            framework: framework.context("the episode has no `framework` option")?.to_owned(),
            rules: policy.list_relevant_rules(&solver_trajectory),
            deny_all: deny_all_episode.submit_patch(&leak, outsider, insider)?,
            fix: fixed_episode.submit_patch(&leak, outsider, insider)?,
            domain: policy.domain,
            outsider: outsider.clone(),
            insider: insider.clone(),
            leak,
        }));
    }
    Ok(None)
}
