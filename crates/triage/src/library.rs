//! The advisories that scenarios sample from, partitioned by split.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use appsec_gym_core::{EnvironmentError, Split};
use chrono::NaiveDate;

use crate::advisory::TriageAdvisory;
use crate::advisory_table::{iter_rows, parse_advisory_table};

static CATALOGUE: LazyLock<Result<AdvisoryLibrary, EnvironmentError>> = LazyLock::new(|| {
    Ok(AdvisoryLibrary {
        includes_synthetic: true,
        ..AdvisoryLibrary::new(
            parse_advisory_table(include_str!("../data/catalogue.txt")).map_err(EnvironmentError::new)?,
            None,
        )
    })
});

static LOOKALIKES: LazyLock<HashMap<&str, &str>> = LazyLock::new(|| {
    iter_rows(include_str!("../data/lookalikes.txt")).filter_map(|row| row.split_once('|')).collect()
});

#[derive(Debug, Default)]
pub(crate) struct AdvisoryLibrary {
    train: Vec<Arc<TriageAdvisory>>,
    validation: Vec<Arc<TriageAdvisory>>,
    test: Vec<Arc<TriageAdvisory>>,
    /// Whether scenarios also contain synthetic advisories.
    pub includes_synthetic: bool,
}

impl AdvisoryLibrary {
    pub fn load_catalogue() -> Result<&'static Self, EnvironmentError> {
        CATALOGUE.as_ref().map_err(EnvironmentError::clone)
    }

    pub fn new(mut advisories: Vec<TriageAdvisory>, test_after: Option<NaiveDate>) -> Self {
        // Advisories on one product become adjacent, so the generator finds a second one at the next index.
        advisories
            .sort_by(|left, right| (left.main_product(), &left.id).cmp(&(right.main_product(), &right.id)));
        let mut library = Self::default();
        for advisory in advisories {
            let pool = match assign_split(&advisory, test_after) {
                Split::Train => &mut library.train,
                Split::Validation => &mut library.validation,
                Split::Test => &mut library.test,
            };
            pool.push(Arc::new(advisory));
        }
        library
    }

    pub fn get_pool(&self, split: Split) -> &[Arc<TriageAdvisory>] {
        match split {
            Split::Train => &self.train,
            Split::Validation => &self.validation,
            Split::Test => &self.test,
        }
    }
}

/// Returns the split of `advisory`. It depends only on the id, the publication date and `test_after`, so adding
/// advisories does not change it.
pub(crate) fn assign_split(advisory: &TriageAdvisory, test_after: Option<NaiveDate>) -> Split {
    let [low, high, ..] = *blake3::hash(advisory.id.as_bytes()).as_bytes();
    match (u16::from_le_bytes([low, high]) % 10, test_after) {
        (_, Some(date)) if advisory.published.is_some_and(|published| published > date) => Split::Test,
        (0 | 1, None) => Split::Test,
        (2, _) => Split::Validation,
        _ => Split::Train,
    }
}

/// Returns a real product whose name is easily confused with `product`.
pub(crate) fn find_lookalike(product: &str) -> Option<&'static str> {
    LOOKALIKES.get(product).copied()
}
