use std::borrow::Cow;

use indexmap::IndexMap;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::json::inline_schema_settings;
use crate::{EnvironmentError, JsonObject};

const TYPICAL_FIELD_BYTES: usize = 192;

/// The agent's input after a reset or a step. It is serialized once, and every interface sends those bytes.
#[derive(Debug, Clone)]
pub struct Observation {
    text: String,
    /// Not a `RawValue`, since constructing one parses the JSON again.
    json: String,
}

/// The fields of every observation.
#[derive(Debug, Serialize, JsonSchema)]
pub struct CommonFields<'a> {
    /// The complete input for a language model.
    pub text: String,
    pub task_id: &'a str,
    pub step_count: u32,
    pub max_steps: u32,
    /// The reason that the last action was invalid, if it was.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<&'a str>,
    #[serde(flatten)]
    pub final_fields: Option<&'a FinalFields>,
}

/// The fields that the last observation adds.
#[derive(Debug, Serialize, JsonSchema)]
pub struct FinalFields {
    #[schemars(range(min = 0, max = 1))]
    pub score: f64,
    pub success: bool,
    pub end_reason: &'static str,
    pub score_breakdown: IndexMap<&'static str, f64>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(title = "Observation")]
struct WireObservation<'a, Fields> {
    #[serde(flatten)]
    common: CommonFields<'a>,
    #[serde(flatten)]
    fields: Fields,
}

impl Observation {
    pub(crate) fn render(common: CommonFields<'_>, fields: impl Serialize) -> Result<Self, EnvironmentError> {
        let wire = WireObservation { common, fields };
        let mut json = Vec::with_capacity(TYPICAL_FIELD_BYTES + wire.common.text.len());
        serde_json::to_writer(&mut json, &wire).map_err(EnvironmentError::new)?;
        let json = String::from_utf8(json).map_err(EnvironmentError::new)?;
        Ok(Self { text: wire.common.text, json })
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// Returns the whole observation as the text of a JSON object.
    pub fn json(&self) -> &str {
        &self.json
    }

    pub fn to_value(&self) -> Value {
        serde_json::from_str(self.json()).unwrap_or_default()
    }
}

impl PartialEq for Observation {
    /// Ignores whitespace, which another program may have changed in a stored observation.
    fn eq(&self, other: &Self) -> bool {
        self.json() == other.json() || self.to_value() == other.to_value()
    }
}

impl Serialize for Observation {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serde_json::from_str::<&RawValue>(&self.json)
            .map_err(serde::ser::Error::custom)?
            .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Observation {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct TextField {
            text: String,
        }
        let json = Box::<RawValue>::deserialize(deserializer)?;
        let TextField { text } = serde_json::from_str(json.get()).map_err(serde::de::Error::custom)?;
        Ok(Self { text, json: Box::<str>::from(json).into() })
    }
}

/// The schema of any environment's observation: the common fields, and any others.
impl JsonSchema for Observation {
    fn schema_name() -> Cow<'static, str> {
        "Observation".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        WireObservation::<'static, JsonObject>::json_schema(generator)
    }
}

/// Returns the self-contained JSON Schema of observations whose environment-specific fields are `Fields`.
pub fn generate_observation_schema<Fields: JsonSchema>() -> Value {
    let generator = inline_schema_settings().for_serialize().into_generator();
    generator.into_root_schema_for::<WireObservation<'static, Fields>>().into()
}
