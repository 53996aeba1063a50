//! The habits of an app's authors. None of them changes what the app allows.

use appsec_gym_core::Rng;
use rand::RngExt;

use crate::chance::Chance;

/// Where a rule's conditions are written.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Checks {
    Inline,
    Helpers,
    Table,
}

/// Where the tenant is compared.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum TenantCheck {
    /// As a filter of the query.
    Query,
    /// In a helper that loads the row.
    Loader,
    /// Beside the test for a missing row.
    Guard,
    /// With the rule's other conditions.
    Rule,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Style {
    pub checks: Checks,
    pub tenant_check: TenantCheck,
    /// Rules about roles alone become a dependency, a decorator or middleware.
    pub role_gates: bool,
    /// Leaves out a tenant check that ownership or sharing implies. It looks wrong, and is not.
    pub trusts_ties: bool,
    /// Writes `a != b and c != d` rather than `not (a == b or c == d)`.
    pub distributes_not: bool,
    /// Sets of roles become helpers such as `is_senior`, whose names this number shuffles.
    pub role_groups: Option<usize>,
    /// The status of a refusal.
    pub denial: u16,
}

impl Style {
    /// Keeps a whole rule on one line of its handler.
    pub const ONE_LINE: Self = Self {
        checks: Checks::Inline,
        tenant_check: TenantCheck::Rule,
        role_gates: false,
        trusts_ties: true,
        distributes_not: true,
        role_groups: None,
        denial: 403,
    };

    pub fn draw(rng: &mut Rng, difficulty: u8) -> Self {
        if difficulty == 0 {
            return Self::ONE_LINE;
        }
        let usual = if difficulty == 1 { Checks::Inline } else { Checks::Helpers };
        Self {
            checks: rng.pick(&[Checks::Inline, Checks::Helpers, Checks::Table, usual]),
            tenant_check: rng.pick(&[
                TenantCheck::Query,
                TenantCheck::Loader,
                TenantCheck::Guard,
                TenantCheck::Rule,
            ]),
            role_gates: rng.one_in(2),
            trusts_ties: rng.one_in(2),
            distributes_not: rng.one_in(2),
            role_groups: rng.random_ratio(u32::from(difficulty) - 1, 3).then(|| rng.random_range(0..16)),
            denial: rng.pick(&[403, 403, 404]),
        }
    }

    /// A style that differs in every habit.
    pub fn contrary(self) -> Self {
        Self {
            checks: match self.checks {
                Checks::Inline => Checks::Helpers,
                Checks::Helpers => Checks::Table,
                Checks::Table => Checks::Inline,
            },
            tenant_check: match self.tenant_check {
                TenantCheck::Query => TenantCheck::Guard,
                TenantCheck::Guard => TenantCheck::Loader,
                TenantCheck::Loader => TenantCheck::Rule,
                TenantCheck::Rule => TenantCheck::Query,
            },
            role_gates: !self.role_gates,
            trusts_ties: !self.trusts_ties,
            distributes_not: !self.distributes_not,
            role_groups: self.role_groups.xor(Some(0)),
            denial: if self.denial == 403 { 404 } else { 403 },
        }
    }
}
