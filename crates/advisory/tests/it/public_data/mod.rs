//! Tests on real feeds and published vectors. They are ignored by default and require `APPSEC_GYM_TEST_DATA`.

mod feeds;
mod vectors;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use itertools::Itertools;

/// Returns the directory in `APPSEC_GYM_TEST_DATA`. Panics if the variable is unset or empty.
fn get_data_directory() -> PathBuf {
    let directory = std::env::var_os("APPSEC_GYM_TEST_DATA").filter(|value| !value.is_empty());
    directory.expect("APPSEC_GYM_TEST_DATA must be set to the test data directory").into()
}

fn list_files(directory: &Path) -> Vec<PathBuf> {
    let mut files: Vec<_> = directory.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    files.sort();
    files
}

fn read_text(path: &Path) -> String {
    std::fs::read_to_string(path).unwrap()
}

/// Asserts that `failures` equals the cases listed, each under a reason, in `exceptions/<list_name>.txt`.
fn assert_expected_failures(list_name: &str, failures: BTreeSet<String>) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/exceptions/{list_name}.txt"));
    let listing = read_text(&path);
    let expected: BTreeSet<String> = listing
        .lines()
        .filter(|line| !line.is_empty() && !line.starts_with("# "))
        .map(String::from)
        .collect();
    let (unlisted, stale) =
        (failures.difference(&expected).join("\n"), expected.difference(&failures).join("\n"));
    assert!(failures == expected, "failing but not listed:\n{unlisted}\nlisted but passing:\n{stale}");
}
