//! Detects damage to the cache: by content before a fork server starts, and by metadata while it runs.

use std::collections::BTreeMap;
use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::CacheDamage;

/// A JSON object that maps the relative path of each file in its directory to the file's BLAKE3 digest.
pub const MANIFEST_NAME: &str = ".manifest.json";

type Manifest = BTreeMap<String, String>;

/// The metadata that changes whenever a file is written or replaced. No call can set `change_time`.
#[derive(Clone, Copy, PartialEq)]
struct FileVersion {
    inode: u64,
    size: u64,
    modification_time: (i64, i64),
    change_time: (i64, i64),
}

impl From<&Metadata> for FileVersion {
    fn from(metadata: &Metadata) -> Self {
        Self {
            inode: metadata.ino(),
            size: metadata.size(),
            modification_time: (metadata.mtime(), metadata.mtime_nsec()),
            change_time: (metadata.ctime(), metadata.ctime_nsec()),
        }
    }
}

struct TrackedFile {
    path: PathBuf,
    version: FileVersion,
    /// Set for a shared library that a process has mapped. Deleting or replacing its path is harmless.
    mapped_file: Option<File>,
}

impl TrackedFile {
    fn is_unchanged(&self) -> bool {
        let metadata = self.mapped_file.as_ref().map_or_else(|| fs::metadata(&self.path), File::metadata);
        metadata.is_ok_and(|metadata| {
            let version = FileVersion::from(&metadata);
            // Unlinking a file updates its `change_time`.
            let change_time =
                if metadata.nlink() == 0 { self.version.change_time } else { version.change_time };
            FileVersion { change_time, ..version } == self.version
        })
    }
}

/// The versions of a set of files at the time that their contents were verified.
#[derive(Default)]
pub struct FileSnapshot {
    files: Vec<TrackedFile>,
}

impl FileSnapshot {
    /// Returns the path of a file that has been written, replaced or deleted since the snapshot.
    pub fn find_changed_file(&self) -> Option<&Path> {
        self.files.iter().find(|file| !file.is_unchanged()).map(|file| file.path.as_path())
    }

    pub fn add_file(&mut self, path: PathBuf) -> io::Result<()> {
        let version = FileVersion::from(&fs::metadata(&path)?);
        self.files.push(TrackedFile { path, version, mapped_file: None });
        Ok(())
    }

    pub fn merge(mut self, other: Self) -> Self {
        self.files.extend(other.files);
        self
    }

    /// Returns the snapshot of `opened_paths` and of the shared libraries, which are tracked by descriptor.
    pub fn select_files_in_use(&self, opened_paths: &[PathBuf]) -> io::Result<Self> {
        let mut files = Vec::new();
        for TrackedFile { path, version, .. } in &self.files {
            let is_library = has_extension(path, "so");
            if is_library || opened_paths.contains(path) {
                let mapped_file = is_library.then(|| File::open(path)).transpose()?;
                files.push(TrackedFile { path: path.clone(), version: *version, mapped_file });
            }
        }
        Ok(Self { files })
    }
}

/// Records the digests of the files in `directory`.
pub fn write_manifest(directory: &Path) -> io::Result<()> {
    let (manifest, _) = hash_directory(directory)?;
    fs::write(directory.join(MANIFEST_NAME), serde_json::to_vec(&manifest)?)
}

/// Compares the files in `directory` with its manifest.
pub fn verify_directory(directory: &Path) -> Result<FileSnapshot, CacheDamage> {
    let manifest_path = directory.join(MANIFEST_NAME);
    let mut expected: Manifest = match fs::read(&manifest_path).map(|bytes| serde_json::from_slice(&bytes)) {
        Ok(Ok(manifest)) => manifest,
        Ok(Err(_)) => return Err(CacheDamage::Modified(manifest_path)),
        Err(cause) if cause.kind() == ErrorKind::NotFound => return Err(CacheDamage::Missing(manifest_path)),
        Err(cause) => return Err(CacheDamage::Unreadable { path: manifest_path, cause }),
    };
    let (actual, snapshot) = hash_directory(directory)
        .map_err(|cause| CacheDamage::Unreadable { path: directory.into(), cause })?;
    for (name, digest) in actual {
        match expected.remove(&name) {
            Some(expected_digest) if expected_digest == digest => {}
            Some(_) => return Err(CacheDamage::Modified(directory.join(name))),
            None => return Err(CacheDamage::Unexpected(directory.join(name))),
        }
    }
    // Container images often omit bytecode files, and Python then compiles the sources.
    match expected.into_keys().map(|name| directory.join(name)).find(|path| !has_extension(path, "pyc")) {
        Some(path) => Err(CacheDamage::Missing(path)),
        None => Ok(snapshot),
    }
}

/// Skips names that start with `.`: no runtime imports them, and file systems and archivers add such files.
fn hash_directory(root: &Path) -> io::Result<(Manifest, FileSnapshot)> {
    let (mut manifest, mut snapshot) = (Manifest::new(), FileSnapshot::default());
    let mut pending_prefixes = vec![String::new()];
    while let Some(prefix) = pending_prefixes.pop() {
        for entry in fs::read_dir(root.join(&prefix))? {
            let entry = entry?;
            let file_name = entry.file_name();
            if file_name.as_encoded_bytes().starts_with(b".") {
                continue;
            }
            let (name, path) = (format!("{prefix}{}", file_name.display()), entry.path());
            if entry.file_type()?.is_dir() {
                pending_prefixes.push(name + "/");
                continue;
            }
            // The version is read first, so a write during hashing also counts as a change.
            let metadata = fs::symlink_metadata(&path)?;
            if metadata.is_file() {
                manifest.insert(name, blake3::hash(&fs::read(&path)?).to_hex().as_str().into());
                snapshot.files.push(TrackedFile { path, version: (&metadata).into(), mapped_file: None });
            } else if metadata.is_symlink() {
                // A link to a directory can shadow a module.
                manifest.insert(name, format!("link to {}", fs::read_link(&path)?.display()));
            } else {
                manifest.insert(name, "special file".into());
            }
        }
    }
    Ok((manifest, snapshot))
}

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|actual| actual == extension)
}

#[cfg(test)]
mod tests {
    use super::*;

    const FILE_NAMES: [&str; 3] = ["package/lazy.py", "package/lazy.pyc", "package/native.so"];

    fn create_directory() -> tempfile::TempDir {
        let directory = tempfile::tempdir().unwrap();
        fs::create_dir(directory.path().join("package")).unwrap();
        for name in FILE_NAMES {
            fs::write(directory.path().join(name), "original").unwrap();
        }
        write_manifest(directory.path()).unwrap();
        directory
    }

    #[test]
    fn verification_names_missing_modified_and_unexpected_files() {
        for (name, contents, expected) in [
            ("package/lazy.py", None, Some("is missing")),
            ("package/lazy.py", Some(""), Some("was modified")),
            ("package/lazy.py", Some("modified"), Some("was modified")),
            ("package/lazy.pyc", Some("modified"), Some("was modified")),
            ("package/extra.py", Some(""), Some("is not part of the runtime")),
            (MANIFEST_NAME, None, Some("is missing")),
            (MANIFEST_NAME, Some("{"), Some("was modified")),
            ("package/lazy.pyc", None, None),
            ("package/.nfs0001", Some(""), None),
        ] {
            let directory = create_directory();
            let path = directory.path().join(name);
            contents.map_or_else(|| fs::remove_file(&path), |contents| fs::write(&path, contents)).unwrap();
            assert_eq!(
                verify_directory(directory.path()).err().map(|damage| damage.to_string()),
                expected.map(|problem| format!("`{}` {problem}", path.display()))
            );
        }
    }

    #[test]
    fn verification_names_symbolic_links_and_special_files() {
        for link_target in [Some("."), Some("lazy.py"), Some("absent"), None] {
            let directory = create_directory();
            let path = directory.path().join("package/lazy");
            match link_target {
                Some(target) => std::os::unix::fs::symlink(target, &path).unwrap(),
                None => drop(std::os::unix::net::UnixListener::bind(&path).unwrap()),
            }
            let damage = verify_directory(directory.path()).err();
            assert!(
                matches!(damage, Some(CacheDamage::Unexpected(actual)) if actual == path),
                "{link_target:?}"
            );
        }
    }

    #[test]
    fn snapshot_of_files_in_use_ignores_deletion_of_library_only() {
        let [source_name, _, library_name] = FILE_NAMES;
        for (name, is_deleted, is_change) in
            [(library_name, true, false), (library_name, false, true), (source_name, true, true)]
        {
            let directory = create_directory();
            let snapshot = verify_directory(directory.path()).unwrap();
            let snapshot = snapshot.select_files_in_use(&[directory.path().join(source_name)]).unwrap();
            let path = directory.path().join(name);
            if is_deleted { fs::remove_file(&path) } else { fs::write(&path, "") }.unwrap();
            assert_eq!(snapshot.find_changed_file(), is_change.then_some(path.as_path()));
        }
    }
}
