//! Reads an inventory file and detects its format.

use std::io::Read;
use std::path::Path;

use super::{asset_csv, sbom};
use crate::error::InventoryError;
use crate::input::{SizeLimitError, decode_text};
use crate::{Inventory, LoadError, limits};

impl Inventory {
    /// Loads CycloneDX JSON, SPDX 2 JSON, or a CSV of assets from `path`.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, LoadError> {
        let path = path.as_ref();
        read_bounded(path)
            .and_then(|bytes| parse_inventory(&bytes, &path.display().to_string()))
            .map_err(|cause| LoadError::new(path, cause))
    }
}

fn read_bounded(path: &Path) -> Result<Vec<u8>, InventoryError> {
    let (file, mut bytes) = (std::fs::File::open(path)?, Vec::new());
    if file.metadata()?.len() > limits::INVENTORY
        || file.take(limits::INVENTORY + 1).read_to_end(&mut bytes)? as u64 > limits::INVENTORY
    {
        return Err(SizeLimitError::new("an inventory", limits::INVENTORY).into());
    }
    Ok(bytes)
}

fn parse_inventory(bytes: &[u8], location: &str) -> Result<Inventory, InventoryError> {
    if bytes.starts_with(b"PK\x03\x04") {
        return Err(InventoryError::ZipArchive);
    }
    let text = decode_text(bytes)?;
    let mut inventory =
        Inventory { digest: blake3::hash(bytes).to_hex().to_string(), ..Inventory::default() };
    match text.trim_start().bytes().next() {
        None => return Err(InventoryError::EmptyFile),
        Some(b'<') => return Err(InventoryError::XmlDocument),
        Some(b'{' | b'[') => sbom::parse_sbom(&text, location, &mut inventory)?,
        Some(_) if location.ends_with(".json") => return Err(InventoryError::NotJson),
        Some(_) => asset_csv::parse_asset_csv(&text, location, &mut inventory)?,
    }
    match inventory.problems.first() {
        _ if !inventory.assets.is_empty() => Ok(inventory),
        Some(problem) => Err(InventoryError::NoUsableAssets(problem.clone())),
        None => Err(InventoryError::NoAssets),
    }
}
