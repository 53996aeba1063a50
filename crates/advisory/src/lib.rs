//! Versions, CVSS, advisory feeds, inventories and matching.
//!
//! [`AdvisoryDatabase::load`] reads and merges feeds, [`Inventory::load`] reads assets, and
//! [`AdvisoryDatabase::match_asset`] returns the verdict of each advisory that names an asset's software.

mod advisory;
mod cpe;
mod csv_table;
mod cvss;
mod date;
mod error;
mod feed;
mod input;
mod inventory;
mod matching;
mod package;
mod range;
mod report;
mod ssvc;
mod verdict;
mod version;

pub use advisory::{AffectedPackage, EpssScore, KevListing, MergedAdvisory, RangeStatement, VersionStatus};
pub use cvss::{CvssError, CvssScore, CvssSeverity, CvssVector, CvssVersion};
pub use date::{CalendarDate, DateError};
pub use error::{AssetError, LoadError};
pub use feed::AdvisoryDatabase;
pub use input::{InputProblem, limits};
pub use inventory::{Inventory, InventoryAsset, SourcePackage};
pub use matching::AdvisoryFinding;
pub use package::{Ecosystem, Package};
pub use range::VersionRange;
pub use report::{FindingsReport, FindingsSummary};
pub use ssvc::{SsvcCriticality, SsvcExploitation, SsvcExposure, SsvcLabelError, SsvcPriority};
pub use verdict::{MatchVerdict, VerdictBasis};
pub use version::{Version, VersionError, VersionScheme};

/// A string that stores up to 24 bytes inline, which fits most ids, names and versions.
pub use compact_str::CompactString;
