//! Opens, finds, expires, evicts and closes sessions.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use appsec_gym_core::{ResetOptions, truncate_chars};
use tokio_util::task::TaskTracker;

use super::entry::ClientSession;
use crate::api_error::{ApiError, ErrorCode, Result};
use crate::limits::MAX_QUOTED_CHARS;
use crate::state::ServerState;

/// One eviction removes at most the session limit divided by this.
const EVICTION_BATCH_DIVISOR: usize = 16;
const MAX_EXPIRY_INTERVAL: Duration = Duration::from_secs(30);

type SessionTable = HashMap<Arc<str>, Arc<ClientSession>>;

/// Sorts in eviction order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct EvictionCandidate {
    priority: u8,
    last_used_at: Instant,
    session_id: Arc<str>,
}

pub(crate) struct SessionStore {
    pub state: Arc<ServerState>,
    table: Mutex<SessionTable>,
    max_sessions: usize,
    idle_timeout: Duration,
    /// The tasks that score and record the episodes of closed sessions.
    cleanup_tasks: TaskTracker,
}

impl SessionStore {
    pub fn new(state: Arc<ServerState>, max_sessions: usize, idle_timeout: Duration) -> Self {
        Self { state, table: Mutex::default(), max_sessions, idle_timeout, cleanup_tasks: TaskTracker::new() }
    }

    fn lock_table(&self) -> MutexGuard<'_, SessionTable> {
        self.table.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn count_sessions(&self) -> usize {
        self.lock_table().len()
    }

    /// Returns the session `session_id`, and resets its idle timer.
    pub fn find_session(&self, session_id: &str) -> Result<Arc<ClientSession>> {
        self.lock_table().get(session_id).cloned().inspect(|session| session.reset_idle_timer()).ok_or_else(
            || {
                let session_id = truncate_chars(session_id, MAX_QUOTED_CHARS);
                ErrorCode::SessionError.with_message(format_args!(
                    "unknown session `{session_id}`: it may have closed or expired"
                ))
            },
        )
    }

    pub fn open_session(&self, default_options: ResetOptions) -> Result<Arc<ClientSession>> {
        self.insert_session(Arc::new(ClientSession::new(default_options)))
    }

    pub fn open_single_episode_session(&self) -> Result<Arc<ClientSession>> {
        self.insert_session(Arc::new(ClientSession::for_single_episode()))
    }

    fn insert_session(&self, session: Arc<ClientSession>) -> Result<Arc<ClientSession>> {
        let max_sessions = self.max_sessions;
        let mut table = self.lock_table();
        // Checked under the lock, so that no session opens after `close_all_sessions`.
        if self.state.shutdown.is_cancelled() {
            return Err(ApiError::shutting_down(ErrorCode::CapacityReached));
        }
        if table.len() >= max_sessions {
            self.evict_sessions(&mut table);
        }
        if table.len() >= max_sessions {
            return Err(ErrorCode::CapacityReached.with_message(format_args!(
                "all {max_sessions} sessions are in use; close some, or raise --max-sessions"
            )));
        }
        table.insert(Arc::clone(&session.id), Arc::clone(&session));
        Ok(session)
    }

    /// Evicts sessions of the first priority, since HTTP clients rarely close theirs. A batch amortizes the scan.
    fn evict_sessions(&self, table: &mut SessionTable) {
        let mut candidates: Vec<_> = table
            .values()
            .filter(|session| session.is_evictable())
            .map(|session| EvictionCandidate {
                priority: session.eviction_priority(),
                last_used_at: session.last_used_at(),
                session_id: Arc::clone(&session.id),
            })
            .collect();
        candidates.sort_unstable();
        let first_priority = candidates.first().map(|candidate| candidate.priority);
        let batch = candidates.iter().take_while(|candidate| Some(candidate.priority) == first_priority);
        for candidate in batch.take(self.max_sessions.div_ceil(EVICTION_BATCH_DIVISOR)) {
            if let Some(session) = table.remove(&candidate.session_id) {
                self.schedule_cleanup(session);
            }
        }
    }

    pub fn close_session(&self, session: &ClientSession) {
        if let Some(session) = self.lock_table().remove(&session.id) {
            self.schedule_cleanup(session);
        }
    }

    /// Periodically closes the sessions that have exceeded the idle timeout. It never returns.
    pub async fn expire_idle_sessions(&self) {
        loop {
            tokio::time::sleep((self.idle_timeout / 4).min(MAX_EXPIRY_INTERVAL)).await;
            self.close_matching_sessions(|session| {
                session.last_used_at().elapsed() > self.idle_timeout && !session.is_busy()
            });
        }
    }

    /// Closes every session, and waits until their episodes are recorded.
    pub async fn close_all_sessions(&self) {
        self.close_matching_sessions(|_| true);
        self.cleanup_tasks.close();
        self.cleanup_tasks.wait().await;
    }

    fn close_matching_sessions(&self, predicate: impl Fn(&ClientSession) -> bool) {
        for (_, session) in self.lock_table().extract_if(|_, session| predicate(session)) {
            self.schedule_cleanup(session);
        }
    }

    /// Marks `session` closed, and ends its episode after the command in progress completes.
    fn schedule_cleanup(&self, session: Arc<ClientSession>) {
        // Without a socket, an active client is indistinguishable from one that abandoned its episode.
        let is_interrupted = self.state.shutdown.is_cancelled() && session.has_socket();
        session.closed.cancel();
        let state = Arc::clone(&self.state);
        self.cleanup_tasks.spawn(async move {
            let Some(active) = session.episode_slot.lock().await.take() else { return };
            if is_interrupted {
                active.abort_on_shutdown(&state);
            } else if active.is_blocking() {
                let job_state = Arc::clone(&state);
                state.workers.run_required_job(move || active.abandon_episode(&job_state)).await;
            } else {
                active.abandon_episode(&state);
            }
        });
    }
}
