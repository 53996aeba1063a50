//! The state that all sessions share: the fork servers, the scheduler and the pool of idle processes.

use std::collections::VecDeque;
use std::process::Command;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::time::{Duration, Instant};

use super::core_queue::lock_ignoring_poison;
use super::fork_server::ForkServer;
use super::pinning::{self, PinnedRuntimes};
use super::process::AppProcess;
use super::scheduler::Scheduler;
use super::sys::{self, ChildProcess};
use crate::{AppBundle, AppRequest, BatchResult, Framework, HostError, SandboxError};

const MAX_IDLE_PROCESSES: usize = 32;
const IDLE_TIMEOUT: Duration = Duration::from_secs(10);
const EVICTION_INTERVAL: Duration = Duration::from_secs(1);

/// Not a mutex or a `OnceLock`: a fork could copy either while another thread holds its lock.
static CURRENT_SUPERVISOR: AtomicPtr<Supervisor> = AtomicPtr::new(std::ptr::null_mut());

/// A command for the supervisor thread to spawn.
struct SpawnRequest {
    command: Command,
    result_sender: Sender<Result<ChildProcess, HostError>>,
}

struct IdleProcess {
    lease_id: u64,
    idle_since: Instant,
    process: AppProcess,
}

pub struct Supervisor {
    /// A forked host creates its own supervisor, because it inherits neither the thread nor the children.
    owner_pid: u32,
    spawn_sender: Sender<SpawnRequest>,
    fastapi_server: Mutex<Option<ForkServer>>,
    express_server: Mutex<Option<ForkServer>>,
    django_server: Mutex<Option<ForkServer>>,
    /// Ordered by `idle_since`, oldest first.
    idle_processes: Mutex<VecDeque<IdleProcess>>,
    scheduler: Scheduler,
    pinned_runtimes: Mutex<Vec<Weak<PinnedRuntimes>>>,
}

impl Supervisor {
    /// Returns this process's supervisor, or `None` if it has not started one.
    #[expect(unsafe_code, reason = "dereferences `CURRENT_SUPERVISOR`")]
    pub fn get_current() -> Option<&'static Self> {
        // SAFETY: the pointer is null or comes from a box that is never freed.
        unsafe { CURRENT_SUPERVISOR.load(Ordering::Acquire).as_ref() }
            .filter(|supervisor| supervisor.owner_pid == std::process::id())
    }

    pub fn get_or_start() -> Result<&'static Self, HostError> {
        loop {
            let previous = CURRENT_SUPERVISOR.load(Ordering::Acquire);
            if let Some(supervisor) = Self::get_current() {
                return Ok(supervisor);
            }
            let (spawn_sender, spawn_receiver) = mpsc::channel();
            std::thread::Builder::new()
                .name("sandbox-supervisor".into())
                .spawn(|| run_supervisor_thread(spawn_receiver))?;
            let supervisor = Box::leak(Box::new(Self {
                owner_pid: std::process::id(),
                spawn_sender,
                fastapi_server: Mutex::default(),
                express_server: Mutex::default(),
                django_server: Mutex::default(),
                idle_processes: Mutex::default(),
                scheduler: Scheduler::default(),
                pinned_runtimes: Mutex::default(),
            }));
            if CURRENT_SUPERVISOR
                .compare_exchange(previous, supervisor, Ordering::AcqRel, Ordering::Acquire)
                .is_err()
            {
                // Another thread stored its supervisor first. Dropping the sender stops the redundant thread.
                supervisor.spawn_sender = mpsc::channel().0;
            }
        }
    }

    /// Sends `requests` to the idle process of `lease_id`, or to a new process that first replays `history`.
    pub fn send_batch(
        &self,
        lease_id: u64,
        app: &AppBundle,
        history: &[AppRequest],
        requests: &[AppRequest],
    ) -> Result<BatchResult, SandboxError> {
        // Starting the fork server may install packages, which must not hold a permit.
        self.with_fork_server(app.framework, |_| Ok(()))?;
        let mut permit = self.scheduler.admit_batch();
        let mut process = if let Some(mut process) = self.take_idle_process(lease_id)
            && process.is_alive()
        {
            process
        } else {
            self.with_fork_server(app.framework, ForkServer::fork_process)?.wait_until_confined()?
        };
        let result = process.send_batch(app, history, requests, &mut permit)?;
        drop(permit);
        if result.failure.is_none() {
            let mut idle_processes = lock_ignoring_poison(&self.idle_processes);
            idle_processes.push_back(IdleProcess { lease_id, idle_since: Instant::now(), process });
            drop(idle_processes);
            self.evict_idle_processes();
        }
        Ok(result)
    }

    /// Calls `action` with the fork server of `framework`. Starts the server if it is not running or
    /// its files have changed, and terminates it if `action` fails.
    pub fn with_fork_server<T>(
        &self,
        framework: Framework,
        action: impl FnOnce(&mut ForkServer) -> Result<T, HostError>,
    ) -> Result<T, SandboxError> {
        let mut slot = self.lock_fork_server(framework);
        let mut server = match slot.take().filter(ForkServer::are_files_unchanged) {
            Some(server) => server,
            None => {
                let pinned_runtimes: Vec<_> =
                    lock_ignoring_poison(&self.pinned_runtimes).iter().filter_map(Weak::upgrade).collect();
                let load_runtime = || pinning::load_runtime(framework, &pinned_runtimes);
                ForkServer::start(framework, load_runtime, |command| self.spawn_child(command))?
            }
        };
        let result = action(&mut server)?;
        *slot = Some(server);
        Ok(result)
    }

    pub fn add_pinned_runtimes(&self, runtimes: &Arc<PinnedRuntimes>) {
        let mut pinned_runtimes = lock_ignoring_poison(&self.pinned_runtimes);
        pinned_runtimes.retain(|entry| entry.strong_count() > 0);
        pinned_runtimes.push(Arc::downgrade(runtimes));
    }

    pub fn sum_fork_server_cpu_time(&self) -> Duration {
        Framework::ALL
            .into_iter()
            .filter_map(|framework| self.lock_fork_server(framework).as_ref()?.child.read_cpu_time())
            .sum()
    }

    pub fn take_idle_process(&self, lease_id: u64) -> Option<AppProcess> {
        let mut idle_processes = lock_ignoring_poison(&self.idle_processes);
        let index = idle_processes.iter().position(|entry| entry.lease_id == lease_id)?;
        idle_processes.remove(index).map(|entry| entry.process)
    }

    /// Terminates the processes that exceed `IDLE_TIMEOUT` or `MAX_IDLE_PROCESSES`, oldest first.
    fn evict_idle_processes(&self) {
        let mut idle_processes = lock_ignoring_poison(&self.idle_processes);
        let expired_count = idle_processes.partition_point(|entry| entry.idle_since.elapsed() > IDLE_TIMEOUT);
        let excess_count = idle_processes.len().saturating_sub(MAX_IDLE_PROCESSES);
        let evicted: Vec<_> = idle_processes.drain(..expired_count.max(excess_count)).collect();
        // Dropping a process blocks until it has exited, so the lock is released first.
        drop(idle_processes);
        drop(evicted);
    }

    fn lock_fork_server(&self, framework: Framework) -> MutexGuard<'_, Option<ForkServer>> {
        lock_ignoring_poison(match framework {
            Framework::FastApi => &self.fastapi_server,
            Framework::Express => &self.express_server,
            Framework::Django => &self.django_server,
        })
    }

    /// Spawns `command` on the supervisor thread.
    fn spawn_child(&self, command: Command) -> Result<ChildProcess, HostError> {
        let (result_sender, result_receiver) = mpsc::channel();
        self.spawn_sender
            .send(SpawnRequest { command, result_sender })
            .map_err(|_| HostError::SupervisorExited)?;
        result_receiver.recv().map_err(|_| HostError::SupervisorExited)?
    }
}

/// Spawns fork servers and evicts idle processes. `PR_SET_PDEATHSIG` kills fork servers and apps when their
/// parent thread exits, so their parent is this thread, which runs as long as the host process.
fn run_supervisor_thread(spawn_receiver: Receiver<SpawnRequest>) {
    // Fork servers and apps inherit this mask, so only SIGKILL and SIGSTOP affect them.
    sys::block_all_signals();
    loop {
        match spawn_receiver.recv_timeout(EVICTION_INTERVAL) {
            Ok(SpawnRequest { mut command, result_sender }) => {
                let _ = result_sender.send(ChildProcess::spawn(&mut command));
            }
            Err(RecvTimeoutError::Timeout) => {
                if let Some(supervisor) = Supervisor::get_current() {
                    supervisor.evict_idle_processes();
                }
            }
            Err(RecvTimeoutError::Disconnected) => return,
        }
    }
}
