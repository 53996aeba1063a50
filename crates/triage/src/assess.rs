//! The `assess` tool. It returns scenario data and never an applicability verdict.

use std::fmt::Write;

use crate::action_error::TriageActionError;
use crate::asset::parse_asset_numbers;
use crate::bit_set::IndexBitSet;
use crate::briefing::{write_asset_details, write_assets, write_report, write_reports, write_runbook};
use crate::case::TriageCase;
use crate::id_resolution::build_unknown_asset_error;
use crate::words::split_words;

const MAX_QUERY_BYTES: usize = 2000;
const PAGE_SIZE: usize = 12;

const CVSS_FORMULA: &str = "\
CVSS 3.1 base score. AV: N 0.85, A 0.62, L 0.55, P 0.2. AC: L 0.77, H 0.44. UI: N 0.85, R 0.62.
PR: N 0.85, L 0.62, H 0.27; with S:C, L 0.68, H 0.5. C, I and A: H 0.56, L 0.22, N 0.
E = 8.22*AV*AC*PR*UI. B = 1-(1-C)*(1-I)*(1-A).
S:U: score = 6.42*B + E. S:C: score = 1.08*(7.52*(B-0.029) - 3.25*(B-0.02)^15 + E).
Round up to one decimal, at most 10. If B is 0, the score is 0.
";

/// Returns the reports, assets and topics that `query` names, with at most `PAGE_SIZE` reports and as many assets.
pub(crate) fn execute_query(case: &TriageCase, query: &str) -> Result<String, TriageActionError> {
    if query.len() > MAX_QUERY_BYTES {
        return Err(TriageActionError::QueryTooLong { max_bytes: MAX_QUERY_BYTES });
    }
    let resolve_number = |number| {
        case.find_asset_index(number)
            .ok_or_else(|| build_unknown_asset_error(case, &format!("AST-{number:03}")))
    };
    let mut assets: IndexBitSet = parse_asset_numbers(query).map(resolve_number).collect::<Result<_, _>>()?;
    let mut reports: IndexBitSet =
        split_words(query).filter_map(|word| case.find_report_index(word)).collect();
    // Product names are search terms only if `query` has no asset id.
    if assets.is_empty() {
        let matches_query = |name: &str| {
            split_words(name)
                .any(|part| part.len() > 1 && split_words(query).any(|word| word.eq_ignore_ascii_case(part)))
        };
        assets = IndexBitSet::from_predicate(&case.assets, |asset| {
            matches_query(&asset.name)
                || asset.installed.iter().any(|software| matches_query(&software.product))
        });
        if reports.is_empty() {
            reports = IndexBitSet::from_predicate(&case.reports, |report| {
                report.advisory.affected.iter().any(|entry| matches_query(&entry.product))
            });
        }
    }

    let mut text = String::with_capacity(256);
    for report in reports.select_items(&case.reports).take(PAGE_SIZE) {
        write_report(case, report, &mut text);
        text.push('\n');
    }
    for asset in assets.select_items(&case.assets).take(PAGE_SIZE) {
        write_asset_details(asset, &mut text);
        text.push('\n');
    }
    let omitted_ids =
        reports.select_items(&case.reports).skip(PAGE_SIZE).map(|report| report.advisory.id.clone());
    for (index, id) in omitted_ids
        .chain(assets.select_items(&case.assets).skip(PAGE_SIZE).map(|asset| asset.id()))
        .enumerate()
    {
        let _ = write!(text, "{} {id}", if index == 0 { "Ask again for:" } else { "" });
    }

    let has_topic = |names: &[&str]| {
        split_words(query).any(|word| names.iter().any(|name| name.eq_ignore_ascii_case(word)))
    };
    if text.is_empty() {
        if has_topic(&["reports"]) {
            write_reports(case, &mut text);
        }
        if has_topic(&["assets", "asset", "inventory"]) {
            write_assets(case, &mut text);
        }
    } else if !text.ends_with('\n') {
        text.push('\n');
    }
    if has_topic(&["runbook", "remediation"]) {
        write_runbook(case, &mut text);
    }
    if has_topic(&["cvss"]) {
        text.push_str(CVSS_FORMULA);
    }
    if text.is_empty() {
        text.push_str("Nothing matches. Ask for ids, a product name, cvss, runbook, reports or assets.");
    }
    text.truncate(text.trim_end().len());
    Ok(text)
}
