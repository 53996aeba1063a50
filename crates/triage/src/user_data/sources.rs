//! Loads the operator's feeds, inventory and runbook.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use appsec_gym_advisory::{AdvisoryDatabase, CalendarDate, Inventory};
use chrono::NaiveDate;

use super::convert::convert_date;
use super::error::SourcesError;
use super::feeds::FeedSource;
use super::inventory::InventorySource;
use crate::runbook::Runbook;

const MAX_RUNBOOK_BYTES: u64 = 64 * 1024;

/// The files that replace the built-in catalogue, the generated inventories and the generated runbooks.
#[derive(Debug, Clone, Default)]
pub struct TriageSources {
    pub advisories: Vec<PathBuf>,
    pub inventory: Option<PathBuf>,
    pub runbook: Option<PathBuf>,
    /// Advisories published after this date form the `test` split.
    pub test_after: Option<CalendarDate>,
}

/// The source of the reports and assets of generated cases.
#[derive(Default)]
pub(crate) enum CaseSource {
    #[default]
    Catalogue,
    Feeds(FeedSource),
    Inventory(InventorySource),
}

#[derive(Default)]
pub(crate) struct LoadedSources {
    pub source: CaseSource,
    pub runbook: Option<Runbook>,
    pub provenance: BTreeMap<String, String>,
    pub warnings: Vec<String>,
}

impl TriageSources {
    pub(crate) fn load(&self) -> Result<LoadedSources, SourcesError> {
        let mut loaded = LoadedSources::default();
        let mut record_provenance =
            |name: &str, value: &str| loaded.provenance.insert(name.to_owned(), value.to_owned());
        if let Some(path) = &self.runbook {
            let runbook = read_runbook(path)?;
            // Hash the parsed rules, so that changing a comment or line ending keeps existing trajectories replayable.
            let mut rules = String::new();
            runbook.write_rules(NaiveDate::default(), &mut rules);
            record_provenance("runbook", &blake3::hash(rules.as_bytes()).to_hex());
            loaded.runbook = Some(runbook);
        }
        if self.advisories.is_empty() {
            let dependent_setting =
                self.inventory.as_ref().map(|_| "inventory").or(self.test_after.map(|_| "test_after"));
            return dependent_setting.map_or(Ok(loaded), |name| Err(SourcesError::MissingAdvisories(name)));
        }

        let inventory = self.inventory.as_ref().map(Inventory::load).transpose()?;
        let advisories = match &inventory {
            Some(inventory) => {
                record_provenance("inventory", &inventory.digest);
                AdvisoryDatabase::load_for_inventory(&self.advisories, inventory)?
            }
            None => AdvisoryDatabase::load(&self.advisories)?,
        };
        record_provenance("advisories", advisories.digest());
        if let Some(date) = self.test_after {
            record_provenance("test_after", &date.to_string());
        }
        let problems =
            inventory.iter().flat_map(|inventory| &inventory.problems).chain(advisories.problems());
        loaded.warnings = problems.map(ToString::to_string).collect();

        let test_after = self.test_after.and_then(convert_date);
        loaded.source = match inventory {
            Some(inventory) => CaseSource::Inventory(
                InventorySource::new(&inventory, &advisories, test_after)
                    .ok_or(SourcesError::NoAffectedAsset)?,
            ),
            None => CaseSource::Feeds(
                FeedSource::new(advisories, test_after).ok_or(SourcesError::NoUsableAdvisory)?,
            ),
        };
        Ok(loaded)
    }
}

fn read_runbook(path: &Path) -> Result<Runbook, SourcesError> {
    let mut bytes = Vec::new();
    let byte_count = File::open(path)
        .and_then(|file| file.take(MAX_RUNBOOK_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|cause| SourcesError::UnreadableRunbook { path: path.to_owned(), cause })?;
    if byte_count as u64 > MAX_RUNBOOK_BYTES {
        return Err(SourcesError::RunbookTooLarge { path: path.to_owned(), max_bytes: MAX_RUNBOOK_BYTES });
    }
    // Lossy decoding is safe: rules are ASCII, so an invalid byte is either in a comment or quoted in an error.
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    Runbook::parse(&text).map_err(|cause| SourcesError::InvalidRunbook { path: path.to_owned(), cause })
}
