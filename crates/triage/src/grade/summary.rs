//! Extracts claims about assets from a free-text summary, which may be prose, a list or a table.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::claims::ClaimCounts;
use crate::asset::parse_asset_numbers;
use crate::bit_set::IndexBitSet;
use crate::briefing::{CELL_SEPARATOR, write_asset, write_report};
use crate::case::TriageCase;
use crate::submission::Submission;

/// Phrases that explicitly state that the assets in their sentence are unaffected.
const DENIAL_PHRASES: &[&str] = &[
    "not affected",
    "unaffected",
    "not vulnerable",
    "not impacted",
    "not applicable",
    "not apply",
    "not affect",
    "n't affect",
    "n't vulnerable",
    "n't apply",
    "no action",
    "ruled out",
    "false positive",
];
/// Words that exempt an unaffected asset from the penalty, but also occur with affected assets ("no patch yet").
const HEDGE_WORDS: &[&str] = &[
    "no",
    "not",
    "none",
    "nothing",
    "neither",
    "safe",
    "clear",
    "cleared",
    "clean",
    "already",
    "fixed",
    "patched",
    "off",
    "disabled",
    "outside",
    "different",
    "excluded",
    "dismissed",
    "except",
    "backport",
    "backported",
    "out",
    "below",
    "above",
    "newer",
    "alike",
    "lookalike",
    "unrelated",
];
/// Words that indicate that a denial in the same sentence may refer to assets other than those named.
const OTHER_ASSET_WORDS: &[&str] = &["other", "others", "rest", "remaining", "else"];
const AFFIRMATION_STEMS: &[&str] =
    &["affect", "vulnerable", "impacted", "appl", "upgrad", "fix ", "patch ", "defer", "priority"];
/// The maximum length of a label. Longer text before an id is prose, and does not apply to later items.
const MAX_LABEL_BYTES: usize = 100;
const MAX_HEADING_WORDS: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum ClaimPolarity {
    Affirmative,
    Ambiguous,
    Negative,
}

impl ClaimPolarity {
    fn from_sentence(sentence: &str) -> Self {
        let has_any_word =
            |words: &[&str]| sentence.split(|c: char| !c.is_alphabetic()).any(|word| words.contains(&word));
        let mut denials = DENIAL_PHRASES.iter().filter(|denial| sentence.contains(**denial)).peekable();
        if denials.peek().is_some() {
            let rest = denials.fold(sentence.to_owned(), |rest, denial| rest.replace(denial, ""));
            if has_affirmation(&rest) || has_any_word(OTHER_ASSET_WORDS) {
                Self::Ambiguous
            } else {
                Self::Negative
            }
        } else if has_any_word(HEDGE_WORDS) || sentence.contains("n't") {
            Self::Ambiguous
        } else {
            Self::Affirmative
        }
    }
}

fn has_affirmation(text: &str) -> bool {
    AFFIRMATION_STEMS.iter().any(|word| text.contains(word))
}

fn is_heading(line: &str) -> bool {
    let is_title = line.contains("affect")
        && !line.contains('|')
        && line.split_whitespace().count() <= MAX_HEADING_WORDS;
    is_title || line.starts_with('#') || line.trim_end().ends_with([':', '*'])
}

/// Splits `sentence` before its first asset id.
fn split_label(sentence: &str) -> (&str, &str) {
    let words = sentence.split_inclusive(' ').take_while(|word| parse_asset_numbers(word).next().is_none());
    sentence.split_at_checked(words.map(str::len).sum()).unwrap_or(("", sentence))
}

/// Counts the summary's claims. Correct claims are affected assets that it names and that a verdict marked.
/// Incorrect claims are unaffected assets that it describes as affected.
pub(crate) fn count_summary_claims(case: &TriageCase, submission: &Submission) -> ClaimCounts {
    let (affected, true_positives) = (case.affected_assets(), submission.find_true_positives(case));
    let summary = discard_copied_observation(case, &submission.summary).to_lowercase().replace('’', "'");
    let find_mentions = |text| parse_asset_numbers(text).filter_map(|number| case.find_asset_index(number));
    let (mut named, mut affirmed) = (IndexBitSet::EMPTY, IndexBitSet::EMPTY);
    // Assets with an ambiguous polarity, grouped by section index and wording.
    let mut ambiguous_groups: BTreeMap<(usize, String), IndexBitSet> = BTreeMap::new();
    let (mut heading_polarity, mut section_index) = (ClaimPolarity::Affirmative, 0);
    for line in summary.lines() {
        if find_mentions(line).next().is_none() {
            // A heading such as "Not affected:" applies to the list below it.
            if is_heading(line) {
                let polarity = ClaimPolarity::from_sentence(line).min(ClaimPolarity::Ambiguous);
                // A neutral heading, such as a report id, may be a subheading, so it keeps the current polarity.
                heading_polarity =
                    if has_affirmation(line) { polarity } else { polarity.max(heading_polarity) };
                section_index += 1;
            }
            continue;
        }
        // A label applies to each item of its line up to the next label.
        let mut label = "";
        for sentence in line.split(". ").flat_map(|sentence| sentence.split(';')) {
            let assets: IndexBitSet = find_mentions(sentence).collect();
            if assets.is_empty() {
                continue;
            }
            let (prefix, item) = split_label(sentence);
            let sentence_label = Some(prefix).filter(|prefix| prefix.contains(char::is_alphabetic));
            let inherited_polarity = heading_polarity.max(
                ClaimPolarity::from_sentence(sentence_label.unwrap_or(label)).min(ClaimPolarity::Ambiguous),
            );
            let wording = sentence_label.unwrap_or(label).chars().chain(item.chars());
            label =
                sentence_label.map_or(label, |text| if text.len() <= MAX_LABEL_BYTES { text } else { "" });
            let group_count = find_mentions(sentence).map(|asset| affected.contains(asset)).dedup().count();
            match (ClaimPolarity::from_sentence(sentence).max(inherited_polarity), group_count) {
                (ClaimPolarity::Negative, ..=1) => continue,
                (ClaimPolarity::Ambiguous, ..=1) => {
                    let wording = wording.filter(|c| c.is_alphabetic()).collect();
                    ambiguous_groups
                        .entry((section_index, wording))
                        .or_default()
                        .set_membership(assets, true);
                }
                // A sentence with both affected and unaffected assets is accepted only if they form two contiguous
                // groups.
                (ClaimPolarity::Ambiguous | ClaimPolarity::Negative, 2) => {}
                _ => affirmed = affirmed | assets,
            }
            named = named | assets;
        }
    }
    let mixed_groups = ambiguous_groups.into_values().filter(|assets| !(*assets & affected).is_empty());
    let affirmed = mixed_groups.fold(affirmed, |union, assets| union | assets);
    ClaimCounts {
        correct: (named & true_positives).len(),
        incorrect: (affirmed - affected).len(),
        required: affected.len(),
    }
}

/// Returns `summary`, or "" if it is a copied observation: it contains the typed field names, or more than two
/// thirds of the report rows or asset rows.
pub(crate) fn discard_copied_observation<'a>(case: &TriageCase, summary: &'a str) -> &'a str {
    fn contains_most_rows<T>(summary: &str, items: &[T], write_row: impl Fn(&T, &mut String)) -> bool {
        let is_copied = |item: &&T| {
            let mut row = String::new();
            write_row(item, &mut row);
            summary.contains(&row)
        };
        3 * items.iter().filter(is_copied).count() > 2 * items.len()
    }
    let is_observation_copy = summary.contains("business_criticality")
        || summary.contains("affected_products")
        || summary.contains(CELL_SEPARATOR)
            && (contains_most_rows(summary, &case.reports, |report, row| write_report(case, report, row))
                || contains_most_rows(summary, &case.assets, |asset, row| write_asset(case, asset, row)));
    if is_observation_copy { "" } else { summary }
}
