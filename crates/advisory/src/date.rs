//! Calendar dates in the format that feeds use.

use std::fmt;
use std::str::FromStr;

use chrono::NaiveDate;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{0}` is not a date in the form 2024-12-31")]
pub struct DateError(String);

/// A date from 1970 to 9999, stored as days since 1970-01-01. Parses from `YYYY-MM-DD` and ignores a trailing
/// time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CalendarDate(u32);

impl CalendarDate {
    pub fn days_since_1970(self) -> u32 {
        self.0
    }
}

impl FromStr for CalendarDate {
    type Err = DateError;

    fn from_str(text: &str) -> Result<Self, DateError> {
        let date_text = text.trim().split(['T', ' ']).next().unwrap_or_default();
        Some(date_text)
            .filter(|date_text| is_zero_padded_date(date_text))
            .and_then(|date_text| date_text.parse::<NaiveDate>().ok())
            .and_then(|date| u32::try_from(date.to_epoch_days()).ok())
            .map(Self)
            .ok_or_else(|| DateError(text.chars().take(40).collect()))
    }
}

/// Returns whether `text` has exactly the form `YYYY-MM-DD`. `chrono` also accepts signs, whitespace and
/// unpadded fields.
fn is_zero_padded_date(text: &str) -> bool {
    text.bytes().map(|byte| if byte.is_ascii_digit() { b'0' } else { byte }).eq(*b"0000-00-00")
}

impl fmt::Display for CalendarDate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let date = i32::try_from(self.0).ok().and_then(NaiveDate::from_epoch_days).ok_or(fmt::Error)?;
        f.pad(&date.to_string())
    }
}

impl serde::Serialize for CalendarDate {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
