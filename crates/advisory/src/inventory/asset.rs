//! One inventory row or SBOM component.

use std::str::FromStr;

use compact_str::format_compact;
use packageurl::PackageUrl;

use crate::cpe::CpeName;
use crate::input::filter_placeholder;
use crate::{AssetError, CompactString, Package, SsvcCriticality, SsvcExposure};

/// The source package from which a distribution's binary package was built.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourcePackage {
    pub name: CompactString,
    pub version: Option<CompactString>,
}

impl SourcePackage {
    pub fn new(name: &str, version: Option<&str>) -> Self {
        Self { name: name.into(), version: version.map(CompactString::from) }
    }
}

/// One installation of a package or product. Several assets may share an id, such as the packages of one
/// host.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct InventoryAsset {
    pub id: CompactString,
    pub package: Package,
    /// The version text from the inventory, including any epoch. Empty if the inventory has none.
    pub version: CompactString,
    pub purl: Option<String>,
    pub cpes: Vec<String>,
    /// The source package of a distribution's binary package.
    pub source: Option<SourcePackage>,
    /// The operating system, device or edition.
    pub platform: Option<CompactString>,
    pub owner: Option<CompactString>,
    pub exposure: Option<SsvcExposure>,
    pub criticality: Option<SsvcCriticality>,
}

impl InventoryAsset {
    pub fn new(id: &str, package: Package, version: &str) -> Self {
        Self {
            id: id.into(),
            package,
            version: filter_placeholder(version).unwrap_or_default().into(),
            ..Self::default()
        }
    }

    /// Returns `exposure`, or the conservative default `Open`.
    pub fn assumed_exposure(&self) -> SsvcExposure {
        self.exposure.unwrap_or(SsvcExposure::Open)
    }

    /// Returns `criticality`, or the default `Medium`.
    pub fn assumed_criticality(&self) -> SsvcCriticality {
        self.criticality.unwrap_or(SsvcCriticality::Medium)
    }

    pub(super) fn set_exposure(&mut self, label: &str) -> Result<(), AssetError> {
        self.exposure = Some(SsvcExposure::parse_label(label)?);
        Ok(())
    }

    pub(super) fn set_criticality(&mut self, label: &str) -> Result<(), AssetError> {
        self.criticality = Some(SsvcCriticality::parse_label(label)?);
        Ok(())
    }

    /// Sets the package, version, release and source package from the purl `text`.
    pub fn set_purl(&mut self, text: &str) -> Result<(), AssetError> {
        let text = text.trim();
        let purl = PackageUrl::from_str(text)
            .map_err(|cause| AssetError::InvalidPurl { purl: text.to_owned(), cause })?;
        let get_qualifier =
            |name: &str| purl.qualifiers().get(name).and_then(|value| filter_placeholder(value));
        match Package::from_purl(&purl) {
            Some(package) => self.package = package,
            None if self.package.name.is_empty() => self.package.name = purl.name().into(),
            None => {}
        }
        if let Some(version) = purl.version().and_then(filter_placeholder) {
            // Some SBOM generators omit the epoch from the purl and keep it in the version field.
            let adds_epoch = self.version.split_once(':').is_some_and(|(_, rest)| rest == version);
            if !adds_epoch {
                self.version = version.into();
            }
        }
        if let Some(epoch) =
            get_qualifier("epoch").filter(|_| !self.version.is_empty() && !self.version.contains(':'))
        {
            self.version = format_compact!("{epoch}:{}", self.version);
        }
        self.source = get_qualifier("upstream").map(|upstream| match upstream.split_once('@') {
            Some((name, version)) => SourcePackage::new(name, Some(version)),
            None if upstream.ends_with(".rpm") => {
                SourcePackage::new(upstream.rsplitn(3, '-').last().unwrap_or_default(), None)
            }
            None => SourcePackage::new(upstream, None),
        });
        self.purl = Some(text.to_owned());
        Ok(())
    }

    /// Adds the CPE `text`, which also supplies a missing name or version.
    pub fn add_cpe(&mut self, text: &str) -> Result<(), AssetError> {
        let cpe = CpeName::parse(text).ok_or_else(|| AssetError::InvalidCpe(text.to_owned()))?;
        if filter_placeholder(&cpe.product).is_none() {
            return Ok(());
        }
        if self.package.name.is_empty() {
            self.package = Package::from_product(&cpe.vendor, &cpe.product);
        }
        if filter_placeholder(&cpe.version).is_some()
            && (self.version.is_empty() || self.version == cpe.version)
        {
            self.version = cpe.format_full_version();
        }
        self.cpes.push(text.trim().to_owned());
        Ok(())
    }

    /// Sets the ecosystem from `text`, such as `PyPI`, `Debian:12` or `Debian 12`. An ecosystem from a purl
    /// is kept, and only its missing release is set.
    pub(super) fn set_ecosystem(&mut self, text: &str) -> Result<(), AssetError> {
        let parse_space_separated = || {
            Package::from_osv_ecosystem(
                &text.rsplit_once(' ').map(|(name, release)| format!("{name}:{release}"))?,
                &self.package.name,
            )
        };
        let package = Package::from_osv_ecosystem(text, &self.package.name)
            .or_else(parse_space_separated)
            .ok_or_else(|| AssetError::UnknownEcosystem(text.to_owned()))?;
        if self
            .package
            .ecosystem
            .is_none_or(|current| Some(current) == package.ecosystem && self.package.release.is_none())
        {
            self.package = package;
        }
        Ok(())
    }
}
