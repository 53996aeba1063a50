//! Decides which apps may run, so that apps that sleep or loop do not delay the others.
//!
//! A batch starts in the short queue, and moves to the long queue once it has used [`SHORT_BATCH_CPU_TIME`].
//! Batches in the long queue share its permits round-robin. A sleeping app holds no permit.

use std::time::{Duration, Instant};

use super::core_queue::{CorePermit, CoreQueue};
use super::sys::ChildProcess;

const SHORT_BATCH_CPU_TIME: Duration = Duration::from_millis(200);
/// More than one, because a looping app holds its permit until it has used [`SHORT_BATCH_CPU_TIME`].
const SHORT_PERMITS_PER_CORE: usize = 2;

pub struct Scheduler {
    short_queue: CoreQueue,
    long_queue: CoreQueue,
}

impl Default for Scheduler {
    fn default() -> Self {
        let core_count = std::thread::available_parallelism().map_or(1, usize::from);
        Self {
            short_queue: CoreQueue::new(SHORT_PERMITS_PER_CORE * core_count),
            long_queue: CoreQueue::new(core_count),
        }
    }
}

impl Scheduler {
    /// Blocks until a new batch may run.
    pub fn admit_batch(&self) -> RunPermit<'_> {
        RunPermit { scheduler: self, permit: Some(self.short_queue.acquire_permit()), is_long: false }
    }
}

/// One batch's right to run.
pub struct RunPermit<'a> {
    scheduler: &'a Scheduler,
    permit: Option<CorePermit<'a>>,
    is_long: bool,
}

impl RunPermit<'_> {
    /// Lets another batch run until the next call of [`Self::renew`].
    pub fn release(&mut self) {
        self.permit = None;
    }

    /// Acquires the permit for a batch that has used `batch_cpu_time`. Suspends `process` while it waits, and
    /// returns the duration of that wait.
    pub fn renew(&mut self, process: &ChildProcess, batch_cpu_time: Duration) -> Duration {
        let is_long = batch_cpu_time >= SHORT_BATCH_CPU_TIME;
        let queue = if is_long { &self.scheduler.long_queue } else { &self.scheduler.short_queue };
        if self.permit.is_some() && is_long == self.is_long && !(is_long && queue.has_waiters()) {
            return Duration::ZERO;
        }
        let start_time = Instant::now();
        process.send_signal(libc::SIGSTOP);
        self.release();
        (self.permit, self.is_long) = (Some(queue.acquire_permit()), is_long);
        process.send_signal(libc::SIGCONT);
        start_time.elapsed()
    }
}
