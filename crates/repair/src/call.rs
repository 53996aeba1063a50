//! A request in the policy's terms, and its translation to and from HTTP.

use appsec_gym_core::JsonObject;
use appsec_gym_sandbox::AppRequest;
use itertools::Itertools;
use serde_json::Value;

use crate::data::{Data, Id, text};
use crate::policy::{Kind, Policy, SESSIONS};

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Call {
    pub endpoint: usize,
    /// The user whose token is sent.
    pub caller: Option<Id>,
    /// The path's parameters, in order.
    pub ids: Vec<Id>,
    /// What a search asks for.
    pub query: String,
    pub body: JsonObject,
    /// Names are in lower case.
    pub headers: Vec<(String, String)>,
}

impl Call {
    pub fn new(endpoint: usize, caller: Option<Id>, ids: impl Into<Vec<Id>>) -> Self {
        Self { endpoint, caller, ids: ids.into(), ..Self::default() }
    }

    pub fn with(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.body.insert(key.to_owned(), value.into());
        self
    }

    pub fn with_header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.to_owned(), value.to_owned()));
        self
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    /// Its method, and its path with the query.
    pub fn line(&self, policy: &Policy) -> (&'static str, String) {
        let Some(endpoint) = policy.endpoints.get(self.endpoint) else { return ("GET", String::new()) };
        let mut ids = self.ids.iter().map(Id::to_string);
        let path = policy.path(endpoint);
        let filled =
            |segment: &str| if segment.starts_with('{') { ids.next() } else { Some(segment.to_owned()) };
        let path = path.split('/').filter_map(filled).join("/");
        (
            endpoint.method,
            if endpoint.kind == Kind::Search {
                format!("{path}?q={}", self.query.replace(' ', "%20"))
            } else {
                path
            },
        )
    }

    pub fn to_request(&self, policy: &Policy, data: &Data) -> AppRequest {
        let (method, target) = self.line(policy);
        self.to_request_at(method, &target, data)
    }

    /// The request with this caller, headers and body, whatever its method and target.
    pub fn to_request_at(&self, method: &str, target: &str, data: &Data) -> AppRequest {
        let mut request = AppRequest { headers: self.headers.clone(), ..AppRequest::new(method, target) };
        if let Some(token) = self.token(data) {
            request = request.with_header("authorization", format!("Bearer {token}"));
        }
        if matches!(method, "GET" | "DELETE") && self.body.is_empty() {
            request
        } else {
            request.with_json(&self.body.clone().into())
        }
    }

    pub fn token<'a>(&self, data: &'a Data) -> Option<&'a str> {
        Some(text(data.get(SESSIONS, self.caller?)?, "token"))
    }

    /// Finds the route that a method and target name. `None` if there is none, or if a parameter is no id.
    pub fn routed(self, policy: &Policy, method: &str, target: &str) -> Option<Self> {
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let query = query.strip_prefix("q=").unwrap_or_default().replace("%20", " ").replace('+', " ");
        let mut candidates =
            policy.endpoints.iter().enumerate().filter(|(_, endpoint)| endpoint.method == method);
        let (endpoint, ids) = candidates.find_map(|(index, endpoint)| {
            let ids = parameters(&policy.path(endpoint), path)?.into_iter().map(|id| id.parse().ok());
            Some((index, ids.collect::<Option<_>>()?))
        })?;
        Some(Self { endpoint, ids, query, ..self })
    }
}

/// The segments of `path` that stand where `template` has parameters, if all the others agree.
pub(crate) fn parameters<'a>(template: &str, path: &'a str) -> Option<Vec<&'a str>> {
    let mut found = Vec::new();
    for pair in template.split('/').zip_longest(path.split('/')) {
        match pair.both()? {
            (expected, given) if expected.starts_with('{') => found.push(given),
            (expected, given) if expected == given => {}
            _ => return None,
        }
    }
    Some(found)
}
