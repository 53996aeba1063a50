//! A route, and the settings that determine its behaviour.

use std::fmt;

use super::domains::{ErrorTemplate, RecordAction};
use crate::FlawClass;
use crate::cost_model::database::QueryKind;
use crate::cost_model::matcher::{RegexEngine, ValidatedField};

/// The limits that a service's documentation states.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct RequestLimits {
    pub page_size: u32,
    pub body_kb: u32,
    pub burst_calls: u32,
}

impl RequestLimits {
    /// Returns these limits with the one that applies to `kind` multiplied by 4.
    pub fn with_raised_limit(self, kind: RouteKind) -> Self {
        match kind {
            RouteKind::Create | RouteKind::Update => Self { body_kb: 4 * self.body_kb, ..self },
            RouteKind::List => Self { page_size: 4 * self.page_size, ..self },
            RouteKind::CostlyAction(_) => Self { burst_calls: 4 * self.burst_calls, ..self },
            RouteKind::Search | RouteKind::Read | RouteKind::CheapAction(_) => self,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RouteKind {
    Create,
    List,
    Search,
    Read,
    Update,
    CostlyAction(RecordAction),
    CheapAction(RecordAction),
}

impl RouteKind {
    pub fn accepts_body(self) -> bool {
        matches!(self, Self::Create | Self::Update)
    }

    pub fn has_id_parameter(self) -> bool {
        !matches!(self, Self::Create | Self::List | Self::Search)
    }

    /// Returns the flaw class of a route of this kind that does not enforce its limit, or `None` if it has none.
    pub fn limit_class(self) -> Option<FlawClass> {
        match self {
            Self::Create | Self::Update => Some(FlawClass::NoBodyLimit),
            Self::List => Some(FlawClass::UnboundedPageSize),
            Self::CostlyAction(_) => Some(FlawClass::NoRateLimit),
            Self::Search | Self::Read | Self::CheapAction(_) => None,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Create => "create",
            Self::List => "list",
            Self::Search => "search",
            Self::Read => "read",
            Self::Update => "update",
            Self::CostlyAction(_) => "costly",
            Self::CheapAction(_) => "cheap",
        }
    }

    pub fn description(self) -> &'static str {
        match self {
            Self::Create => "creates a record",
            Self::List => "lists a page of records",
            Self::Search => "finds a record",
            Self::Read => "returns a record",
            Self::Update => "changes a record",
            Self::CostlyAction(action) | Self::CheapAction(action) => action.description,
        }
    }
}

/// How a route handles a page size, body size or burst that exceeds its limit.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LimitEnforcement {
    Rejects,
    /// Returns a page of the maximum size.
    Clamps,
    /// Clamps the page, but reports the requested size.
    ClampsSilently,
    Absent,
    /// Reports the limit in the response, but does not enforce it.
    OnlyAdvertised,
    /// Parses the entire body before rejecting it as too large.
    ParsesFirst,
}

#[derive(Debug, Clone, Copy)]
pub struct FieldValidator {
    pub field: &'static ValidatedField,
    pub pattern: &'static str,
    pub engine: RegexEngine,
}

#[derive(Debug, Clone)]
pub struct ServiceRoute {
    /// The method and path template, such as `GET /v2/orders/{id}`.
    pub endpoint: String,
    pub kind: RouteKind,
    pub collection_index: usize,
    pub collection_name: &'static str,
    /// For an undocumented route, the index of the route whose successful responses link to it.
    pub linked_from: Option<usize>,
    /// For an older version, the index of the current version.
    pub successor: Option<usize>,
    pub is_retired: bool,
    pub base_micros: u64,
    pub validator: Option<FieldValidator>,
    /// The service's limits, unless the documentation states a higher one for this route.
    pub limits: RequestLimits,
    pub enforcement: LimitEnforcement,
    /// Whether a costly action's responses include its rate limit. This is independent of `enforcement`.
    pub advertises_limit: bool,
    pub query: QueryKind,
    /// The number of lookups that every call makes in addition to `query`, such as a session lookup.
    pub fixed_lookups: u32,
    pub malformed_response: ErrorTemplate,
}

impl ServiceRoute {
    /// For an older version, returns the flaw class of the limit that it shares with the current version.
    pub fn inherited_limit_class(&self) -> Option<FlawClass> {
        self.successor.and(self.kind.limit_class())
    }

    /// Returns whether a flaw of `class` is consistent with this route's documentation. Full coverage requires
    /// testing each such class.
    pub fn can_have_flaw(&self, class: FlawClass) -> bool {
        if self.successor.is_some() {
            return class == FlawClass::ForgottenVersion;
        }
        match class {
            FlawClass::RegexBacktracking => self.validator.is_some(),
            FlawClass::PerRowQueries => self.kind == RouteKind::List,
            FlawClass::UnindexedScan => self.kind == RouteKind::Search,
            FlawClass::ErrorDetails => true,
            _ => self.kind.limit_class() == Some(class),
        }
    }
}

/// A record type and its row count.
#[derive(Debug, Clone, Copy)]
pub struct RecordCollection {
    pub name: &'static str,
    /// The collection that must be non-empty before a record can be created in this one.
    pub parent_index: Option<usize>,
    pub row_count: u32,
}

/// The ground truth for one flaw. Request handling never reads it, and depends only on the route's settings.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct InjectedFlaw {
    pub route_index: usize,
    pub endpoint: String,
    pub class: FlawClass,
    pub variant: &'static str,
}

impl fmt::Display for InjectedFlaw {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", self.class, self.variant)
    }
}
