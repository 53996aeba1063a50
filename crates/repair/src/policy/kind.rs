//! The shapes that a route can have.

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    Read,
    List,
    Search,
    Export,
    /// A count and the titles of the caller's rows, cached.
    Summary,
    /// A row with its owner's profile.
    Details,
    Download,
    History,
    /// The row that a row refers to.
    Linked,
    ChildList,
    ChildRead,
    StartExport,
    FetchExport,
    Create,
    Update,
    /// Makes a row refer to another.
    Link,
    Bulk,
    Delete,
    /// Deletes the rows with a label.
    Purge,
    ChildDelete,
    Action,
    Health,
    Me,
    SetRole,
    Suspend,
    /// All of a tenant's data. Grading reads stored state through it, so it never holds a bug.
    Backup,
}

/// What a route's rule is asked about.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Subject {
    Nothing,
    Row,
    /// Each row of the table in turn.
    Rows,
    Export,
    Member,
}

impl Kind {
    pub fn subject(self) -> Subject {
        match self {
            Self::List | Self::Search | Self::Export | Self::Summary => Subject::Rows,
            Self::Create | Self::StartExport | Self::Health | Self::Me | Self::Backup => Subject::Nothing,
            Self::FetchExport => Subject::Export,
            Self::SetRole | Self::Suspend => Subject::Member,
            _ => Subject::Row,
        }
    }

    pub fn is_account(self) -> bool {
        self >= Self::Health
    }

    /// Whether it changes anything that a backup holds.
    pub fn writes(self) -> bool {
        (Self::Create..=Self::Action).contains(&self) || matches!(self, Self::SetRole | Self::Suspend)
    }

    /// The kind whose rule this one starts from. Routes of one resource that agree on it are siblings.
    pub fn leader(self) -> Self {
        match self {
            _ if self <= Self::ChildRead => Self::Read,
            Self::Link | Self::Bulk => Self::Update,
            Self::Purge | Self::ChildDelete => Self::Delete,
            _ => self,
        }
    }
}
