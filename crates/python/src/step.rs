//! `appsec_gym.Step`.

use std::sync::Arc;

use appsec_gym_core::Step;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

use crate::error::Result;
use crate::json::parse_json;

/// The maximum number of characters of `text` that `repr` shows.
const MAX_REPR_CHARS: usize = 60;

/// The result of a reset or an action.
#[pyclass(name = "Step", module = "appsec_gym", frozen, eq)]
pub struct PyStep {
    step: Arc<Step>,
    /// Built lazily, because most callers read only `text`.
    observation: PyOnceLock<Py<PyAny>>,
}

impl From<Arc<Step>> for PyStep {
    fn from(step: Arc<Step>) -> Self {
        Self { step, observation: PyOnceLock::new() }
    }
}

impl PartialEq for PyStep {
    fn eq(&self, other: &Self) -> bool {
        self.step == other.step
    }
}

#[pymethods]
impl PyStep {
    #[new]
    fn new(json: &str) -> Result<Self> {
        Ok(Arc::new(serde_json::from_str::<Step>(json)?).into())
    }

    fn __getnewargs__(&self) -> Result<(String,)> {
        Ok((serde_json::to_string(&self.step)?,))
    }

    /// The observation's text and typed fields, as a dict.
    #[getter]
    fn observation(&self, py: Python<'_>) -> PyResult<&Py<PyAny>> {
        self.observation
            .get_or_try_init(py, || parse_json(py, self.step.observation.json()).map(Bound::unbind))
    }

    /// The complete input for a model. Equal to `observation["text"]`.
    #[getter]
    fn text(&self) -> &str {
        self.step.observation.text()
    }

    /// This step's reward, or None at reset.
    #[getter]
    fn reward(&self) -> Option<f64> {
        self.step.reward
    }

    #[getter]
    fn done(&self) -> bool {
        self.step.done
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        let prefix: String = self.text().chars().take(MAX_REPR_CHARS).collect();
        let text = if prefix.len() < self.text().len() { prefix + "..." } else { prefix };
        Ok(format!("Step{}", (text, self.reward(), self.done()).into_pyobject(py)?.repr()?))
    }
}
