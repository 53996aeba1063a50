//! One entry of the session store.

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use appsec_gym_core::ResetOptions;
use tokio_util::sync::CancellationToken;

use super::active_episode::ActiveEpisode;

/// The order in which sessions are evicted at the session limit. `Active` sessions are never evicted.
#[derive(Debug, Clone, Copy)]
pub(crate) enum EvictionPriority {
    Ended,
    /// A newer session replaced its cookie, and it has not been used since.
    Superseded,
    Active,
}

pub(crate) struct ClientSession {
    pub id: Arc<str>,
    /// The reset options from the URL that opened the session.
    pub default_options: ResetOptions,
    /// Set for the session of an episode URL, whose id an agent knows. Its episode is never replaced, and
    /// without the token it can be neither explained nor closed.
    pub is_single_episode: bool,
    pub episode_slot: Arc<tokio::sync::Mutex<Option<ActiveEpisode>>>,
    pub closed: CancellationToken,
    pub socket_count: AtomicUsize,
    eviction_priority: AtomicU8,
    opened_at: Instant,
    /// Milliseconds since `opened_at`.
    last_used_ms: AtomicU64,
}

impl ClientSession {
    pub fn new(default_options: ResetOptions) -> Self {
        Self {
            id: format!("{:032x}", rand::random::<u128>()).into(),
            default_options,
            is_single_episode: false,
            episode_slot: Arc::default(),
            closed: CancellationToken::new(),
            socket_count: AtomicUsize::new(0),
            eviction_priority: AtomicU8::new(EvictionPriority::Active as u8),
            opened_at: Instant::now(),
            last_used_ms: AtomicU64::new(0),
        }
    }

    pub fn for_single_episode() -> Self {
        Self { is_single_episode: true, ..Self::new(ResetOptions::default()) }
    }

    pub fn reset_idle_timer(&self) {
        self.last_used_ms.store(self.opened_at.elapsed().as_millis() as u64, Relaxed);
    }

    pub fn last_used_at(&self) -> Instant {
        self.opened_at + Duration::from_millis(self.last_used_ms.load(Relaxed))
    }

    /// Returns the discriminant of the session's [`EvictionPriority`].
    pub fn eviction_priority(&self) -> u8 {
        self.eviction_priority.load(Relaxed)
    }

    pub fn set_eviction_priority(&self, priority: EvictionPriority) {
        self.eviction_priority.store(priority as u8, Relaxed);
    }

    pub fn mark_superseded(&self) {
        self.eviction_priority.fetch_min(EvictionPriority::Superseded as u8, Relaxed);
    }

    pub fn has_socket(&self) -> bool {
        self.socket_count.load(Relaxed) > 0
    }

    pub fn is_busy(&self) -> bool {
        self.episode_slot.try_lock().is_err()
    }

    /// A single-episode session is never evictable, because its harness has yet to read the score.
    pub fn is_evictable(&self) -> bool {
        !self.is_single_episode
            && self.eviction_priority() != EvictionPriority::Active as u8
            && !self.has_socket()
            && !self.is_busy()
    }
}
