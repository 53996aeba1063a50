//! Patches derived from the reference patch: wrong ones that the hidden tests must reject, and right ones in
//! other forms that they must accept.

use appsec_gym_core::Rng;
use itertools::Itertools;
use rand::SeedableRng;
use rand::seq::{IndexedRandom, IteratorRandom};

use crate::blueprint::{Blueprint, Bug};
use crate::call::Call;
use crate::explore::violation;
use crate::policy::{Endpoint, Kind, Policy, Rule, Scope, Subject};
use crate::program::{Expr, Gate, Guard, IDENTIFY, Program, Stmt, Style, all, guard_in, literal, user, var};
use crate::project::Project;

pub(crate) struct Variant {
    pub name: &'static str,
    pub program: Program,
}

struct Deriver<'a> {
    blueprint: &'a Blueprint,
    project: &'a Project,
    bug: &'a Bug,
    /// The first route of `bug`.
    site: usize,
    endpoint: &'a Endpoint,
    correct: Program,
    rng: Rng,
}

pub(crate) fn right_variants(blueprint: &Blueprint) -> Vec<Variant> {
    let style = blueprint.style;
    let restyled =
        |name, style: Style| Variant { name, program: blueprint.program_of(&blueprint.written, style, &[]) };
    vec![
        restyled("checks moved and reworded", style.contrary()),
        restyled("checks moved again", style.contrary().contrary()),
    ]
}

/// Those that apply to the scenario. A few may behave exactly like the fix.
pub(crate) fn wrong_variants(blueprint: &Blueprint, project: &Project) -> Vec<Variant> {
    let mut rng = Rng::seed_from_u64(blueprint.hidden_seed);
    let Some(bug) = blueprint.bugs.choose(&mut rng) else { return Vec::new() };
    let Some((site, endpoint)) =
        bug.endpoints.first().and_then(|site| Some((*site, blueprint.written.endpoints.get(*site)?)))
    else {
        return Vec::new();
    };
    let mut deriver =
        Deriver { blueprint, project, bug, site, endpoint, correct: blueprint.correct_program(), rng };
    let derived = [
        ("one site left", deriver.one_site_left()),
        ("inverted condition", deriver.inverted()),
        ("weakened condition", deriver.weakened()),
        ("check after the write", deriver.check_after_write()),
        (
            "wrong role",
            deriver.near_miss(site, |rule, near| rule.scope == near.scope && differs_in_roles(rule, near)),
        ),
        ("near miss of the rule", deriver.near_miss(site, |_, _| true)),
        ("another route over-secured", deriver.elsewhere(false)),
        ("another route opened", deriver.elsewhere(true)),
        ("ids hard-coded", deriver.hard_coded()),
    ];
    let changed = |(name, program): (_, Option<Program>)| {
        Some(Variant { name, program: program.filter(|program| *program != deriver.correct)? })
    };
    derived.into_iter().filter_map(changed).collect()
}

fn differs_in_roles(rule: &Rule, other: &Rule) -> bool {
    rule.grants.len() == other.grants.len()
        && rule.grants.iter().zip(&other.grants).any(|(left, right)| left.roles != right.roles)
}

/// Fixes every bug but `left`.
pub(crate) fn leaving(blueprint: &Blueprint, left: &[Bug]) -> Program {
    let mut policy = blueprint.written.clone();
    let routes = policy.endpoints.iter_mut().zip(&blueprint.built.endpoints).enumerate();
    for (_, (endpoint, built)) in
        routes.filter(|(index, _)| left.iter().any(|bug| bug.endpoints.contains(index)))
    {
        endpoint.clone_from(built);
    }
    blueprint.program_of(&policy, blueprint.style, left)
}

impl Deriver<'_> {
    fn one_site_left(&self) -> Option<Program> {
        let mut left = self.bug.clone();
        let sites: usize = self.blueprint.bugs.iter().map(|bug| bug.endpoints.len()).sum();
        left.endpoints.drain(..left.endpoints.len() - 1);
        (sites > 1).then(|| leaving(self.blueprint, &[left]))
    }

    /// The correct program with the bug's own function edited.
    fn edited(&self, edit: impl FnOnce(&mut Vec<Stmt>) -> Option<()>) -> Option<Program> {
        let mut program = self.correct.clone();
        edit(if self.blueprint.is_everywhere(self.bug) {
            program.helper_body(IDENTIFY)?
        } else {
            program.body_of(self.site)?
        })?;
        Some(program)
    }

    fn inverted(&self) -> Option<Program> {
        self.edited(|body| {
            let guards =
                [Guard::ActAs, Guard::Active, Guard::Ceiling, Guard::Parent, Guard::Access, Guard::Lookup];
            let guard = guards.into_iter().find(|guard| guard_in(body, *guard).is_some());
            let condition = match guard {
                Some(guard) => guard_in(body, guard)?,
                None => body.iter_mut().find_map(|stmt| match stmt {
                    Stmt::Let(_, Expr::Filter(_, _, keep)) => Some(keep.as_mut()),
                    _ => None,
                })?,
            };
            *condition = condition.clone().negated();
            Some(())
        })
    }

    /// Swaps "and" and "or" in one condition of the handler, or of a check that it calls.
    fn weakened(&mut self) -> Option<Program> {
        let mut called = Vec::new();
        for stmt in self.correct.clone().body_of(self.site)? {
            stmt.visit(&mut |expr| {
                called.extend(if let Expr::Call(name, _) = expr { Some(name.clone()) } else { None })
            });
        }
        let swap = |body: &mut Vec<Stmt>| {
            let mut swapped = false;
            for stmt in body.iter_mut().rev() {
                stmt.visit(&mut |expr| {
                    *expr = match expr {
                        Expr::All(terms) if !swapped => Expr::Any(std::mem::take(terms)),
                        Expr::Any(terms) if !swapped => Expr::All(std::mem::take(terms)),
                        _ => return,
                    };
                    swapped = true;
                });
            }
            swapped.then_some(())
        };
        let in_helper = called.iter().filter(|name| name.starts_with("can_")).filter_map(|name| {
            let mut program = self.correct.clone();
            swap(program.helper_body(name)?).map(|()| program)
        });
        in_helper.chain(self.edited(swap)).collect_vec().into_iter().choose(&mut self.rng)
    }

    fn check_after_write(&self) -> Option<Program> {
        self.edited(|body| {
            let is_check = |stmt: &Stmt| match stmt {
                Stmt::Refuse { guard, .. } => matches!(guard, Guard::Access | Guard::Parent | Guard::Ceiling),
                other => matches!(other, Stmt::For(..)) && self.endpoint.kind == Kind::Bulk,
            };
            let check = body.remove(body.iter().position(is_check).filter(|_| self.endpoint.kind.writes())?);
            body.insert(body.len() - 1, check);
            Some(())
        })
    }

    /// The route with a neighbour of its rule that gives some other verdict.
    fn near_miss(&mut self, index: usize, fits: impl Fn(&Rule, &Rule) -> bool) -> Option<Program> {
        let mut policy: Policy = self.blueprint.written.clone();
        let endpoint = policy.endpoints.get_mut(index)?;
        let situations = endpoint.situations();
        let truth = endpoint.rule.truth_table(&situations);
        let asks = |near: &Rule| {
            let clauses = || near.grants.iter().chain(&near.except);
            // A rule can ask only about what its rows have, and about a caller only if it has one.
            let possible = clauses().all(|clause| {
                situations.iter().any(|situation| Rule::granting([*clause]).permits(situation.facts()))
            });
            let has_status = matches!(endpoint.kind.subject(), Subject::Row | Subject::Rows);
            possible
                && near.scope != Scope::Public
                && (has_status || clauses().all(|clause| clause.status.is_none()))
        };
        let neighbours = endpoint.rule.neighbours().into_iter();
        let near = neighbours.filter(|near| {
            asks(near) && near.truth_table(&situations) != truth && fits(&endpoint.rule, near)
        });
        endpoint.rule = near.collect_vec().choose(&mut self.rng)?.clone();
        Some(self.blueprint.program_of(&policy, self.blueprint.style, &[]))
    }

    fn elsewhere(&mut self, opened: bool) -> Option<Program> {
        let others =
            self.blueprint.written.endpoints.iter().enumerate().filter(|(index, _)| *index != self.site);
        let (index, endpoint) = *others.collect_vec().choose(&mut self.rng)?;
        let situations = endpoint.situations();
        self.near_miss(index, |rule, near| {
            (near.truth_table(&situations) & !rule.truth_table(&situations) != 0) == opened
        })
    }

    /// Refuses just the request that showed the bug.
    fn hard_coded(&self) -> Option<Program> {
        let shown =
            violation(&self.blueprint.written, &self.project.program, &self.project.world, self.site)?;
        let Call { caller, ids, .. } = shown.iter().rfind(|call| call.endpoint == self.site)?;
        let mut program = leaving(self.blueprint, std::slice::from_ref(self.bug));
        let handler = program.handlers.get_mut(self.site)?;
        let caller = caller.filter(|_| handler.gate != Gate::Open).map(|id| user("id").equals(literal(id)));
        let ids = self.endpoint.parameters().zip(ids).map(|(name, id)| var(name).equals(literal(*id)));
        handler.body.insert(
            0,
            Stmt::Refuse { guard: Guard::Access, when: all(caller.into_iter().chain(ids)), status: 403 },
        );
        Some(program)
    }
}
