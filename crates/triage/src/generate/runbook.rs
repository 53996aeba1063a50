//! Generates SSVC-style runbooks, whose rules combine a threat condition with an exposure or mission condition.

use appsec_gym_core::Rng;
use itertools::Itertools;
use rand::RngExt;
use rand::seq::{IndexedRandom, SliceRandom};
use strum::VariantArray;

use super::difficulty::DifficultyProfile;
use crate::case::TriageCase;
use crate::properties::{CRITICALITY, ENVIRONMENT, EXPLOITATION, EXPOSURE, EscalationTeam, PATCH, SEVERITY};
use crate::runbook::{EscalationRule, RemediationAction, RemediationRule, RuleCondition, Runbook};

const MAX_ATTEMPTS: usize = 6;

const ACTIVELY_EXPLOITED: RuleCondition = RuleCondition::from_range(EXPLOITATION, 2, 2);
const EXPLOITABLE: RuleCondition = RuleCondition::from_range(EXPLOITATION, 1, 2);
const NOT_ACTIVELY_EXPLOITED: RuleCondition = RuleCondition::from_range(EXPLOITATION, 0, 1);
const CRITICAL_SEVERITY: RuleCondition = RuleCondition::from_range(SEVERITY, 3, 3);
const HIGH_SEVERITY: RuleCondition = RuleCondition::from_range(SEVERITY, 2, 3);
const LOW_SEVERITY: RuleCondition = RuleCondition::from_range(SEVERITY, 0, 1);
const NO_PATCH: RuleCondition = RuleCondition::from_range(PATCH, 0, 0);
const INTERNET: RuleCondition = RuleCondition::from_range(EXPOSURE, 1, 1);
const INTERNAL: RuleCondition = RuleCondition::from_range(EXPOSURE, 0, 0);
const CRITICAL_ASSET: RuleCondition = RuleCondition::from_range(CRITICALITY, 3, 3);
const HIGH_CRITICALITY: RuleCondition = RuleCondition::from_range(CRITICALITY, 2, 3);
const LOW_CRITICALITY: RuleCondition = RuleCondition::from_range(CRITICALITY, 0, 1);
const PRODUCTION: RuleCondition = RuleCondition::from_range(ENVIRONMENT, 2, 2);
const PRE_PRODUCTION: RuleCondition = RuleCondition::from_range(ENVIRONMENT, 0, 1);
const DEVELOPMENT: RuleCondition = RuleCondition::from_range(ENVIRONMENT, 0, 0);

const THREAT_CONDITIONS: &[RuleCondition] =
    &[ACTIVELY_EXPLOITED, ACTIVELY_EXPLOITED, EXPLOITABLE, CRITICAL_SEVERITY, HIGH_SEVERITY];
const IMPACT_CONDITIONS: &[RuleCondition] =
    &[INTERNET, INTERNET, CRITICAL_ASSET, HIGH_CRITICALITY, PRODUCTION];
const DEFERRAL_CONDITIONS: &[RuleCondition] = &[
    DEVELOPMENT,
    NO_PATCH,
    NO_PATCH.and(NOT_ACTIVELY_EXPLOITED),
    LOW_SEVERITY.and(NOT_ACTIVELY_EXPLOITED),
    LOW_SEVERITY.and(INTERNAL),
    LOW_CRITICALITY.and(INTERNAL),
    PRE_PRODUCTION.and(INTERNAL),
    PRE_PRODUCTION.and(NOT_ACTIVELY_EXPLOITED),
];

/// Generates a runbook, resampling up to `MAX_ATTEMPTS` times for one under which the plan order affects the score
/// of `case`.
pub(super) fn generate_runbook(
    case: &TriageCase,
    profile: &DifficultyProfile,
    rng: &mut Rng,
) -> Option<Runbook> {
    let min_priority_count = case.affected_assets().len().min(2);
    let mut runbook = sample_runbook(profile, rng)?;
    for _ in 0..MAX_ATTEMPTS {
        if case.compute_required_actions(&runbook).iter_fixes().map(|(_, priority)| priority).dedup().count()
            >= min_priority_count
        {
            break;
        }
        runbook = sample_runbook(profile, rng)?;
    }
    Some(runbook)
}

fn sample_runbook(profile: &DifficultyProfile, rng: &mut Rng) -> Option<Runbook> {
    let mut runbook = Runbook::default();
    let mut add_rule = |condition, action| {
        let is_new = !runbook.is_shadowed(condition);
        runbook.rules.extend(is_new.then_some(RemediationRule { condition, action }));
        is_new
    };
    let mut priority = 1;
    for priority_index in 0..profile.priority_count {
        let mut is_used = false;
        for _ in 0..if profile.has_edge_cases { rng.random_range(1..=2) } else { 1 } {
            let (threat, impact) = (*THREAT_CONDITIONS.choose(rng)?, *IMPACT_CONDITIONS.choose(rng)?);
            let is_last = priority_index + 1 == profile.priority_count;
            let condition = if is_last { *[threat, impact].choose(rng)? } else { threat.and(impact) };
            is_used |= add_rule(condition, RemediationAction::Fix { priority });
        }
        priority += u8::from(is_used);
        if priority_index < profile.deferral_count {
            add_rule(
                *DEFERRAL_CONDITIONS.choose(rng)?,
                RemediationAction::Defer { days: *[7, 14, 21, 30, 45, 60, 90].choose(rng)? },
            );
        }
    }
    add_rule(RuleCondition::ALWAYS, RemediationAction::Fix { priority });

    let mut teams = EscalationTeam::VARIANTS.to_vec();
    let (selected_teams, _) = teams.partial_shuffle(rng, profile.team_count);
    for &team in selected_teams.iter() {
        // Higher difficulties have more findings and need narrower conditions, or every escalation would always
        // match.
        let mut condition = THREAT_CONDITIONS.choose(rng)?.and(*IMPACT_CONDITIONS.choose(rng)?);
        for _ in 2..profile.team_count {
            condition = condition.and(*THREAT_CONDITIONS.choose(rng)?).and(*IMPACT_CONDITIONS.choose(rng)?);
        }
        runbook.escalations.push(EscalationRule { condition, team });
    }
    Some(runbook)
}
