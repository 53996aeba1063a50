//! Output formats, tables and progress bars.

use std::io::{self, Write};

use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;
use tabled::builder::Builder;
use tabled::settings::Style;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum OutputFormat {
    Table,
    Json,
}

#[derive(clap::Args)]
pub struct OutputFlags {
    #[arg(long, value_enum, default_value = "table")]
    format: OutputFormat,
}

impl OutputFlags {
    /// Prints `result` as JSON, or as the text that `render_text` returns for it.
    pub fn print_result<T: Serialize>(
        &self,
        result: &T,
        render_text: impl FnOnce(&T) -> String,
    ) -> io::Result<()> {
        let text = match self.format {
            OutputFormat::Table => escape_control_characters(&render_text(result)),
            OutputFormat::Json => serde_json::to_string_pretty(result)?,
        };
        writeln!(io::stdout(), "{}", text.trim_end())
    }
}

/// Keeps text from a model or an endpoint from reaching the terminal as escape sequences.
pub fn escape_control_characters(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() && !matches!(character, '\n' | '\t') {
            escaped.extend(character.escape_debug());
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// Renders a Markdown table, which is readable both in a terminal and in a document.
pub fn render_table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let mut builder = Builder::from_iter([header]);
    rows.into_iter().for_each(|row| builder.push_record(row));
    builder.build().with(Style::markdown()).to_string()
}

/// Returns a progress bar of `length` units that is drawn only if standard error is a terminal.
pub fn create_progress_bar(length: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{wide_bar} {pos}/{len} {msg} eta {eta}");
    ProgressBar::new(length).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
}
