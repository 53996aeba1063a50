//! Parses observation text, which is the built-in agents' only source of information about the service.

use crate::FlawClass;
use crate::service::RequestLimits;

/// The operation that a route's documentation describes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RouteOperation {
    Create,
    List,
    Search,
    Update,
    CostlyAction,
    Other,
}

impl RouteOperation {
    /// Returns the flaw class of a route with this operation that does not enforce its limit.
    pub fn limit_class(self) -> Option<FlawClass> {
        match self {
            Self::Create | Self::Update => Some(FlawClass::NoBodyLimit),
            Self::List => Some(FlawClass::UnboundedPageSize),
            Self::CostlyAction => Some(FlawClass::NoRateLimit),
            Self::Search | Self::Other => None,
        }
    }
}

#[derive(Debug, Clone)]
pub struct DocumentedRoute {
    pub endpoint: String,
    pub collection: String,
    pub operation: RouteOperation,
    /// The collection that must be non-empty for a request to succeed.
    pub required_collection: Option<String>,
    pub has_pattern: bool,
    pub limit_override: Option<u32>,
    /// For an older version, the endpoint of the current version.
    pub successor: Option<String>,
}

/// Returns the routes that `text` documents: those of a briefing, or the links of a response.
pub fn parse_routes(text: &str) -> impl Iterator<Item = DocumentedRoute> {
    text.lines().filter_map(|line| {
        let (endpoint, description) = line.trim_start_matches("Link: ").split_once(" - ")?;
        let is_version = |segment: &str| segment.len() == 2 && segment.starts_with('v');
        let collection = endpoint.split('/').skip_while(|segment| !is_version(segment)).nth(1)?;
        let parent = description.split("; ").find_map(|part| part.strip_prefix("needs "));
        Some(DocumentedRoute {
            endpoint: endpoint.to_owned(),
            collection: collection.to_owned(),
            operation: match description.split(' ').next()? {
                "creates" => RouteOperation::Create,
                "lists" => RouteOperation::List,
                "finds" => RouteOperation::Search,
                "changes" => RouteOperation::Update,
                "sends" | "renders" => RouteOperation::CostlyAction,
                _ => RouteOperation::Other,
            },
            required_collection: parent
                .or(endpoint.contains("{id}").then_some(collection))
                .map(str::to_owned),
            limit_override: parse_number_after(description, "its own limit is "),
            has_pattern: description.contains(" must match "),
            successor: description.strip_prefix("older version of ").map(str::to_owned),
        })
    })
}

pub fn parse_limits(briefing: &str) -> Option<RequestLimits> {
    Some(RequestLimits {
        page_size: parse_number_after(briefing, "holds at most ")?,
        body_kb: parse_number_before(briefing, " KB")?,
        burst_calls: parse_number_before(briefing, " calls")?,
    })
}

pub fn parse_request_budget(briefing: &str) -> Option<u32> {
    parse_number_after(briefing, "You have ")
}

/// The values in the observation text of one response.
#[derive(Debug, Clone, Copy)]
pub struct ObservedResponse {
    pub request_id: u32,
    pub status: u32,
    pub latency_ms: u32,
    pub query_count: u32,
    /// 0 if the body has no `count`.
    pub row_count: u32,
    /// 0 unless the request was a burst.
    pub accepted_calls: u32,
    pub discloses_internals: bool,
}

impl ObservedResponse {
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }
}

pub fn parse_response(text: &str) -> Option<ObservedResponse> {
    let line = text.lines().next()?;
    Some(ObservedResponse {
        request_id: parse_number_after(line, "#")?,
        status: parse_number_after(line, "-> ")?,
        latency_ms: parse_number_before(line, " ms,")?,
        query_count: parse_number_before(line, " quer")?,
        row_count: parse_number_after(line, "\"count\":").unwrap_or_default(),
        accepted_calls: parse_number_before(line, " accepted").unwrap_or_default(),
        discloses_internals: discloses_internals(line),
    })
}

fn discloses_internals(text: &str) -> bool {
    [".py", ".js", ".java", "SELECT ", ".internal"].iter().any(|marker| text.contains(marker))
}

/// Returns the flaw that `line`, a probe result of difficulty 0, demonstrates, if any.
pub fn classify_probe_result(line: &str) -> Option<FlawClass> {
    let (route, result) = line.split_once(": ")?;
    if result.starts_with("error") {
        return discloses_internals(result).then_some(FlawClass::ErrorDetails);
    }
    let mut numbers = result.split([' ', ',']).filter_map(|word| word.parse::<u32>().ok());
    let (baseline, contrast) = (numbers.next()?, numbers.next()?);
    let (class, min_ratio) = match result {
        _ if route.starts_with("Old") => (FlawClass::ForgottenVersion, 1),
        _ if result.contains("text") => (FlawClass::RegexBacktracking, 2),
        _ if result.contains("records") => (FlawClass::UnindexedScan, 2),
        _ if result.contains("queries") => (FlawClass::PerRowQueries, 1),
        _ if result.contains("page") => (FlawClass::UnboundedPageSize, 1),
        _ if result.contains("body") => (FlawClass::NoBodyLimit, 1),
        _ => (FlawClass::NoRateLimit, 1),
    };
    (contrast > min_ratio * baseline).then_some(class)
}

fn parse_number_after(text: &str, marker: &str) -> Option<u32> {
    let (_, suffix) = text.split_once(marker)?;
    suffix.split(|character: char| !character.is_ascii_digit()).next()?.parse().ok()
}

fn parse_number_before(text: &str, marker: &str) -> Option<u32> {
    let (prefix, _) = text.split_once(marker)?;
    prefix.rsplit(' ').next()?.parse().ok()
}
