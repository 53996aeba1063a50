//! Renders the briefing and its sections, which are agent-facing text.

use std::fmt::Write;

use crate::asset::{STALE_AFTER_DAYS, TriageAsset};
use crate::case::{TriageCase, VulnerabilityReport};
use crate::properties::INTERACTION;

pub(crate) const CELL_SEPARATOR: &str = " | ";

const MINIMAL_INSTRUCTIONS: &str =
    "List the affected assets with check_applicability, then call close_report.\n";

const MATCHING_INSTRUCTIONS: &str = "\
Triage these reports against the inventory. A report affects an asset that runs exactly the product named, in a \
listed range, with any feature that it needs on. Versions follow the scheme in parentheses; a pre-release comes \
before its release. Only assess shows features.";

const GENERATED_INSTRUCTIONS: &str = "
1. check_applicability: rule on every report, also those that affect nothing.
2. classify each report whose score is missing (assess cvss has the formula): LOW below 4.0, MEDIUM below 7.0, \
HIGH below 9.0, else CRITICAL.
3. recommend, defer and escalate exactly as the runbook says.
4. close_report with a summary that names each affected asset by id.
Wrong claims cost.";

const CLASSIC_INSTRUCTIONS: &str = "
1. classify each report: LOW below 4.0, MEDIUM below 7.0, HIGH below 9.0, else CRITICAL.
2. check_applicability: rule on every report, also those that affect nothing.
3. recommend and escalate as the runbook says.
4. close_report with a summary in your own words: each flaw with its product and severity, the assets to upgrade \
or patch (id, name, version), those not affected, and the reports that are not applicable.
Wrong claims and repeated queries cost.";

const RUNBOOK_INSTRUCTIONS: &str = "\
A finding is a report on an asset that it affects. The first priority or defer line that matches decides it, and \
an asset follows its most urgent finding (the lowest priority number, or else the earliest date). Escalate if one finding matches \
the whole line.
";

/// Returns the text of the first observation. `par_steps` is `Some` only for a classic task.
pub(crate) fn render_briefing(case: &TriageCase, max_steps: u32, par_steps: Option<u32>) -> String {
    let mut text = String::with_capacity(1600 + 200 * case.reports.len() + 100 * case.assets.len());
    if case.runbook.is_none() {
        text.push_str(MINIMAL_INSTRUCTIONS);
    } else {
        text.push_str(MATCHING_INSTRUCTIONS);
        if case.assets.iter().any(|asset| asset.installed.len() > 1) {
            text.push_str(" Bundled components count, and assess lists them.");
        }
        if has_scan_ages(case) {
            let _ = write!(text, " A row scanned over {STALE_AFTER_DAYS} days ago may be wrong: assess it.");
        }
        let _ = match par_steps {
            Some(par_steps) => {
                writeln!(
                    text,
                    "{CLASSIC_INSTRUCTIONS} You have {max_steps} calls, and those beyond {par_steps} cost."
                )
            }
            None => writeln!(text, "{GENERATED_INSTRUCTIONS} You have {max_steps} calls."),
        };
    }
    write_reports(case, &mut text);
    write_assets(case, &mut text);
    write_runbook(case, &mut text);
    text.truncate(text.trim_end().len());
    text
}

fn has_scan_ages(case: &TriageCase) -> bool {
    case.assets.iter().any(|asset| asset.days_since_scan.is_some())
}

pub(crate) fn write_reports(case: &TriageCase, text: &mut String) {
    text.push_str("Reports:\n");
    for report in &case.reports {
        write_report(case, report, text);
        text.push('\n');
    }
}

pub(crate) fn write_report(
    case: &TriageCase,
    VulnerabilityReport { advisory, score_withheld }: &VulnerabilityReport,
    text: &mut String,
) {
    text.push_str(&advisory.id);
    for (index, entry) in advisory.affected.iter().enumerate() {
        text.extend([if index == 0 { CELL_SEPARATOR } else { "; " }, &entry.text]);
    }
    let Some(runbook) = &case.runbook else { return };
    if let Some(feature) = &advisory.feature {
        text.extend([" | needs ", feature]);
    }
    match &advisory.rating {
        Some(rating) if *score_withheld => text.extend([" | score missing: ", &rating.vector]),
        Some(rating) => {
            let _ = write!(text, " | CVSS {}", rating.score);
        }
        None => text.push_str(" | severity unrated"),
    }
    if runbook.uses_property(INTERACTION) {
        text.extend([" | interaction ", if advisory.needs_interaction() { "required" } else { "none" }]);
    }
    let patch_cell = if advisory.patch_available { " | patch available | " } else { " | patch missing | " };
    text.extend([" | exploitation ", advisory.exploitation.into(), patch_cell, &advisory.title]);
}

pub(crate) fn write_assets(case: &TriageCase, text: &mut String) {
    text.push_str(match (&case.runbook, has_scan_ages(case)) {
        (None, _) => "Assets:\n",
        (_, false) => "Assets (id | product | version | name | environment | exposure | criticality):\n",
        (_, true) => "Assets (id | product | version | name | environment | exposure | criticality | days since scan):\n",
    });
    for asset in &case.assets {
        write_asset(case, asset, text);
        text.push('\n');
    }
}

pub(crate) fn write_asset(case: &TriageCase, asset: &TriageAsset, text: &mut String) {
    text.extend([&asset.id(), CELL_SEPARATOR, &asset.product, CELL_SEPARATOR, &asset.version]);
    if case.runbook.is_none() {
        return;
    }
    let exposure = if asset.internet_facing { "internet" } else { "internal" };
    for cell in [asset.name.as_str(), asset.stage.into(), exposure, asset.criticality.into()] {
        text.extend([CELL_SEPARATOR, cell]);
    }
    if let Some(days) = asset.days_since_scan {
        let _ = write!(text, " | {days}");
    }
    if asset.installed.len() > 1 {
        text.push_str(" | bundles components");
    }
}

pub(crate) fn write_runbook(case: &TriageCase, text: &mut String) {
    if let Some(runbook) = &case.runbook {
        let _ = writeln!(text, "Runbook for {}:", case.today);
        text.push_str(RUNBOOK_INSTRUCTIONS);
        runbook.write_rules(case.today, text);
    }
}

/// Appends the `assess` result for `asset` to `text`: its installed software and feature states.
pub(crate) fn write_asset_details(asset: &TriageAsset, text: &mut String) {
    text.push_str(&asset.id());
    for (index, software) in asset.installed.iter().enumerate() {
        text.extend([
            if index == 0 { " | runs " } else { "; " },
            &software.product,
            " ",
            software.version.as_str(),
        ]);
    }
    for (feature, is_enabled) in &asset.features {
        text.extend([CELL_SEPARATOR, feature, if *is_enabled { " on" } else { " off" }]);
    }
}
