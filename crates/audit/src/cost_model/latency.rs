//! Converts work counts to simulated latency.

use appsec_gym_core::Rng;
use rand::RngExt;

/// The work that the service performed for one request.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct WorkCounts {
    pub match_steps: u32,
    pub vm_steps: u32,
    pub query_count: u32,
    pub parsed_kb: u32,
}

/// The simulated cost of each unit of work, in microseconds.
pub struct UnitCosts {
    pub match_step: u64,
    pub vm_step: u64,
    pub query: u64,
    pub parsed_kb: u64,
}

impl WorkCounts {
    /// Returns the simulated duration of this work at `unit_costs`.
    pub fn to_micros(&self, unit_costs: &UnitCosts) -> u64 {
        u64::from(self.match_steps) * unit_costs.match_step
            + u64::from(self.vm_steps) * unit_costs.vm_step
            + u64::from(self.query_count) * unit_costs.query
            + u64::from(self.parsed_kb) * unit_costs.parsed_kb
    }
}

/// Returns `micros` in whole milliseconds, with a random error of at most `jitter_percent`. Integer arithmetic
/// makes the result identical on every platform.
pub fn sample_latency_ms(micros: u64, jitter_percent: u64, rng: &mut Rng) -> u64 {
    (micros * rng.random_range(1000 - 10 * jitter_percent..=1000 + 10 * jitter_percent) + 500_000) / 1_000_000
}
