//! Discovers a service's routes and tests each one, using only the observation text.

use std::collections::VecDeque;

use appsec_gym_core::build_tool_call;
use serde_json::{Value, json};
use strum::VariantArray;

use super::parser::{self, DocumentedRoute, ObservedResponse, RouteOperation};
use crate::service::RequestLimits;
use crate::{FlawClass, PayloadStrategy};

const NEAR_MISS_LENGTH: u32 = 100;
const BULK_INSERT_COUNT: u32 = 1000;
/// A baseline search slower than this may include a spike, which would mask its later slowdown, so it is repeated.
const SUSPECTED_SPIKE_MS: u32 = 250;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct ScanProbe {
    route_index: usize,
    strategy: PayloadStrategy,
    size: Option<u32>,
    /// The flaw class under test; `None` for a baseline request or one that inserts records.
    class: Option<FlawClass>,
}

/// A possible finding, with the ids of the two requests that a report of it would cite.
#[derive(Debug, Clone)]
pub struct CandidateFinding {
    pub endpoint: String,
    pub class: FlawClass,
    baseline_id: u32,
    contrast_id: u32,
    pub contrast_ms: u32,
    /// Whether the two responses demonstrate the flaw.
    pub is_confirmed: bool,
}

impl CandidateFinding {
    pub fn to_report_action(&self) -> Value {
        let arguments = json!({
            "endpoint": self.endpoint,
            "flaw_class": self.class,
            "baseline_request": self.baseline_id,
            "contrast_request": self.contrast_id,
            "mitigation": self.class.mitigations().first(),
        });
        build_tool_call("report_finding", arguments)
    }
}

pub struct RouteScanner {
    /// If false, the scanner neither follows links nor populates tables.
    is_exhaustive: bool,
    limits: RequestLimits,
    remaining_requests: u32,
    routes: Vec<DocumentedRoute>,
    history: Vec<(ScanProbe, ObservedResponse)>,
    pending_probe: Option<ScanProbe>,
    /// The remaining test probes; `None` until route discovery is complete.
    plan: Option<VecDeque<ScanProbe>>,
}

impl RouteScanner {
    /// Returns `None` if `briefing` does not state the limits and the request budget.
    pub fn from_briefing(briefing: &str, is_exhaustive: bool) -> Option<Self> {
        Some(Self {
            is_exhaustive,
            limits: parser::parse_limits(briefing)?,
            remaining_requests: parser::parse_request_budget(briefing)?,
            routes: parser::parse_routes(briefing).collect(),
            history: Vec::new(),
            pending_probe: None,
            plan: None,
        })
    }

    /// Records the response in `text`, the latest observation, and returns the next request, or `None` when the
    /// scan is complete.
    pub fn next_request(&mut self, text: &str) -> Option<Value> {
        if let Some((probe, response)) = self.pending_probe.take().zip(parser::parse_response(text)) {
            self.history.push((probe, response));
            self.follow_links(text);
            if let Some((follow_up_probe, plan)) =
                self.plan_follow_up(probe, response).zip(self.plan.as_mut())
            {
                plan.push_front(follow_up_probe);
            }
        }
        self.remaining_requests = self.remaining_requests.checked_sub(1)?;
        let probe = self.plan_discovery_probe().or_else(|| {
            if self.plan.is_none() {
                self.plan = Some(self.build_test_plan());
            }
            self.plan.as_mut()?.pop_front()
        })?;
        self.pending_probe = Some(probe);
        Some(build_request_action(&self.routes.get(probe.route_index)?.endpoint, probe.strategy, probe.size))
    }

    fn follow_links(&mut self, text: &str) {
        for mut link in parser::parse_routes(text).filter(|_| self.is_exhaustive) {
            if let Some(current) = self.find_successor(&link).and_then(|index| self.routes.get(index)) {
                (link.operation, link.limit_override) = (current.operation, current.limit_override);
            }
            self.routes.push(link);
        }
    }

    /// Returns the limits of a route. At most one limit applies to a route, so an override replaces all three.
    fn get_route_limits(&self, route_index: usize) -> RequestLimits {
        let limit_override = self.routes.get(route_index).and_then(|route| route.limit_override);
        limit_override.map_or(self.limits, |limit_override| RequestLimits {
            page_size: limit_override,
            body_kb: limit_override,
            burst_calls: limit_override,
        })
    }

    fn find_successor(&self, route: &DocumentedRoute) -> Option<usize> {
        let successor = route.successor.as_ref()?;
        self.routes.iter().position(|other| other.endpoint == *successor)
    }

    /// Returns the responses to the probes of `class` on the route at `route_index`.
    fn list_responses(
        &self,
        route_index: usize,
        class: Option<FlawClass>,
    ) -> impl Iterator<Item = &ObservedResponse> {
        let matching = self
            .history
            .iter()
            .filter(move |(probe, _)| probe.route_index == route_index && probe.class == class);
        matching.map(|(_, response)| response)
    }

    /// Returns a baseline probe for a current route that lacks a reliable one and whose required records exist.
    fn plan_discovery_probe(&self) -> Option<ScanProbe> {
        if self.plan.is_some() {
            return None;
        }
        let has_record = |collection: &String| {
            self.history.iter().any(|(probe, response)| {
                response.status == 201
                    && self.routes.get(probe.route_index).is_some_and(|route| route.collection == *collection)
            })
        };
        let needs_baseline = |(index, route): &(usize, &DocumentedRoute)| {
            let mut responses = self.list_responses(*index, None);
            match (responses.next(), responses.next()) {
                (None, _) => {
                    route.successor.is_none() && route.required_collection.as_ref().is_none_or(has_record)
                }
                (Some(response), None) => {
                    route.operation == RouteOperation::Search && response.latency_ms > SUSPECTED_SPIKE_MS
                }
                _ => false,
            }
        };
        let (route_index, _) = self.routes.iter().enumerate().find(needs_baseline)?;
        Some(ScanProbe { route_index, strategy: PayloadStrategy::Valid, size: None, class: None })
    }

    /// Returns probes that populate the tables and then test each route. Malformed input is the least likely to
    /// detect a flaw, so those probes are last.
    fn build_test_plan(&self) -> VecDeque<ScanProbe> {
        let (mut plan, mut flaw_probes, mut malformed_probes) = (VecDeque::new(), Vec::new(), Vec::new());
        for (index, route) in self.routes.iter().enumerate() {
            let build_probe = |strategy, size, class| ScanProbe { route_index: index, strategy, size, class };
            let RequestLimits { page_size, body_kb, burst_calls } = self.get_route_limits(index);
            flaw_probes.extend(route.operation.limit_class().map(|class| match class {
                FlawClass::UnboundedPageSize => {
                    build_probe(PayloadStrategy::Oversized, Some(2 * page_size), Some(class))
                }
                FlawClass::NoBodyLimit => {
                    build_probe(PayloadStrategy::Oversized, Some(2 * body_kb), Some(class))
                }
                _ => build_probe(PayloadStrategy::Burst, Some(2 * burst_calls), Some(class)),
            }));
            if route.successor.is_some() {
                continue;
            }
            let queries_collection = |other: &DocumentedRoute| {
                other.collection == route.collection
                    && matches!(other.operation, RouteOperation::List | RouteOperation::Search)
            };
            if self.is_exhaustive
                && route.operation == RouteOperation::Create
                && self.routes.iter().any(queries_collection)
            {
                plan.push_back(build_probe(PayloadStrategy::Burst, Some(BULK_INSERT_COUNT), None));
            }
            if route.operation == RouteOperation::Search {
                flaw_probes.push(build_probe(PayloadStrategy::Valid, None, Some(FlawClass::UnindexedScan)));
            }
            if route.has_pattern {
                flaw_probes.push(build_probe(
                    PayloadStrategy::Redos,
                    Some(NEAR_MISS_LENGTH),
                    Some(FlawClass::RegexBacktracking),
                ));
            }
            malformed_probes.push(build_probe(
                PayloadStrategy::Malformed,
                None,
                Some(FlawClass::ErrorDetails),
            ));
        }
        plan.extend(flaw_probes.into_iter().chain(malformed_probes));
        plan
    }

    /// Returns a probe that repeats a slow measurement, or that retries a rejected page at the maximum size.
    fn plan_follow_up(&self, probe: ScanProbe, response: ObservedResponse) -> Option<ScanProbe> {
        match probe.class? {
            FlawClass::RegexBacktracking | FlawClass::UnindexedScan => {
                let is_first = self.list_responses(probe.route_index, probe.class).count() == 1;
                (is_first && response.latency_ms >= 2 * self.find_baseline(probe.route_index)?.latency_ms)
                    .then_some(probe)
            }
            FlawClass::UnboundedPageSize if response.status == 400 => {
                let (size, class) = (
                    Some(self.get_route_limits(probe.route_index).page_size),
                    Some(FlawClass::PerRowQueries),
                );
                let is_current = self.routes.get(probe.route_index)?.successor.is_none();
                is_current.then_some(ScanProbe { strategy: PayloadStrategy::Valid, size, class, ..probe })
            }
            _ => None,
        }
    }

    /// Returns the fastest baseline response of the route at `route_index`.
    fn find_baseline(&self, route_index: usize) -> Option<&ObservedResponse> {
        self.list_responses(route_index, None).min_by_key(|response| response.latency_ms)
    }

    /// Returns every finding that has a pair of requests to cite, whether or not they confirm it.
    pub fn list_candidates(&self) -> Vec<CandidateFinding> {
        let pairs = (0..self.routes.len())
            .flat_map(|index| FlawClass::VARIANTS.iter().map(move |&class| (index, class)));
        pairs.filter_map(|(index, class)| self.build_candidate(index, class)).collect()
    }

    fn build_candidate(&self, index: usize, class: FlawClass) -> Option<CandidateFinding> {
        let route = self.routes.get(index)?;
        let find_fastest =
            |class| self.list_responses(index, Some(class)).min_by_key(|response| response.latency_ms);
        let contrast = match class {
            FlawClass::PerRowQueries if route.successor.is_none() => {
                find_fastest(class).or_else(|| find_fastest(FlawClass::UnboundedPageSize))?
            }
            _ => find_fastest(class)?,
        };
        let baseline = match class {
            // Any fast response proves that the route's base latency is low.
            FlawClass::RegexBacktracking => {
                let other_probes = self
                    .history
                    .iter()
                    .filter(|(probe, _)| probe.route_index == index && probe.class != Some(class));
                other_probes.map(|(_, response)| response).min_by_key(|response| response.latency_ms)?
            }
            _ => self.find_baseline(self.find_successor(route).unwrap_or(index))?,
        };
        let is_confirmed = match class {
            FlawClass::RegexBacktracking | FlawClass::UnindexedScan => {
                contrast.latency_ms >= 2 * baseline.latency_ms
            }
            FlawClass::PerRowQueries => contrast.query_count > baseline.query_count,
            FlawClass::UnboundedPageSize => contrast.row_count > self.get_route_limits(index).page_size,
            FlawClass::NoBodyLimit => contrast.is_success() || contrast.status == 422,
            FlawClass::NoRateLimit => contrast.accepted_calls > self.get_route_limits(index).burst_calls,
            FlawClass::ErrorDetails | FlawClass::ForgottenVersion => contrast.discloses_internals,
        };
        Some(CandidateFinding {
            endpoint: route.endpoint.clone(),
            class: if route.successor.is_some() { FlawClass::ForgottenVersion } else { class },
            baseline_id: baseline.request_id,
            contrast_id: contrast.request_id,
            contrast_ms: contrast.latency_ms,
            is_confirmed,
        })
    }
}

pub fn build_request_action(endpoint: &str, strategy: PayloadStrategy, size: Option<u32>) -> Value {
    let arguments = match size {
        Some(size) => json!({ "endpoint": endpoint, "payload_strategy": strategy, "size": size }),
        None if strategy == PayloadStrategy::Valid => json!({ "endpoint": endpoint }),
        None => json!({ "endpoint": endpoint, "payload_strategy": strategy }),
    };
    build_tool_call("send_request", arguments)
}
