//! The changes that several families share, or that are too long for their entry.

use appsec_gym_core::Rng;
use rand::seq::IteratorRandom;

use crate::chance::Chance;
use crate::policy::{Clause, Endpoint, Roles, Rule, TOP_ROLE, Tie};
use crate::program::{Expr, Guard, Program, Stmt, Test, Unary, any, guard_in, secret_check, user, var};

/// The route that a bug is planted in.
pub(crate) struct Site<'a> {
    pub program: &'a mut Program,
    pub index: usize,
    pub endpoint: &'a Endpoint,
    pub top_role: &'static str,
}

impl Site<'_> {
    fn body(&mut self) -> Option<&mut Vec<Stmt>> {
        self.program.body_of(self.index)
    }

    /// The value of the handler's variable.
    pub(super) fn value(&mut self, variable: &str) -> Option<&mut Expr> {
        self.body()?.iter_mut().find_map(|stmt| match stmt {
            Stmt::Let(name, value) if name == variable => Some(value),
            _ => None,
        })
    }
}

pub(super) fn set<T>(place: &mut T, value: T) -> Option<()> {
    *place = value;
    Some(())
}

pub(crate) fn make_public(endpoint: &mut Endpoint, _: &mut Rng) -> Option<()> {
    set(&mut endpoint.rule, Rule::public())
}

pub(super) fn open_to_members(endpoint: &mut Endpoint, _: &mut Rng) -> Option<()> {
    set(&mut endpoint.rule.grants, vec![Clause::ANYONE])
}

pub(super) fn open_to_members_if_tied(endpoint: &mut Endpoint, rng: &mut Rng) -> Option<()> {
    endpoint.rule.grants.iter().find(|grant| grant.tie != Tie::None)?;
    open_to_members(endpoint, rng)
}

pub(super) fn open_target(endpoint: &mut Endpoint, _: &mut Rng) -> Option<()> {
    set(&mut endpoint.target.as_mut()?.rule, Rule::members())
}

pub(super) fn lift_limit(endpoint: &mut Endpoint, _: &mut Rng) -> Option<()> {
    set(&mut endpoint.unrestricted, true)
}

/// Adds a role to a grant. Where one role below the top is the whole rule, the new role takes its place.
pub(super) fn admit_another_role(endpoint: &mut Endpoint, rng: &mut Rng) -> Option<()> {
    let swaps =
        endpoint.rule.only_roles().is_some_and(|roles| roles.iter().count() == 1 && !roles.has(TOP_ROLE));
    let grant = endpoint.rule.grants.iter_mut().filter(|grant| grant.roles != Roles::ALL).choose(rng)?;
    let role = grant.roles.missing().choose(rng)?;
    grant.roles = if swaps { Roles::only(role) } else { grant.roles.toggled(role) };
    Some(())
}

pub(super) fn forget_parent(site: &mut Site<'_>, rng: &mut Rng) -> Option<()> {
    let resource = &site.endpoint.resource;
    let (child, tenant) = (var(resource.noun.child), &resource.tenant_column);
    let foreign = child.clone().field(tenant).test(Test::Equal, user(tenant)).negated();
    let weaker = rng.pick(&[child.is_null(), any([child.is_null(), foreign])]);
    set(guard_in(site.body()?, Guard::Parent)?, weaker)
}

pub(super) fn check_too_little(site: &mut Site<'_>, rng: &mut Rng) -> Option<()> {
    let body = site.body()?;
    let [_, Stmt::For(_, checked, checks), Stmt::For(_, _, writes), _] = body.as_mut_slice() else {
        return None;
    };
    if rng.one_in(2) {
        return set(checked, checked.clone().unary(Unary::FirstOnly));
    }
    checks.append(writes);
    body.remove(2);
    Some(())
}

/// Whether someone may have a row without seeing its secret field.
pub(super) fn reads_without_secret(endpoint: &Endpoint) -> bool {
    let situations = endpoint.situations();
    endpoint.rule.truth_table(&situations) & !endpoint.resource.secret.truth_table(&situations) != 0
}

/// Shows the field to every reader of the tenant.
pub(super) fn show_secret_more_widely(site: &mut Site<'_>, _: &mut Rng) -> Option<()> {
    let resource = &site.endpoint.resource;
    let same_tenant =
        var(resource.noun.name).field(&resource.tenant_column).equals(user(&resource.tenant_column));
    set(site.program.helper_body(&secret_check(resource))?, vec![Stmt::Return(same_tenant)])
}
