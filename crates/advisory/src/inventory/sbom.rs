//! CycloneDX and SPDX 2 documents, in JSON.

use compact_str::format_compact;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::error::InventoryError;
use crate::feed::NullableList;
use crate::input::filter_placeholder;
use crate::{AssetError, CompactString, InputProblem, Inventory, InventoryAsset, Package, SourcePackage};

const MAX_NESTING_DEPTH: usize = 32;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a CycloneDX or SPDX document")]
struct SbomDocument<'a> {
    bom_format: Option<CompactString>,
    spdx_version: Option<CompactString>,
    #[serde(borrow)]
    metadata: Option<CycloneDxMetadata<'a>>,
    components: NullableList<&'a RawValue>,
    packages: NullableList<&'a RawValue>,
}

#[derive(Deserialize)]
struct CycloneDxMetadata<'a> {
    #[serde(borrow)]
    component: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct CycloneDxComponent<'a> {
    #[serde(rename = "type")]
    kind: Option<CompactString>,
    #[serde(rename = "bom-ref")]
    reference: Option<CompactString>,
    name: Option<CompactString>,
    version: Option<CompactString>,
    purl: Option<String>,
    cpe: Option<String>,
    properties: NullableList<CycloneDxProperty>,
    #[serde(borrow)]
    components: NullableList<&'a RawValue>,
}

#[derive(Deserialize)]
struct CycloneDxProperty {
    name: Option<CompactString>,
    value: Option<CompactString>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct SpdxPackage {
    #[serde(rename = "SPDXID")]
    id: Option<CompactString>,
    name: Option<CompactString>,
    version_info: Option<CompactString>,
    source_info: Option<String>,
    external_refs: NullableList<SpdxReference>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct SpdxReference {
    reference_type: CompactString,
    reference_locator: String,
}

pub(super) fn parse_sbom(
    text: &str,
    location: &str,
    inventory: &mut Inventory,
) -> Result<(), InventoryError> {
    let sbom: SbomDocument = serde_json::from_str(text)?;
    if sbom.bom_format.is_some() {
        add_components(&sbom.components, &format!("{location}, component "), 0, inventory);
        // The document's subject is also an asset, if it has a purl or CPE and is not among the components.
        let mut subject = Inventory::default();
        let raw = sbom.metadata.and_then(|metadata| metadata.component);
        add_components(raw.as_slice(), &format!("{location}, metadata component "), 0, &mut subject);
        let listed_purls: foldhash::HashSet<_> =
            inventory.assets.iter().filter_map(|asset| asset.purl.as_ref()).collect();
        subject.assets.retain(|asset| {
            asset.purl.as_ref().map_or(!asset.cpes.is_empty(), |purl| !listed_purls.contains(purl))
        });
        inventory.assets.append(&mut subject.assets);
        inventory.problems.append(&mut subject.problems);
    } else if sbom.spdx_version.is_some() {
        for (number, raw) in (1_u64..).zip(sbom.packages.iter()) {
            let location = format_args!("{location}, package {number}");
            match serde_json::from_str(raw.get()).map(convert_spdx_package) {
                Ok((asset, errors)) => inventory.add_asset(asset, errors, location),
                Err(cause) => inventory.problems.push(InputProblem::new(location, cause)),
            }
        }
    } else {
        return Err(InventoryError::UnknownSbomFormat);
    }
    Ok(())
}

fn build_asset(id: Option<&str>, name: Option<&str>, version: Option<&str>) -> InventoryAsset {
    InventoryAsset::new(
        id.unwrap_or_default(),
        Package::from_product("", name.unwrap_or_default()),
        version.unwrap_or_default(),
    )
}

fn add_components(raw_components: &[&RawValue], prefix: &str, depth: usize, inventory: &mut Inventory) {
    for (number, raw) in (1_u64..).zip(raw_components) {
        let location = format_args!("{prefix}{number}");
        match serde_json::from_str::<CycloneDxComponent>(raw.get()) {
            Err(cause) => inventory.problems.push(InputProblem::new(location, cause)),
            Ok(_) if depth == MAX_NESTING_DEPTH => {
                inventory
                    .problems
                    .push(InputProblem::new(location, AssetError::NestingTooDeep { max_depth: depth }));
            }
            Ok(component) => {
                if component.kind.as_deref() != Some("file") || component.purl.is_some() {
                    let (asset, errors) = convert_cyclonedx_component(&component);
                    inventory.add_asset(asset, errors, location);
                }
                if !component.components.is_empty() {
                    add_components(&component.components, &format!("{location}."), depth + 1, inventory);
                }
            }
        }
    }
}

fn convert_cyclonedx_component(component: &CycloneDxComponent<'_>) -> (InventoryAsset, Vec<AssetError>) {
    let mut asset =
        build_asset(component.reference.as_deref(), component.name.as_deref(), component.version.as_deref());
    let get_property = |name: &str| {
        let property = component.properties.iter().find(|property| property.name.as_deref() == Some(name));
        filter_placeholder(property?.value.as_deref()?)
    };
    let results = [
        component.purl.as_deref().and_then(filter_placeholder).map(|text| asset.set_purl(text)),
        component.cpe.as_deref().and_then(filter_placeholder).map(|text| asset.add_cpe(text)),
        get_property("appsec-gym:exposure").map(|text| asset.set_exposure(text)),
        get_property("appsec-gym:criticality").map(|text| asset.set_criticality(text)),
    ];
    asset.owner = get_property("appsec-gym:owner").map(CompactString::from);
    if let Some(name) = get_property("aquasecurity:trivy:SrcName") {
        let version = get_property("aquasecurity:trivy:SrcVersion").map(|version| {
            let epoch = get_property("aquasecurity:trivy:SrcEpoch").map(|epoch| format!("{epoch}:"));
            let release = get_property("aquasecurity:trivy:SrcRelease").map(|release| format!("-{release}"));
            format_compact!("{}{version}{}", epoch.unwrap_or_default(), release.unwrap_or_default())
        });
        asset.source = Some(SourcePackage { name: name.into(), version });
    }
    (asset, results.into_iter().filter_map(|result| result?.err()).collect())
}

fn convert_spdx_package(package: SpdxPackage) -> (InventoryAsset, Vec<AssetError>) {
    let mut asset =
        build_asset(package.id.as_deref(), package.name.as_deref(), package.version_info.as_deref());
    let find_references = |prefix: &'static str| {
        let references = package
            .external_refs
            .iter()
            .filter(move |reference| reference.reference_type.starts_with(prefix));
        references.map(|reference| reference.reference_locator.as_str())
    };
    let mut errors =
        Vec::from_iter(find_references("purl").next().and_then(|text| asset.set_purl(text).err()));
    errors.extend(find_references("cpe2").take(64).filter_map(|text| asset.add_cpe(text).err()));
    // Trivy records the source package in `sourceInfo`.
    let built_from =
        package.source_info.as_deref().and_then(|text| text.strip_prefix("built package from: "));
    if let Some((name, version)) = built_from.and_then(|text| text.split_once(' ')) {
        asset.source = Some(SourcePackage::new(name, Some(version)));
    }
    (asset, errors)
}
