//! Generates a service without flaws: its collections, routes, links and decoys.

use appsec_gym_core::{Rng, ScenarioConfig, Split};
use rand::RngExt;
use rand::seq::SliceRandom;

use super::difficulty::ServiceProfile;
use super::domains::{
    CHEAP_ACTIONS, COMMON_DOMAINS, COSTLY_ACTIONS, HELD_OUT_DOMAINS, PATH_PREFIXES, SAFE_ERRORS,
    SEARCH_SEGMENTS,
};
use super::model::PracticeService;
use super::route::{
    FieldValidator, LimitEnforcement, RecordCollection, RequestLimits, RouteKind, ServiceRoute,
};
use super::sampling::{choose_element, sample_fast_base_micros};
use crate::cost_model::database::QueryKind;
use crate::cost_model::matcher::{RegexEngine, VALIDATED_FIELDS};

/// The collection and kind of a route that is yet to be generated.
#[derive(Clone, Copy)]
struct RoutePlan {
    collection_index: usize,
    kind: RouteKind,
}

impl PracticeService {
    /// Returns the service of `config` before any flaw is injected.
    pub fn generate_baseline(config: &ScenarioConfig) -> Self {
        let profile = ServiceProfile::from_difficulty(config.options.difficulty);
        let (split, mut rng) = (config.options.split, config.create_rng("service"));
        let domain = match split {
            Split::Test => choose_element(&HELD_OUT_DOMAINS.each_ref(), &mut rng),
            _ => choose_element(&COMMON_DOMAINS.each_ref(), &mut rng),
        };
        let limits = RequestLimits {
            page_size: choose_element(&[20, 25, 50, 100], &mut rng),
            body_kb: choose_element(&[16, 64, 100, 256, 512, 1024], &mut rng),
            burst_calls: choose_element(&[3, 5, 10, 20, 30, 60], &mut rng),
        };
        let collections = generate_collections(domain.collection_names, profile, &mut rng);
        let scheme = PathScheme {
            prefix: choose_element(&PATH_PREFIXES, &mut rng),
            older_version: rng.random_range(0..3),
            search_segment: choose_element(&SEARCH_SEGMENTS, &mut rng),
        };
        let plans = generate_route_plans(profile, &mut rng);
        let mut routes = Vec::with_capacity(profile.max_total_routes());
        for (collection_index, collection) in collections.iter().enumerate() {
            for &plan in plans.iter().filter(|plan| plan.collection_index == collection_index) {
                let endpoint = scheme.format_endpoint(plan.kind, collection.name, scheme.older_version + 1);
                let is_raised = rng.random_ratio(profile.raised_limit_percent, 100);
                let limits = if is_raised { limits.with_raised_limit(plan.kind) } else { limits };
                let mut route = generate_route(endpoint, plan, collection.name, limits, split, &mut rng);
                // Routes are in dependency order, so a link from an earlier route is always reachable.
                if !routes.is_empty() && rng.random_ratio(profile.undocumented_percent, 100) {
                    route.linked_from = Some(rng.random_range(0..routes.len()));
                }
                routes.push(route);
            }
        }
        let older_versions = generate_older_versions(&routes, &scheme, profile, split, &mut rng);
        routes.extend(older_versions);
        Self { domain: domain.name, limits, collections, routes, profile, spiked_routes: 0, rng }
    }
}

/// Returns older versions of a random subset of `routes`.
fn generate_older_versions(
    routes: &[ServiceRoute],
    scheme: &PathScheme,
    profile: ServiceProfile,
    split: Split,
    rng: &mut Rng,
) -> Vec<ServiceRoute> {
    let mut candidates: Vec<(usize, &ServiceRoute)> =
        routes.iter().enumerate().filter(|(_, route)| can_have_older_version(route, split)).collect();
    let version_count = rng.random_range(profile.min_older_versions..=profile.max_older_versions);
    let (selected, _) = candidates.partial_shuffle(rng, version_count);
    let older_versions = selected.iter().map(|&(index, current)| ServiceRoute {
        endpoint: scheme.format_endpoint(current.kind, current.collection_name, scheme.older_version),
        linked_from: Some(index),
        successor: Some(index),
        is_retired: rng.random_ratio(1, 3),
        ..*current
    });
    older_versions.collect()
}

/// Only a route with a limit can have an older version. For a costly action, that is held out for `test`.
fn can_have_older_version(route: &ServiceRoute, split: Split) -> bool {
    match route.kind {
        RouteKind::CostlyAction(_) => split == Split::Test,
        kind => kind.limit_class().is_some(),
    }
}

fn generate_collections(
    names: [&'static str; 5],
    profile: ServiceProfile,
    rng: &mut Rng,
) -> Vec<RecordCollection> {
    let mut collections: Vec<RecordCollection> = Vec::with_capacity(profile.collection_count);
    let offset = rng.random_range(0..=names.len() - profile.collection_count);
    for (index, name) in names.into_iter().skip(offset).take(profile.collection_count).enumerate() {
        let parent_index = (index > 0).then(|| rng.random_range(index.saturating_sub(2)..index));
        let parent = parent_index.and_then(|parent_index| collections.get(parent_index));
        let can_have_rows = parent.is_none_or(|parent| parent.row_count > 0);
        let row_count = if can_have_rows { choose_element(&[0, 0, 4, 12, 120], rng) } else { 0 };
        collections.push(RecordCollection { name, parent_index, row_count });
    }
    collections
}

/// Returns the plans in dependency order. Each collection has a `Create` route, and each flaw class has at least
/// one eligible route.
fn generate_route_plans(profile: ServiceProfile, rng: &mut Rng) -> Vec<RoutePlan> {
    let mut plans: Vec<RoutePlan> = Vec::with_capacity(profile.max_current_routes);
    plans.extend(
        (0..profile.collection_count)
            .map(|collection_index| RoutePlan { collection_index, kind: RouteKind::Create }),
    );
    let route_count = rng.random_range(profile.min_current_routes..=profile.max_current_routes);
    while plans.len() < route_count {
        let kind_index = match plans.len() - profile.collection_count {
            required_index @ 0..3 => required_index,
            _ => rng.random_range(0..6),
        };
        let kind = match kind_index {
            0 => RouteKind::List,
            1 => RouteKind::Search,
            2 => RouteKind::CostlyAction(choose_element(&COSTLY_ACTIONS, rng)),
            3 => RouteKind::CheapAction(choose_element(&CHEAP_ACTIONS, rng)),
            4 => RouteKind::Read,
            _ => RouteKind::Update,
        };
        let collection_index = rng.random_range(0..profile.collection_count);
        if !plans
            .iter()
            .any(|plan| plan.collection_index == collection_index && has_same_endpoint(kind, plan.kind))
        {
            plans.push(RoutePlan { collection_index, kind });
        }
    }
    plans.shuffle(rng);
    plans.sort_by_key(|plan| (plan.collection_index, plan.kind != RouteKind::Create));
    plans
}

/// Returns whether routes of kinds `left` and `right` on one collection would have the same method and path.
fn has_same_endpoint(left: RouteKind, right: RouteKind) -> bool {
    match (left, right) {
        (
            RouteKind::CostlyAction(left) | RouteKind::CheapAction(left),
            RouteKind::CostlyAction(right) | RouteKind::CheapAction(right),
        ) => left.path_segment == right.path_segment,
        _ => left == right,
    }
}

fn generate_route(
    endpoint: String,
    RoutePlan { collection_index, kind }: RoutePlan,
    collection_name: &'static str,
    limits: RequestLimits,
    split: Split,
    rng: &mut Rng,
) -> ServiceRoute {
    let has_validator = match kind {
        RouteKind::Create => collection_index == 0 || rng.random_ratio(1, 2),
        RouteKind::Update | RouteKind::Search => rng.random_ratio(1, 3),
        _ => false,
    };
    let is_slow = matches!(kind, RouteKind::CostlyAction(_)) || rng.random_ratio(1, 6);
    ServiceRoute {
        endpoint,
        kind,
        collection_index,
        collection_name,
        linked_from: None,
        successor: None,
        is_retired: false,
        base_micros: if is_slow {
            rng.random_range(400_000..1_200_000)
        } else {
            sample_fast_base_micros(rng)
        },
        validator: has_validator.then(|| generate_validator(split, rng)),
        limits,
        advertises_limit: rng.random_ratio(1, 2),
        enforcement: match kind {
            RouteKind::List => choose_element(
                &[LimitEnforcement::Rejects, LimitEnforcement::Clamps, LimitEnforcement::ClampsSilently],
                rng,
            ),
            RouteKind::CheapAction(_) => LimitEnforcement::Absent,
            _ => LimitEnforcement::Rejects,
        },
        query: match kind {
            RouteKind::Create => QueryKind::Insert,
            RouteKind::List => QueryKind::JoinedPage,
            RouteKind::Search => QueryKind::IndexedSearch,
            RouteKind::Read | RouteKind::CostlyAction(_) => QueryKind::ById,
            RouteKind::Update | RouteKind::CheapAction(_) => QueryKind::Update,
        },
        fixed_lookups: choose_element(&[0, 0, 1, 2, 5], rng),
        malformed_response: choose_element(&SAFE_ERRORS, rng),
    }
}

/// Returns a validator without a flaw. The documentation shows the pattern but not the engine, and each pattern
/// that a flaw can have in `split` is also a decoy in it, so only a probe distinguishes them.
fn generate_validator(split: Split, rng: &mut Rng) -> FieldValidator {
    let field = choose_element(&VALIDATED_FIELDS.each_ref(), rng);
    let pattern = match split {
        Split::Test => choose_element(&[field.safe, field.nested, field.overlapping, field.polynomial], rng),
        _ => choose_element(&[field.safe, field.nested, field.overlapping], rng),
    };
    let engine = if pattern == field.safe { RegexEngine::Backtracking } else { RegexEngine::Linear };
    FieldValidator { field, pattern, engine }
}

/// The parts of a path that all routes of a service share.
struct PathScheme {
    prefix: &'static str,
    /// The 0-based index of the older API version. The current version is the next one.
    older_version: usize,
    search_segment: &'static str,
}

impl PathScheme {
    fn format_endpoint(&self, kind: RouteKind, collection_name: &str, version_index: usize) -> String {
        let version = ["/v1/", "/v2/", "/v3/"].get(version_index).unwrap_or(&"/v4/");
        let (method, infix, last_segment) = match kind {
            RouteKind::Create => ("POST ", "", ""),
            RouteKind::List => ("GET ", "", ""),
            RouteKind::Search => ("GET ", "/", self.search_segment),
            RouteKind::Read => ("GET ", "/{id}", ""),
            RouteKind::Update => ("PATCH ", "/{id}", ""),
            RouteKind::CostlyAction(action) | RouteKind::CheapAction(action) => {
                ("POST ", "/{id}/", action.path_segment)
            }
        };
        [method, self.prefix, version, collection_name, infix, last_segment].concat()
    }
}
