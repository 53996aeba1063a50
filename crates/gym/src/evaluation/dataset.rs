//! Reads a dataset: JSON Lines with one object of reset options per episode.

use std::io::Read;
use std::path::{Path, PathBuf};

use appsec_gym_core::{Error, RequestError, ResetOptions};
use itertools::Itertools;

use crate::parse_reset_options;

const MAX_DATASET_BYTES: u64 = 256 << 20;

#[derive(Debug, thiserror::Error)]
enum DatasetError {
    #[error("the dataset `{}` is larger than the limit of {MAX_DATASET_BYTES} bytes", .0.display())]
    TooLarge(PathBuf),
    #[error("the dataset `{}` has no rows", .0.display())]
    Empty(PathBuf),
    #[error("`{}`, line {line_number}: expected one JSON object per line: {cause}", path.display())]
    InvalidJson { path: PathBuf, line_number: usize, cause: serde_json::Error },
    #[error("`{}`, line {line_number}: {cause}", path.display())]
    InvalidOptions { path: PathBuf, line_number: usize, cause: RequestError },
}

pub fn read_dataset(path: &Path) -> Result<Vec<ResetOptions>, Error> {
    let mut bytes = Vec::new();
    fs_err::File::open(path)
        .and_then(|file| file.take(MAX_DATASET_BYTES + 1).read_to_end(&mut bytes))
        .map_err(Error::from_input_read)?;
    if bytes.len() as u64 > MAX_DATASET_BYTES {
        return Err(Error::rejected(DatasetError::TooLarge(path.to_owned())));
    }
    let parse_row =
        |(line_number, line): (usize, &str)| {
            let path = || path.to_owned();
            let row = serde_json::from_str(line).map_err(|cause| DatasetError::InvalidJson {
                path: path(),
                line_number,
                cause,
            })?;
            parse_reset_options(&serde_json::Value::Object(row))
                .map_err(|cause| DatasetError::InvalidOptions { path: path(), line_number, cause })
        };
    let text = encoding_rs::UTF_8.decode(&bytes).0.replace("\r\n", "\n");
    let lines = (1..).zip(text.split(['\n', '\r'])).filter(|(_, line)| !line.trim().is_empty());
    let rows: Vec<_> = lines.map(parse_row).try_collect().map_err(Error::rejected)?;
    if rows.is_empty() {
        return Err(Error::rejected(DatasetError::Empty(path.to_owned())));
    }
    Ok(rows)
}
