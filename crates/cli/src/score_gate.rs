//! The `--fail-under` flag.

use appsec_gym_registry::report::RunReport;

use crate::status::CommandStatus;

#[derive(clap::Args)]
pub struct ScoreGate {
    /// Exit with 1 unless every episode was scored and the mean score is at least SCORE
    #[arg(long, value_name = "SCORE", value_parser = parse_score)]
    fail_under: Option<f64>,
}

#[derive(Debug, thiserror::Error)]
#[error("a score is a number from 0 to 1")]
struct ParseScoreError;

fn parse_score(text: &str) -> Result<f64, ParseScoreError> {
    text.parse().ok().filter(|score| (0.0..=1.0).contains(score)).ok_or(ParseScoreError)
}

impl ScoreGate {
    /// Compares `report` with the threshold. Without one, an incomplete run is an error.
    pub fn check_report(&self, report: &RunReport) -> anyhow::Result<CommandStatus> {
        let mean_score = report.overall.mean_score;
        anyhow::ensure!(report.overall.episodes > 0 || report.stop_reason.is_some(), "no episode was scored");
        let Some(threshold) = self.fail_under else {
            anyhow::ensure!(report.is_complete(), "the run is incomplete: some episodes have no score");
            return Ok(CommandStatus::Passed);
        };
        match mean_score.filter(|_| report.is_complete()) {
            None => tracing::info!("The gate fails: some episodes have no score."),
            Some(score) if score < threshold => {
                tracing::info!("The gate fails: the mean score {score:.3} is under {threshold}.");
            }
            Some(_) => return Ok(CommandStatus::Passed),
        }
        Ok(CommandStatus::Failed)
    }
}
