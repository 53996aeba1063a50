//! Generates a case from a seed.

use std::sync::Arc;

use appsec_gym_core::{EnvironmentError, Error, Rng, ScenarioConfig, Split};
use chrono::NaiveDate;
use rand::RngExt;
use rand::seq::SliceRandom;

use super::difficulty::DifficultyProfile;
use super::inventory::InventoryGenerator;
use super::runbook::generate_runbook;
use super::synthetic::generate_advisory;
use crate::advisory::TriageAdvisory;
use crate::case::{TriageCase, VulnerabilityReport};
use crate::library::AdvisoryLibrary;
use crate::runbook::{Runbook, add_days};
use crate::user_data::CaseSource;

const MAX_ATTEMPTS: usize = 50;

#[derive(Debug, thiserror::Error)]
enum CaseGenerationError {
    #[error("the data has no usable advisory in the `{0}` split")]
    EmptySplit(Split),
    #[error(
        "the data yields no scenario of difficulty {difficulty} in the `{split}` split after {MAX_ATTEMPTS} attempts"
    )]
    AttemptsExhausted { split: Split, difficulty: u8 },
}

/// Generates the case for `config` from `source`. `user_runbook`, if set, replaces the generated runbook.
pub(crate) fn generate_case(
    config: &ScenarioConfig,
    source: &CaseSource,
    user_runbook: Option<&Runbook>,
) -> Result<TriageCase, Error> {
    let (split, difficulty) = (config.options.split, config.options.difficulty);
    let library = match source {
        CaseSource::Catalogue => Some(AdvisoryLibrary::load_catalogue()?),
        CaseSource::Feeds(feeds) => Some(&feeds.library),
        CaseSource::Inventory(_) => None,
    };
    if library.is_some_and(|library| library.get_pool(split).is_empty())
        || matches!(source, CaseSource::Inventory(inventory) if !inventory.has_split(split))
    {
        return Err(Error::rejected(CaseGenerationError::EmptySplit(split)));
    }
    let profile = &DifficultyProfile::from_difficulty(difficulty);
    let rng = &mut config.create_rng("case");
    let mut try_generate = || {
        let today = add_days(NaiveDate::from_ymd_opt(2026, 4, 1)?, rng.random_range(0..365));
        let (report_count, asset_count) =
            (rng.random_range(profile.report_count.clone()), rng.random_range(profile.asset_count.clone()));
        let (mut reports, mut assets) = if let CaseSource::Inventory(inventory) = source {
            let (advisories, assets) = inventory.sample_subset(split, report_count, asset_count, rng)?;
            (advisories.into_iter().map(|advisory| create_report(advisory, profile, rng)).collect(), assets)
        } else {
            let reports = sample_reports(profile, library?, split, report_count, today, rng)?;
            let assets =
                InventoryGenerator { profile, split, reports: &reports, rng }.generate_assets(asset_count)?;
            (reports, assets)
        };
        if let CaseSource::Feeds(feeds) = source {
            assets.retain(|asset| feeds.is_consistent(asset, &reports));
        }
        // Shuffle before assigning ids, so that neither index nor id reveals how a row was generated.
        reports.shuffle(rng);
        assets.shuffle(rng);
        for (number, asset) in (1..).zip(&mut assets) {
            asset.number = number;
        }

        let latest_date =
            reports.iter().filter_map(|report| report.advisory.published).fold(today, NaiveDate::max);
        let mut case = TriageCase::new(latest_date, reports, assets);
        if profile.is_minimal() {
            return (case.assets.len() == asset_count || library.is_none()).then_some(case);
        }
        case.runbook = Some(user_runbook.cloned().or_else(|| generate_runbook(&case, profile, rng))?);
        (!case.affected_assets().is_empty()).then_some(case)
    };
    (0..MAX_ATTEMPTS).find_map(|_| try_generate()).ok_or_else(|| {
        EnvironmentError::new(CaseGenerationError::AttemptsExhausted { split, difficulty }).into()
    })
}

fn sample_reports(
    profile: &DifficultyProfile,
    library: &AdvisoryLibrary,
    split: Split,
    report_count: usize,
    today: NaiveDate,
    rng: &mut Rng,
) -> Option<Vec<VulnerabilityReport>> {
    let pool = library.get_pool(split);
    let mut reports: Vec<VulnerabilityReport> = Vec::with_capacity(report_count);
    let mut index = rng.random_range(0..pool.len());
    for attempt in 0..report_count * MAX_ATTEMPTS {
        let advisory = if library.includes_synthetic && rng.random() {
            Arc::new(generate_advisory(profile, split, today, rng)?)
        } else {
            let get_product =
                |index| pool.get(index).map(|advisory: &Arc<TriageAdvisory>| advisory.main_product());
            let selects_next = get_product(index) == get_product(index + 1) && rng.random();
            index = if selects_next { index + 1 } else { rng.random_range(0..pool.len()) };
            Arc::clone(pool.get(index)?)
        };
        // Difficulty 0 has no `assess` tool to look up a feature, and prefers advisories with a single range.
        let is_short = attempt > MAX_ATTEMPTS / 2
            || matches!(advisory.affected.as_slice(), [only] if only.ranges.len() == 1);
        if (!profile.is_minimal() || is_short && advisory.feature.is_none())
            && is_compatible(&advisory, &reports)
        {
            reports.push(create_report(advisory, profile, rng));
        }
        if reports.len() == report_count {
            break;
        }
    }
    (!reports.is_empty()).then_some(reports)
}

/// Returns whether `candidate` can be added to `reports`: its id must be new, and two advisories on one product
/// must have the same build and version scheme.
fn is_compatible(candidate: &TriageAdvisory, reports: &[VulnerabilityReport]) -> bool {
    let Some(main_entry) = candidate.affected.first() else { return false };
    reports.iter().all(|VulnerabilityReport { advisory: existing, .. }| {
        let mut same_product = existing
            .affected
            .iter()
            .take(1)
            .filter(|entry| entry.upstream_name() == main_entry.upstream_name());
        existing.id != candidate.id
            && same_product
                .all(|entry| entry.product == main_entry.product && entry.scheme == main_entry.scheme)
    })
}

fn create_report(
    advisory: Arc<TriageAdvisory>,
    profile: &DifficultyProfile,
    rng: &mut Rng,
) -> VulnerabilityReport {
    let has_formula = advisory.rating.as_ref().is_some_and(|rating| rating.metrics.is_some());
    VulnerabilityReport {
        score_withheld: has_formula && !profile.is_minimal() && rng.random_ratio(1, 4),
        advisory,
    }
}
