//! The registry: listings, schemas and built-in agents.

use std::collections::BTreeMap;

use appsec_gym_core::trajectory::TrajectoryHeader;
use appsec_gym_core::{Error, JsonObject, ResetOptions};
use appsec_gym_registry::model_client::ModelSettings;
use appsec_gym_registry::{Gym, Settings, list_declared_options};
use pyo3::prelude::*;
use serde::Serialize;

use crate::error::{Result, UsageError};
use crate::json::{deserialize_object, extract_reset_options, to_python};

#[pyclass(name = "Gym", module = "appsec_gym._native", frozen)]
pub struct PyGym {
    pub gym: Gym,
}

#[pymethods]
impl PyGym {
    #[new]
    fn new(py: Python<'_>, settings: &Bound<'_, PyAny>) -> Result<Self> {
        let settings = Settings::from_variables(&deserialize_object(settings)?)?;
        Ok(Self { gym: py.detach(|| Gym::new(&settings))? })
    }

    fn list_tasks<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyAny>> {
        let listings = self.gym.tasks().map(|(_, task)| self.gym.describe_task(task.task_id));
        to_python(py, &listings.collect::<Result<Vec<_>, _>>()?)
    }

    fn list_tools<'py>(&self, py: Python<'py>, options: &Bound<'_, PyAny>) -> Result<Bound<'py, PyAny>> {
        to_python(py, &self.gym.list_tools(extract_reset_options(options)?)?)
    }

    fn generate_schemas<'py>(&self, py: Python<'py>, environment_name: &str) -> Result<Bound<'py, PyAny>> {
        let environment = self.gym.find_environment(environment_name)?;
        to_python(py, &self.gym.generate_schemas(std::slice::from_ref(environment))?)
    }

    /// Raises if the task version, evaluation key or data in `header` differs from this process's.
    fn validate_header(&self, header: &Bound<'_, PyAny>) -> Result<()> {
        let header: TrajectoryHeader = deserialize_object(header)?;
        match header.find_mismatch(&self.gym.build_current_header(&header)?) {
            Some(mismatch) => Err(UsageError::WorkerMismatch(mismatch).into()),
            None => Ok(()),
        }
    }

    /// Runs one episode with the built-in agent `agent_name`, and returns its trajectory.
    fn run_agent<'py>(
        &self,
        py: Python<'py>,
        options: &Bound<'_, PyAny>,
        agent_name: &str,
    ) -> Result<Bound<'py, PyAny>> {
        let options = extract_reset_options(options)?;
        let run_episode =
            || Ok::<_, Error>(self.gym.run_agent(options, agent_name)?.take_trajectory(agent_name)?);
        to_python(py, &py.detach(run_episode)?)
    }
}

/// Returns the names of the reset options that every environment accepts.
#[pyfunction]
pub fn list_common_options() -> Result<Vec<String>> {
    list_field_names(&ResetOptions::default())
}

/// Maps the name of each environment-specific reset option to the key of its values in a task listing.
#[pyfunction]
pub fn list_environment_options() -> BTreeMap<&'static str, &'static str> {
    list_declared_options().map(|option| (option.name, option.plural_name)).collect()
}

#[pyfunction]
pub fn list_settings() -> Vec<&'static str> {
    Settings::list_names().collect()
}

#[pyfunction]
pub fn list_model_settings() -> Result<Vec<String>> {
    list_field_names(&ModelSettings::default())
}

fn list_field_names(value: &impl Serialize) -> Result<Vec<String>> {
    let fields: JsonObject = serde_json::from_value(serde_json::to_value(value)?)?;
    Ok(fields.into_iter().map(|(name, _)| name).collect())
}
