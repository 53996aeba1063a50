//! Conversions between Python objects and JSON.

use appsec_gym_core::ResetOptions;
use appsec_gym_registry::parse_reset_options;
use pyo3::exceptions::{PyOverflowError, PyTypeError};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyDict, PyInt, PyList, PyMapping, PyString, PyTuple};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::error::{BindingError, Result, UsageError};

/// Rejects cyclic values, and is low enough that an enclosing frame stays within serde_json's recursion limit.
const MAX_DEPTH: usize = 64;
const INITIAL_CAPACITY_BYTES: usize = 160;

pub fn parse_json<'py>(py: Python<'py>, json: &str) -> PyResult<Bound<'py, PyAny>> {
    static LOADS: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    LOADS.import(py, "json", "loads")?.call1((json,))
}

pub fn to_python<'py>(py: Python<'py>, value: &impl Serialize) -> Result<Bound<'py, PyAny>> {
    Ok(parse_json(py, &serde_json::to_string(value)?)?)
}

/// Deserializes from JSON text instead of a `Value`, because observations contain raw JSON.
pub fn deserialize_object<T: DeserializeOwned>(object: &Bound<'_, PyAny>) -> Result<T> {
    let text = JsonText::from_python(object)?.to_value()?.to_string();
    let mut deserializer = serde_json::Deserializer::from_str(&text);
    Ok(serde_path_to_error::deserialize(&mut deserializer).map_err(UsageError::from)?)
}

pub fn extract_reset_options(options: &Bound<'_, PyAny>) -> Result<ResetOptions> {
    Ok(parse_reset_options(&JsonText::from_python(options)?.to_value()?)?)
}

/// A Python value serialized as JSON. It is fast to write under the GIL, compact, and parsable on any thread.
#[derive(Clone)]
pub struct JsonText(Vec<u8>);

impl JsonText {
    pub fn from_python(object: &Bound<'_, PyAny>) -> Result<Self> {
        let mut text = Self(Vec::with_capacity(INITIAL_CAPACITY_BYTES));
        text.write_value(object, MAX_DEPTH)?;
        Ok(text)
    }

    /// Like [`from_python`](Self::from_python), but an action that is nested too deeply, or has an integer
    /// beyond the range of `f64`, becomes a string, which the environment counts as an invalid step.
    pub fn from_action(action: &Bound<'_, PyAny>) -> Result<Self> {
        match Self::from_python(action) {
            Err(BindingError::Python(error)) if error.is_instance_of::<PyOverflowError>(action.py()) => {
                Ok(Self(serde_json::to_vec("an action with a number that is out of range")?))
            }
            Err(BindingError::InvalidRequest(_)) => {
                Ok(Self(serde_json::to_vec("an action that is nested too deeply")?))
            }
            result => result,
        }
    }

    pub fn to_value(&self) -> serde_json::Result<Value> {
        serde_json::from_slice(&self.0)
    }

    /// Accepts every value that `json.loads` can return, so that the environment can respond to any model output.
    fn write_value(&mut self, object: &Bound<'_, PyAny>, remaining_depth: usize) -> Result<()> {
        let Some(remaining_depth) = remaining_depth.checked_sub(1) else {
            return Err(UsageError::NestingTooDeep { max_depth: MAX_DEPTH }.into());
        };
        if let Ok(text) = object.cast::<PyString>() {
            self.write_scalar(text.to_string_lossy())
        } else if let Ok(members) = object.cast::<PyDict>() {
            self.write_sequence(*b"{}", members, |text, (key, value)| {
                text.write_scalar(key.str()?.to_string_lossy())?;
                text.0.push(b':');
                text.write_value(&value, remaining_depth)
            })
        } else if object.is_none() {
            self.write_scalar(())
        } else if let Ok(flag) = object.cast::<PyBool>() {
            self.write_scalar(flag.is_true())
        } else if object.is_instance_of::<PyList>() || object.is_instance_of::<PyTuple>() {
            self.write_sequence(*b"[]", object.try_iter()?, |text, item| {
                text.write_value(&item?, remaining_depth)
            })
        } else if let Ok(number) = object.extract::<i64>() {
            self.write_scalar(number)
        } else if let Ok(number) = object.extract::<u64>() {
            self.write_scalar(number)
        } else if object.is_instance_of::<PyInt>() {
            self.write_scalar(object.extract::<f64>()?)
        } else if let Ok(number) = object.extract::<f64>() {
            if number.is_finite() { self.write_scalar(number) } else { self.write_scalar(number.to_string()) }
        } else if let Ok(mapping) = object.cast::<PyMapping>() {
            let members = PyDict::new(object.py());
            members.update(mapping)?;
            self.write_value(&members, remaining_depth)
        } else {
            Err(PyTypeError::new_err(format!("`{}` is not JSON serializable", object.get_type().name()?))
                .into())
        }
    }

    fn write_scalar(&mut self, value: impl Serialize) -> Result<()> {
        Ok(serde_json::to_writer(&mut self.0, &value)?)
    }

    fn write_sequence<Item>(
        &mut self,
        [open, close]: [u8; 2],
        items: impl IntoIterator<Item = Item>,
        write_item: impl Fn(&mut Self, Item) -> Result<()>,
    ) -> Result<()> {
        self.0.push(open);
        for (index, item) in items.into_iter().enumerate() {
            if index > 0 {
                self.0.push(b',');
            }
            write_item(self, item)?;
        }
        self.0.push(close);
        Ok(())
    }
}

impl Serialize for JsonText {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serde_json::from_slice::<&RawValue>(&self.0).map_err(serde::ser::Error::custom)?.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for JsonText {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(Value::deserialize(deserializer)?.to_string().into_bytes()))
    }
}
