//! Extracts the documents from a file, directory or archive, within the size limits.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::path::Path;

use flate2::read::MultiGzDecoder;

use crate::error::UnpackError;
use crate::input::SizeLimitError;
use crate::{LoadError, limits};

pub(super) struct FeedDocument {
    pub location: String,
    pub bytes: Result<Vec<u8>, UnpackError>,
}

impl FeedDocument {
    pub fn len(&self) -> usize {
        self.bytes.as_ref().map_or(0, Vec::len)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum ContainerFormat {
    Plain,
    Gzip,
    Zip,
    Tar,
    TarGzip,
    /// The file may be a feed, so it is reported as a problem instead of being skipped silently.
    Unsupported,
}

/// Returns the container format for the extension of `name`, or `None` if it is not a feed file.
fn detect_container(name: &str) -> Option<ContainerFormat> {
    match name.to_ascii_lowercase().rsplit_once('.')? {
        (_, "json" | "yaml" | "yml" | "csv") => Some(ContainerFormat::Plain),
        (_, "zip") => Some(ContainerFormat::Zip),
        (_, "tar") => Some(ContainerFormat::Tar),
        (stem, "gz") if !stem.ends_with(".tar") => Some(ContainerFormat::Gzip),
        (_, "gz" | "tgz") => Some(ContainerFormat::TarGzip),
        (_, "xz" | "bz2" | "zst" | "7z" | "jsonl" | "ndjson" | "xlsx") => Some(ContainerFormat::Unsupported),
        _ => None,
    }
}

pub(super) fn read_documents(root: &Path, sink: &mut dyn FnMut(FeedDocument)) -> Result<(), LoadError> {
    let is_visible = |entry: &walkdir::DirEntry| {
        entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
    };
    for entry in walkdir::WalkDir::new(root).follow_links(true).into_iter().filter_entry(is_visible) {
        let entry = entry.map_err(|error| {
            let path = error.io_error().and(error.path()).unwrap_or(root).to_owned();
            LoadError::new(&path, error)
        })?;
        let location = entry.path().display().to_string();
        let container = match detect_container(&location) {
            _ if entry.file_type().is_dir() => continue,
            container if entry.depth() == 0 => container.unwrap_or(ContainerFormat::Plain),
            Some(container) if entry.file_type().is_file() => container,
            _ => continue,
        };
        read_file(entry.path(), location, container, sink)
            .map_err(|cause| LoadError::new(entry.path(), cause))?;
    }
    Ok(())
}

fn read_file(
    path: &Path,
    location: String,
    container: ContainerFormat,
    sink: &mut dyn FnMut(FeedDocument),
) -> Result<(), UnpackError> {
    let file = File::open(path)?;
    let size = file.metadata()?.len();
    if container != ContainerFormat::Plain && size > limits::ARCHIVE {
        return Err(SizeLimitError::new("an archive", limits::ARCHIVE).into());
    }
    let limit_bytes =
        if container == ContainerFormat::Plain { limits::FEED } else { limits::compute_unpacked_limit(size) };
    let mut unpacker = ArchiveUnpacker { sink, limit_bytes, unpacked_bytes: 0 };
    match container {
        ContainerFormat::Plain => unpacker.emit_document(location, read_bounded(file, size)),
        ContainerFormat::Gzip => {
            unpacker.emit_document(location, Ok(read_bounded(MultiGzDecoder::new(file), 0)?))
        }
        ContainerFormat::Unsupported => {
            unpacker.emit_document(location, Err(UnpackError::UnsupportedContainer))
        }
        ContainerFormat::Zip => unpacker.unpack_zip(&location, file, true),
        ContainerFormat::Tar => unpacker.unpack_tar(&location, BufReader::new(file)),
        ContainerFormat::TarGzip => unpacker.unpack_tar(&location, BufReader::new(MultiGzDecoder::new(file))),
    }
}

/// Reads a document whose declared size is `size` bytes. Only a list of records may exceed `limits::RECORD`.
fn read_bounded(mut reader: impl Read, size: u64) -> Result<Vec<u8>, UnpackError> {
    let reject_size = |subject, limit| Err(SizeLimitError::new(subject, limit).into());
    if size > limits::FEED {
        return reject_size("one file", limits::FEED);
    }
    let mut bytes = Vec::with_capacity(size.min(limits::RECORD) as usize + 1);
    reader.by_ref().take(limits::RECORD + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limits::RECORD {
        let head = String::from_utf8_lossy(bytes.get(..4096).unwrap_or_default());
        let is_list =
            ["\"vulnerabilities\"", "\"cve_items\"", "cve,epss"].iter().any(|key| head.contains(key));
        if !is_list && !head.trim_start().starts_with('[') {
            return reject_size("one record", limits::RECORD);
        }
        reader.take(limits::FEED - limits::RECORD).read_to_end(&mut bytes)?;
        if bytes.len() as u64 > limits::FEED {
            return reject_size("one file", limits::FEED);
        }
    }
    Ok(bytes)
}

struct ArchiveUnpacker<'a> {
    sink: &'a mut dyn FnMut(FeedDocument),
    limit_bytes: u64,
    unpacked_bytes: u64,
}

impl ArchiveUnpacker<'_> {
    fn check_size_limit(&self, bytes: u64) -> Result<(), UnpackError> {
        if self.unpacked_bytes.saturating_add(bytes) > self.limit_bytes {
            let cause = SizeLimitError::new("an archive of its size", self.limit_bytes);
            return Err(UnpackError::UnpackedSizeLimit(cause));
        }
        Ok(())
    }

    fn add_unpacked_bytes(&mut self, bytes: u64) -> Result<(), UnpackError> {
        self.check_size_limit(bytes).map(|()| self.unpacked_bytes += bytes)
    }

    fn emit_document(
        &mut self,
        location: String,
        bytes: Result<Vec<u8>, UnpackError>,
    ) -> Result<(), UnpackError> {
        (self.sink)(FeedDocument { location, bytes });
        Ok(())
    }

    fn unpack_member(
        &mut self,
        archive: &str,
        name: &str,
        size: u64,
        reader: impl Read,
    ) -> Result<(), UnpackError> {
        self.add_unpacked_bytes(size)?;
        // Limiting the read to the declared `size` prevents a false header from bypassing `limit_bytes`.
        let reader = reader.take(size.saturating_add(1));
        let is_hidden = name.split('/').any(|part| part.starts_with('.') && !matches!(part, "." | ".."));
        let bytes = match detect_container(name).filter(|_| !is_hidden) {
            Some(ContainerFormat::Plain) => read_bounded(reader, size),
            Some(ContainerFormat::Gzip) => {
                let bytes = read_bounded(MultiGzDecoder::new(reader), 0);
                self.add_unpacked_bytes(bytes.as_ref().map_or(limits::RECORD, |bytes| bytes.len() as u64))?;
                bytes
            }
            Some(ContainerFormat::Unsupported) => Err(UnpackError::UnsupportedContainer),
            Some(_) => Err(UnpackError::NestedArchive),
            None => return Ok(()),
        };
        self.emit_document(format!("{archive}/{name}"), bytes)
    }

    fn unpack_zip(&mut self, location: &str, file: File, is_outermost: bool) -> Result<(), UnpackError> {
        let mut archive = zip::ZipArchive::new(BufReader::new(file))?;
        self.check_size_limit(
            archive.decompressed_size().map_or(0, |size| size.try_into().unwrap_or(u64::MAX)),
        )?;
        for index in 0..archive.len() {
            let mut member = match archive.by_index(index) {
                Ok(member) => member,
                Err(cause) => {
                    self.emit_document(format!("{location}, member {}", index + 1), Err(cause.into()))?;
                    continue;
                }
            };
            let (name, size) = (String::from_utf8_lossy(member.name_raw()).into_owned(), member.size());
            // The CVE Program publishes its daily snapshot as a zip inside a zip.
            if is_outermost
                && detect_container(&name) == Some(ContainerFormat::Zip)
                && size <= limits::ARCHIVE
            {
                self.add_unpacked_bytes(size)?;
                let mut inner = tempfile::tempfile()?;
                io::copy(&mut member.by_ref().take(size), &mut inner)?;
                inner.rewind()?;
                self.unpack_zip(&format!("{location}/{name}"), inner, false)?;
            } else {
                self.unpack_member(location, &name, size, member)?;
            }
        }
        Ok(())
    }

    fn unpack_tar(&mut self, location: &str, reader: impl Read) -> Result<(), UnpackError> {
        // `tar` reads long names before it yields a member, so the stream itself is also limited.
        let mut archive = tar::Archive::new(reader.take(self.limit_bytes));
        for member in archive.entries()? {
            let member = member?;
            if member.header().entry_type().is_file() {
                let name = String::from_utf8_lossy(&member.path_bytes()).into_owned();
                self.unpack_member(location, &name, member.size(), member)?;
            }
        }
        // Reading to the end verifies the gzip checksum, which detects a truncated or corrupt download.
        let mut rest = archive.into_inner();
        io::copy(&mut rest, &mut io::sink())?;
        if rest.limit() == 0 { self.check_size_limit(u64::MAX) } else { Ok(()) }
    }
}
