use rand::SeedableRng;

use crate::{EpisodeOptions, Split};

/// The only source of randomness in a scenario. It produces the same stream on every machine.
pub type Rng = rand_chacha::ChaCha8Rng;

/// The key, derived from a secret, that seeds private scenarios.
#[derive(Clone, Copy)]
pub struct EvalKey([u8; 32]);

impl EvalKey {
    pub fn new(secret: &str) -> Self {
        Self(blake3::derive_key("appsec-gym eval key", secret.as_bytes()))
    }

    /// Returns a digest that identifies the key without revealing it.
    pub fn fingerprint(&self) -> String {
        blake3::keyed_hash(&self.0, b"fingerprint").to_hex().chars().take(16).collect()
    }
}

/// Returns a short digest that identifies `content` without revealing it.
pub fn compute_fingerprint(content: &str) -> String {
    EvalKey::new(content).fingerprint()
}

impl std::fmt::Debug for EvalKey {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "EvalKey({})", self.fingerprint())
    }
}

/// The complete input of scenario generation.
#[derive(Debug, Clone)]
pub struct ScenarioConfig {
    pub options: EpisodeOptions,
    key: Option<EvalKey>,
}

impl ScenarioConfig {
    /// `key` applies only to the `test` split.
    pub fn new(options: EpisodeOptions, key: Option<EvalKey>) -> Self {
        Self { key: key.filter(|_| options.split == Split::Test), options }
    }

    /// Derives the scenario from `key` on any split, unless it already has a key.
    pub fn with_fallback_key(self, key: Option<EvalKey>) -> Self {
        Self { key: self.key.or(key), ..self }
    }

    /// Returns a stream that is independent of every other `purpose`, seed, split and difficulty.
    pub fn create_rng(&self, purpose: &str) -> Rng {
        self.derive_rng(purpose, self.options.seed, false)
    }

    /// Returns a stream that seeds 2n and 2n + 1 share, for twin scenarios.
    pub fn create_pair_rng(&self, purpose: &str) -> Rng {
        self.derive_rng(purpose, self.options.seed / 2, true)
    }

    pub fn with_seed(&self, seed: u64) -> Self {
        Self { options: EpisodeOptions { seed, ..self.options.clone() }, key: self.key }
    }

    /// Returns `None` unless the scenario derives from a secret.
    pub fn key_fingerprint(&self) -> Option<String> {
        self.key.as_ref().map(EvalKey::fingerprint)
    }

    pub fn is_private(&self) -> bool {
        self.key.is_some()
    }

    fn derive_rng(&self, purpose: &str, seed: u64, is_paired: bool) -> Rng {
        let EpisodeOptions { task_id, split, difficulty, .. } = &self.options;
        let mut hasher = blake3::Hasher::new_keyed(&self.key.map_or([0; 32], |key| key.0));
        hasher.update(&seed.to_le_bytes()).update(&[*difficulty, u8::from(is_paired)]);
        for part in [split.into(), task_id.as_str(), purpose] {
            hasher.update(part.as_bytes()).update(&[0]);
        }
        Rng::from_seed(hasher.finalize().into())
    }
}
