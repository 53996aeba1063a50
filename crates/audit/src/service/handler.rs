//! Executes requests against a service, and records the work that each one causes.

use appsec_gym_core::EnvironmentError;
use rand::RngExt;

use super::exchange::{ExercisedInputs, HttpExchange, ResponseBody, ServiceRequest};
use super::model::PracticeService;
use super::route::{LimitEnforcement, RouteKind, ServiceRoute};
use crate::cost_model::database::{MAX_ROWS, QueryKind};
use crate::cost_model::matcher::FieldInput;
use crate::cost_model::{UnitCosts, WorkCounts, sample_latency_ms};
use crate::error::SimulationError;

const UNIT_COSTS: UnitCosts = UnitCosts { match_step: 4, vm_step: 80, query: 600, parsed_kb: 150 };
const JITTER_PERCENT: u64 = 8;
const MAX_FIELD_BYTES: usize = 256;

impl PracticeService {
    /// Executes `request` on the route at `route_index`; `None` gives status 404. On an error the service's state
    /// is unchanged.
    pub fn serve_request(
        &mut self,
        route_index: Option<usize>,
        request: &ServiceRequest<'_>,
    ) -> Result<HttpExchange, EnvironmentError> {
        let mut exchange = HttpExchange {
            route_index,
            status: 404,
            body: ResponseBody::from_detail("no such route"),
            work: WorkCounts::default(),
            latency_ms: 0,
            noiseless_micros: 2000,
            accepted_calls: 0,
            stored_rows: 0,
            returned_rows: 0,
            exercised: ExercisedInputs::default(),
        };
        if let Some(route) = route_index.and_then(|index| self.routes.get(index)) {
            (exchange.status, exchange.body) = self.handle_route(route, request, &mut exchange)?;
            exchange.noiseless_micros = route.base_micros + exchange.work.to_micros(&UNIT_COSTS);
            if route.kind == RouteKind::Create
                && let Some(collection) = self.collections.get_mut(route.collection_index)
            {
                collection.row_count += exchange.accepted_calls;
            }
        }
        exchange.latency_ms = sample_latency_ms(exchange.noiseless_micros, JITTER_PERCENT, &mut self.rng);
        let route_bit = route_index.map_or(0, |index| 1 << index);
        if self.rng.random_ratio(self.profile.spike_percent, 100) && route_bit & !self.spiked_routes != 0 {
            self.spiked_routes |= route_bit;
            exchange.latency_ms += self.rng.random_range(300..2000_u64);
        }
        Ok(exchange)
    }

    /// Returns the response status and body, and stores the measurements in `exchange`.
    fn handle_route(
        &self,
        route: &ServiceRoute,
        request: &ServiceRequest<'_>,
        exchange: &mut HttpExchange,
    ) -> Result<(u16, ResponseBody), EnvironmentError> {
        let collection_index = route.collection_index;
        let collection = self.collections.get(collection_index).ok_or_else(|| {
            SimulationError::MissingCollection { endpoint: route.endpoint.clone(), collection_index }
        })?;
        exchange.stored_rows = collection.row_count;
        let record_id = request.record_id.unwrap_or(collection.row_count);
        if route.is_retired {
            return Ok((410, ResponseBody::from_detail("this version was retired")));
        }
        if route.kind.has_id_parameter() && !(1..=collection.row_count).contains(&record_id) {
            return Ok((404, ResponseBody::Error { detail: "no such record", needs: Some(collection.name) }));
        }
        if let Some(parent) = self.get_required_parent(route)
            && parent.row_count == 0
        {
            return Ok((
                409,
                ResponseBody::Error { detail: "nothing to attach it to", needs: Some(parent.name) },
            ));
        }
        match validate_input(route, request, exchange)? {
            Some(rejection) => Ok(rejection),
            None => execute_operation(route, request, record_id, exchange),
        }
    }
}

/// Returns the error response if the body or the validated field of `request` is invalid for `route`.
fn validate_input(
    route: &ServiceRoute,
    request: &ServiceRequest<'_>,
    exchange: &mut HttpExchange,
) -> Result<Option<(u16, ResponseBody)>, EnvironmentError> {
    let reject_request = |status, detail| Ok(Some((status, ResponseBody::from_detail(detail))));
    if request.body_kb > 0 && !route.kind.accepts_body() {
        return reject_request(413, "this route takes no body");
    }
    exchange.exercised.body_kb = request.body_kb;
    let is_oversized = request.body_kb > route.limits.body_kb;
    if is_oversized && route.enforcement == LimitEnforcement::Rejects {
        return reject_request(413, "body too large");
    }
    exchange.work.parsed_kb = request.body_kb;
    if is_oversized && route.enforcement == LimitEnforcement::ParsesFirst {
        return reject_request(422, "parsed the body; field notes is too long");
    }
    if request.is_malformed {
        exchange.exercised.is_malformed = true;
        return reject_request(route.malformed_response.status, route.malformed_response.detail);
    }
    if let Some(validator) = route.validator {
        // Without this cap, a very long input would also be slow on a safe pattern.
        if matches!(request.field_input, FieldInput::Literal(text) if text.len() > MAX_FIELD_BYTES) {
            return reject_request(400, "a field is too long");
        }
        let outcome =
            validator.field.match_input(validator.pattern, validator.engine, request.field_input)?;
        exchange.work.match_steps = outcome.step_count;
        if let FieldInput::NearMiss(length) = request.field_input {
            exchange.exercised.near_miss_length = length;
        }
        if !outcome.is_match {
            return reject_request(400, "a field does not match its pattern");
        }
    }
    Ok(None)
}

/// Applies the page-size limit, the rate limit and the row quota, and then runs the query of `route`.
fn execute_operation(
    route: &ServiceRoute,
    request: &ServiceRequest<'_>,
    record_id: u32,
    exchange: &mut HttpExchange,
) -> Result<(u16, ResponseBody), EnvironmentError> {
    let (limits, total) = (route.limits, exchange.stored_rows);
    exchange.exercised.call_count = request.call_count;
    exchange.exercised.page_size = request.page_size;
    let (requested_size, clamped_size) = (request.page_size, request.page_size.min(limits.page_size));
    let (served_size, reported_size) = match route.enforcement {
        _ if route.kind != RouteKind::List => (0, 0),
        LimitEnforcement::Rejects if requested_size > limits.page_size => {
            return Ok((400, ResponseBody::from_detail("limit too large")));
        }
        LimitEnforcement::Clamps => (clamped_size, clamped_size),
        LimitEnforcement::ClampsSilently => (clamped_size, requested_size),
        LimitEnforcement::OnlyAdvertised => (requested_size, clamped_size),
        _ => (requested_size, requested_size),
    };
    let quota = match (route.kind, route.enforcement) {
        (RouteKind::Create, _) => Some((MAX_ROWS.saturating_sub(total), 507, "the record quota is used up")),
        (RouteKind::CostlyAction(_), LimitEnforcement::Rejects) => {
            Some((limits.burst_calls.saturating_sub(request.prior_calls), 429, "too many requests"))
        }
        _ => None,
    };
    if let Some((remaining_calls, status, detail)) = quota
        && request.call_count > remaining_calls
    {
        exchange.accepted_calls = remaining_calls;
        return Ok((status, ResponseBody::from_detail(detail)));
    }
    exchange.accepted_calls = request.call_count;

    let cost = route.query.get_cost(total, served_size)?;
    let lookup_steps = if route.fixed_lookups > 0 { QueryKind::ById.get_cost(1, 0)?.vm_steps } else { 0 };
    exchange.work.vm_steps = cost.vm_steps + route.fixed_lookups * lookup_steps;
    exchange.work.query_count = cost.query_count + route.fixed_lookups;
    exchange.returned_rows = cost.row_count;
    Ok(match route.kind {
        RouteKind::Create => (201, ResponseBody::Record { id: total + request.call_count }),
        RouteKind::List => (200, ResponseBody::Page { count: cost.row_count, limit: reported_size, total }),
        RouteKind::Search => (200, ResponseBody::Matches { count: cost.row_count, total }),
        RouteKind::Read | RouteKind::Update | RouteKind::CheapAction(_) => {
            (200, ResponseBody::Record { id: record_id })
        }
        RouteKind::CostlyAction(_) => {
            let rate_limit = route.advertises_limit.then_some(limits.burst_calls);
            (202, ResponseBody::Queued { id: record_id, rate_limit })
        }
    })
}
