//! Turns rules into lookups, guards and the helpers that they call, in the app's style.

use itertools::Itertools;

use super::{
    Checks, Expr, Guard, Helper, Module, Stmt, StoreOp, Style, TRUE, TenantCheck, Test, USER, Unary,
};
use super::{all, any, literal, object, store, user, var};
use crate::policy::{Clause, Endpoint, Kind, Policy, Resource, Roles, Rule, Scope, Tie};

/// Names that tell nothing of which roles they stand for, as in a codebase that has grown for years.
const ROLE_GROUPS: [&str; 16] = [
    "staff",
    "senior",
    "trusted",
    "elevated",
    "privileged",
    "internal",
    "core_team",
    "back_office",
    "overseer",
    "delegate",
    "officer",
    "insider",
    "steward",
    "authority",
    "leadership",
    "vetted",
];

/// One table as a handler reaches it.
#[derive(Clone, Copy)]
pub(super) struct Reach<'a> {
    pub endpoint: &'a Endpoint,
    pub resource: &'a Resource,
    pub rule: &'a Rule,
    pub table: &'a str,
    /// The variable that holds a row.
    pub name: &'a str,
}

pub(super) struct Writer<'a> {
    pub policy: &'a Policy,
    pub style: Style,
    pub helpers: Vec<Helper>,
}

/// The helper that decides who sees a resource's secret field.
pub(crate) fn secret_check(resource: &Resource) -> String {
    format!("can_see_{}_{}", resource.noun.name, resource.noun.secret)
}

fn same_tenant(resource: &Resource, name: &str) -> Expr {
    var(name).field(&resource.tenant_column).equals(user(&resource.tenant_column))
}

impl Writer<'_> {
    /// Adds a helper whose body is new, and returns a call to it.
    pub fn define(&mut self, name: String, module: Module, parameters: &[&str], body: Vec<Stmt>) -> Expr {
        let call = Expr::Call(name.clone(), parameters.iter().map(|name| var(name)).collect());
        if !self.helpers.iter().any(|helper| helper.name == name) {
            let parameters = parameters.iter().map(|name| (*name).to_owned()).collect();
            self.helpers.push(Helper { name, module, parameters, body, entry: None });
        }
        call
    }

    pub fn has_role(&mut self, roles: Roles) -> Expr {
        let test = self.role_test(roles);
        let is_group = roles != Roles::ALL && roles.iter().count() > 1;
        let name = self
            .style
            .role_groups
            .and_then(|shift| ROLE_GROUPS.get((roles.number() + shift) % ROLE_GROUPS.len()));
        match name.filter(|_| is_group) {
            Some(name) => self.define(format!("is_{name}"), Module::Auth, &[USER], vec![Stmt::Return(test)]),
            None => test,
        }
    }

    fn role_test(&self, roles: Roles) -> Expr {
        let name = |role| literal(self.policy.role_name(role));
        match (roles.iter().exactly_one().ok(), roles.missing().exactly_one().ok()) {
            _ if roles == Roles::ALL => TRUE,
            (Some(only), _) => user("role").equals(name(only)),
            (_, Some(other)) if self.style.distributes_not => user("role").equals(name(other)).negated(),
            _ => user("role").test(Test::Among, Expr::List(roles.iter().map(name).collect())),
        }
    }

    fn clause(&mut self, clause: Clause, resource: &Resource, name: &str) -> Expr {
        let tie = match clause.tie {
            Tie::None => TRUE,
            Tie::Owner => var(name).field(&resource.owner_column).equals(user("id")),
            Tie::Shared => user("id").test(Test::Among, var(name).field("shared_with")),
            Tie::Unshared => var(name).field("shared_with").unary(Unary::IsEmpty),
        };
        let status = clause.status.map(|status| var(name).field("status").equals(literal(status.name())));
        all([tie, self.has_role(clause.roles)].into_iter().chain(status))
    }

    /// The rule as one condition, with or without the tenant.
    pub fn condition(&mut self, rule: &Rule, resource: &Resource, name: &str, with_tenant: bool) -> Expr {
        let grants = any(rule.grants.iter().map(|grant| self.clause(*grant, resource, name)));
        let except = rule.except.map(|except| self.clause(except, resource, name).negated());
        all(with_tenant.then(|| same_tenant(resource, name)).into_iter().chain([grants]).chain(except))
    }

    /// Where the tenant is checked, if it must be.
    fn tenant_check(&self, rule: &Rule) -> Option<TenantCheck> {
        let implied = self.style.trusts_ties && rule.implies_tenant();
        (rule.scope == Scope::Tenant && !implied).then_some(self.style.tenant_check)
    }

    /// A condition, or a call, that holds when the caller may have the row.
    fn permission(&mut self, reach: Reach<'_>) -> Expr {
        let Reach { endpoint, resource, rule, name, .. } = reach;
        let condition =
            self.condition(rule, resource, name, self.tenant_check(rule) == Some(TenantCheck::Rule));
        let is_own_row = reach.table == resource.table && !resource.is_account();
        if self.style.checks == Checks::Inline || !is_own_row || rule.only_roles() == Some(Roles::ALL) {
            return condition;
        }
        let body = vec![Stmt::Return(condition)];
        let (module, suffix) = (Module::Access(resource.table.clone()), resource.noun.name);
        let named = |verb: &str| format!("can_{verb}_{suffix}");
        let is_same = |helper: &&Helper| {
            helper.module == module && helper.body == body && helper.name != secret_check(resource)
        };
        if let Some(helper) = self.helpers.iter().find(is_same) {
            return Expr::Call(helper.name.clone(), vec![var(USER), var(name)]);
        }
        // The usual name is left to the rule that most siblings have.
        let leader = Endpoint { kind: endpoint.kind.leader(), ..endpoint.clone() };
        let siblings = self
            .policy
            .endpoints
            .iter()
            .filter(|other| other.resource.table == resource.table && other.kind.leader() == leader.kind);
        let (alike, unlike): (Vec<_>, Vec<_>) = siblings.partition(|other| other.rule == *rule);
        let usual = if *rule == resource.read || *rule != endpoint.rule { "read" } else { leader.verb() };
        let is_odd = *rule != resource.read && alike.len() < unlike.len();
        let verbs = [usual, endpoint.verb(), "view", "access", "use", "handle", "touch"];
        let is_free = |verb: &&str| {
            !(is_odd && *verb == usual) && self.helpers.iter().all(|helper| helper.name != named(verb))
        };
        let verb = verbs.into_iter().find(is_free).unwrap_or("reach");
        let call = self.define(named(verb), module, &[USER, name], body);
        if let Some(helper) = self.helpers.last_mut().filter(|_| self.style.checks == Checks::Table) {
            helper.entry = Some((format!("{}_RULES", resource.noun.name.to_uppercase()), verb));
        }
        call
    }

    /// Refuses unless `allowed` holds.
    pub fn require(&self, guard: Guard, allowed: Expr) -> Option<Stmt> {
        let nested = matches!(&allowed, Expr::All(terms) | Expr::Any(terms)
            if terms.iter().any(|term| matches!(term, Expr::All(_) | Expr::Any(_))));
        (allowed != TRUE).then(|| {
            let when =
                if self.style.distributes_not && !nested { allowed.opposite() } else { allowed.negated() };
            Stmt::Refuse { guard, when, status: self.style.denial }
        })
    }

    /// Loads the row with the id into its variable, and refuses a caller who may not have it.
    pub fn load(&mut self, reach: Reach<'_>, id: Expr) -> Vec<Stmt> {
        let Reach { resource, table, name, .. } = reach;
        let tenant = resource.tenant_column.as_str();
        let scoped = |id: Expr| store(StoreOp::First, table, [object([("id", id), (tenant, user(tenant))])]);
        let mut missing = var(name).is_null();
        let lookup = match self.tenant_check(reach.rule) {
            Some(TenantCheck::Loader) if table == resource.table && !resource.is_account() => {
                let (loader, id_name) = (format!("find_{name}"), resource.id_name());
                let body = vec![Stmt::Return(scoped(var(&id_name)))];
                self.define(loader.clone(), Module::Access(table.to_owned()), &[USER, &id_name], body);
                Expr::Call(loader, vec![var(USER), id])
            }
            Some(TenantCheck::Query | TenantCheck::Loader) => scoped(id),
            check => {
                if check == Some(TenantCheck::Guard) {
                    missing = any([missing, same_tenant(resource, name).negated()]);
                }
                store(StoreOp::Get, table, [id])
            }
        };
        let mut body = vec![
            Stmt::Let(name.to_owned(), lookup),
            Stmt::Refuse { guard: Guard::Lookup, when: missing, status: 404 },
        ];
        let permission = self.permission(reach);
        body.extend(self.require(Guard::Access, permission));
        body
    }

    /// Puts the rows that match `filters` and that the caller may have into the variable named after the table.
    pub fn select(&mut self, reach: Reach<'_>, filters: Option<(&str, Expr)>) -> Vec<Stmt> {
        let tenant = reach.resource.tenant_column.as_str();
        let scoped = self.tenant_check(reach.rule).is_some_and(|check| check != TenantCheck::Rule);
        let filters = scoped.then(|| (tenant, user(tenant))).into_iter().chain(filters);
        let rows = store(StoreOp::Rows, reach.table, [object(filters)]);
        match self.permission(reach) {
            keep if keep == TRUE => vec![Stmt::Let(reach.table.to_owned(), rows)],
            keep => vec![
                Stmt::Let("rows".to_owned(), rows),
                Stmt::Let(reach.table.to_owned(), var("rows").filter(reach.name, keep)),
            ],
        }
    }

    pub fn sees_secret(&mut self, resource: &Resource) -> Expr {
        let noun = resource.noun;
        let body = vec![Stmt::Return(self.condition(&resource.secret, resource, noun.name, true))];
        self.define(secret_check(resource), Module::Access(resource.table.clone()), &[USER, noun.name], body)
    }

    /// A call that gives the fields of `row` which the caller may see.
    pub fn serialized(&mut self, resource: &Resource, row: Expr) -> Expr {
        let (noun, name) = (resource.noun, format!("serialize_{}", resource.noun.name));
        let reveal = Stmt::Set("data".to_owned(), noun.secret.to_owned(), var(noun.name).field(noun.secret));
        let body = vec![
            Stmt::Let("data".to_owned(), var(noun.name).pick(resource.names(&resource.open_columns()))),
            Stmt::If(self.sees_secret(resource), vec![reveal]),
            Stmt::Return(var("data")),
        ];
        self.define(name.clone(), Module::Serializers(resource.table.clone()), &[USER, noun.name], body);
        Expr::Call(name, vec![var(USER), row])
    }

    /// The web client's test for showing a route's button.
    pub fn button(&mut self, endpoint: &Endpoint) {
        let name = endpoint.resource.noun.name;
        if matches!(endpoint.kind, Kind::Update | Kind::Delete | Kind::Action) {
            // The browser has none of the server's helpers.
            let mut client =
                Writer { style: Style { role_groups: None, ..self.style }, helpers: Vec::new(), ..*self };
            let shown = client.condition(
                endpoint.button.as_ref().unwrap_or(&endpoint.rule),
                &endpoint.resource,
                name,
                false,
            );
            self.define(
                format!("shows_{}", endpoint.name()),
                Module::Client,
                &[USER, name],
                vec![Stmt::Return(shown)],
            );
        }
    }
}
