//! Reads and writes stored runs.

use std::path::PathBuf;

use appsec_gym_core::Error;
use appsec_gym_core::trajectory::Trajectory;
use appsec_gym_registry::report::{Comparison, RunReport};
use appsec_gym_registry::run_store::{self, EpisodeRecord, Run, RunManifest, RunWriter};
use pyo3::prelude::*;
use serde_json::json;

use crate::error::{Result, UsageError};
use crate::json::{deserialize_object, to_python};

#[pyfunction]
pub fn save_run(directory: PathBuf, trajectories: Vec<Bound<'_, PyAny>>) -> Result<()> {
    let trajectories: Vec<Trajectory> = trajectories.iter().map(deserialize_object).collect::<Result<_>>()?;
    let agent_name = &trajectories.first().ok_or(UsageError::NoTrajectories)?.header.agent;
    if let Some(other) = trajectories.iter().find(|trajectory| trajectory.header.agent != *agent_name) {
        let (first_agent, other_agent) = (agent_name.clone(), other.header.agent.clone());
        return Err(UsageError::MixedAgents { first_agent, other_agent }.into());
    }
    let (writer, _) = RunWriter::open(&directory, &RunManifest::new(agent_name, json!({})))?;
    for trajectory in &trajectories {
        writer.append_episode(EpisodeRecord::from_trajectory(trajectory, None), Some(trajectory))?;
    }
    Ok(())
}

#[pyfunction]
pub fn read_trajectories(py: Python<'_>, path: PathBuf) -> Result<Vec<Bound<'_, PyAny>>> {
    run_store::read_trajectories(&path)
        .map_err(Error::from)?
        .map(|trajectory| to_python(py, &trajectory.map_err(Error::from)?))
        .collect()
}

#[pyfunction]
pub fn build_report(py: Python<'_>, directory: PathBuf) -> Result<Bound<'_, PyAny>> {
    to_python(py, &RunReport::from_run(&Run::open(&directory)?))
}

#[pyfunction]
pub fn compare_runs(py: Python<'_>, directory_a: PathBuf, directory_b: PathBuf) -> Result<Bound<'_, PyAny>> {
    to_python(py, &Comparison::new(&Run::open(&directory_a)?.records, &Run::open(&directory_b)?.records)?)
}
