//! Errors from reading feeds and inventories.
//!
//! [`LoadError`] fails a whole load. The other errors are its causes, or become an [`InputProblem`].

use std::io;
use std::path::{Path, PathBuf};

use strum::VariantArray;

use crate::input::{EncodingError, SizeLimitError, sanitize_line};
use crate::{CompactString, Ecosystem, InputProblem, SsvcLabelError};

/// An input path that could not be loaded.
#[derive(Debug, thiserror::Error)]
#[error("cannot read `{}`: {cause}", path.display())]
pub struct LoadError {
    path: PathBuf,
    cause: LoadCause,
}

impl LoadError {
    pub(crate) fn new(path: &Path, cause: impl Into<LoadCause>) -> Self {
        Self { path: path.to_owned(), cause: cause.into() }
    }

    /// Returns `true` if the operating system failed, as with a full disk, and `false` if the input is
    /// missing, forbidden or malformed.
    pub fn is_system_failure(&self) -> bool {
        match &self.cause {
            LoadCause::Unpack(UnpackError::Io(error)) | LoadCause::Inventory(InventoryError::Io(error)) => {
                is_system_io_error(error)
            }
            LoadCause::DirectoryWalk(error) => error.io_error().is_some_and(is_system_io_error),
            LoadCause::ThreadPool(_) => true,
            _ => false,
        }
    }
}

fn is_system_io_error(error: &io::Error) -> bool {
    use io::ErrorKind::{
        InvalidFilename, InvalidInput, IsADirectory, NotADirectory, NotFound, PermissionDenied,
    };
    // Decompressors report malformed data as an `io::Error` without an OS error code.
    error.raw_os_error().is_some()
        && !matches!(
            error.kind(),
            NotFound | NotADirectory | IsADirectory | InvalidFilename | InvalidInput | PermissionDenied
        )
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum LoadCause {
    // `walkdir` repeats the path in the message of an I/O error.
    #[error("{}", .0.io_error().map_or_else(|| .0.to_string(), io::Error::to_string))]
    DirectoryWalk(#[from] walkdir::Error),
    #[error(transparent)]
    Unpack(#[from] UnpackError),
    #[error("{}", sanitize_line(&.0.to_string()))]
    Inventory(#[from] InventoryError),
    #[error(transparent)]
    ThreadPool(#[from] rayon::ThreadPoolBuildError),
    #[error("the path contains no .json, .yaml or .csv file")]
    NoFeedFiles,
    /// Every record was rejected. The field is the first problem.
    #[error("{}", .0.cause)]
    NoUsableRecords(InputProblem),
}

/// A file or archive member whose bytes could not be extracted.
#[derive(Debug, thiserror::Error)]
pub(crate) enum UnpackError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    SizeLimit(#[from] SizeLimitError),
    #[error("unpacked, it is {0}")]
    UnpackedSizeLimit(SizeLimitError),
    #[error("this packaging is not supported; unpack it to JSON, YAML or CSV files")]
    UnsupportedContainer,
    #[error("nested archives are not supported; unpack the outer one")]
    NestedArchive,
}

impl From<zip::result::ZipError> for UnpackError {
    fn from(error: zip::result::ZipError) -> Self {
        Self::Io(error.into())
    }
}

/// A feed document, record or row that could not be parsed.
#[derive(Debug, thiserror::Error)]
pub(crate) enum FeedError {
    #[error(transparent)]
    Encoding(#[from] EncodingError),
    #[error(transparent)]
    SizeLimit(#[from] SizeLimitError),
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error(transparent)]
    Yaml(#[from] serde_norway::Error),
    #[error("the file is empty")]
    EmptyFile,
    #[error("not JSON: it must start with `{{` or `[`")]
    NotJson,
    #[error("not OSV, CVE JSON 5, NVD 2.0, KEV or EPSS")]
    UnknownFormat,
    #[error("the file is an SBOM, not an advisory feed")]
    UnexpectedSbom,
    #[error("the file has a retired format; use NVD 2.0 or CVE JSON 5")]
    RetiredFormat,
    #[error("the file has a header but no rows")]
    NoRows,
    #[error("`{0}` is not an advisory id")]
    InvalidAdvisoryId(CompactString),
    #[error("`{0}` is not a CVE id")]
    InvalidCveId(CompactString),
    #[error("`{0}` is not a number from 0 to 1, such as 0.25")]
    InvalidProbability(CompactString),
    #[error("{cve_id} has no `containers`")]
    MissingContainers { cve_id: CompactString },
    #[error("versions of `{package_name}`: {cause}")]
    InvalidVersionList { package_name: CompactString, cause: serde_json::Error },
}

/// An inventory file from which no asset could be loaded.
#[derive(Debug, thiserror::Error)]
pub(crate) enum InventoryError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Encoding(#[from] EncodingError),
    #[error(transparent)]
    SizeLimit(#[from] SizeLimitError),
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error("the file is empty")]
    EmptyFile,
    #[error("the file is a workbook or a zip archive; save the assets as CSV")]
    ZipArchive,
    #[error("the file is XML; export the SBOM as CycloneDX or SPDX JSON")]
    XmlDocument,
    #[error("not JSON: the file must start with `{{`")]
    NotJson,
    #[error("the JSON document is neither CycloneDX (no `bomFormat`) nor SPDX 2 (no `spdxVersion`)")]
    UnknownSbomFormat,
    #[error("no header row names the columns `product` and `version`, or `purl`, or `cpe`")]
    MissingHeader,
    #[error("the header has more than one `{0}` column")]
    DuplicateColumn(String),
    #[error("row {line_number} has a quote that is never closed")]
    UnclosedQuote { line_number: usize },
    #[error("the file lists no usable asset ({0})")]
    NoUsableAssets(InputProblem),
    #[error("the file lists no assets")]
    NoAssets,
}

/// An invalid field, row or component of an inventory.
#[derive(Debug, thiserror::Error)]
pub enum AssetError {
    #[error("`{purl}` is not a purl: {cause}")]
    InvalidPurl { purl: String, cause: packageurl::Error },
    #[error("`{0}` is not a CPE")]
    InvalidCpe(String),
    #[error("ecosystem `{0}` is not one of {names}", names = itertools::join(Ecosystem::VARIANTS, ", "))]
    UnknownEcosystem(String),
    #[error(transparent)]
    InvalidLabel(#[from] SsvcLabelError),
    #[error("the version `{column_version}` differs from the purl's `{purl_version}`, so neither is used")]
    VersionMismatch { column_version: CompactString, purl_version: CompactString },
    #[error("the software's name is read from `{used}`, not `{ignored}`; rename one column")]
    AmbiguousNameColumn { used: &'static str, ignored: &'static str },
    #[error("skipped, as it has no name, purl or CPE")]
    MissingName,
    #[error("skipped, as it has {cell_count} cells and the header has {column_count}")]
    TooManyCells { cell_count: usize, column_count: usize },
    #[error("nested more than {max_depth} deep")]
    NestingTooDeep { max_depth: usize },
}

/// A report that could not be written as OpenVEX.
#[derive(Debug, thiserror::Error)]
pub(crate) enum OpenVexError {
    #[error("no advisory names any asset, and an OpenVEX document needs at least one statement")]
    NoFindings,
}
