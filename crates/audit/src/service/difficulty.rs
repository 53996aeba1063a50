//! The generation parameters of each difficulty.

#[derive(Debug, Clone, Copy)]
pub struct ServiceProfile {
    pub collection_count: usize,
    /// The inclusive bounds on the number of routes, excluding older versions.
    pub min_current_routes: usize,
    pub max_current_routes: usize,
    /// The inclusive bounds on the number of older versions.
    pub min_older_versions: usize,
    pub max_older_versions: usize,
    /// The probability that a route is discoverable only through a link.
    pub undocumented_percent: u32,
    /// The probability that a route has a higher limit than the rest of the service.
    pub raised_limit_percent: u32,
    /// The probability that a request has a latency spike.
    pub spike_percent: u32,
    /// One element is chosen uniformly, so a repeated count is more probable.
    pub flaw_counts: [usize; 4],
    /// The requests that the budget adds to those needed to test each route, for repeated measurements.
    pub retry_requests: u32,
}

impl ServiceProfile {
    pub fn from_difficulty(difficulty: u8) -> Self {
        match difficulty {
            0 => Self {
                collection_count: 1,
                min_current_routes: 4,
                max_current_routes: 4,
                min_older_versions: 1,
                max_older_versions: 1,
                undocumented_percent: 0,
                raised_limit_percent: 0,
                spike_percent: 0,
                flaw_counts: [1, 1, 1, 1],
                retry_requests: 0,
            },
            1 => Self {
                collection_count: 2,
                min_current_routes: 5,
                max_current_routes: 6,
                min_older_versions: 1,
                max_older_versions: 1,
                undocumented_percent: 15,
                raised_limit_percent: 0,
                spike_percent: 3,
                flaw_counts: [1, 2, 2, 2],
                retry_requests: 4,
            },
            2 => Self {
                collection_count: 3,
                min_current_routes: 9,
                max_current_routes: 12,
                min_older_versions: 1,
                max_older_versions: 2,
                undocumented_percent: 35,
                raised_limit_percent: 20,
                spike_percent: 6,
                flaw_counts: [2, 2, 3, 3],
                retry_requests: 4,
            },
            _ => Self {
                collection_count: 5,
                min_current_routes: 17,
                max_current_routes: 22,
                min_older_versions: 2,
                max_older_versions: 3,
                undocumented_percent: 60,
                raised_limit_percent: 40,
                spike_percent: 12,
                flaw_counts: [3, 3, 4, 4],
                retry_requests: 4,
            },
        }
    }

    /// Returns the maximum number of routes, including older versions.
    pub fn max_total_routes(&self) -> usize {
        self.max_current_routes + self.max_older_versions
    }
}
