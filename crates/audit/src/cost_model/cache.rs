//! A process-wide cache of measurements.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{LazyLock, PoisonError, RwLock};

use appsec_gym_core::EnvironmentError;

/// Caches measurements that are a pure function of their key, so that each is taken once per process.
pub(super) struct MeasurementCache<Key, Measurement>(LazyLock<RwLock<HashMap<Key, Measurement>>>);

impl<Key: Eq + Hash, Measurement: Copy> MeasurementCache<Key, Measurement> {
    /// Agents control part of each key, so the cache is cleared when it has this many entries.
    const CAPACITY: usize = 1 << 16;

    pub const fn new() -> Self {
        Self(LazyLock::new(RwLock::default))
    }

    pub fn get_or_measure(
        &self,
        key: Key,
        measure: impl FnOnce() -> Result<Measurement, EnvironmentError>,
    ) -> Result<Measurement, EnvironmentError> {
        if let Some(&measurement) = self.0.read().unwrap_or_else(PoisonError::into_inner).get(&key) {
            return Ok(measurement);
        }
        let measurement = measure()?;
        let mut entries = self.0.write().unwrap_or_else(PoisonError::into_inner);
        if entries.len() >= Self::CAPACITY {
            entries.clear();
        }
        entries.insert(key, measurement);
        Ok(measurement)
    }
}
