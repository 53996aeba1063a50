//! The seccomp filter, which defines the system calls that an app may make.
//!
//! The BPF program is assembled here because it needs several actions, which `seccompiler` cannot express.

use libc::*;

const ALLOW: u32 = SECCOMP_RET_ALLOW;
/// Kills the process with SIGSYS, which the host reports as an incident.
const KILL_PROCESS: u32 = SECCOMP_RET_KILL_PROCESS;
const AUDIT_ARCHITECTURE: u32 = if cfg!(target_arch = "x86_64") { 0xC000_003E } else { 0xC000_00B7 };

// Field offsets in `seccomp_data`.
const SYSCALL_NUMBER_OFFSET: u32 = 0;
const ARCHITECTURE_OFFSET: u32 = 4;
const ARGUMENTS_OFFSET: u32 = 16;

#[rustfmt::skip]
const ALLOWED_SYSCALLS: &[c_long] = &[
    SYS_read, SYS_write, SYS_readv, SYS_writev, SYS_close, SYS_fstat, SYS_recvfrom, SYS_sendto,
    SYS_brk, SYS_munmap, SYS_mremap, SYS_mprotect, SYS_futex, SYS_getrandom,
    SYS_epoll_create1, SYS_epoll_ctl, SYS_epoll_pwait, SYS_ppoll, SYS_pselect6, SYS_eventfd2, SYS_pipe2,
    SYS_uname, SYS_getsockname, SYS_shutdown, SYS_getpid, SYS_gettid,
    SYS_exit, SYS_exit_group, SYS_restart_syscall,
    // On a loaded host, a Node thread may first run after confinement. glibc aborts if these calls fail.
    SYS_rseq, SYS_set_robust_list,
    SYS_rt_sigaction, SYS_rt_sigreturn, SYS_sigaltstack,
    SYS_clock_gettime, SYS_clock_getres, SYS_gettimeofday, SYS_clock_nanosleep, SYS_nanosleep,
    #[cfg(target_arch = "x86_64")] SYS_epoll_wait,
    #[cfg(target_arch = "x86_64")] SYS_poll,
    #[cfg(target_arch = "x86_64")] SYS_pkey_mprotect,
];

/// These return 0 without running. An app that kept yielding a contended core would reach neither the sleep
/// limit nor the CPU limit. Every signal is blocked in the fork server and must stay blocked, so that no other
/// process can interrupt an app's system call, run its signal handler, or imitate a crash or an incident.
const STUBBED_SYSCALLS: &[c_long] = &[SYS_sched_yield, SYS_rt_sigprocmask];

/// These fail with `ENOENT`, the error that libraries handle best when they probe for optional files.
#[rustfmt::skip]
const PATH_LOOKUP_SYSCALLS: &[c_long] = &[
    SYS_openat, SYS_newfstatat, SYS_statx, SYS_faccessat, SYS_faccessat2, SYS_readlinkat, SYS_getcwd,
    #[cfg(target_arch = "x86_64")] SYS_open,
    #[cfg(target_arch = "x86_64")] SYS_stat,
    #[cfg(target_arch = "x86_64")] SYS_lstat,
    #[cfg(target_arch = "x86_64")] SYS_access,
    #[cfg(target_arch = "x86_64")] SYS_readlink,
];

#[rustfmt::skip]
const PROCESS_CREATION_SYSCALLS: &[c_long] = &[
    SYS_execve, SYS_execveat,
    #[cfg(target_arch = "x86_64")] SYS_fork,
    #[cfg(target_arch = "x86_64")] SYS_vfork,
];

/// Returns the action that skips a system call and returns `errno`. An `errno` of 0 reports success.
const fn return_errno(errno: c_int) -> u32 {
    SECCOMP_RET_ERRNO | errno as u32
}

/// A rule whose action depends on whether the argument at `argument_index`, ANDed with `mask`, is in
/// `values`.
struct ArgumentRule {
    syscall: c_long,
    argument_index: u32,
    mask: c_int,
    values: &'static [c_int],
    on_match: u32,
    on_mismatch: u32,
}

#[rustfmt::skip]
const ARGUMENT_RULES: &[ArgumentRule] = &[
    // Shared and stack-like mappings do not count towards `RLIMIT_DATA`.
    ArgumentRule { syscall: SYS_mmap, argument_index: 3, mask: MAP_SHARED | MAP_GROWSDOWN | MAP_HUGETLB,
        values: &[0], on_match: ALLOW, on_mismatch: return_errno(EPERM) },
    // Other advice is only a hint, and V8 aborts if the call fails.
    ArgumentRule { syscall: SYS_madvise, argument_index: 2, mask: !0, values: &[MADV_DONTNEED, MADV_FREE],
        on_match: ALLOW, on_mismatch: return_errno(0) },
    // The C library opens Unix and netlink sockets implicitly, for example to look up a user.
    ArgumentRule { syscall: SYS_socket, argument_index: 0, mask: !0, values: &[AF_UNIX, AF_NETLINK],
        on_match: return_errno(EACCES), on_mismatch: KILL_PROCESS },
    // Event loops need a socket pair. Only stream sockets cannot send to another address.
    ArgumentRule { syscall: SYS_socketpair, argument_index: 1, mask: 0xf, values: &[SOCK_STREAM],
        on_match: ALLOW, on_mismatch: return_errno(EACCES) },
    // Creating a thread is not an incident, but it would make responses depend on scheduling.
    ArgumentRule { syscall: SYS_clone, argument_index: 0, mask: CLONE_THREAD, values: &[CLONE_THREAD],
        on_match: return_errno(EAGAIN), on_mismatch: KILL_PROCESS },
    // Other commands can send signals.
    ArgumentRule { syscall: SYS_fcntl, argument_index: 1, mask: !0,
        values: &[F_GETFD, F_SETFD, F_GETFL, F_SETFL], on_match: ALLOW, on_mismatch: return_errno(EINVAL) },
    ArgumentRule { syscall: SYS_ioctl, argument_index: 1, mask: !0, values: &[FIONBIO as c_int],
        on_match: ALLOW, on_mismatch: return_errno(ENOTTY) },
];

fn encode_instruction(code: u32, operand: u32, skip_if_true: usize, skip_if_false: usize) -> u64 {
    u64::from(code) | (skip_if_true as u64) << 16 | (skip_if_false as u64) << 24 | u64::from(operand) << 32
}

fn encode_load(offset: u32) -> u64 {
    encode_instruction(BPF_LD | BPF_W | BPF_ABS, offset, 0, 0)
}

fn encode_return(action: u32) -> u64 {
    encode_instruction(BPF_RET | BPF_K, action, 0, 0)
}

/// Returns instructions that run `body` if the loaded value is in `values`. `body` must end in a return.
fn encode_if_any(values: impl ExactSizeIterator<Item = u32>, body: &[u64]) -> Vec<u64> {
    let value_count = values.len();
    let comparisons = values.zip((0..value_count).rev()).map(|(value, remaining)| {
        encode_instruction(
            BPF_JMP | BPF_JEQ | BPF_K,
            value,
            remaining,
            if remaining == 0 { body.len() } else { 0 },
        )
    });
    comparisons.chain(body.iter().copied()).collect()
}

fn encode_if_syscall(syscalls: &[c_long], body: &[u64]) -> Vec<u64> {
    encode_if_any(syscalls.iter().map(|number| *number as u32), body)
}

/// Returns the filter for app processes, one `sock_filter` per word.
pub fn build_app_filter() -> Vec<u64> {
    let mut program = vec![
        encode_load(ARCHITECTURE_OFFSET),
        encode_instruction(BPF_JMP | BPF_JEQ | BPF_K, AUDIT_ARCHITECTURE, 1, 0),
        encode_return(KILL_PROCESS),
        encode_load(SYSCALL_NUMBER_OFFSET),
    ];
    for (syscalls, action) in [
        (ALLOWED_SYSCALLS, ALLOW),
        (STUBBED_SYSCALLS, return_errno(0)),
        (PATH_LOOKUP_SYSCALLS, return_errno(ENOENT)),
        (PROCESS_CREATION_SYSCALLS, KILL_PROCESS),
    ] {
        program.extend(encode_if_syscall(syscalls, &[encode_return(action)]));
    }
    for rule in ARGUMENT_RULES {
        let mut body = vec![
            encode_load(ARGUMENTS_OFFSET + 8 * rule.argument_index),
            encode_instruction(BPF_ALU | BPF_AND | BPF_K, rule.mask as u32, 0, 0),
        ];
        body.extend(encode_if_any(
            rule.values.iter().map(|value| *value as u32),
            &[encode_return(rule.on_match)],
        ));
        body.push(encode_return(rule.on_mismatch));
        program.extend(encode_if_syscall(&[rule.syscall], &body));
    }
    // Only on `ENOSYS` does the C library fall back from `clone3` to `clone`, whose flags are filtered.
    program.push(encode_return(return_errno(ENOSYS)));
    program
}

/// Returns the filter that applies to Node before it starts. Operations on an io_uring created during
/// start-up would bypass [`build_app_filter`], and Node would unblock signals before it starts its threads.
pub fn build_boot_filter() -> Vec<u64> {
    let deny_io_uring = encode_if_syscall(&[SYS_io_uring_setup], &[encode_return(return_errno(ENOSYS))]);
    let keep_signal_mask = encode_if_syscall(&[SYS_rt_sigprocmask], &[encode_return(return_errno(0))]);
    [vec![encode_load(SYSCALL_NUMBER_OFFSET)], deny_io_uring, keep_signal_mask, vec![encode_return(ALLOW)]]
        .concat()
}
