//! Inventories: the software that a team runs.

mod asset;
mod asset_csv;
mod collection;
mod load;
mod sbom;

pub use asset::{InventoryAsset, SourcePackage};
pub use collection::Inventory;
