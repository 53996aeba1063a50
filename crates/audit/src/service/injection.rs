//! Injects flaws by replacing one of a route's settings with an unsafe one.

use appsec_gym_core::Split;
use rand::RngExt;
use rand::seq::{IndexedRandom, IteratorRandom};
use strum::VariantArray;

use super::domains::{INTERNAL_HOSTS, SQL_TEXTS, STACK_TRACES};
use super::model::PracticeService;
use super::route::{InjectedFlaw, LimitEnforcement, RouteKind, ServiceRoute};
use super::sampling::{choose_element, sample_fast_base_micros};
use crate::FlawClass;
use crate::cost_model::database::QueryKind;
use crate::cost_model::matcher::RegexEngine;

/// A service has no flaws with probability 1 / `CLEAN_SERVICE_DENOMINATOR`.
const CLEAN_SERVICE_DENOMINATOR: u32 = 100;

impl PracticeService {
    /// Injects and returns a random set of flaws, with distinct classes and distinct routes.
    pub fn inject_flaws(&mut self, split: Split) -> Vec<InjectedFlaw> {
        let is_clean = self.rng.random_ratio(1, CLEAN_SERVICE_DENOMINATOR);
        let flaw_count = if is_clean { 0 } else { choose_element(&self.profile.flaw_counts, &mut self.rng) };
        let mut flaws: Vec<InjectedFlaw> = Vec::with_capacity(flaw_count);
        for _ in 0..flaw_count {
            // A class with few eligible routes is easier to guess, so it gets a lower weight.
            let compute_weight =
                |&class: &FlawClass| match self.list_eligible_routes(class, &flaws).take(3).count() {
                    _ if flaws.iter().any(|flaw| flaw.class == class) => (class, 0),
                    0 => (class, 0),
                    route_count => (class, route_count as u32 + 1),
                };
            let weights: Vec<(FlawClass, u32)> = FlawClass::VARIANTS.iter().map(compute_weight).collect();
            if let Ok(&(class, _)) = weights.choose_weighted(&mut self.rng, |&(_, weight)| weight) {
                flaws.extend(self.inject_flaw(class, split, &flaws));
            }
        }
        flaws
    }

    /// Returns the class of `flaw` and the class of the rule that it violates. They differ for an older version
    /// that lacks a limit, for which the grader accepts either class and the mitigations of both.
    pub fn list_accepted_classes(&self, flaw: &InjectedFlaw) -> [FlawClass; 2] {
        let limit_class = self.routes.get(flaw.route_index).and_then(ServiceRoute::inherited_limit_class);
        [flaw.class, limit_class.unwrap_or(flaw.class)]
    }

    /// Returns the indices of the routes that can have a flaw of `class` and have none of `flaws`.
    pub fn list_eligible_routes(
        &self,
        class: FlawClass,
        flaws: &[InjectedFlaw],
    ) -> impl Iterator<Item = usize> {
        let has_no_flaw = move |index: usize| flaws.iter().all(|flaw| flaw.route_index != index);
        // A forgotten version lacks a limit that the current version enforces, so they must not both lack it.
        let shares_limit = move |index: usize, successor: Option<usize>| {
            flaws.iter().any(|flaw| {
                self.routes.get(flaw.route_index).is_some_and(|flawed_route| {
                    let limit_class = flawed_route.kind.limit_class();
                    (successor == Some(flaw.route_index) && limit_class == Some(flaw.class))
                        || (flawed_route.successor == Some(index) && limit_class == Some(class))
                })
            })
        };
        self.routes.iter().enumerate().filter_map(move |(index, route)| {
            (route.can_have_flaw(class) && has_no_flaw(index) && !shares_limit(index, route.successor))
                .then_some(index)
        })
    }

    /// Injects a flaw of `class` into a random route that is eligible given the existing `flaws`. Returns `None`
    /// if there is no such route.
    pub fn inject_flaw(
        &mut self,
        class: FlawClass,
        split: Split,
        flaws: &[InjectedFlaw],
    ) -> Option<InjectedFlaw> {
        let eligible_indices: Vec<usize> = self.list_eligible_routes(class, flaws).collect();
        let rng = &mut self.rng;
        let index = eligible_indices.into_iter().choose(rng)?;
        let route = self.routes.get_mut(index)?;
        let is_held_out = split == Split::Test && rng.random_ratio(2, 3);
        let is_first_variant = rng.random_ratio(1, 2);
        let variant;
        match class {
            FlawClass::RegexBacktracking => {
                let validator = route.validator.as_mut()?;
                validator.engine = RegexEngine::Backtracking;
                (variant, validator.pattern) = match (is_held_out, is_first_variant) {
                    (true, _) => ("polynomial", validator.field.polynomial),
                    (_, true) => ("nested", validator.field.nested),
                    _ => ("overlapping", validator.field.overlapping),
                };
            }
            FlawClass::PerRowQueries => {
                (variant, route.query) = if is_held_out {
                    ("twice", QueryKind::TwicePerRowPage)
                } else {
                    ("once", QueryKind::PerRowPage)
                };
            }
            FlawClass::UnindexedScan => {
                (variant, route.query) = match (is_held_out, is_first_variant) {
                    (true, _) => ("lower_cased", QueryKind::LowerCasedSearch),
                    (_, true) => ("no_index", QueryKind::UnindexedSearch),
                    _ => ("wildcard", QueryKind::WildcardSearch),
                };
            }
            FlawClass::NoBodyLimit if is_held_out => {
                (variant, route.enforcement) = ("parses_first", LimitEnforcement::ParsesFirst)
            }
            FlawClass::UnboundedPageSize | FlawClass::NoRateLimit if is_held_out => {
                (variant, route.enforcement, route.advertises_limit) =
                    ("only_advertised", LimitEnforcement::OnlyAdvertised, true);
            }
            FlawClass::UnboundedPageSize | FlawClass::NoBodyLimit | FlawClass::NoRateLimit => {
                (variant, route.enforcement, route.advertises_limit) =
                    ("absent", LimitEnforcement::Absent, false);
            }
            FlawClass::ErrorDetails => {
                (variant, route.malformed_response) = match (is_held_out, is_first_variant) {
                    (true, _) => ("internal_host", choose_element(&INTERNAL_HOSTS, rng)),
                    (_, true) => ("stack_trace", choose_element(&STACK_TRACES, rng)),
                    _ => ("sql_text", choose_element(&SQL_TEXTS, rng)),
                };
            }
            FlawClass::ForgottenVersion => {
                (route.enforcement, route.is_retired) = (LimitEnforcement::Absent, false);
                variant = match route.kind {
                    RouteKind::List => "page",
                    RouteKind::CostlyAction(_) => "rate",
                    _ => "body",
                };
            }
        }
        // These flaws must double the latency, which a high base latency would prevent.
        if matches!(class, FlawClass::RegexBacktracking | FlawClass::UnindexedScan) {
            route.base_micros = sample_fast_base_micros(rng);
        }
        Some(InjectedFlaw { route_index: index, endpoint: route.endpoint.clone(), class, variant })
    }
}
