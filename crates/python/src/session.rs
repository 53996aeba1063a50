//! The native part of `appsec_gym.Env`.

use std::sync::{Mutex, MutexGuard, TryLockError};
use std::time::Duration;

use pyo3::prelude::*;

use crate::driver::{DriverCommand, DriverRequest, EpisodeBackend, EpisodeDriver};
use crate::error::{Result, UsageError};
use crate::gym::PyGym;
use crate::json::{JsonText, extract_reset_options, to_python};
use crate::remote::RemoteServer;
use crate::step::PyStep;

/// Runs one episode at a time, in this process or on a server.
#[pyclass(name = "Session", module = "appsec_gym._native", frozen)]
pub struct PySession {
    driver: Mutex<EpisodeDriver>,
}

impl PySession {
    /// Fails instead of blocking: the lock's holder may need the GIL, or be a thread that does not exist after a fork.
    pub fn lock_driver(&self) -> Result<MutexGuard<'_, EpisodeDriver>> {
        match self.driver.try_lock() {
            Ok(driver) => Ok(driver),
            Err(TryLockError::Poisoned(driver)) => Ok(driver.into_inner()),
            Err(TryLockError::WouldBlock) => Err(UsageError::SessionInUse.into()),
        }
    }

    /// Releases the GIL only if `operation` may block. Otherwise reacquiring it would take longer than `operation`.
    fn run_operation<T: Send>(
        &self,
        py: Python<'_>,
        operation: impl FnOnce(&mut EpisodeDriver) -> Result<T> + Send,
    ) -> Result<T> {
        let driver = &mut *self.lock_driver()?;
        if driver.is_blocking() { py.detach(|| operation(driver)) } else { operation(driver) }
    }

    fn execute_command(&self, py: Python<'_>, command: DriverCommand) -> Result<PyStep> {
        self.run_operation(py, |driver| driver.run_request(DriverRequest::Command(command))).map(PyStep::from)
    }
}

fn serialize_action(action: &Bound<'_, PyAny>) -> Result<JsonText> {
    if action.is_none() {
        return Err(UsageError::MissingAction.into());
    }
    JsonText::from_action(action)
}

#[pymethods]
impl PySession {
    #[staticmethod]
    fn open_local(gym: &PyGym, default_options: &Bound<'_, PyAny>, is_recording: bool) -> Result<Self> {
        let default_options = extract_reset_options(default_options)?;
        gym.gym.resolve_options(default_options.clone())?;
        let backend = EpisodeBackend::Local { gym: gym.gym.clone(), is_recording };
        Ok(Self { driver: EpisodeDriver::new(backend, default_options).into() })
    }

    #[staticmethod]
    fn open_remote(
        url: &str,
        default_options: &Bound<'_, PyAny>,
        token: Option<&str>,
        timeout: f64,
    ) -> Result<Self> {
        let timeout = Duration::try_from_secs_f64(timeout)
            .ok()
            .filter(|duration| !duration.is_zero())
            .ok_or(UsageError::InvalidTimeout(timeout))?;
        let backend = EpisodeBackend::Remote(RemoteServer::new(url, token, timeout)?);
        Ok(Self { driver: EpisodeDriver::new(backend, extract_reset_options(default_options)?).into() })
    }

    fn reset(&self, py: Python<'_>, options: &Bound<'_, PyAny>) -> Result<PyStep> {
        let options = extract_reset_options(options)?;
        self.run_operation(py, |driver| driver.run_request(DriverRequest::Reset(options))).map(PyStep::from)
    }

    fn step(&self, py: Python<'_>, action: &Bound<'_, PyAny>) -> Result<PyStep> {
        self.execute_command(py, DriverCommand::Step(serialize_action(action)?))
    }

    fn step_ungraded(&self, py: Python<'_>, action: &Bound<'_, PyAny>) -> Result<PyStep> {
        self.execute_command(py, DriverCommand::StepUngraded(serialize_action(action)?))
    }

    fn finish(&self, py: Python<'_>) -> Result<PyStep> {
        self.execute_command(py, DriverCommand::Finish)
    }

    fn get_state<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyAny>> {
        to_python(py, &self.run_operation(py, EpisodeDriver::get_state)?)
    }

    fn list_tools<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyAny>> {
        to_python(py, &self.run_operation(py, EpisodeDriver::list_tools)?)
    }

    fn build_trajectory<'py>(&self, py: Python<'py>, agent_name: &str) -> Result<Bound<'py, PyAny>> {
        to_python(py, &self.run_operation(py, |driver| driver.build_trajectory(agent_name))?)
    }

    fn close(&self, py: Python<'_>) -> Result<()> {
        self.run_operation(py, |driver| {
            driver.close();
            Ok(())
        })
    }

    fn is_blocking(&self) -> bool {
        self.lock_driver().map_or(true, |driver| driver.is_blocking())
    }

    fn serialize_history(&self) -> Result<String> {
        Ok(serde_json::to_string(&self.lock_driver()?.history)?)
    }

    fn restore_history(&self, history: &str) -> Result<()> {
        let mut driver = self.lock_driver()?;
        driver.close();
        driver.history = serde_json::from_str(history)?;
        Ok(())
    }
}
