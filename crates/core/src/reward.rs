use crate::grade::round_score;

/// The maximum total reward that `shaped` gives before the last step.
pub const SHAPING_BUDGET: f64 = 0.1;

/// Computes step rewards whose sum equals the final score.
#[derive(Debug, Default)]
pub(crate) struct RewardTracker {
    total_reward: f64,
}

impl RewardTracker {
    /// Returns the reward for `progress` beyond its previous maximum, so that repeated actions earn nothing.
    pub fn reward_progress(&mut self, progress: f64) -> f64 {
        self.advance_total(self.total_reward.max(SHAPING_BUDGET * progress.clamp(0.0, 1.0)))
    }

    /// Returns the reward that brings the total to `new_total`. It is negative if more was already given.
    pub fn advance_total(&mut self, new_total: f64) -> f64 {
        let new_total = round_score(new_total);
        let reward = round_score(new_total - self.total_reward);
        self.total_reward = new_total;
        reward
    }
}
