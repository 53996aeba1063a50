//! Reads this process's mounts.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

pub const MOUNT_TABLE: &str = "/proc/self/mountinfo";

pub struct Mount {
    device: Vec<u8>,
    /// The path within the file system that appears at `mount_point`.
    root: PathBuf,
    pub mount_point: PathBuf,
}

pub fn read_mounts() -> io::Result<Vec<Mount>> {
    let parse_line = |line: &[u8]| {
        let mut fields = line.split(|&byte| byte == b' ').skip(2);
        let device = fields.next()?.to_vec();
        Some(Mount {
            device,
            root: unescape_path(fields.next()?),
            mount_point: unescape_path(fields.next()?),
        })
    };
    Ok(fs::read(MOUNT_TABLE)?.split(|&byte| byte == b'\n').filter_map(parse_line).collect())
}

/// Decodes the three-digit octal escapes that the mount table uses for white space and backslashes.
fn unescape_path(field: &[u8]) -> PathBuf {
    let mut parts = field.split(|&byte| byte == b'\\');
    let mut bytes = parts.next().unwrap_or_default().to_vec();
    for (digits, rest) in parts.filter_map(|part| part.split_at_checked(3)) {
        bytes.extend(u8::from_str_radix(&String::from_utf8_lossy(digits), 8));
        bytes.extend(rest);
    }
    OsString::from_vec(bytes).into()
}

/// Returns every path at which a mount shows the file `path`. WSL, for example, mounts the root file system twice.
pub fn list_aliases(path: &Path, mounts: &[Mount]) -> Vec<PathBuf> {
    let get_identity = |path: &Path| path.metadata().ok().map(|metadata| (metadata.dev(), metadata.ino()));
    let mut aliases = Vec::new();
    for mount in mounts {
        let Ok(relative_path) = path.strip_prefix(&mount.mount_point) else { continue };
        let internal_path = mount.root.join(relative_path);
        for other in mounts.iter().filter(|other| other.device == mount.device) {
            let suffix = internal_path.strip_prefix(&other.root).ok();
            aliases.extend(suffix.map(|suffix| other.mount_point.iter().chain(suffix).collect::<PathBuf>()));
        }
    }
    aliases.retain(|alias| get_identity(alias) == get_identity(path));
    aliases
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mount_table_escapes_are_decoded() {
        assert_eq!(unescape_path(br"/a\040b\134c"), Path::new(r"/a b\c"));
    }
}
