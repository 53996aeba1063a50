//! The reset options that repair declares.

use appsec_gym_core::OptionSpec;
use appsec_gym_sandbox::Framework;

use crate::families::FAMILIES;

pub(crate) const FRAMEWORK: OptionSpec = OptionSpec {
    name: "framework",
    plural_name: "frameworks",
    description: "Repair only: the app's framework",
    narrows_scenarios: false,
    list_values: || Framework::ALL.map(Framework::name).into(),
};

pub(crate) const FAMILY: OptionSpec = OptionSpec {
    name: "family",
    plural_name: "families",
    description: "Repair only: the bug family",
    narrows_scenarios: true,
    list_values: || FAMILIES.iter().map(|family| family.name).collect(),
};

#[derive(Debug, thiserror::Error)]
#[error("the family `{0}` is held out: it needs the `test` split")]
pub(crate) struct HeldOutFamilyError(pub String);
