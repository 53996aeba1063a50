//! The result of a subcommand that completed without an error.

pub enum CommandStatus {
    Passed,
    /// A check, a score gate or a replay failed.
    Failed,
}

impl CommandStatus {
    pub fn from_passed(passed: bool) -> Self {
        if passed { Self::Passed } else { Self::Failed }
    }
}
