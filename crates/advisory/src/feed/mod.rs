//! Reading advisory feeds and merging their records.

mod cve;
mod cve_products;
mod cve_versions;
mod document;
mod exploitation;
mod files;
mod merge;
mod nvd;
mod osv;
mod product;
mod record;

use std::path::Path;
use std::sync::mpsc;

use foldhash::HashSet;
use rayon::iter::{ParallelBridge, ParallelIterator};

use crate::error::LoadCause;
use crate::matching::{AssetQuery, NameIndex};
use crate::{
    AdvisoryFinding, CompactString, InputProblem, Inventory, InventoryAsset, LoadError, MergedAdvisory,
};
use files::FeedDocument;
pub(crate) use product::parse_operating_system;
pub(crate) use record::NullableList;
use record::{PackageFilter, ParsedRecords};

/// The approximate size of a batch of documents sent to the parser threads.
const BATCH_BYTES: usize = 128 << 10;
/// A larger document is parsed on the reading thread, so that only one is in memory at a time.
const LARGE_DOCUMENT_BYTES: usize = 8 << 20;

/// Merged advisories sorted by id and indexed by package name.
#[derive(Debug)]
pub struct AdvisoryDatabase {
    advisories: Vec<MergedAdvisory>,
    index: NameIndex,
    digest: String,
    problems: Vec<InputProblem>,
    record_count: usize,
    withdrawn_count: usize,
}

impl AdvisoryDatabase {
    /// Loads OSV, CVE JSON 5, NVD 2.0, KEV and EPSS from the files, directories and archives in `paths`.
    ///
    /// An invalid record becomes an [`InputProblem`]. A missing path, a corrupt or oversized archive, or input
    /// with no usable record is an error.
    pub fn load(paths: &[impl AsRef<Path>]) -> Result<Self, LoadError> {
        Self::load_filtered(paths, &PackageFilter::All)
    }

    /// Like [`AdvisoryDatabase::load`], but keeps only the entries that name software in `inventory`, which takes
    /// less time and memory.
    pub fn load_for_inventory(paths: &[impl AsRef<Path>], inventory: &Inventory) -> Result<Self, LoadError> {
        let keys: HashSet<CompactString> =
            inventory.assets.iter().flat_map(|asset| AssetQuery::new(asset).into_index_keys()).collect();
        Self::load_filtered(paths, &PackageFilter::Only(keys))
    }

    fn load_filtered(paths: &[impl AsRef<Path>], package_filter: &PackageFilter) -> Result<Self, LoadError> {
        let mut combined = ParsedRecords::default();
        for path in paths {
            combined = combined.merge(parse_path(path.as_ref(), package_filter)?);
        }
        let ParsedRecords { records, scores, mut problems, mut hashes } = combined;
        problems.sort();
        if let Some(problem) = problems.first().filter(|_| records.is_empty() && scores.is_empty()) {
            return Err(LoadError::new(
                Path::new(&problem.location),
                LoadCause::NoUsableRecords(problem.clone()),
            ));
        }
        hashes.sort_unstable();
        hashes.dedup();
        let digest = blake3::hash(hashes.as_flattened()).to_hex().to_string();
        let record_count = records.len();
        let withdrawn_count = records.iter().filter(|record| record.withdrawn).count();
        let mut advisories = merge::merge_records(records, &scores);
        if matches!(package_filter, PackageFilter::Only(_)) {
            advisories.retain(|advisory| !advisory.affected.is_empty());
        }
        Ok(Self {
            index: NameIndex::new(&advisories),
            advisories,
            digest,
            problems,
            record_count,
            withdrawn_count,
        })
    }

    pub fn as_slice(&self) -> &[MergedAdvisory] {
        &self.advisories
    }

    /// Returns the advisory whose primary id is `id`.
    pub fn get(&self, id: &str) -> Option<&MergedAdvisory> {
        self.advisories.get(self.advisories.binary_search_by(|advisory| advisory.id.as_str().cmp(id)).ok()?)
    }

    /// Returns one finding, of any verdict, for each advisory that names the software of `asset`, sorted by
    /// advisory id.
    pub fn match_asset<'a>(&'a self, asset: &'a InventoryAsset) -> Vec<AdvisoryFinding<'a>> {
        self.index.match_asset(&self.advisories, asset)
    }

    /// Returns the hexadecimal BLAKE3 digest of the unpacked documents. It does not depend on paths, their
    /// order or their container format.
    pub fn digest(&self) -> &str {
        &self.digest
    }

    pub fn problems(&self) -> &[InputProblem] {
        &self.problems
    }

    /// Returns the number of source records read, before merging.
    pub fn record_count(&self) -> usize {
        self.record_count
    }

    /// Returns the number of source records dropped as withdrawn or rejected.
    pub fn withdrawn_count(&self) -> usize {
        self.withdrawn_count
    }
}

/// Unpacks `path` on the calling thread and parses its documents on a thread pool.
fn parse_path(path: &Path, package_filter: &PackageFilter) -> Result<ParsedRecords, LoadError> {
    // A local pool leaves no threads running, so a trainer can fork afterwards.
    let thread_count = std::thread::available_parallelism().map_or(1, |count| count.get().min(8));
    let pool = rayon::ThreadPoolBuilder::new().num_threads(thread_count).build();
    let pool = pool.map_err(|cause| LoadError::new(path, cause))?;
    let (sender, batches) = mpsc::sync_channel::<Vec<FeedDocument>>(thread_count);
    let (mut from_pool, mut from_large_documents) = (ParsedRecords::default(), ParsedRecords::default());
    pool.in_place_scope(|scope| {
        scope.spawn(|_| {
            let parse_batch = |mut parsed, batch: Vec<FeedDocument>| {
                batch
                    .iter()
                    .for_each(|document| document::parse_document(document, package_filter, &mut parsed));
                parsed
            };
            from_pool = batches
                .into_iter()
                .par_bridge()
                .fold(ParsedRecords::default, parse_batch)
                .reduce(ParsedRecords::default, ParsedRecords::merge);
        });
        let (sender, mut batch, mut batch_bytes) = (sender, Vec::new(), 0);
        let walk_result = files::read_documents(path, &mut |document: FeedDocument| {
            if document.len() > LARGE_DOCUMENT_BYTES {
                return document::parse_document(&document, package_filter, &mut from_large_documents);
            }
            batch_bytes += document.len();
            batch.push(document);
            if batch_bytes >= BATCH_BYTES {
                batch_bytes = 0;
                sender.send(std::mem::take(&mut batch)).ok();
            }
        });
        sender.send(batch).ok();
        walk_result
    })?;
    let parsed = from_pool.merge(from_large_documents);
    if parsed.hashes.is_empty() && parsed.problems.is_empty() {
        return Err(LoadError::new(path, LoadCause::NoFeedFiles));
    }
    Ok(parsed)
}
