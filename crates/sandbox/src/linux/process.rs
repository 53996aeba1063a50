//! Communicates with one app's process, and classifies its termination as an app failure or a host error.

use std::io::{ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::confinement::CPU_LIMIT_SECONDS;
use super::elf::FIRST_EXIT_CODE;
use super::integrity::FileSnapshot;
use super::protocol::{self, AppMessage};
use super::scheduler::RunPermit;
use super::sys::{self, ChildProcess, ProcessExit};
use crate::{AppBundle, AppFailure, AppRequest, BatchResult, ConfinementError, HostError, SandboxError};

/// The interval at which the state of an unresponsive process is sampled. Only samples in which it is
/// sleeping count towards [`AppFailure::Hung`].
const SAMPLE_INTERVAL: Duration = Duration::from_millis(100);
const MAX_SLEEP_SAMPLES_PER_RESPONSE: u32 = 20;
const MAX_SLEEP_SAMPLES_PER_PROCESS: u32 = 100;
/// A process that another process keeps stopped for this many samples is replaced.
const MAX_STOPPED_SAMPLES: u32 = 20;
const CPU_LIMIT: Duration = Duration::from_secs(CPU_LIMIT_SECONDS);
const EXIT_SAMPLE_INTERVAL: Duration = Duration::from_millis(2);
const MAX_SLEEP_SAMPLES_BEFORE_EXIT: u32 = 200;
/// A process that neither responds nor reaches its CPU limit within this time is starved of CPU.
const HOST_TIMEOUT: Duration = Duration::from_secs(300);
const MAX_OUTPUT_BYTES: usize = 32 << 20;
/// Added to the runtime's initial writable memory, which differs by hundreds of megabytes among versions.
const MAX_DATA_GROWTH_BYTES: u64 = 256 << 20;
/// Native code could fill memory and then make it read-only, which `RLIMIT_DATA` does not count.
const MAX_ADDRESS_SPACE_GROWTH_BYTES: u64 = 2 << 30;

/// The reason that a batch ended before its last response.
enum RequestBatchError {
    App(AppFailure),
    Host(HostError),
}

impl From<AppFailure> for RequestBatchError {
    fn from(failure: AppFailure) -> Self {
        Self::App(failure)
    }
}

impl From<HostError> for RequestBatchError {
    fn from(error: HostError) -> Self {
        Self::Host(error)
    }
}

pub enum StartupOutcome {
    Ready,
    /// The stream ended before the ready marker. `output` is the process's error output.
    Closed {
        output: String,
    },
}

/// Reads the next bytes that `child` writes to `stream`. Returns their count, which is 0 at the end of the stream.
pub fn read_from_child(
    mut stream: &UnixStream,
    child: &ChildProcess,
    buffer: &mut [u8],
) -> Result<usize, HostError> {
    stream.set_read_timeout(Some(SAMPLE_INTERVAL))?;
    let (start_time, mut stopped_sample_count) = (Instant::now(), 0);
    while stopped_sample_count < MAX_STOPPED_SAMPLES {
        match stream.read(buffer) {
            Ok(byte_count) => return Ok(byte_count),
            Err(error) => match error.kind() {
                ErrorKind::WouldBlock => stopped_sample_count += u32::from(child.is_stopped()),
                ErrorKind::Interrupted => {}
                _ => return Err(error.into()),
            },
        }
        if start_time.elapsed() > HOST_TIMEOUT {
            return Err(HostError::ResponseTimeout(HOST_TIMEOUT));
        }
    }
    Err(HostError::Stopped)
}

/// Reads from `stream` until `child` writes [`protocol::READY_MARKER`] or the stream ends.
pub fn wait_until_ready(stream: &UnixStream, child: &ChildProcess) -> Result<StartupOutcome, HostError> {
    let (mut received, mut chunk) = (Vec::new(), [0; 1024]);
    while !received.ends_with(protocol::READY_MARKER.as_bytes()) {
        match read_from_child(stream, child, &mut chunk)? {
            0 => {
                return Ok(StartupOutcome::Closed {
                    output: String::from_utf8_lossy(&received).trim().into(),
                });
            }
            byte_count => received.extend(chunk.iter().take(byte_count)),
        }
    }
    Ok(StartupOutcome::Ready)
}

/// A new process that may not have confined itself yet.
pub struct ForkedProcess {
    pub child: ChildProcess,
    pub channel: UnixStream,
    pub files_in_use: Arc<FileSnapshot>,
}

impl ForkedProcess {
    /// Waits until the process has confined itself, then sets its memory limits.
    pub fn wait_until_confined(self) -> Result<AppProcess, SandboxError> {
        let Self { mut child, channel, files_in_use } = self;
        if let StartupOutcome::Closed { output } = wait_until_ready(&channel, &child)? {
            check_files_unchanged(&files_in_use)?;
            let exit = wait_for_exit::<HostError>(&mut child, |_| Ok(Duration::ZERO))?;
            return Err(classify_startup_failure(exit, output));
        }
        channel.set_nonblocking(true).map_err(HostError::Io)?;
        child.limit_memory_growth(MAX_DATA_GROWTH_BYTES, MAX_ADDRESS_SPACE_GROWTH_BYTES)?;
        Ok(AppProcess {
            child,
            channel,
            files_in_use,
            read_buffer: Vec::new(),
            write_buffer: Vec::new(),
            is_loaded: false,
            received_byte_count: 0,
            sleep_sample_count: 0,
        })
    }
}

/// A confined process, which runs one app.
pub struct AppProcess {
    child: ChildProcess,
    channel: UnixStream,
    files_in_use: Arc<FileSnapshot>,
    read_buffer: Vec<u8>,
    write_buffer: Vec<u8>,
    is_loaded: bool,
    received_byte_count: usize,
    sleep_sample_count: u32,
}

/// Samples a process during one batch, to schedule it and to enforce [`CPU_LIMIT`].
struct BatchMonitor<'a, 'scheduler> {
    permit: &'a mut RunPermit<'scheduler>,
    initial_cpu_time: Duration,
    next_sample_time: Instant,
    stopped_sample_count: u32,
}

/// The result of [`BatchMonitor::take_sample`].
#[derive(Default)]
struct ProcessSample {
    is_sleeping: bool,
    /// The time for which the scheduler suspended the process.
    suspended_time: Duration,
}

impl BatchMonitor<'_, '_> {
    fn is_sample_due(&self) -> bool {
        Instant::now() >= self.next_sample_time
    }

    fn take_sample(&mut self, child: &ChildProcess) -> Result<ProcessSample, RequestBatchError> {
        let cpu_time = check_cpu_limit(child)?;
        let mut sample = ProcessSample { is_sleeping: child.is_sleeping(), ..ProcessSample::default() };
        let is_stopped = child.is_stopped();
        self.stopped_sample_count += u32::from(is_stopped);
        if self.stopped_sample_count >= MAX_STOPPED_SAMPLES {
            return Err(HostError::Stopped.into());
        }
        if sample.is_sleeping || is_stopped {
            self.permit.release();
        } else {
            sample.suspended_time = self.permit.renew(child, cpu_time.saturating_sub(self.initial_cpu_time));
        }
        self.next_sample_time = Instant::now() + SAMPLE_INTERVAL;
        Ok(sample)
    }
}

/// Returns the CPU time of `child`. If it cannot be read, only the kernel's higher limit applies.
fn check_cpu_limit(child: &ChildProcess) -> Result<Duration, AppFailure> {
    let cpu_time = child.read_cpu_time().unwrap_or_default();
    if cpu_time < CPU_LIMIT { Ok(cpu_time) } else { Err(AppFailure::CpuLimit) }
}

fn check_files_unchanged(files_in_use: &FileSnapshot) -> Result<(), HostError> {
    files_in_use.find_changed_file().map_or(Ok(()), |path| Err(HostError::RuntimeFileChanged(path.into())))
}

impl AppProcess {
    pub fn is_alive(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }

    /// Sends `requests`. A new process first loads `app` and replays `history`, whose responses are discarded.
    pub fn send_batch(
        &mut self,
        app: &AppBundle,
        history: &[AppRequest],
        requests: &[AppRequest],
        permit: &mut RunPermit,
    ) -> Result<BatchResult, HostError> {
        let mut result = BatchResult::default();
        let mut monitor = BatchMonitor {
            permit,
            initial_cpu_time: self.child.read_cpu_time().unwrap_or_default(),
            next_sample_time: Instant::now() + SAMPLE_INTERVAL,
            stopped_sample_count: 0,
        };
        let outcome = self.exchange_messages(app, history, requests, &mut monitor, &mut result);
        // A damaged runtime can cause wrong responses as well as failures. No app can change these files.
        check_files_unchanged(&self.files_in_use)?;
        match outcome {
            Ok(()) => {}
            Err(RequestBatchError::App(failure)) => result.failure = Some(failure),
            Err(RequestBatchError::Host(error)) => return Err(error),
        }
        Ok(result)
    }

    fn exchange_messages(
        &mut self,
        app: &AppBundle,
        history: &[AppRequest],
        requests: &[AppRequest],
        monitor: &mut BatchMonitor,
        result: &mut BatchResult,
    ) -> Result<(), RequestBatchError> {
        let replayed = if self.is_loaded { &[] } else { history };
        if !self.is_loaded {
            protocol::encode_app(&mut self.write_buffer, app)?;
        }
        let delivered = replayed.iter().chain(requests).filter(|request| protocol::is_well_formed(request));
        protocol::encode_requests(&mut self.write_buffer, delivered)?;
        // A session of batches that are all shorter than `SAMPLE_INTERVAL` is never sampled.
        check_cpu_limit(&self.child)?;
        if !std::mem::replace(&mut self.is_loaded, true) {
            match self.receive_message(monitor)? {
                AppMessage::Loaded(logs) if history.is_empty() => result.load_logs = logs,
                AppMessage::Loaded(_) => {}
                other => return Err(classify_unexpected_message(other).into()),
            }
        }
        for (index, request) in replayed.iter().chain(requests).enumerate() {
            let message = if protocol::is_well_formed(request) {
                self.receive_message(monitor)?
            } else {
                AppMessage::Response(protocol::build_bad_request_response())
            };
            match message {
                AppMessage::Response(response) if index >= replayed.len() => result.responses.push(response),
                AppMessage::Response(_) => {}
                other => return Err(classify_unexpected_message(other).into()),
            }
        }
        Ok(())
    }

    fn receive_message(&mut self, monitor: &mut BatchMonitor) -> Result<AppMessage, RequestBatchError> {
        let mut deadline = Instant::now() + HOST_TIMEOUT;
        let sleep_sample_limit =
            MAX_SLEEP_SAMPLES_PER_PROCESS.min(self.sleep_sample_count + MAX_SLEEP_SAMPLES_PER_RESPONSE);
        loop {
            if let Some(message) = protocol::take_message(&mut self.read_buffer)? {
                return Ok(message);
            }
            sys::poll_socket(&self.channel, !self.write_buffer.is_empty(), SAMPLE_INTERVAL);
            let is_sample_due = monitor.is_sample_due();
            // Another process may hold a copy of the app's socket, so an exit may not close the channel.
            let has_exited = is_sample_due && self.child.try_wait()?.is_some();
            match self.transfer_bytes() {
                Some(0) if has_exited => return Err(classify_exit(self.wait_for_app_exit(monitor)?)),
                None => return Err(classify_exit(self.wait_for_app_exit(monitor)?)),
                Some(byte_count) => self.received_byte_count += byte_count,
            }
            if self.received_byte_count > MAX_OUTPUT_BYTES {
                return Err(AppFailure::OutputLimit.into());
            }
            if is_sample_due {
                let sample = monitor.take_sample(&self.child)?;
                self.sleep_sample_count += u32::from(sample.is_sleeping);
                deadline += sample.suspended_time;
            }
            if self.sleep_sample_count >= sleep_sample_limit {
                return Err(AppFailure::Hung.into());
            }
            if Instant::now() > deadline {
                // An app can time the samples by sending a frame in pieces, which the runner never does.
                return Err(if self.read_buffer.is_empty() {
                    HostError::ResponseTimeout(HOST_TIMEOUT).into()
                } else {
                    AppFailure::Hung.into()
                });
            }
        }
    }

    /// Keeps sampling the process, because an app can close its channel and then loop.
    fn wait_for_app_exit(
        &mut self,
        monitor: &mut BatchMonitor,
    ) -> Result<Option<ProcessExit>, RequestBatchError> {
        wait_for_exit(&mut self.child, |child| {
            if monitor.is_sample_due() {
                Ok(monitor.take_sample(child)?.suspended_time)
            } else {
                Ok(Duration::ZERO)
            }
        })
    }

    /// Writes and reads without blocking. Returns the number of bytes read, or `None` if the channel is closed.
    fn transfer_bytes(&mut self) -> Option<usize> {
        // A write error is ignored, because the read below detects the closed channel.
        if !self.write_buffer.is_empty()
            && let Ok(byte_count) = self.channel.write(&self.write_buffer)
        {
            self.write_buffer.drain(..byte_count);
        }
        let mut chunk = [0; 16 << 10];
        match self.channel.read(&mut chunk) {
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => Some(0),
            Ok(0) | Err(_) => None,
            Ok(byte_count) => {
                self.read_buffer.extend_from_slice(chunk.get(..byte_count)?);
                Some(byte_count)
            }
        }
    }
}

/// Waits for a process that has closed its channel. Returns `None` if it sleeps instead of exiting.
///
/// Calls `monitor_process` while it waits, and extends the timeout by the duration that it returns.
fn wait_for_exit<E: From<HostError>>(
    child: &mut ChildProcess,
    mut monitor_process: impl FnMut(&ChildProcess) -> Result<Duration, E>,
) -> Result<Option<ProcessExit>, E> {
    let (mut deadline, mut sleep_sample_count) = (Instant::now() + HOST_TIMEOUT, 0);
    while sleep_sample_count < MAX_SLEEP_SAMPLES_BEFORE_EXIT {
        if let Some(exit) = child.try_wait()? {
            return Ok(Some(exit));
        }
        deadline += monitor_process(child)?;
        if Instant::now() > deadline {
            return Err(HostError::ExitTimeout(HOST_TIMEOUT).into());
        }
        sleep_sample_count += u32::from(child.is_sleeping());
        std::thread::sleep(EXIT_SAMPLE_INTERVAL);
    }
    Ok(None)
}

fn classify_startup_failure(exit: Option<ProcessExit>, output: String) -> SandboxError {
    let Some(ProcessExit { status, .. }) = exit else {
        return HostError::ChannelClosedDuringStartup { output }.into();
    };
    match status.code().and_then(|code| (code as u64).checked_sub(FIRST_EXIT_CODE)) {
        Some(index) => ConfinementError::SyscallRejected { index }.into(),
        None => HostError::ExitedDuringStartup { status, output }.into(),
    }
}

fn classify_exit(exit: Option<ProcessExit>) -> RequestBatchError {
    let Some(ProcessExit { status, cpu_time }) = exit else { return AppFailure::Crashed.into() };
    match status.signal() {
        Some(libc::SIGSYS) => AppFailure::Incident.into(),
        Some(libc::SIGKILL) if cpu_time >= CPU_LIMIT => AppFailure::CpuLimit.into(),
        // An app cannot send a signal, even to itself. Other signals are blocked, so only the kernel's own
        // reports of a fault or an incident can deliver them.
        Some(libc::SIGKILL) => HostError::Killed(status).into(),
        _ => AppFailure::Crashed.into(),
    }
}

fn classify_unexpected_message(message: AppMessage) -> AppFailure {
    match message {
        AppMessage::LoadError(traceback) => AppFailure::Load(traceback),
        AppMessage::Uncaught(traceback) => AppFailure::Uncaught(traceback),
        AppMessage::Hung => AppFailure::Hung,
        AppMessage::Loaded(_) | AppMessage::Response(_) => AppFailure::ProtocolError,
    }
}
