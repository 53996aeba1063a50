//! A lenient CSV reader: any common delimiter, blank rows, and titles or comments above the header.

use csv::StringRecord;

const DELIMITERS: [u8; 4] = *b",;\t|";
const MAX_HEADER_SEARCH_ROWS: usize = 30;

pub(crate) struct CsvTable<'a> {
    /// The header cells, normalized by `normalize_label`.
    pub header: Vec<String>,
    rows: csv::StringRecordsIntoIter<&'a [u8]>,
    text: &'a str,
    delimiter: u8,
}

struct HeaderCandidate {
    score: usize,
    delimiter: u8,
    row_index: usize,
    header: Vec<String>,
}

impl<'a> CsvTable<'a> {
    /// Tries the first rows of `text` under each delimiter, and uses the row with the highest `score_header`
    /// as the header. Returns `None` if every score is 0.
    pub fn detect_header(text: &'a str, score_header: impl Fn(&[String]) -> usize) -> Option<Self> {
        let mut best: Option<HeaderCandidate> = None;
        for delimiter in DELIMITERS {
            for (row_index, row) in
                read_rows(text, delimiter).take(MAX_HEADER_SEARCH_ROWS).flatten().enumerate()
            {
                let header: Vec<String> = row.iter().map(normalize_label).collect();
                let score = score_header(&header);
                if score > best.as_ref().map_or(0, |best| best.score) {
                    best = Some(HeaderCandidate { score, delimiter, row_index, header });
                }
            }
        }
        let HeaderCandidate { delimiter, row_index, header, .. } = best?;
        let mut rows = read_rows(text, delimiter);
        rows.nth(row_index);
        Some(Self { header, rows, text, delimiter })
    }

    /// Returns a table that uses `header` and treats the first line of `text` as data.
    pub fn without_header(text: &'a str, header: &[&str]) -> Self {
        let first_line = text.lines().next().unwrap_or_default().as_bytes();
        let delimiter =
            DELIMITERS.into_iter().rfind(|delimiter| first_line.contains(delimiter)).unwrap_or(b',');
        let header = header.iter().map(|name| (*name).to_owned()).collect();
        Self { header, rows: read_rows(text, delimiter), text, delimiter }
    }

    /// Returns the column index of the first of `names` that is in the header.
    pub fn find_column(&self, names: &[&str]) -> Option<usize> {
        names.iter().find_map(|name| self.header.iter().position(|cell| cell == name))
    }

    /// Returns the line number of a row with an unclosed quote. The `csv` crate would silently read the rest
    /// of the file into that cell.
    pub fn find_unclosed_quote(&self) -> Option<usize> {
        // An unclosed cell also consumes an appended sentinel row.
        let extended = format!("{}\nend", self.text);
        let last = read_rows(&extended, self.delimiter).flatten().last()?;
        let preceding_text = extended.get(..find_row_offset(&extended, &last))?;
        (&last != ["end"].as_slice()).then(|| preceding_text.matches('\n').count() + 1)
    }

    /// Returns each data row with the number of the line on which it starts.
    pub fn into_rows(self) -> impl Iterator<Item = (usize, StringRecord)> {
        let Self { header, rows, text, .. } = self;
        let (mut scanned_offset, mut line_number) = (0, 1);
        // A flexible reader cannot fail on valid UTF-8, so `flatten` drops no row.
        rows.flatten()
            .filter(|row| row.iter().any(|cell| !cell.trim().is_empty()))
            .filter(move |row| !row.iter().zip(&header).all(|(cell, name)| matches_label(cell, name)))
            .map(move |row| {
                let start = find_row_offset(text, &row);
                line_number += text
                    .get(scanned_offset..start)
                    .unwrap_or("")
                    .bytes()
                    .filter(|byte| *byte == b'\n')
                    .count();
                scanned_offset = start;
                (line_number, row)
            })
    }
}

fn read_rows(text: &str, delimiter: u8) -> csv::StringRecordsIntoIter<&[u8]> {
    let mut builder = csv::ReaderBuilder::new();
    builder.has_headers(false).flexible(true).delimiter(delimiter).from_reader(text.as_bytes()).into_records()
}

/// Returns the byte offset of `row` in `text`. The position from the `csv` crate includes preceding blank
/// lines.
fn find_row_offset(text: &str, row: &StringRecord) -> usize {
    let offset = row.position().map_or(0, |position| position.byte() as usize);
    text.len() - text.get(offset..).unwrap_or("").trim_start_matches(['\r', '\n']).len()
}

fn iterate_label_chars(text: &str) -> impl Iterator<Item = char> {
    // A bracketed remark, as in `Internet-facing (Y/N)`, is not part of the label.
    text.trim_start_matches([' ', '(', '['])
        .chars()
        .take_while(|c| !matches!(c, '(' | '['))
        .filter(|c| c.is_alphanumeric())
        .map(|c| c.to_ascii_lowercase())
}

/// Returns the letters and digits of `text` in lowercase, without any bracketed remark.
pub(crate) fn normalize_label(text: &str) -> String {
    iterate_label_chars(text).collect()
}

fn matches_label(text: &str, name: &str) -> bool {
    iterate_label_chars(text).eq(name.chars())
}

pub(crate) fn get_cell(row: &StringRecord, column: Option<usize>) -> &str {
    column.and_then(|column| row.get(column)).unwrap_or_default().trim()
}
