//! CPE names, in the `cpe:2.3:` and `cpe:/` forms.

use crate::CompactString;

/// The CPE attributes that matching uses. An empty attribute means "any"; `-` means "not applicable".
#[derive(Debug, Default)]
pub(crate) struct CpeName {
    pub vendor: CompactString,
    pub product: CompactString,
    pub version: CompactString,
    pub update: CompactString,
    pub edition: CompactString,
    pub target: CompactString,
}

impl CpeName {
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let (body, is_uri) = match text.strip_prefix("cpe:2.3:") {
            Some(body) => (body, false),
            None => (text.strip_prefix("cpe:/")?, true),
        };
        let mut chars = body.chars();
        let mut read_field = || {
            let mut field = CompactString::default();
            while let Some(c) = chars.next().filter(|c| *c != ':') {
                field.extend(if c == '\\' { chars.next() } else { Some(c) });
            }
            if is_uri {
                field = percent_encoding::percent_decode_str(&field).decode_utf8_lossy().into();
            }
            if field == "*" { CompactString::default() } else { field }
        };
        let [_part, vendor, product, version, update, _, _language, edition, target] =
            std::array::from_fn(|_| read_field());
        Some(Self { vendor, product, version, update, edition, target })
    }

    /// Returns the version joined to its update, which NVD stores as a separate attribute (`9.3:p1`).
    pub fn format_full_version(&self) -> CompactString {
        match self.update.as_str() {
            "" | "-" => self.version.clone(),
            update => compact_str::format_compact!("{}-{update}", self.version),
        }
    }
}
