use std::hash::{BuildHasher, RandomState};
use std::time::SystemTime;

/// Returns a default seed or episode id below 2^53, which JavaScript represents exactly. It is not a secret.
///
/// The process id and the clock are hashed because forked workers inherit the same hasher state.
pub fn generate_random_id() -> u64 {
    RandomState::new().hash_one((std::process::id(), SystemTime::now())) >> 11
}
