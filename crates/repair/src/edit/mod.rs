//! Edits the text of one file, in the formats that language models produce. Each edit is atomic.

mod apply;
mod error;
mod locator;
mod parser;
#[cfg(test)]
mod tests;

pub use apply::{apply_diff, replace_unique};
pub use error::EditError;
