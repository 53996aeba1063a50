//! The invalid actions of the triage tools. The messages are agent-facing text, which the task version covers.

#[derive(Debug, thiserror::Error)]
pub(crate) enum TriageActionError {
    #[error("`query` is longer than the limit of {max_bytes} bytes")]
    QueryTooLong { max_bytes: usize },
    #[error("give `cve_id`: one of {valid_ids}")]
    MissingReportId { valid_ids: String },
    #[error("unknown report `{id:.80}`; valid: {valid_ids}")]
    UnknownReport { id: String, valid_ids: String },
    #[error("unknown asset `{id:.80}`; valid: {valid_range}")]
    UnknownAsset { id: String, valid_range: String },
    #[error("give `asset_ids`, which is empty if the report affects nothing")]
    MissingAssetIds,
    #[error("`cvss_score_estimate` must be from 0 to 10")]
    ScoreEstimateOutOfRange,
    #[error("give the `asset_ids` to defer")]
    MissingDeferredAssets,
    #[error("`defer_until` must be a date as YYYY-MM-DD, not `{0:.40}`")]
    InvalidDeferralDate(String),
}
