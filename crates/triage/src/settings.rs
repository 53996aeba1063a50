//! The operator settings that select triage's data.

use std::path::PathBuf;

use appsec_gym_advisory::DateError;
use appsec_gym_core::{Error, SettingSpec, SettingValues};

use crate::user_data::TriageSources;

const ADVISORIES: SettingSpec = SettingSpec {
    name: "advisories",
    description: "Triage: feeds that replace the built-in catalogue (OSV, CVE, NVD, KEV; files, directories or archives)",
    value_name: "PATH",
    is_list: true,
};
const INVENTORY: SettingSpec = SettingSpec {
    name: "inventory",
    description: "Triage: sample episodes from this inventory (CycloneDX, SPDX or CSV); needs --advisories",
    value_name: "FILE",
    is_list: false,
};
const RUNBOOK: SettingSpec = SettingSpec {
    name: "runbook",
    description: "Triage: your own rules for priority, deferral and escalation",
    value_name: "FILE",
    is_list: false,
};
const TEST_AFTER: SettingSpec = SettingSpec {
    name: "test_after",
    description: "Triage: advisories published after this date form the test split",
    value_name: "YYYY-MM-DD",
    is_list: false,
};

pub(crate) const SETTINGS: [SettingSpec; 4] = [ADVISORIES, INVENTORY, RUNBOOK, TEST_AFTER];

#[derive(Debug, thiserror::Error)]
#[error("`test_after`: {0}")]
struct TestAfterError(DateError);

pub(crate) fn parse_sources(values: &SettingValues) -> Result<TriageSources, Error> {
    let test_after = values.get(&TEST_AFTER).map(|date| date.to_string_lossy().parse()).transpose();
    Ok(TriageSources {
        advisories: values.get_all(&ADVISORIES).iter().map(PathBuf::from).collect(),
        inventory: values.get(&INVENTORY).map(PathBuf::from),
        runbook: values.get(&RUNBOOK).map(PathBuf::from),
        test_after: test_after.map_err(|cause| Error::rejected(TestAfterError(cause)))?,
    })
}
