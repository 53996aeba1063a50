//! Generates the shared library that confines the process that loads it, and the Landlock ruleset it applies.

use std::fs::File;
use std::io::Write;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::sync::Once;

use landlock::{ABI, Access, AccessFs, AccessNet, Ruleset, RulesetAttr, RulesetError, Scope};

use super::elf::{self, DataWord, SyscallSpec};
use super::{seccomp, sys};
use crate::{ConfinementError, ConfinementLevel, HostError, RuntimeError, SandboxError};

pub const CPU_LIMIT_SECONDS: u64 = 3;
const MAX_OPEN_FILES: u64 = 64;
/// The fork server moves [`ConfinementLibrary::descriptors`] to these numbers in an app's process.
pub const LIBRARY_DESCRIPTOR: u64 = 3;
const RULESET_DESCRIPTOR: u64 = 4;
const LEVEL_VARIABLE: &str = "APPSEC_GYM_SANDBOX";

pub struct ConfinementLibrary {
    file: File,
    ruleset: Option<OwnedFd>,
}

impl ConfinementLibrary {
    pub fn new() -> Result<Self, SandboxError> {
        if !sys::has_seccomp() {
            return Err(ConfinementError::SeccompUnavailable.into());
        }
        let ruleset = select_ruleset()?;
        let file = write_library(&list_syscalls(ruleset.is_some()))?;
        Ok(Self { file, ruleset })
    }

    pub fn level(&self) -> ConfinementLevel {
        if self.ruleset.is_some() { ConfinementLevel::Landlock } else { ConfinementLevel::Seccomp }
    }

    pub fn descriptors(&self) -> impl Iterator<Item = RawFd> {
        std::iter::once(self.file.as_raw_fd()).chain(self.ruleset.as_ref().map(AsRawFd::as_raw_fd))
    }
}

/// Returns an in-memory file with a shared library that makes `syscalls`.
fn write_library(syscalls: &[SyscallSpec]) -> Result<File, HostError> {
    let mut file = sys::create_memory_file()?;
    file.write_all(&elf::build_library(syscalls))?;
    Ok(file)
}

/// Returns the Landlock ruleset for the level in `LEVEL_VARIABLE`, or `None` for seccomp only.
fn select_ruleset() -> Result<Option<OwnedFd>, SandboxError> {
    let level = std::env::var_os(LEVEL_VARIABLE).unwrap_or_default();
    if level == "seccomp" {
        return Ok(None);
    }
    let ruleset = create_deny_all_ruleset().map_err(HostError::LandlockRuleset)?;
    match (&*level.to_string_lossy(), ruleset) {
        ("" | "landlock", Some(ruleset)) => Ok(Some(ruleset)),
        ("", None) => {
            print_fallback_warning();
            Ok(None)
        }
        ("landlock", None) => Err(ConfinementError::LandlockUnavailable.into()),
        (other, _) => Err(RuntimeError::InvalidConfinementLevel(other.into()).into()),
    }
}

/// Warns once per process that Landlock is unavailable. Writes to standard error directly, because a host
/// without a `tracing` subscriber, such as a Python program, must show this warning too.
fn print_fallback_warning() {
    static WARNING: Once = Once::new();
    WARNING.call_once(|| {
        let _ = writeln!(
            std::io::stderr(),
            "appsec-gym: this kernel has no Landlock, so apps are confined by seccomp and resource \
             limits alone. Set {LEVEL_VARIABLE} to `seccomp` to accept that, or `landlock` to refuse."
        );
    });
}

/// Returns a ruleset that handles every access right that the kernel supports and grants none, or `None` if
/// the kernel has no Landlock.
fn create_deny_all_ruleset() -> Result<Option<OwnedFd>, RulesetError> {
    let ruleset = Ruleset::default()
        .handle_access(AccessFs::from_all(ABI::V6))?
        .handle_access(AccessNet::from_all(ABI::V6))?
        .scope(Scope::from_all(ABI::V6))?;
    Ok(ruleset.create()?.into())
}

fn to_words(values: &[u64]) -> Vec<DataWord> {
    values.iter().copied().map(DataWord::Value).collect()
}

/// Returns a system call that must return 0. Its arguments are `values`, then a pointer to each of `structs`.
fn build_syscall(
    number: libc::c_long,
    values: &[u64],
    structs: impl IntoIterator<Item = Vec<DataWord>>,
) -> SyscallSpec {
    let mut arguments = to_words(values);
    arguments.extend(structs.into_iter().map(DataWord::Pointer));
    SyscallSpec { number, arguments, expected_result: 0 }
}

/// Returns the system calls that confine a process, in execution order.
fn list_syscalls(use_landlock: bool) -> Vec<SyscallSpec> {
    const CAPABILITY_VERSION_3: u64 = 0x2008_0522;
    let build_prlimit = |resource, soft_limit, hard_limit| {
        build_syscall(libc::SYS_prlimit64, &[0, resource as u64], [to_words(&[soft_limit, hard_limit])])
    };
    let build_prctl = |option, value| build_syscall(libc::SYS_prctl, &[option as u64, value], []);
    let mut syscalls = vec![
        // The host enforces `CPU_LIMIT_SECONDS` during a batch. This limit also applies between batches.
        build_prlimit(libc::RLIMIT_CPU, 2 * CPU_LIMIT_SECONDS, 2 * CPU_LIMIT_SECONDS),
        build_prlimit(libc::RLIMIT_NOFILE, MAX_OPEN_FILES, MAX_OPEN_FILES),
        build_prlimit(libc::RLIMIT_CORE, 0, 0),
        build_syscall(libc::SYS_capset, &[], [to_words(&[CAPABILITY_VERSION_3]), to_words(&[0; 3])]),
        build_prctl(libc::PR_SET_NO_NEW_PRIVS, 1),
        build_prctl(libc::PR_SET_DUMPABLE, 0),
        build_prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as u64),
        build_syscall(libc::SYS_close, &[LIBRARY_DESCRIPTOR], []),
    ];
    if use_landlock {
        syscalls.push(build_syscall(libc::SYS_landlock_restrict_self, &[RULESET_DESCRIPTOR], []));
        syscalls.push(build_syscall(libc::SYS_close, &[RULESET_DESCRIPTOR], []));
    }
    // Redirects standard error to standard output. Before this call, it sends start-up errors to the host.
    syscalls.push(SyscallSpec { expected_result: 2, ..build_syscall(libc::SYS_dup3, &[1, 2], []) });
    let filter = to_words(&seccomp::build_app_filter());
    syscalls.push(build_syscall(
        libc::SYS_seccomp,
        &[libc::SECCOMP_SET_MODE_FILTER.into(), libc::SECCOMP_FILTER_FLAG_TSYNC],
        [vec![DataWord::Value(filter.len() as u64), DataWord::Pointer(filter)]],
    ));
    syscalls
}

#[cfg(test)]
mod tests {
    mod needs_landlock {
        use std::process::Command;

        use super::super::*;

        /// Omits the seccomp filter, which would reject the `open` before Landlock does.
        #[test]
        #[ignore = "needs a kernel with Landlock"]
        fn landlock_denies_file_access_without_seccomp() {
            const SCRIPT: &str = "import ctypes, os, sys
os.dup2(0, 3), os.dup2(1, 4), open(sys.argv[1]).close(), ctypes.CDLL('/proc/self/fd/3')
try: open(sys.argv[1])
except PermissionError: os._exit(42)";
            let Some(ruleset) = create_deny_all_ruleset().unwrap() else {
                panic!("this kernel has no Landlock")
            };
            let mut syscalls = list_syscalls(true);
            syscalls.retain(|syscall| syscall.number != libc::SYS_seccomp);
            let library = write_library(&syscalls).unwrap();
            let target_file = tempfile::NamedTempFile::new().unwrap();
            let mut python = Command::new("python3");
            python.args(["-c", SCRIPT]).arg(target_file.path()).stdin(library).stdout(ruleset);
            assert_eq!(python.status().unwrap().code(), Some(42));
        }
    }
}
