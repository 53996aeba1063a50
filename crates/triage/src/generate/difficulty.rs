//! The generation parameters of each difficulty.

use std::ops::RangeInclusive;

/// The default step limit, indexed by difficulty.
pub(crate) const MAX_STEPS: [u32; 4] = [3, 30, 60, 120];

pub(super) struct DifficultyProfile {
    pub report_count: RangeInclusive<usize>,
    pub asset_count: RangeInclusive<usize>,
    /// The maximum number of version ranges in a synthetic advisory.
    pub max_branches: usize,
    /// Whether cases contain pre-releases, backports, bundled components and stale rows.
    pub has_edge_cases: bool,
    /// The number of runbook priorities before the fallback priority.
    pub priority_count: u8,
    /// The number of deferral rules in the runbook.
    pub deferral_count: u8,
    /// The number of teams that the runbook escalates to.
    pub team_count: usize,
}

impl DifficultyProfile {
    pub fn from_difficulty(difficulty: u8) -> Self {
        let (report_count, asset_count, max_branches) = match difficulty {
            0 => (1..=1, 2..=2, 1),
            1 => (4..=4, 8..=9, 2),
            2 => (10..=12, 26..=30, 3),
            _ => (24..=26, 58..=62, 4),
        };
        Self {
            report_count,
            asset_count,
            max_branches,
            has_edge_cases: difficulty >= 2,
            priority_count: difficulty + 1,
            deferral_count: difficulty,
            team_count: usize::from(difficulty) + 1,
        }
    }

    /// Returns whether this is difficulty 0, which has one report and no runbook.
    pub fn is_minimal(&self) -> bool {
        self.deferral_count == 0
    }
}
