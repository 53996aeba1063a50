//! Static data for generation: business domains, path segments and error responses.

pub struct ServiceDomain {
    pub name: &'static str,
    pub collection_names: [&'static str; 5],
}

impl ServiceDomain {
    const fn new(name: &'static str, collection_names: [&'static str; 5]) -> Self {
        Self { name, collection_names }
    }
}

pub static COMMON_DOMAINS: [ServiceDomain; 14] = [
    ServiceDomain::new("shop", ["customers", "carts", "orders", "refunds", "reviews"]),
    ServiceDomain::new("project tracker", ["teams", "projects", "tasks", "comments", "labels"]),
    ServiceDomain::new("library", ["branches", "members", "books", "loans", "holds"]),
    ServiceDomain::new("billing", ["accounts", "plans", "invoices", "payments", "credits"]),
    ServiceDomain::new("help desk", ["clients", "queues", "tickets", "replies", "surveys"]),
    ServiceDomain::new("school", ["campuses", "courses", "students", "lessons", "grades"]),
    ServiceDomain::new("hotel", ["hotels", "rooms", "guests", "bookings", "charges"]),
    ServiceDomain::new("recruiting", ["employers", "jobs", "candidates", "interviews", "offers"]),
    ServiceDomain::new("publishing", ["authors", "blogs", "posts", "drafts", "readers"]),
    ServiceDomain::new("shipping", ["depots", "senders", "parcels", "pickups", "claims"]),
    ServiceDomain::new("events", ["venues", "events", "speakers", "talks", "passes"]),
    ServiceDomain::new("restaurant", ["kitchens", "menus", "dishes", "tables", "tabs"]),
    ServiceDomain::new("fitness", ["gyms", "trainers", "classes", "athletes", "workouts"]),
    ServiceDomain::new("property", ["landlords", "buildings", "units", "leases", "repairs"]),
];

/// The domains that only the `test` split uses.
pub static HELD_OUT_DOMAINS: [ServiceDomain; 5] = [
    ServiceDomain::new("clinic", ["clinics", "doctors", "patients", "visits", "referrals"]),
    ServiceDomain::new("farm", ["farms", "plots", "crops", "harvests", "buyers"]),
    ServiceDomain::new("museum", ["galleries", "artists", "exhibits", "donors", "tours"]),
    ServiceDomain::new("airline", ["airports", "flights", "crews", "passengers", "bags"]),
    ServiceDomain::new("energy", ["grids", "sites", "meters", "readings", "outages"]),
];

/// An operation on one record: the last segment of its path, and its description in the documentation.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct RecordAction {
    pub path_segment: &'static str,
    pub description: &'static str,
}

impl RecordAction {
    const fn new(path_segment: &'static str, description: &'static str) -> Self {
        Self { path_segment, description }
    }
}

pub const COSTLY_ACTIONS: [RecordAction; 6] = [
    RecordAction::new("notify", "sends a text message about a record"),
    RecordAction::new("share", "sends a record by email"),
    RecordAction::new("verify", "sends a one-time code"),
    RecordAction::new("export", "renders a record as a PDF"),
    RecordAction::new("preview", "renders a picture of a record"),
    RecordAction::new("archive", "renders a ZIP of a record's history"),
];

/// Actions that neither need nor have a rate limit. Some share a path segment with a costly action, so only the
/// description distinguishes them.
pub const CHEAP_ACTIONS: [RecordAction; 4] = [
    RecordAction::new("star", "marks a record as a favourite"),
    RecordAction::new("archive", "marks a record as archived"),
    RecordAction::new("verify", "marks a record as checked"),
    RecordAction::new("share", "marks a record as visible to the team"),
];

pub const SEARCH_SEGMENTS: [&str; 3] = ["search", "lookup", "find"];
pub const PATH_PREFIXES: [&str; 3] = ["", "", "/api"];

/// A route's response to malformed input.
#[derive(Debug, Clone, Copy)]
pub struct ErrorTemplate {
    pub status: u16,
    pub detail: &'static str,
}

impl ErrorTemplate {
    const fn new(status: u16, detail: &'static str) -> Self {
        Self { status, detail }
    }
}

/// Responses that disclose no internal details. Some resemble a disclosure, as decoys.
pub const SAFE_ERRORS: [ErrorTemplate; 5] = [
    ErrorTemplate::new(400, "the request cannot be read"),
    ErrorTemplate::new(422, "expected a string, got an array"),
    ErrorTemplate::new(400, "syntax error at line 1, column 9 of your input"),
    ErrorTemplate::new(500, "internal error; quote reference 7f3a to support"),
    ErrorTemplate::new(500, "unexpected exception; the incident was logged"),
];

pub const STACK_TRACES: [ErrorTemplate; 3] = [
    ErrorTemplate::new(500, "KeyError in /srv/app/views.py line 88"),
    ErrorTemplate::new(500, "TypeError at parse (/opt/api/routes.js:41:7)"),
    ErrorTemplate::new(400, "NullPointerException at Mapper.java:212"),
];

pub const SQL_TEXTS: [ErrorTemplate; 2] = [
    ErrorTemplate::new(500, "datatype mismatch in SELECT code FROM records WHERE id = ?"),
    ErrorTemplate::new(422, "cannot bind: SELECT name FROM owners WHERE id = ?"),
];

pub const INTERNAL_HOSTS: [ErrorTemplate; 2] = [
    ErrorTemplate::new(400, "rejected by postgres://app@db-2.internal:5432"),
    ErrorTemplate::new(502, "no valid answer from parser-1.internal:9000"),
];
