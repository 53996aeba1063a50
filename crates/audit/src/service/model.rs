//! The state of a generated service, with route matching and route documentation.

use std::fmt::Write;

use appsec_gym_core::{Rng, ScenarioMetadata};
use strum::VariantArray;

use super::difficulty::ServiceProfile;
use super::route::{
    InjectedFlaw, LimitEnforcement, RecordCollection, RequestLimits, RouteKind, ServiceRoute,
};
use crate::FlawClass;

pub struct PracticeService {
    pub domain: &'static str,
    pub limits: RequestLimits,
    pub routes: Vec<ServiceRoute>,
    pub profile: ServiceProfile,
    pub(super) collections: Vec<RecordCollection>,
    /// A bit set of the route indices that have had a latency spike. A route has at most one, so repeating a
    /// request always distinguishes a spike from a flaw.
    pub(super) spiked_routes: u32,
    pub rng: Rng,
}

/// The route that an endpoint string matches.
#[derive(Debug, Clone, Copy)]
pub struct RouteMatch {
    pub route_index: usize,
    /// The first numeric path segment, if any.
    pub record_id: Option<u32>,
}

impl PracticeService {
    /// Returns the kind of the route at `route_index`. An unknown route accepts the same payloads as
    /// [`RouteKind::Read`].
    pub fn get_route_kind(&self, route_index: Option<usize>) -> RouteKind {
        route_index.and_then(|index| self.routes.get(index)).map_or(RouteKind::Read, |route| route.kind)
    }

    /// Returns the pairs of route index and flaw class that an audit with full coverage tests.
    pub fn list_required_checks(&self) -> impl Iterator<Item = (usize, FlawClass)> {
        self.routes.iter().enumerate().flat_map(|(index, route)| {
            FlawClass::VARIANTS
                .iter()
                .filter(|&&class| route.can_have_flaw(class))
                .map(move |&class| (index, class))
        })
    }

    /// Returns a request count that covers each required check, a baseline on each current route, and
    /// populating the tables that the checks read.
    pub fn compute_request_budget(&self) -> u32 {
        let required_requests: u32 =
            self.routes.iter().map(|route| self.count_required_requests(route)).sum();
        required_requests + self.profile.retry_requests
    }

    fn count_required_requests(&self, route: &ServiceRoute) -> u32 {
        let queries_collection = |other: &ServiceRoute| {
            other.collection_index == route.collection_index
                && matches!(other.kind, RouteKind::List | RouteKind::Search)
        };
        let kind_specific_requests = match route.kind {
            _ if route.successor.is_some() => return 1,
            RouteKind::Create => 1 + u32::from(self.routes.iter().any(queries_collection)),
            // One oversized page tests both the page size and the query count, unless it is rejected.
            RouteKind::List => 1 + u32::from(route.enforcement == LimitEnforcement::Rejects),
            RouteKind::Search | RouteKind::Update | RouteKind::CostlyAction(_) => 1,
            RouteKind::Read | RouteKind::CheapAction(_) => 0,
        };
        2 + kind_specific_requests + u32::from(route.validator.is_some())
    }

    /// Returns the route that `endpoint`, a method and a path, matches.
    pub fn match_route(&self, endpoint: &str) -> Option<RouteMatch> {
        let find_index = |endpoint: &str| self.routes.iter().position(|route| route.endpoint == endpoint);
        if let Some(route_index) = find_index(endpoint) {
            return Some(RouteMatch { route_index, record_id: None });
        }
        let (method, path) = endpoint.trim().split_once(' ')?;
        let mut template = method.to_ascii_uppercase() + " ";
        let mut record_id = None;
        for segment in path.trim().split('/').filter(|segment| !segment.is_empty()) {
            let number = segment.parse::<u32>().ok();
            record_id = record_id.or(number);
            template
                .extend(["/", if number.is_some() || segment.starts_with('{') { "{id}" } else { segment }]);
        }
        Some(RouteMatch { route_index: find_index(&template)?, record_id })
    }

    /// Appends the one-line documentation of `route` to `output`.
    pub fn write_route_documentation(&self, route: &ServiceRoute, output: &mut String) {
        output.extend([&route.endpoint, " - "]);
        if let Some(successor) = route.successor.and_then(|index| self.routes.get(index)) {
            return output.extend(["older version of ", &successor.endpoint]);
        }
        output.push_str(route.kind.description());
        if let Some(parent) = self.get_required_parent(route) {
            output.extend(["; needs ", parent.name]);
        }
        let RequestLimits { page_size, body_kb, burst_calls } = route.limits;
        let _ = match route.kind {
            _ if route.limits == self.limits => Ok(()),
            RouteKind::List => write!(output, "; its own limit is {page_size} records"),
            RouteKind::CostlyAction(_) => write!(output, "; its own limit is {burst_calls} calls"),
            _ => write!(output, "; its own limit is {body_kb} KB"),
        };
        if let Some(validator) = route.validator {
            output.extend(["; ", validator.field.name, " must match ", validator.pattern]);
        }
    }

    /// Returns the undocumented routes that a successful response of the route at `route_index` links to.
    pub fn list_linked_routes(&self, route_index: usize) -> impl Iterator<Item = &ServiceRoute> {
        self.routes.iter().filter(move |route| route.linked_from == Some(route_index))
    }

    /// Returns the collection that must be non-empty before `route` can create a record, if any.
    pub(super) fn get_required_parent(&self, route: &ServiceRoute) -> Option<&RecordCollection> {
        let parent_index = self.collections.get(route.collection_index)?.parent_index?;
        self.collections.get(parent_index).filter(|_| route.kind == RouteKind::Create)
    }

    /// Returns the metadata of a scenario that consists of this service and `flaws`.
    pub fn build_metadata(&self, flaws: &[InjectedFlaw]) -> ScenarioMetadata {
        let secrets: Vec<String> = flaws.iter().map(InjectedFlaw::to_string).collect();
        let variants = secrets.iter().map(|variant| ("variant", variant.clone()));
        let describe_structure = |(index, route): (usize, &ServiceRoute)| {
            let flaw = flaws.iter().find(|flaw| flaw.route_index == index);
            let flaw_name = flaw.map_or_else(String::new, InjectedFlaw::to_string);
            let ServiceRoute { collection_index, linked_from, successor, .. } = route;
            format!("{collection_index}:{}:{linked_from:?}:{successor:?}:{flaw_name} ", route.kind.name())
        };
        ScenarioMetadata {
            kinds: variants.chain([("domain", self.domain.to_owned())]).collect(),
            secrets,
            structure: self.routes.iter().enumerate().map(describe_structure).collect(),
            nothing_to_find: flaws.is_empty(),
        }
    }
}
