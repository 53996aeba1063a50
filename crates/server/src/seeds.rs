//! Seeds that a client cannot guess. Anyone may start an episode on any seed, so a guessable one can be found by
//! comparing briefings, and its answers by comparing scores.

use crate::auth::TokenAuthenticator;

/// Seeds are below 2^53, which JavaScript represents exactly.
const SEED_MASK: u64 = (1 << 53) - 1;

/// Returns a seed from `rand`'s thread-local generator, which is cryptographically secure.
pub(crate) fn generate_seed() -> u64 {
    rand::random::<u64>() & SEED_MASK
}

/// Maps `requested_seed` to a seed that depends on the operator's token. Twins map to twins.
pub(crate) fn derive_secret_seed(authenticator: &TokenAuthenticator, requested_seed: u64) -> u64 {
    let mut hasher = blake3::Hasher::new_keyed(&authenticator.derive_key("appsec-gym episode URL seed"));
    let mut bytes = [0; size_of::<u64>()];
    hasher.update(&(requested_seed / 2).to_le_bytes()).finalize_xof().fill(&mut bytes);
    (u64::from_le_bytes(bytes) & SEED_MASK & !1) | (requested_seed & 1)
}
