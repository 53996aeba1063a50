//! Merges the records that describe the same vulnerability.

use foldhash::{HashMap, HashSet};
use itertools::Itertools;

use super::record::{DatedEpss, FeedFormat, SourceRecord, select_preferred_cvss};
use crate::advisory::is_cve;
use crate::{CompactString, KevListing, MergedAdvisory, SsvcExploitation};

/// Merges `records` and attaches `scores`. The result is sorted by id and does not depend on the input order.
pub(super) fn merge_records(mut records: Vec<SourceRecord>, scores: &[DatedEpss]) -> Vec<MergedAdvisory> {
    records.sort_unstable_by(|left, right| {
        (&left.advisory.id, left.format, &right.revision, right.withdrawn)
            .cmp(&(&right.advisory.id, right.format, &left.revision, left.withdrawn))
            .then_with(|| format!("{:?}", left.advisory).cmp(&format!("{:?}", right.advisory)))
    });
    remove_superseded_records(&mut records);

    let groups = assign_groups(&records);
    let mut order: Vec<_> = records
        .iter()
        .zip(groups)
        .enumerate()
        .map(|(index, (record, group))| (group, record.format, index))
        .collect();
    order.sort_unstable();
    let mut advisories = Vec::new();
    for group in order.chunk_by(|(left_group, ..), (right_group, ..)| left_group == right_group) {
        let members = group
            .iter()
            .filter_map(|(.., index)| Some(std::mem::take(&mut records.get_mut(*index)?.advisory)));
        advisories.extend(merge_group(members));
    }
    drop(records);
    advisories.sort_unstable_by(|left, right| left.id.cmp(&right.id));
    propagate_cve_data(&mut advisories, scores);
    advisories
}

/// Removes older revisions, withdrawn records, and every record that has the id of a rejected CVE.
fn remove_superseded_records(records: &mut Vec<SourceRecord>) {
    for same_id in records.chunk_by_mut(|left, right| left.advisory.id == right.advisory.id) {
        let mut is_rejected = false;
        for copies in same_id.chunk_by_mut(|left, right| left.format == right.format) {
            let Some((newest, older)) = copies.split_first_mut() else { continue };
            is_rejected |= newest.withdrawn && newest.format != FeedFormat::Osv;
            for copy in older {
                let is_older = copy.revision < newest.revision;
                // Distributions each publish their own OSV record under the CVE's id.
                if is_older
                    && copy.format == FeedFormat::Osv
                    && is_cve(&copy.advisory.id)
                    && !newest.withdrawn
                {
                    let covered: HashSet<_> =
                        newest.advisory.affected.iter().map(|entry| entry.package.ecosystem).collect();
                    copy.advisory.affected.retain(|entry| !covered.contains(&entry.package.ecosystem));
                } else {
                    copy.withdrawn |= is_older || newest.withdrawn;
                }
            }
        }
        same_id.iter_mut().for_each(|record| record.withdrawn |= is_rejected);
    }
    records.retain(|record| !record.withdrawn);
}

/// A union-find over ids in which no set has two CVEs: a record that covers both does not make them one
/// vulnerability.
#[derive(Default)]
struct AliasSets<'a> {
    node_indices: HashMap<&'a str, usize>,
    nodes: Vec<SetNode>,
}

struct SetNode {
    parent: usize,
    /// Whether the set contains a CVE id. Only valid for a root.
    has_cve: bool,
}

impl<'a> AliasSets<'a> {
    fn find_root(&mut self, id: &'a str) -> usize {
        let start = *self.node_indices.entry(id).or_insert_with(|| {
            self.nodes.push(SetNode { parent: self.nodes.len(), has_cve: is_cve(id) });
            self.nodes.len() - 1
        });
        let mut index = start;
        while self.get_parent(index) != index {
            let grandparent = self.get_parent(self.get_parent(index));
            self.nodes.get_mut(index).into_iter().for_each(|node| node.parent = grandparent);
            index = grandparent;
        }
        index
    }

    fn get_parent(&self, index: usize) -> usize {
        self.nodes.get(index).map_or(index, |node| node.parent)
    }

    fn union_sets(&mut self, left: &'a str, right: &'a str) {
        let roots = [self.find_root(left), self.find_root(right)];
        if let Ok([left, right]) = self.nodes.get_disjoint_mut(roots)
            && !(left.has_cve && right.has_cve)
        {
            left.has_cve |= right.has_cve;
            right.parent = left.parent;
        }
    }
}

/// Returns the CVE id of `record` if it has exactly one.
fn get_single_cve(record: &MergedAdvisory) -> Option<&CompactString> {
    let aliases = record.aliases.iter().filter(|alias| is_cve(alias));
    if is_cve(&record.id) { Some(&record.id) } else { aliases.dedup().exactly_one().ok() }
}

/// Returns a group number for each of `records`. Records that are linked by aliases share a number.
fn assign_groups(records: &[SourceRecord]) -> Vec<usize> {
    let mut sets = AliasSets::default();
    let iterate_advisories = || records.iter().map(|record| &record.advisory);
    for record in iterate_advisories() {
        get_single_cve(record).into_iter().for_each(|cve| sets.union_sets(cve, &record.id));
    }
    for record in iterate_advisories() {
        record.aliases.iter().filter(|id| !is_cve(id)).for_each(|alias| sets.union_sets(&record.id, alias));
    }
    iterate_advisories().map(|record| sets.find_root(&record.id)).collect()
}

fn merge_group(mut members: impl Iterator<Item = MergedAdvisory>) -> Option<MergedAdvisory> {
    let mut merged = members.next()?;
    let mut cve = get_single_cve(&merged).cloned();
    let mut is_single_record = true;
    for mut other in members {
        is_single_record = false;
        cve = cve.or_else(|| get_single_cve(&other).cloned());
        if merged.summary.is_empty() {
            merged.summary = other.summary;
        }
        merged.published = merged.published.into_iter().chain(other.published).min();
        merged.modified = merged.modified.max(other.modified);
        merged.cvss = select_preferred_cvss(merged.cvss, other.cvss);
        merged.kev = merge_kev_listings(merged.kev, other.kev);
        merged.exploitation = merged.exploitation.max(other.exploitation);
        merged.automatable = merged.automatable.max(other.automatable);
        merged.aliases.push(other.id);
        merged.aliases.append(&mut other.aliases);
        merged.cves.append(&mut other.cves);
        merged.cwes.append(&mut other.cwes);
        merged.affected.append(&mut other.affected);
    }
    if !is_single_record {
        let mut seen = HashSet::default();
        let mut is_first = merged.affected.iter().map(|entry| seen.insert(entry)).collect_vec().into_iter();
        merged.affected.retain(|_| is_first.next().unwrap_or(true));
        merged.affected.shrink_to_fit();
    }
    if let Some(cve) = cve {
        merged.aliases.push(std::mem::replace(&mut merged.id, cve));
    }
    let ids = merged.aliases.iter().chain([&merged.id]);
    merged.cves.extend(ids.filter(|id| is_cve(id)).cloned());
    merged.aliases.retain(|alias| *alias != merged.id);
    sort_and_dedup(&mut merged.aliases);
    sort_and_dedup(&mut merged.cves);
    sort_and_dedup(&mut merged.cwes);
    Some(merged)
}

fn sort_and_dedup<T: Ord>(items: &mut Vec<T>) {
    items.sort_unstable();
    items.dedup();
    items.shrink_to_fit();
}

fn merge_kev_listings(first: Option<KevListing>, second: Option<KevListing>) -> Option<KevListing> {
    first.into_iter().chain(second).reduce(|first, second| KevListing {
        added: first.added.into_iter().chain(second.added).min(),
        due: first.due.into_iter().chain(second.due).min(),
        ransomware: first.ransomware || second.ransomware,
    })
}

/// Sets each advisory's newest EPSS score, and the most severe KEV, exploitation and fallback CVSS data among
/// the CVEs that it covers.
fn propagate_cve_data(advisories: &mut [MergedAdvisory], scores: &[DatedEpss]) {
    let mut newest: HashMap<&str, &DatedEpss> = HashMap::default();
    for score in scores {
        let to_sort_key = |dated: &DatedEpss| (dated.date, dated.epss.score, dated.epss.percentile);
        let best = newest.entry(&score.cve).or_insert(score);
        if to_sort_key(score) > to_sort_key(best) {
            *best = score;
        }
    }
    let inherited_data: Vec<_> = advisories
        .iter()
        .map(|advisory| {
            let others = advisory.cves.iter().filter(|cve| **cve != advisory.id);
            let others = others.filter_map(|cve| {
                advisories.get(advisories.binary_search_by(|other| other.id.cmp(cve)).ok()?)
            });
            let covered = others.chain([advisory]);
            let cvss = covered.clone().filter_map(|other| other.cvss).max_by_key(|cvss| cvss.score());
            let exploitation = covered.clone().map(|other| other.exploitation).max().unwrap_or_default();
            (covered.map(|other| other.kev).fold(None, merge_kev_listings), exploitation, cvss)
        })
        .collect();
    for (advisory, (kev, exploitation, cvss)) in advisories.iter_mut().zip(inherited_data) {
        advisory.kev = kev;
        advisory.exploitation = if kev.is_some() { SsvcExploitation::Active } else { exploitation };
        advisory.cvss = advisory.cvss.or(cvss);
        let scores = advisory.cves.iter().filter_map(|cve| newest.get(cve.as_str()));
        advisory.epss =
            scores.map(|dated| dated.epss).max_by(|left, right| left.score.total_cmp(&right.score));
    }
}
