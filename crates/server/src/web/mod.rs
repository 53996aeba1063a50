//! The web page, and the stored runs that it shows. The page's source is in `web/`, which builds `bundle/`.

mod episodes;
mod page;
mod runs;

pub(crate) use episodes::EpisodePage;
pub(crate) use page::{build_web_router, redirect_browsers};
pub(crate) use runs::{ReplayExplanation, RunListing, RunReportResponse};
