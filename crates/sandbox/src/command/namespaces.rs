//! Moves a child into new user, mount and PID namespaces between `fork` and `exec`.
//!
//! The parent has other threads, so the child's code makes only system calls: it does not allocate or lock.
#![expect(unsafe_code, reason = "namespaces are set up by raw system calls in a forked child")]

use std::ffi::{CStr, CString, c_int, c_long, c_ulong};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::{fs, io, ptr};

use super::error::CommandConfinementError;
use super::mount_plan::MountPlan;

/// The child can report only one integer, so the failed operation's number is stored above the `errno`.
const OPERATION_SHIFT: u32 = 16;

#[derive(Clone, Copy)]
enum Operation {
    CreateNamespaces = 1,
    HidePaths,
    MountReadOnly,
    MountProc,
    LockMounts,
}

impl Operation {
    const DESCRIPTIONS: [(Self, &str); 5] = [
        (Self::CreateNamespaces, "create user, mount and PID namespaces"),
        (Self::HidePaths, "mount over the hidden paths"),
        (Self::MountReadOnly, "mount the read-only paths"),
        (Self::MountProc, "mount a new /proc"),
        (Self::LockMounts, "create a nested user namespace"),
    ];

    fn tag_error(self, error: io::Error) -> io::Error {
        io::Error::from_raw_os_error(((self as i32) << OPERATION_SHIFT) | get_errno(&error))
    }
}

pub fn is_root() -> bool {
    // SAFETY: takes no arguments and cannot fail.
    unsafe { libc::geteuid() == 0 }
}

pub fn spawn_in_namespaces(mut command: Command, plan: MountPlan) -> Result<Child, CommandConfinementError> {
    // SAFETY: these calls take no arguments and cannot fail.
    let (user_id, group_id) = unsafe { (libc::geteuid(), libc::getegid()) };
    let maps = [IdMap::new(c"uid_map", user_id)?, IdMap::new(c"gid_map", group_id)?];
    // SAFETY: `confine_child` makes only async-signal-safe calls, on memory that the closure owns.
    unsafe { command.pre_exec(move || confine_child(&plan, &maps)) };
    command.spawn().map_err(|error| {
        let code = get_errno(&error);
        match Operation::DESCRIPTIONS
            .iter()
            .find(|(operation, _)| *operation as i32 == code >> OPERATION_SHIFT)
        {
            Some((_, operation)) => {
                let cause = io::Error::from_raw_os_error(code & ((1 << OPERATION_SHIFT) - 1));
                CommandConfinementError::Setup { operation, cause }
            }
            None => CommandConfinementError::Spawn(error),
        }
    })
}

/// Two candidate contents of a `uid_map` or `gid_map` file. Both leave ids unchanged.
struct IdMap {
    file_name: &'static CStr,
    /// Needs privileges. It lets root keep its access to other users' files.
    all_ids: String,
    own_id: String,
}

impl IdMap {
    fn new(file_name: &'static CStr, id: u32) -> Result<Self, CommandConfinementError> {
        let current_map =
            fs::read_to_string(format!("/proc/self/{}", file_name.to_string_lossy())).map_err(|cause| {
                CommandConfinementError::Setup { operation: "read the id maps in /proc", cause }
            })?;
        let map_range = |line: &str| {
            let mut fields = line.split_whitespace();
            let (first_id, count) = (fields.next()?, fields.nth(1)?);
            Some(format!("{first_id} {first_id} {count}\n"))
        };
        let all_ids = current_map.lines().filter_map(map_range).collect();
        Ok(Self { file_name, all_ids, own_id: format!("{id} {id} 1\n") })
    }
}

/// Returns in a grandchild of the host, which is process 1 of the new PID namespace.
fn confine_child(plan: &MountPlan, maps: &[IdMap; 2]) -> io::Result<()> {
    enter_user_namespace(maps)
        .and_then(|()| enter_pid_namespace())
        .map_err(|error| Operation::CreateNamespaces.tag_error(error))?;
    hide_paths(plan).map_err(|error| Operation::HidePaths.tag_error(error))?;
    mount_read_only(&plan.bound_paths, &plan.read_only_mounts)
        .map_err(|error| Operation::MountReadOnly.tag_error(error))?;
    mount(c"proc", c"/proc", Some(c"proc"), libc::MS_NOSUID | libc::MS_NODEV | libc::MS_NOEXEC)
        .and_then(|()| mount_read_only(&plan.read_only_proc_paths, &plan.read_only_proc_paths))
        .map_err(|error| Operation::MountProc.tag_error(error))?;
    // The kernel locks the mounts that a less privileged namespace inherits, so even root cannot remove them.
    enter_user_namespace(maps).map_err(|error| Operation::LockMounts.tag_error(error))?;
    // SAFETY: the only pointer is to a C string.
    unsafe {
        // The previous working directory lies below the new mounts, and so would give access to what they hide.
        check_result(libc::chdir(plan.working_directory.as_ptr()))?;
        check_result(libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as c_ulong))?;
        // The host opens its own files with `O_CLOEXEC`. Linux 5.11 adds this for those that it inherited.
        libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC);
    }
    Ok(())
}

/// Enters new user and mount namespaces. A short-lived child writes the id maps, because only a process in the
/// parent namespace may map more than its own id.
fn enter_user_namespace(maps: &[IdMap; 2]) -> io::Result<()> {
    let process_directory = open_at(libc::AT_FDCWD, c"/proc/self", libc::O_PATH)?;
    let (reader, writer) = io::pipe()?;
    // SAFETY: takes no pointers. With SIGCHLD ignored, the child's exit status would be lost.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
    let Some(child_pid) = fork_process()? else {
        drop(writer);
        // The pipe closes once the parent is in the new namespace.
        let result = match io::Read::read_exact(&mut &reader, &mut [0]) {
            Err(error) if error.kind() != io::ErrorKind::UnexpectedEof => Err(error),
            _ => write_id_maps(&process_directory, maps),
        };
        exit_process(result.map_or_else(|error| get_errno(&error), |()| 0));
    };
    // SAFETY: takes no pointers.
    let result = check_result(unsafe { libc::unshare(libc::CLONE_NEWUSER | libc::CLONE_NEWNS) });
    drop(writer);
    let exit_code = wait_for_exit(child_pid);
    result?;
    match exit_code? {
        0 => Ok(()),
        errno => Err(io::Error::from_raw_os_error(errno)),
    }
}

fn write_id_maps(process_directory: &OwnedFd, [users, groups]: &[IdMap; 2]) -> io::Result<()> {
    let write_file = |name, content: &str| {
        let file = fs::File::from(open_at(process_directory.as_raw_fd(), name, libc::O_WRONLY)?);
        io::Write::write(&mut &file, content.as_bytes()).map(drop)
    };
    write_file(users.file_name, &users.all_ids).or_else(|_| write_file(users.file_name, &users.own_id))?;
    write_file(groups.file_name, &groups.all_ids).or_else(|_| {
        write_file(c"setgroups", "deny")?;
        write_file(groups.file_name, &groups.own_id)
    })
}

/// Returns only in a new child. The caller, whose memory is a copy of the host's, stays outside the namespace and
/// relays the child's exit code.
fn enter_pid_namespace() -> io::Result<()> {
    // SAFETY: takes no pointers.
    check_result(unsafe { libc::unshare(libc::CLONE_NEWPID) })?;
    let Some(child_pid) = fork_process()? else { return Ok(()) };
    // SAFETY: the pointers are null or to a live local, and no descriptor is used again.
    unsafe {
        let mut signals = std::mem::zeroed();
        libc::sigfillset(&mut signals);
        libc::sigprocmask(libc::SIG_BLOCK, &signals, ptr::null_mut());
        // The host's `spawn` blocks until every copy of its error pipe is closed.
        if libc::syscall(libc::SYS_close_range, 0, u32::MAX, 0) != 0 {
            for descriptor in 0..libc::sysconf(libc::_SC_OPEN_MAX) {
                libc::close(descriptor as c_int);
            }
        }
    }
    exit_process(wait_for_exit(child_pid).unwrap_or(libc::EXIT_FAILURE))
}

fn hide_paths(plan: &MountPlan) -> io::Result<()> {
    const RECURSIVE_BIND: c_ulong = libc::MS_BIND | libc::MS_REC;
    let mount_empty_directory = |path| mount(c"tmpfs", path, Some(c"tmpfs"), libc::MS_RDONLY);
    let set_propagation = |path, flags| mount(c"none", path, None, flags);
    // SAFETY: the pointer is to a C string.
    let create_directory = |path: &CStr| check_result(unsafe { libc::mkdir(path.as_ptr(), 0o700) });

    set_propagation(c"/", libc::MS_SLAVE | libc::MS_REC)?;
    // SAFETY: the pointer is to a C string. This keeps the workspace reachable as `.` once its parent is hidden.
    check_result(unsafe { libc::chdir(plan.workspace.as_ptr()) })?;
    mount(c"tmpfs", &plan.workspace_parent, Some(c"tmpfs"), 0)?;
    // A directory cannot be renamed while it is a mount point anywhere in the namespace. Mounting on an alias
    // achieves that without a mount boundary at its real path, across which `rename` would fail with EXDEV.
    create_directory(&plan.pin_target)?;
    set_propagation(&plan.workspace_parent, libc::MS_UNBINDABLE)?;
    for directory in &plan.pinned_directories {
        ignore_absent(
            mount(directory, &plan.pin_target, None, RECURSIVE_BIND)
                .and_then(|()| mount_empty_directory(&plan.pin_target)),
        )?;
    }
    set_propagation(&plan.workspace_parent, libc::MS_PRIVATE)?;
    create_directory(&plan.workspace)?;
    mount(c".", &plan.workspace, None, libc::MS_BIND)?;
    for directory in &plan.hidden_directories {
        ignore_absent(mount_empty_directory(directory))?;
    }
    plan.hidden_files
        .iter()
        .try_for_each(|file| ignore_absent(mount(c"/dev/null", file, None, libc::MS_BIND)))
}

fn mount_read_only(bound_paths: &[CString], read_only_mounts: &[CString]) -> io::Result<()> {
    for path in bound_paths {
        ignore_absent(mount(path, path, None, libc::MS_BIND | libc::MS_REC))?;
    }
    for path in read_only_mounts {
        match remount_read_only(path) {
            // The mount table also lists mounts that are covered by others, or that this user cannot reach.
            Err(error)
                if !bound_paths.contains(path)
                    && matches!(get_errno(&error), libc::EINVAL | libc::EACCES) => {}
            result => ignore_absent(result)?,
        }
    }
    Ok(())
}

fn remount_read_only(path: &CStr) -> io::Result<()> {
    // SAFETY: `statvfs` is plain data, and the pointers are to a C string and a live local.
    let current_flags = unsafe {
        let mut status: libc::statvfs = std::mem::zeroed();
        check_result(libc::statvfs(path.as_ptr(), &mut status))?;
        status.f_flag
    };
    // A remount must repeat these flags, which are locked. Their `ST_` and `MS_` values are equal.
    let locked_flags = current_flags & (libc::ST_NOSUID | libc::ST_NODEV | libc::ST_NOEXEC);
    mount(c"none", path, None, libc::MS_REMOUNT | libc::MS_BIND | libc::MS_RDONLY | locked_flags)
}

fn ignore_absent(result: io::Result<()>) -> io::Result<()> {
    result.or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

fn mount(source: &CStr, target: &CStr, file_system: Option<&CStr>, flags: c_ulong) -> io::Result<()> {
    let file_system = file_system.map_or(ptr::null(), CStr::as_ptr);
    // SAFETY: the pointers are null or to C strings.
    check_result(unsafe { libc::mount(source.as_ptr(), target.as_ptr(), file_system, flags, ptr::null()) })
        .map(drop)
}

fn open_at(directory: c_int, path: &CStr, flags: c_int) -> io::Result<OwnedFd> {
    // SAFETY: the pointer is to a C string, and nothing else owns the new descriptor.
    unsafe {
        check_result(libc::openat(directory, path.as_ptr(), flags | libc::O_CLOEXEC))
            .map(|descriptor| OwnedFd::from_raw_fd(descriptor))
    }
}

/// Returns the child's pid, or `None` in the child. Unlike the C library's `fork`, it runs no handlers.
fn fork_process() -> io::Result<Option<libc::pid_t>> {
    // SAFETY: with no flags and no stack, `clone` copies the process, which has one thread.
    let pid = unsafe {
        libc::syscall(libc::SYS_clone, c_long::from(libc::SIGCHLD), 0usize, 0usize, 0usize, 0usize)
    };
    check_result(pid as libc::pid_t).map(|pid| (pid != 0).then_some(pid))
}

/// Returns the exit code of the child `pid`, or 128 plus the signal that killed it.
fn wait_for_exit(pid: libc::pid_t) -> io::Result<c_int> {
    let mut status = 0;
    // SAFETY: the pointer is to a live local.
    while let Err(error) = check_result(unsafe { libc::waitpid(pid, &mut status, 0) }) {
        if error.kind() != io::ErrorKind::Interrupted {
            return Err(error);
        }
    }
    Ok(if libc::WIFEXITED(status) { libc::WEXITSTATUS(status) } else { 128 + libc::WTERMSIG(status) })
}

fn exit_process(code: c_int) -> ! {
    // SAFETY: takes no pointers, and runs no destructors.
    unsafe { libc::_exit(code) }
}

fn check_result(result: c_int) -> io::Result<c_int> {
    if result == -1 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

fn get_errno(error: &io::Error) -> c_int {
    error.raw_os_error().unwrap_or(libc::EINVAL)
}
