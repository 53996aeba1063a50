//! CSV inventories, with one asset per row.

use crate::csv_table::{CsvTable, get_cell};
use crate::error::InventoryError;
use crate::input::filter_placeholder;
use crate::{AssetError, CompactString, InputProblem, Inventory, InventoryAsset, Package};

// The accepted normalized headers of each column, in order of precedence.
const ID_HEADERS: &[&str] = &["assetid", "id", "asset", "hostname", "host", "assetname", "server", "system"];
const NAME_HEADERS: &[&str] = &[
    "product",
    "productname",
    "software",
    "softwarename",
    "package",
    "packagename",
    "component",
    "application",
    "name",
];
const VERSION_HEADERS: &[&str] =
    &["installedversion", "currentversion", "version", "productversion", "softwareversion", "packageversion"];
const VENDOR_HEADERS: &[&str] = &["vendor", "publisher", "manufacturer"];
const PURL_HEADERS: &[&str] = &["purl", "packageurl"];
const CPE_HEADERS: &[&str] = &["cpe", "cpe23"];
const ECOSYSTEM_HEADERS: &[&str] = &["ecosystem"];
const PLATFORM_HEADERS: &[&str] = &["platform", "os", "operatingsystem", "edition"];
const OWNER_HEADERS: &[&str] = &["owner", "team"];
const EXPOSURE_HEADERS: &[&str] = &["exposure", "internetfacing", "internetexposed", "exposed", "public"];
const CRITICALITY_HEADERS: &[&str] =
    &["criticality", "businesscriticality", "assetcriticality", "importance"];
const COLUMNS: [&[&str]; 11] = [
    ID_HEADERS,
    NAME_HEADERS,
    VERSION_HEADERS,
    VENDOR_HEADERS,
    PURL_HEADERS,
    CPE_HEADERS,
    ECOSYSTEM_HEADERS,
    PLATFORM_HEADERS,
    OWNER_HEADERS,
    EXPOSURE_HEADERS,
    CRITICALITY_HEADERS,
];

/// Returns the number of known columns in `header`, or 0 if they cannot identify software.
fn score_header(header: &[String]) -> usize {
    let has_column = |names: &[&str]| header.iter().any(|cell| names.contains(&cell.as_str()));
    let identifies_software = has_column(PURL_HEADERS)
        || has_column(CPE_HEADERS)
        || (has_column(NAME_HEADERS) && has_column(VERSION_HEADERS));
    if identifies_software { COLUMNS.into_iter().filter(|names| has_column(names)).count() } else { 0 }
}

pub(super) fn parse_asset_csv(
    text: &str,
    location: &str,
    inventory: &mut Inventory,
) -> Result<(), InventoryError> {
    let table = CsvTable::detect_header(text, score_header).ok_or(InventoryError::MissingHeader)?;
    let mut columns = COLUMNS.map(|names| table.find_column(names));
    // If there is a `product` column, `name` is the host name.
    let [id, name, ..] = &mut columns;
    *id = id.or(table.find_column(&["name"]).filter(|column| Some(*column) != *name));
    for name in columns.iter().filter_map(|column| table.header.get((*column)?)) {
        if table.header.iter().filter(|cell| *cell == name).count() > 1 {
            return Err(InventoryError::DuplicateColumn(name.clone()));
        }
    }
    // `application` and `name` usually supplement the software name; the other headers conflict with each
    // other.
    let name_headers = NAME_HEADERS.iter().filter(|header| !matches!(**header, "application" | "name"));
    let mut name_headers = name_headers.filter(|header| table.find_column(&[header]).is_some());
    if let (Some(used), Some(ignored), None) =
        (name_headers.next(), name_headers.next(), table.find_column(PURL_HEADERS))
    {
        let cause = AssetError::AmbiguousNameColumn { used, ignored };
        inventory.problems.push(InputProblem::new(location, cause));
    }
    if let Some(line_number) = table.find_unclosed_quote() {
        return Err(InventoryError::UnclosedQuote { line_number });
    }
    let column_count = table.header.len();
    for (line_number, row) in table.into_rows() {
        let location = format_args!("{location}, row {line_number}");
        if row.iter().skip(column_count).any(|cell| !cell.trim().is_empty()) {
            let cause = AssetError::TooManyCells { cell_count: row.len(), column_count };
            inventory.problems.push(InputProblem::new(location, cause));
            continue;
        }
        let cells = columns.map(|column| filter_placeholder(get_cell(&row, column)));
        let [id, name, version, vendor, purl, cpe, ecosystem, platform, owner, exposure, criticality] = cells;
        let package = Package::from_product(vendor.unwrap_or_default(), name.unwrap_or_default());
        let mut asset = InventoryAsset::new(id.unwrap_or_default(), package, version.unwrap_or_default());
        asset.platform = platform.map(CompactString::from);
        asset.owner = owner.map(CompactString::from);
        let results = [
            purl.map(|text| asset.set_purl(text)),
            cpe.map(|text| asset.add_cpe(text)),
            ecosystem.map(|text| asset.set_ecosystem(text)),
            exposure.map(|text| asset.set_exposure(text)),
            criticality.map(|text| asset.set_criticality(text)),
            version.filter(|_| purl.is_some()).map(|text| check_version_consistency(&mut asset, text)),
        ];
        inventory.add_asset(
            asset,
            results.into_iter().filter_map(|result| result?.err()).collect(),
            location,
        );
    }
    Ok(())
}

/// Clears the asset's version and returns an error if it differs from `column_version`, because either one
/// may be stale.
fn check_version_consistency(asset: &mut InventoryAsset, column_version: &str) -> Result<(), AssetError> {
    let normalize_version =
        |text: &str| text.rsplit(':').next().unwrap_or_default().trim_start_matches('v').to_owned();
    if normalize_version(&asset.version) == normalize_version(column_version) {
        return Ok(());
    }
    let purl_version = std::mem::take(&mut asset.version);
    Err(AssetError::VersionMismatch { column_version: column_version.into(), purl_version })
}
