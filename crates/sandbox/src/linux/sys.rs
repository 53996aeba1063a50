//! Safe wrappers for system calls that the standard library does not expose.
#![expect(unsafe_code, reason = "each function wraps one libc call")]

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use crate::HostError;

static REAPED_CPU_MICROSECONDS: AtomicU64 = AtomicU64::new(0);

/// Returns the total CPU time of all processes that a [`ChildProcess`] has reaped.
pub fn get_reaped_cpu_time() -> Duration {
    Duration::from_micros(REAPED_CPU_MICROSECONDS.load(Ordering::Relaxed))
}

#[derive(Clone, Copy)]
pub struct ProcessExit {
    pub status: ExitStatus,
    pub cpu_time: Duration,
}

/// A child of this process, killed and reaped on drop. Its pid cannot be reused until it has been reaped.
pub struct ChildProcess {
    pid: libc::pid_t,
    wait_result: Option<Result<ProcessExit, io::ErrorKind>>,
}

impl ChildProcess {
    pub fn spawn(command: &mut Command) -> Result<Self, HostError> {
        Self::from_pid(command.spawn()?.id().cast_signed())
    }

    /// Takes ownership of the child `pid`, which is the return value of `clone`.
    pub fn from_pid(pid: libc::pid_t) -> Result<Self, HostError> {
        if pid <= 0 {
            return Err(HostError::CloneFailed(pid));
        }
        Ok(Self { pid, wait_result: None })
    }

    pub fn try_wait(&mut self) -> Result<Option<ProcessExit>, HostError> {
        self.wait_with_options(libc::WNOHANG)
    }

    fn wait_with_options(&mut self, options: libc::c_int) -> Result<Option<ProcessExit>, HostError> {
        while self.wait_result.is_none() {
            let mut status = 0;
            // SAFETY: `rusage` holds only integers.
            let mut usage: libc::rusage = unsafe { std::mem::zeroed() };
            // SAFETY: both pointers are to live locals.
            match unsafe { libc::wait4(self.pid, &mut status, options, &mut usage) } {
                0 => break,
                -1 => match io::Error::last_os_error().kind() {
                    io::ErrorKind::Interrupted => {}
                    kind => self.wait_result = Some(Err(kind)),
                },
                _ => {
                    let to_micros = |time: libc::timeval| (time.tv_sec * 1_000_000 + time.tv_usec) as u64;
                    let cpu_micros = to_micros(usage.ru_utime) + to_micros(usage.ru_stime);
                    REAPED_CPU_MICROSECONDS.fetch_add(cpu_micros, Ordering::Relaxed);
                    let cpu_time = Duration::from_micros(cpu_micros);
                    self.wait_result =
                        Some(Ok(ProcessExit { status: ExitStatus::from_raw(status), cpu_time }));
                }
            }
        }
        self.wait_result.transpose().map_err(|kind| HostError::ExitStatusLost { pid: self.pid, kind })
    }

    /// Returns whether the process is in interruptible sleep, as opposed to runnable, blocked on I/O or stopped.
    pub fn is_sleeping(&self) -> bool {
        are_all_threads_sleeping(self.pid)
    }

    /// Returns whether a stop signal has suspended the process.
    pub fn is_stopped(&self) -> bool {
        read_status_field(format!("/proc/{}/status", self.pid), "State").is_some_and(|state| state == "T")
    }

    /// Sends `signal`, unless the process has been reaped.
    pub fn send_signal(&self, signal: libc::c_int) {
        if self.wait_result.is_none() {
            // SAFETY: takes no pointers, and `pid` is an unreaped child of this process.
            unsafe { libc::kill(self.pid, signal) };
        }
    }

    /// Limits the process's writable memory to its current size plus `data_bytes`, and its address space to
    /// its current size plus `address_space_bytes`.
    pub fn limit_memory_growth(&self, data_bytes: u64, address_space_bytes: u64) -> Result<(), HostError> {
        let limits =
            [(libc::RLIMIT_DATA, "VmData", data_bytes), (libc::RLIMIT_AS, "VmSize", address_space_bytes)];
        for (resource, field, growth_bytes) in limits {
            let used_kibibytes = read_status_field(format!("/proc/{}/status", self.pid), field)
                .and_then(|kibibytes| kibibytes.parse::<u64>().ok());
            let used_bytes =
                used_kibibytes.ok_or(HostError::MemoryUsageUnavailable { pid: self.pid, field })? * 1024;
            let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
            // SAFETY: the pointers are null or to a live local.
            let has_failed = unsafe {
                libc::prlimit(self.pid, resource, std::ptr::null(), &mut limit) != 0 || {
                    limit.rlim_max = limit.rlim_max.min(used_bytes + growth_bytes);
                    limit.rlim_cur = limit.rlim_max;
                    libc::prlimit(self.pid, resource, &limit, std::ptr::null_mut()) != 0
                }
            };
            if has_failed {
                return Err(io::Error::last_os_error().into());
            }
        }
        Ok(())
    }

    /// Returns the CPU time of the process, or `None` if its clock cannot be read.
    pub fn read_cpu_time(&self) -> Option<Duration> {
        let mut clock = 0;
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: both pointers are to live locals.
        let has_succeeded = unsafe {
            libc::clock_getcpuclockid(self.pid, &mut clock) == 0 && libc::clock_gettime(clock, &mut time) == 0
        };
        has_succeeded.then(|| Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
    }
}

impl Drop for ChildProcess {
    fn drop(&mut self) {
        if let Ok(None) = self.try_wait() {
            self.send_signal(libc::SIGKILL);
            let _ = self.wait_with_options(0);
        }
    }
}

/// Blocks until `socket` is readable (or writable, if `has_pending_output`), `timeout` expires, or a
/// signal arrives.
pub fn poll_socket(socket: &impl AsRawFd, has_pending_output: bool, timeout: Duration) {
    let events = libc::POLLIN | if has_pending_output { libc::POLLOUT } else { 0 };
    let mut entry = libc::pollfd { fd: socket.as_raw_fd(), events, revents: 0 };
    // SAFETY: the pointer is to one live entry.
    unsafe { libc::poll(&mut entry, 1, timeout.as_millis() as libc::c_int) };
}

/// Blocks every signal in the calling thread. Processes that the thread spawns inherit its mask.
pub fn block_all_signals() {
    // SAFETY: `sigset_t` holds only integers, and the pointers are null or to a live local.
    unsafe {
        let mut signals: libc::sigset_t = std::mem::zeroed();
        libc::sigfillset(&mut signals);
        libc::pthread_sigmask(libc::SIG_SETMASK, &signals, std::ptr::null_mut());
    }
}

pub fn create_memory_file() -> io::Result<File> {
    // SAFETY: the name is a C string. The raw system call also works with C libraries that have no wrapper.
    match unsafe { libc::syscall(libc::SYS_memfd_create, c"confinement".as_ptr(), libc::MFD_CLOEXEC) } {
        -1 => Err(io::Error::last_os_error()),
        // SAFETY: the descriptor is new, so nothing else owns it.
        descriptor => Ok(unsafe { File::from_raw_fd(descriptor as libc::c_int) }),
    }
}

/// Returns whether the kernel supports seccomp filters. If it does, it rejects a null filter with `EFAULT` or
/// `EACCES`.
pub fn has_seccomp() -> bool {
    // SAFETY: the kernel checks the pointer, and installs nothing.
    unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, 0usize, 0usize) };
    matches!(io::Error::last_os_error().raw_os_error(), Some(libc::EFAULT | libc::EACCES))
}

/// Checks every thread, because Node's main thread also sleeps while it waits for a worker thread, which may
/// be runnable. A main thread that has exited alone is a zombie, and must not hide that the others sleep.
fn are_all_threads_sleeping(pid: libc::pid_t) -> bool {
    fs::read_dir(format!("/proc/{pid}/task")).is_ok_and(|threads| {
        let states: Vec<_> = (threads.flatten())
            .filter_map(|thread| read_status_field(thread.path().join("status"), "State"))
            .filter(|state| state != "Z")
            .collect();
        !states.is_empty() && states.iter().all(|state| state == "S")
    })
}

fn read_status_field(path: impl AsRef<std::path::Path>, field: &str) -> Option<String> {
    let status = fs::read(path).ok()?;
    let status = String::from_utf8_lossy(&status);
    status.lines().find_map(|line| {
        line.strip_prefix(field)?.strip_prefix(':')?.split_whitespace().next().map(String::from)
    })
}

#[cfg(test)]
mod tests {
    use std::io::Read;
    use std::process::{Command, Stdio};
    use std::time::Duration;

    /// Starts a Python process whose main thread runs `main_statement` while another runs `statement`. Returns
    /// whether the process is sleeping in most samples.
    fn is_mostly_sleeping(main_statement: &str, statement: &str) -> bool {
        let program = format!(
            "import ctypes, threading, time\ndef run_worker():\n time.sleep(0.5); print(flush=True)\n {statement}\n\
             thread = threading.Thread(target=run_worker); thread.start(); {main_statement}"
        );
        let mut child =
            Command::new("python3").args(["-c", &program]).stdout(Stdio::piped()).spawn().unwrap();
        child.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
        let sleep_samples = (0..100).filter(|_| {
            std::thread::sleep(Duration::from_millis(10));
            super::are_all_threads_sleeping(child.id().cast_signed())
        });
        let is_sleeping = sleep_samples.count() > 50;
        child.kill().unwrap();
        child.wait().unwrap();
        is_sleeping
    }

    #[test]
    fn process_is_not_sleeping_while_any_thread_is_runnable() {
        assert!(!is_mostly_sleeping("thread.join()", "while True: pass"));
        assert!(is_mostly_sleeping("thread.join()", "time.sleep(60)"));
    }

    #[test]
    fn process_is_sleeping_after_only_main_thread_exits() {
        let exit_thread = format!("ctypes.CDLL(None).syscall({}, 0)", libc::SYS_exit);
        assert!(is_mostly_sleeping(&exit_thread, "time.sleep(60)"));
    }
}
