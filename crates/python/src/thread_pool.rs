//! Thread pools that remain usable after a fork.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use pyo3::Python;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::error::Result;

/// The interval at which a thread that waits for workers checks for SIGINT.
pub const SIGNAL_POLL_INTERVAL: Duration = Duration::from_millis(100);
/// The minimum number of threads for calls that block on a server or an app process.
const MIN_BLOCKING_THREADS: usize = 32;

#[derive(Clone, Copy, PartialEq)]
pub enum WorkloadKind {
    CpuBound,
    Blocking,
}

struct PoolEntry {
    process_id: u32,
    workload: WorkloadKind,
    pool: &'static ThreadPool,
}

/// Returns this process's pool for `workload`. Rayon's global pool has no threads in a forked child.
///
/// Holding the GIL prevents a fork while `POOLS` is locked.
pub fn get_thread_pool(_gil: Python<'_>, workload: WorkloadKind) -> Result<&'static ThreadPool> {
    static POOLS: Mutex<Vec<PoolEntry>> = Mutex::new(Vec::new());
    let mut pools = POOLS.lock().unwrap_or_else(PoisonError::into_inner);
    let process_id = std::process::id();
    pools.retain(|entry| entry.process_id == process_id);
    if let Some(entry) = pools.iter().find(|entry| entry.workload == workload) {
        return Ok(entry.pool);
    }
    let mut builder = ThreadPoolBuilder::new();
    if workload == WorkloadKind::Blocking {
        builder = builder.num_threads(MIN_BLOCKING_THREADS.max(std::thread::available_parallelism()?.get()));
    }
    let pool = Box::leak(Box::new(builder.build().map_err(std::io::Error::other)?));
    pools.push(PoolEntry { process_id, workload, pool });
    Ok(pool)
}

/// Applies `operation` to each of `items`, `chunk_size` items at a time, on `pool` and on the calling thread.
///
/// The calling thread participates because waking a worker takes as long as dozens of steps. It takes chunks from
/// the front and the workers from the back, so most episodes stay in one core's cache across calls.
pub fn run_in_parallel<T: Send>(
    pool: &ThreadPool,
    items: &mut [T],
    chunk_size: usize,
    operation: impl Fn(&mut T) + Sync,
) {
    let thread_count = pool.current_num_threads().min(items.len().div_ceil(chunk_size));
    let chunks = Mutex::new(items.chunks_mut(chunk_size));
    let take_chunk = |is_caller: bool| {
        let mut chunks = chunks.lock().unwrap_or_else(PoisonError::into_inner);
        if is_caller { chunks.next() } else { chunks.next_back() }
    };
    let process_chunks =
        |is_caller| std::iter::from_fn(|| take_chunk(is_caller)).flatten().for_each(&operation);
    pool.in_place_scope(|scope| {
        (1..thread_count).for_each(|_| scope.spawn(|_| process_chunks(false)));
        process_chunks(true);
    });
}
