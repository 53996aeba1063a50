//! Read-only routes for the runs that `view` opened. A request selects a run by its index, never by a path.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use appsec_gym_core::trajectory::Trajectory;
use appsec_gym_core::{EnvironmentError, Explanation, ResetOptions};
use appsec_gym_registry::replay::ReplayResult;
use appsec_gym_registry::report::{Comparison, RunReport, Summary};
use appsec_gym_registry::run_store::{EpisodeRecord, Run, RunStoreError};
use axum::extract::{FromRequestParts, Path, Query, State};
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get};
use axum::{Json, Router};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::episodes::EpisodeQuery;
use crate::api_error::{ApiError, ErrorCode, Result};
use crate::auth::Role;
use crate::state::ServerState;

const HISTOGRAM_BIN_COUNT: usize = 10;

/// A run with its report, which is computed once per load.
struct LoadedRun {
    run: Run,
    report: RunReport,
    /// The role that may read the run's seeds, labels and steps, which reveal answers.
    required_role: Role,
}

impl LoadedRun {
    fn from_directory(directory: &std::path::Path) -> Result<Arc<Self>, RunStoreError> {
        let run = Run::open(directory)?;
        let is_private = run.records.iter().any(|record| record.header.key_fingerprint.is_some());
        let required_role = if is_private { Role::GeneratedTokenHolder } else { Role::SolutionReader };
        Ok(Arc::new(Self { report: RunReport::from_run(&run), required_role, run }))
    }
}

struct RunCache {
    state: Arc<ServerState>,
    runs: Vec<Mutex<Arc<LoadedRun>>>,
}

impl RunCache {
    /// Returns the run at `run_index`, and reloads it first if episodes were appended.
    fn get_run(&self, run_index: usize) -> Result<Arc<LoadedRun>> {
        let slot = self
            .runs
            .get(run_index)
            .ok_or_else(|| ErrorCode::NotFound.with_message(format_args!("there is no run {run_index}")))?;
        let mut loaded = slot.lock().unwrap_or_else(PoisonError::into_inner);
        if loaded.run.has_changed() {
            *loaded = LoadedRun::from_directory(&loaded.run.directory).map_err(EnvironmentError::new)?;
        }
        Ok(Arc::clone(&loaded))
    }

    fn get_authorized_run(&self, run_index: usize, role: Role) -> Result<Arc<LoadedRun>> {
        let loaded = self.get_run(run_index)?;
        role.require_role(loaded.required_role, "reading a stored run")?;
        Ok(loaded)
    }

    fn read_trajectory(&self, RunPath { run, number }: RunPath, role: Role) -> Result<Trajectory> {
        let run = &self.get_authorized_run(run, role)?.run;
        let record =
            run.records.get(number).filter(|record| record.outcome().is_some()).ok_or_else(|| {
                ErrorCode::NotFound.with_message(format_args!("the run has no scored episode {number}"))
            })?;
        Ok(run.read_trajectory(record).map_err(EnvironmentError::new)?)
    }
}

/// The path parameters of a run route.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
struct RunPath {
    /// The index of the run.
    run: usize,
    /// The index of one of its episodes, or of a second run.
    number: usize,
}

struct RunRequest {
    path: RunPath,
    query: EpisodeQuery,
    role: Role,
}

impl FromRequestParts<Arc<RunCache>> for RunRequest {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, cache: &Arc<RunCache>) -> Result<Self> {
        let path = Path::from_request_parts(parts, cache).await;
        let Path(path) = path.map_err(|error| ErrorCode::NotFound.with_message(error.body_text()))?;
        let Query(query) = Query::try_from_uri(&parts.uri)
            .map_err(|error| ErrorCode::ValidationError.with_message(error.body_text()))?;
        Ok(Self { path, query, role: cache.state.authenticator.authenticate_request(&parts.headers) })
    }
}

pub(super) fn build_runs_router(
    state: &Arc<ServerState>,
    run_directories: &[PathBuf],
) -> Result<Router, RunStoreError> {
    let runs = run_directories.iter().map(|directory| LoadedRun::from_directory(directory).map(Mutex::new));
    let cache = RunCache { state: Arc::clone(state), runs: runs.collect::<Result<_, _>>()? };
    Ok(Router::new()
        .route("/runs", route_to_worker(list_runs))
        .route("/runs/{run}", route_to_worker(get_report))
        .route("/runs/{run}/compare/{number}", route_to_worker(compare_runs))
        .route("/runs/{run}/episodes", route_to_worker(list_episodes))
        .route("/runs/{run}/episodes/{number}", route_to_worker(get_trajectory))
        .route("/runs/{run}/episodes/{number}/explanation", route_to_worker(explain_trajectory))
        .with_state(Arc::new(cache)))
}

/// Returns a GET route that runs `handler` on a worker thread, since it may read files or replay an episode.
fn route_to_worker(handler: fn(&RunCache, RunRequest) -> Result<Response>) -> MethodRouter<Arc<RunCache>> {
    get(async move |State(cache): State<Arc<RunCache>>, request: RunRequest| {
        let state = Arc::clone(&cache.state);
        state.workers.run_job(0, move || handler(&cache, request)).await
    })
}

/// A run in the list of runs.
#[derive(Serialize, JsonSchema)]
pub(crate) struct RunListing {
    #[serde(rename = "folder")]
    directory: String,
    agent: String,
    tasks: Vec<String>,
    #[serde(rename = "is_whole")]
    is_complete: bool,
    #[serde(flatten)]
    summary: Summary,
}

impl RunListing {
    fn new(LoadedRun { run, report, .. }: &LoadedRun) -> Self {
        Self {
            directory: run.directory.to_string_lossy().into_owned(),
            agent: report.agent.clone(),
            tasks: report.by.get("task").into_iter().flat_map(|tasks| tasks.keys().cloned()).collect(),
            is_complete: report.is_complete(),
            summary: report.overall.clone(),
        }
    }
}

/// A summary is a running score, so the list needs the same role as the runs in it.
fn list_runs(cache: &RunCache, request: RunRequest) -> Result<Response> {
    let listings = (0..cache.runs.len())
        .map(|run_index| Ok(RunListing::new(&*cache.get_authorized_run(run_index, request.role)?)));
    Ok(Json(listings.collect::<Result<Vec<_>>>()?).into_response())
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct RunReportResponse<'a> {
    #[serde(flatten)]
    report: &'a RunReport,
    /// The number of episodes in each of ten equal score bins.
    histogram: &'a [usize],
}

fn get_report(cache: &RunCache, request: RunRequest) -> Result<Response> {
    let LoadedRun { run, report, .. } = &*cache.get_authorized_run(request.path.run, request.role)?;
    let mut histogram = [0; HISTOGRAM_BIN_COUNT];
    for outcome in run.records.iter().filter_map(EpisodeRecord::outcome) {
        let bin_index = (outcome.score * HISTOGRAM_BIN_COUNT as f64) as usize;
        if let Some(count) = histogram.get_mut(bin_index.min(HISTOGRAM_BIN_COUNT - 1)) {
            *count += 1;
        }
    }
    Ok(Json(RunReportResponse { report, histogram: &histogram }).into_response())
}

fn compare_runs(cache: &RunCache, RunRequest { path, role, .. }: RunRequest) -> Result<Response> {
    let (first, second) =
        (cache.get_authorized_run(path.run, role)?, cache.get_authorized_run(path.number, role)?);
    Ok(Json(Comparison::new(&first.run.records, &second.run.records)?).into_response())
}

fn list_episodes(cache: &RunCache, RunRequest { path, query, role }: RunRequest) -> Result<Response> {
    let other = query.against.map(|run_index| cache.get_authorized_run(run_index, role)).transpose()?;
    let loaded = cache.get_authorized_run(path.run, role)?;
    Ok(Json(query.select_page(&loaded.run, other.as_ref().map(|other| &other.run))).into_response())
}

fn get_trajectory(cache: &RunCache, request: RunRequest) -> Result<Response> {
    Ok(Json(cache.read_trajectory(request.path, request.role)?).into_response())
}

/// The graded items of a stored episode.
#[derive(Serialize, JsonSchema)]
pub(crate) struct ReplayExplanation {
    explanation: Option<Vec<Explanation>>,
}

/// Replays the episode, because a trajectory stores no explanation. The replay must reproduce the stored steps.
fn explain_trajectory(cache: &RunCache, request: RunRequest) -> Result<Response> {
    let (gym, trajectory) = (&cache.state.gym, cache.read_trajectory(request.path, request.role)?);
    let (_, config) = gym.resolve_options(ResetOptions::from(trajectory.header.options.clone()))?;
    request.role.authorize_private_split(&config, "an explanation")?;
    match gym.replay_episode(&trajectory)? {
        ReplayResult::Identical(episode) => {
            Ok(Json(ReplayExplanation { explanation: episode.explain_grade() }).into_response())
        }
        ReplayResult::Different(difference) => Err(ErrorCode::OutOfOrder.with_message(format_args!(
            "the score cannot be explained, since the episode does not replay here: {difference}"
        ))),
    }
}
