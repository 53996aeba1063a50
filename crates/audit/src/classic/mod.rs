//! StateStrike's three fixed tasks, with its actions, observations and step rewards.

mod progress;
mod scenario;
mod target;

pub use progress::ClassicAuditTask;
pub use scenario::{ClassicAuditScenario, ClassicAuditTool, build_solution};
pub use target::ClassicRequest;
