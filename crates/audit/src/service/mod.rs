//! The practice API: a generated service with its own state.

mod difficulty;
mod domains;
mod exchange;
mod generator;
mod handler;
mod injection;
mod model;
mod route;
mod sampling;

pub use exchange::{HttpExchange, ResponseBody, ServiceRequest};
pub use model::{PracticeService, RouteMatch};
pub use route::{InjectedFlaw, RequestLimits, RouteKind, ServiceRoute};
