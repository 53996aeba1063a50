//! The value types and ranges of the common reset options.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, IntoStaticStr, VariantArray};

use crate::RequestError;

pub const MAX_DIFFICULTY: u8 = 3;
/// The maximum of `max_steps`, which bounds the size of a recorded episode.
pub const MAX_STEP_LIMIT: u32 = 1000;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[derive(Display, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Split {
    #[default]
    Train,
    Validation,
    Test,
}

impl std::str::FromStr for Split {
    type Err = RequestError;

    fn from_str(name: &str) -> Result<Self, RequestError> {
        if name == "hidden_eval" { Ok(Self::Test) } else { parse_variant("split", name) }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[derive(Display, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum RewardMode {
    Final,
    Shaped,
}

impl std::str::FromStr for RewardMode {
    type Err = RequestError;

    fn from_str(name: &str) -> Result<Self, RequestError> {
        parse_variant("reward", name)
    }
}

fn parse_variant<T>(option_name: &'static str, name: &str) -> Result<T, RequestError>
where
    T: VariantArray + Copy + Into<&'static str>,
{
    let variants = || T::VARIANTS.iter().copied();
    variants()
        .find(|&variant| variant.into() == name)
        .ok_or_else(|| RequestError::unknown_value(option_name, name, variants().map(Into::into)))
}
