//! Parses the built-in tables in `data/`, whose columns are separated by `|`.

use appsec_gym_advisory::CvssVector;
use itertools::Itertools;

use crate::advisory::{AffectedProduct, TriageAdvisory};
use crate::rating::CvssRating;

#[derive(Debug, thiserror::Error)]
#[error("built-in advisory row `{row}` is malformed")]
pub(crate) struct AdvisoryRowError {
    row: String,
}

/// Returns the lines of `table` that are neither empty nor comments.
pub(crate) fn iter_rows(table: &str) -> impl Iterator<Item = &str> {
    table.lines().filter(|line| !line.is_empty() && !line.starts_with('#'))
}

/// Parses a `table` that has the columns of `catalogue.txt`.
pub(crate) fn parse_advisory_table(table: &str) -> Result<Vec<TriageAdvisory>, AdvisoryRowError> {
    iter_rows(table)
        .map(|row| parse_advisory_row(row).ok_or_else(|| AdvisoryRowError { row: row.to_owned() }))
        .collect()
}

fn parse_advisory_row(row: &str) -> Option<TriageAdvisory> {
    let (id, published, vector, cwe, exploitation, title, affected, feature) =
        row.split('|').collect_tuple()?;
    Some(TriageAdvisory {
        id: id.into(),
        title: title.to_owned(),
        cwe: Some(cwe.strip_prefix("CWE-")?.parse().ok()?),
        published: Some(published.parse().ok()?),
        rating: Some(CvssRating::new(&CvssVector::parse(&format!("CVSS:3.1/{vector}")).ok()?)),
        exploitation: exploitation.parse().ok()?,
        patch_available: affected.contains(['<', '=']),
        affected: AffectedProduct::parse(affected)?,
        feature: (!feature.is_empty()).then(|| feature.into()),
    })
}
