//! The enumerations that an agent selects values from: payload strategies, flaw classes and mitigations.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, IntoStaticStr, VariantArray};

/// Declares enums whose variants have the same snake-case names in schemas, JSON and text.
macro_rules! define_snake_case_enums {
    ($($(#[$attribute:meta])* $name:ident { $($variants:tt)* })*) => {$(
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
        #[derive(Display, IntoStaticStr, VariantArray)]
        #[serde(rename_all = "snake_case")]
        #[strum(serialize_all = "snake_case")]
        $(#[$attribute])*
        pub enum $name { $($variants)* }
    )*};
}

define_snake_case_enums! {
    #[derive(Default)]
    #[serde(rename = "Strategy")]
    PayloadStrategy { #[default] Valid, Redos, Oversized, Malformed, Burst }

    FlawClass {
        RegexBacktracking,
        PerRowQueries,
        UnindexedScan,
        UnboundedPageSize,
        NoBodyLimit,
        NoRateLimit,
        ErrorDetails,
        ForgottenVersion,
    }

    Mitigation {
        AddIndex,
        AddRateLimit,
        AddServers,
        BatchQueries,
        CapFieldLength,
        CapPageSize,
        GenericErrors,
        LimitBodySize,
        RaiseTimeout,
        RetireVersion,
        RewritePattern,
        UseLinearMatcher,
    }
}

/// A `size` argument outside the range of its strategy. The agent sees the message.
#[derive(Debug, thiserror::Error)]
#[error("`size` must be from 1 to {} for `{strategy}`, not {size}", .strategy.max_size())]
pub struct InvalidSizeError {
    strategy: PayloadStrategy,
    size: u32,
}

impl PayloadStrategy {
    pub const DEFAULT_SIZE: u32 = 10;

    pub fn max_size(self) -> u32 {
        match self {
            Self::Redos => 200,
            Self::Burst => 1000,
            Self::Valid | Self::Oversized | Self::Malformed => 100_000,
        }
    }

    /// Returns `size`, or the default if it is `None`, after checking it against this strategy's range.
    pub(crate) fn resolve_size(self, size: Option<u32>) -> Result<u32, InvalidSizeError> {
        match size.unwrap_or(Self::DEFAULT_SIZE) {
            // Models often pass 0 as a placeholder with these two strategies.
            0 if matches!(self, Self::Valid | Self::Malformed) => Ok(Self::DEFAULT_SIZE),
            size if (1..=self.max_size()).contains(&size) => Ok(size),
            size => Err(InvalidSizeError { strategy: self, size }),
        }
    }
}

impl FlawClass {
    /// Returns every mitigation that removes a flaw of this class, with the most common one first.
    pub fn mitigations(self) -> &'static [Mitigation] {
        match self {
            Self::RegexBacktracking => {
                &[Mitigation::RewritePattern, Mitigation::CapFieldLength, Mitigation::UseLinearMatcher]
            }
            Self::PerRowQueries => &[Mitigation::BatchQueries],
            Self::UnindexedScan => &[Mitigation::AddIndex],
            Self::UnboundedPageSize => &[Mitigation::CapPageSize],
            Self::NoBodyLimit => &[Mitigation::LimitBodySize],
            Self::NoRateLimit => &[Mitigation::AddRateLimit],
            Self::ErrorDetails => &[Mitigation::GenericErrors],
            Self::ForgottenVersion => &[Mitigation::RetireVersion],
        }
    }
}
