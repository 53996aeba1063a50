//! The service of one scenario, for a front end that serves it over HTTP.

use std::collections::BTreeMap;

use appsec_gym_core::{EnvironmentError, Error, JsonObject, ScenarioConfig};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::cost_model::matcher::FieldInput;
use crate::generated::render_documentation;
use crate::service::{InjectedFlaw, PracticeService, ServiceRequest};
use crate::taxonomy::{InvalidSizeError, PayloadStrategy};

/// The service that an episode with the same options has, without a request budget.
pub struct PracticeApi {
    service: PracticeService,
    flaws: Vec<InjectedFlaw>,
    /// The most recent rate-limit window of each route index.
    rate_windows: BTreeMap<Option<usize>, RateWindow>,
}

struct RateWindow {
    minute: u64,
    accepted_calls: u32,
}

pub struct PracticeRequest<'a> {
    pub method: &'a str,
    pub path: &'a str,
    pub query: &'a BTreeMap<String, String>,
    pub body: &'a [u8],
    /// Requests with the same `minute` share a rate-limit window.
    pub minute: u64,
}

pub struct PracticeResponse {
    pub status: u16,
    /// The service's JSON body, plus `links` and `measured`, which an episode reports in its observation text.
    pub body: Value,
}

#[derive(Debug, thiserror::Error)]
enum PayloadError {
    #[error("invalid `payload_strategy`: {0}")]
    UnknownStrategy(serde_json::Error),
    #[error("invalid `size`: {0}")]
    UnparsableSize(std::num::ParseIntError),
    #[error(transparent)]
    SizeOutOfRange(#[from] InvalidSizeError),
}

impl PracticeApi {
    pub fn new(config: &ScenarioConfig) -> Self {
        let mut service = PracticeService::generate_baseline(config);
        let flaws = service.inject_flaws(config.options.split);
        Self { service, flaws, rate_windows: BTreeMap::new() }
    }

    /// Returns the service's rules and documented routes.
    pub fn render_documentation(&self) -> String {
        render_documentation(&self.service)
    }

    /// Returns one `endpoint: class/variant` line for each injected flaw.
    pub fn describe_flaws(&self) -> Vec<String> {
        self.flaws.iter().map(|flaw| format!("{}: {flaw}", flaw.endpoint)).collect()
    }

    /// Returns the service's response to `request`. An invalid `payload_strategy` or `size` is an
    /// [`Error::Request`], and does not reach the service.
    pub fn handle_request(&mut self, request: &PracticeRequest<'_>) -> Result<PracticeResponse, Error> {
        let route_match = self.service.match_route(&format!("{} {}", request.method, request.path));
        let route_index = route_match.map(|route_match| route_match.route_index);
        let record_id = route_match.and_then(|route_match| route_match.record_id);
        let json_body = serde_json::from_slice::<JsonObject>(request.body).ok();
        let payload = match request.query.get("payload_strategy") {
            Some(strategy) => self
                .parse_strategy_request(route_index, strategy, request.query.get("size"))
                .map_err(Error::rejected)?,
            None => self.parse_raw_request(route_index, request, json_body.as_ref()),
        };
        let window = self.rate_windows.get(&route_index).filter(|window| window.minute == request.minute);
        let prior_calls = window.map_or(0, |window| window.accepted_calls);
        let exchange =
            self.service.serve_request(route_index, &ServiceRequest { record_id, prior_calls, ..payload })?;
        let accepted_calls = prior_calls.saturating_add(exchange.accepted_calls);
        self.rate_windows.insert(route_index, RateWindow { minute: request.minute, accepted_calls });

        let mut body = serde_json::to_value(exchange.body).map_err(EnvironmentError::new)?;
        let successful_index = route_index.filter(|_| exchange.is_success());
        let linked_routes =
            successful_index.into_iter().flat_map(|index| self.service.list_linked_routes(index));
        let links = linked_routes.map(|route| {
            let mut line = String::new();
            self.service.write_route_documentation(route, &mut line);
            line
        });
        let measured = json!({
            "latency_ms": exchange.latency_ms,
            "queries": exchange.work.query_count,
            "accepted_calls": exchange.accepted_calls,
        });
        if let Some(fields) = body.as_object_mut() {
            fields.extend([("links".to_owned(), links.collect()), ("measured".to_owned(), measured)]);
        }
        Ok(PracticeResponse { status: exchange.status, body })
    }

    /// Builds a service request from the `payload_strategy` and `size` query parameters.
    fn parse_strategy_request(
        &self,
        route_index: Option<usize>,
        strategy: &str,
        size: Option<&String>,
    ) -> Result<ServiceRequest<'static>, PayloadError> {
        let strategy =
            PayloadStrategy::deserialize(Value::from(strategy)).map_err(PayloadError::UnknownStrategy)?;
        let size = size.map(|size| size.parse()).transpose().map_err(PayloadError::UnparsableSize)?;
        Ok(ServiceRequest::new(
            self.service.get_route_kind(route_index),
            strategy,
            strategy.resolve_size(size)?,
        ))
    }

    /// Builds a service request from the caller's own page size, body and field value, which the route's limits
    /// and validator then check.
    fn parse_raw_request<'a>(
        &self,
        route_index: Option<usize>,
        request: &PracticeRequest<'a>,
        json_body: Option<&'a JsonObject>,
    ) -> ServiceRequest<'a> {
        let validator = route_index.and_then(|index| self.service.routes.get(index)?.validator);
        // `Some(None)` means that the field is present and is not a string.
        let field_value = validator.and_then(|validator| {
            let name = validator.field.name;
            let query_value = request.query.get(name).map(|text| Some(text.as_str()));
            query_value.or_else(|| json_body?.get(name).map(Value::as_str))
        });
        let page_size = request
            .query
            .get("limit")
            .map_or(Some(PayloadStrategy::DEFAULT_SIZE), |limit| limit.parse().ok());
        let is_invalid_json = !request.body.is_empty() && json_body.is_none();
        // Clients often send `{}` to a route that accepts no body.
        let is_body_ignored = !self.service.get_route_kind(route_index).accepts_body()
            && json_body.is_some_and(JsonObject::is_empty);
        let body_bytes = if is_body_ignored { 0 } else { request.body.len() };
        ServiceRequest {
            // An unparsable `limit` sets `is_malformed`, so the service never reads this 0.
            page_size: page_size.unwrap_or(0),
            body_kb: u32::try_from(body_bytes.div_ceil(1024)).unwrap_or(u32::MAX),
            field_input: field_value.flatten().map_or(FieldInput::Sample, FieldInput::Literal),
            is_malformed: is_invalid_json || page_size.is_none() || field_value == Some(None),
            ..ServiceRequest::default()
        }
    }
}
