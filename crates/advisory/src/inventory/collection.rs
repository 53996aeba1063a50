//! The assets and problems parsed from one inventory file.

use compact_str::format_compact;

use crate::{AssetError, InputProblem, InventoryAsset};

#[derive(Clone, Debug, Default)]
pub struct Inventory {
    pub assets: Vec<InventoryAsset>,
    /// Rows, components and fields that could not be parsed.
    pub problems: Vec<InputProblem>,
    /// The hexadecimal BLAKE3 digest of the file.
    pub digest: String,
}

impl Inventory {
    /// Adds `asset` if it has a name, and records `errors` as problems at `location`. An asset with invalid
    /// fields is kept, because omitting it would omit its findings.
    pub(super) fn add_asset(
        &mut self,
        mut asset: InventoryAsset,
        mut errors: Vec<AssetError>,
        location: std::fmt::Arguments<'_>,
    ) {
        if asset.package.name.is_empty() {
            errors.push(AssetError::MissingName);
        } else {
            if asset.id.is_empty() {
                asset.id = match &asset.purl {
                    Some(purl) => purl.into(),
                    None if asset.version.is_empty() => asset.package.name.clone(),
                    None => format_compact!("{}@{}", asset.package.name, asset.version),
                };
            }
            self.assets.push(asset);
        }
        self.problems.extend(errors.into_iter().map(|cause| InputProblem::new(location, cause)));
    }
}
