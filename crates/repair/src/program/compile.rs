//! Compiles a policy to the program that enforces it.

use serde_json::{Value, json};

use super::access::{Reach, Writer};
use super::{
    Expr, Gate, Guard, Handler, IDENTIFY, Module, PAYLOAD, Program, Stmt, StoreOp, Style, Test, USER, Unary,
};
use super::{all, any, literal, object, store, user, var};
use crate::policy::{
    ACT_AS_HEADER, ARCHIVED, Clause, Column, Endpoint, Kind, PROFILE_FIELDS, Policy, Roles, Rule,
};
use crate::policy::{SESSIONS, Scope, Subject, TOP_ROLE, USERS};

pub(crate) fn compile(policy: &Policy, style: Style) -> Program {
    let mut writer = Writer { policy, style, helpers: Vec::new() };
    writer.identify();
    let handlers = policy.endpoints.iter().map(|endpoint| writer.handler(endpoint)).collect();
    // Every resource has these, so that the list of files does not depend on its routes.
    for resource in &policy.resources {
        writer.serialized(resource, var(resource.noun.name));
    }
    Program { handlers, helpers: writer.helpers }
}

fn set(name: &str, value: Expr) -> Stmt {
    Stmt::Let(name.to_owned(), value)
}

fn refuse(guard: Guard, when: Expr, status: u16) -> Stmt {
    Stmt::Refuse { guard, when, status }
}

fn given(name: &str) -> Expr {
    var(PAYLOAD).entry(name, Value::Null)
}

impl Writer<'_> {
    fn identify(&mut self) {
        let unusable = |name: &str| any([var(name).is_null(), var(name).field("active").negated()]);
        let mut body = vec![
            set("session", store(StoreOp::First, SESSIONS, [object([("token", Expr::BearerToken)])])),
            refuse(Guard::Lookup, var("session").is_null(), 401),
            set(USER, store(StoreOp::Get, USERS, [var("session").field("user_id")])),
            refuse(Guard::Active, unusable(USER), 401),
        ];
        if self.policy.act_as {
            let tenant = self.policy.tenant_column.as_str();
            let filters = object([("handle", var("handle")), (tenant, user(tenant))]);
            let acting = vec![
                refuse(Guard::ActAs, self.has_role(Roles::only(TOP_ROLE)).negated(), 401),
                set("other", store(StoreOp::First, USERS, [filters])),
                refuse(Guard::Lookup, unusable("other"), 401),
                Stmt::Return(var("other")),
            ];
            body.extend([
                set("handle", Expr::Header(ACT_AS_HEADER)),
                Stmt::If(var("handle").is_null().negated(), acting),
            ]);
        }
        body.push(Stmt::Return(var(USER)));
        self.define(IDENTIFY.to_owned(), Module::Auth, &["headers"], body);
    }

    fn handler(&mut self, endpoint: &Endpoint) -> Handler {
        self.button(endpoint);
        let (resource, subject) = (endpoint.resource.as_ref(), endpoint.kind.subject());
        let gated = endpoint.rule.only_roles().filter(|roles| self.style.role_gates && *roles != Roles::ALL);
        let (gate, rule) = match gated {
            _ if endpoint.rule.scope == Scope::Public => (Gate::Open, endpoint.rule.clone()),
            Some(roles) => {
                (Gate::Roles(roles), Rule { grants: vec![Clause::ANYONE], ..endpoint.rule.clone() })
            }
            None => (Gate::SignedIn, endpoint.rule.clone()),
        };
        let reach =
            Reach { endpoint, resource, rule: &rule, table: &resource.table, name: resource.noun.name };
        let (guards, rest) = match subject {
            Subject::Nothing => {
                let allowed = self.condition(&rule, resource, "", false);
                (self.require(Guard::Access, allowed).into_iter().collect(), self.general(reach))
            }
            Subject::Rows => (Vec::new(), self.listing(reach)),
            Subject::Export => {
                let reach = Reach { table: &resource.export_table(), name: "job", ..reach };
                (self.load(reach, var("export_id")), vec![Stmt::Return(var("job").pick(["id", "items"]))])
            }
            Subject::Member => (self.load(reach, var("member_id")), self.member(endpoint)),
            Subject::Row if endpoint.kind == Kind::Bulk => (Vec::new(), self.bulk(reach)),
            Subject::Row if endpoint.kind == Kind::Purge => (Vec::new(), self.purge(reach)),
            Subject::Row => (self.load(reach, var(&resource.id_name())), self.item(reach)),
        };
        Handler { gate, body: [guards, rest].concat() }
    }

    fn general(&mut self, reach: Reach<'_>) -> Vec<Stmt> {
        let Reach { endpoint, resource, table, name, .. } = reach;
        let tenant = resource.tenant_column.as_str();
        let owned = |first: (Option<String>, Expr)| {
            let owner = (Some(resource.owner_column.clone()), user("id"));
            Expr::Object(vec![first, (Some(tenant.to_owned()), user(tenant)), owner])
        };
        match (endpoint.kind, &endpoint.target) {
            (Kind::Health, _) => vec![Stmt::Return(object([("status", literal("ok"))]))],
            (Kind::Create, _) => vec![
                set("fields", var(PAYLOAD).pick(resource.names(&endpoint.columns))),
                set(name, store(StoreOp::Save, table, [owned((None, var("fields")))])),
                Stmt::Return(self.serialized(resource, var(name))),
            ],
            (Kind::StartExport, Some(target)) => {
                let mut body = self.select(Reach { rule: &target.rule, ..reach }, None);
                let export = owned((Some("items".to_owned()), var("items")));
                body.extend([
                    set("items", var(table).map(name, var(name).pick(["id", resource.title_column]))),
                    set("job", store(StoreOp::Save, &resource.export_table(), [export])),
                    Stmt::Return(object([("id", var("job").field("id"))])),
                ]);
                body
            }
            (Kind::Backup, _) => {
                let tables = self.policy.backed_up_tables();
                let rows = |table: &str| store(StoreOp::Rows, table, [object([(tenant, user(tenant))])]);
                vec![Stmt::Return(object(tables.iter().map(|table| (table.as_str(), rows(table)))))]
            }
            _ => vec![Stmt::Return(var(USER))],
        }
    }

    fn listing(&mut self, reach: Reach<'_>) -> Vec<Stmt> {
        let Reach { endpoint, resource, table, name, .. } = reach;
        let mut body = self.select(reach, None);
        let shown = self.serialized(resource, var(name));
        let counted = || object([("count", var("items").unary(Unary::Length)), ("items", var("items"))]);
        match endpoint.kind {
            Kind::Search => {
                let matches = endpoint.columns.iter().map(|column| {
                    let guarded = *column == Column::Secret && !endpoint.unrestricted;
                    let found = var(name).field(resource.column(*column)).test(Test::Contains, var("q"));
                    all(guarded.then(|| self.sees_secret(resource)).into_iter().chain([found]))
                });
                body.push(set("matches", var(table).filter(name, any(matches))));
                body.push(Stmt::Return(var("matches").map(name, shown)));
            }
            Kind::Export => body.extend([set("items", var(table).map(name, shown)), Stmt::Return(counted())]),
            Kind::Summary => {
                let recall = [
                    set("key", Expr::List(vec![literal(table), user("id")])),
                    set("cached", Expr::Store(StoreOp::Cached, vec![var("key")])),
                    Stmt::If(var("cached").is_null().negated(), vec![Stmt::Return(var("cached"))]),
                ];
                body.splice(..0, recall);
                body.push(set("items", var(table).map(name, var(name).field(resource.title_column))));
                body.push(Stmt::Return(Expr::Store(StoreOp::Remember, vec![var("key"), counted()])));
            }
            _ => body.push(Stmt::Return(var(table).map(name, shown))),
        }
        body
    }

    fn bulk(&mut self, reach: Reach<'_>) -> Vec<Stmt> {
        let id = reach.resource.id_name();
        let archive =
            store(StoreOp::Update, reach.table, [var(&id), object([("status", literal(ARCHIVED))])]);
        vec![
            set("ids", var(PAYLOAD).entry("ids", json!([]))),
            Stmt::For(id.clone(), var("ids"), self.load(reach, var(&id))),
            Stmt::For(id, var("ids"), vec![Stmt::Do(archive)]),
            Stmt::Return(object([("archived", var("ids"))])),
        ]
    }

    fn purge(&mut self, reach: Reach<'_>) -> Vec<Stmt> {
        let Reach { table, name, .. } = reach;
        let mut body = self.select(reach, Some(("label", given("label"))));
        body.extend([
            Stmt::For(
                name.to_owned(),
                var(table),
                vec![Stmt::Do(store(StoreOp::Remove, table, [var(name).field("id")]))],
            ),
            Stmt::Return(object([("deleted", var(table).unary(Unary::Length))])),
        ]);
        body
    }

    fn member(&self, endpoint: &Endpoint) -> Vec<Stmt> {
        let mut body = Vec::new();
        let changes = if endpoint.kind == Kind::Suspend {
            object([("active", literal(false))])
        } else {
            let known =
                var("role").test(Test::Among, Expr::List(self.policy.domain.roles.map(literal).into()));
            body.extend([set("role", given("role")), refuse(Guard::Input, known.negated(), 400)]);
            let too_high = var("role").test(Test::Outranks, user("role"));
            body.extend((!endpoint.unrestricted).then(|| refuse(Guard::Ceiling, too_high, 403)));
            object([("role", var("role"))])
        };
        body.push(set("updated", store(StoreOp::Update, USERS, [var("member_id"), changes])));
        body.push(Stmt::Return(var("updated").pick(PROFILE_FIELDS)));
        body
    }

    /// What follows once the row in the path is loaded and allowed.
    fn item(&mut self, reach: Reach<'_>) -> Vec<Stmt> {
        let Reach { endpoint, resource, table, name, .. } = reach;
        let (id, link) = (var(&resource.id_name()), resource.column(Column::Link));
        let update = |writer: &mut Self, changes: Expr| {
            let updated = set("updated", store(StoreOp::Update, table, [id.clone(), changes]));
            vec![updated, Stmt::Return(writer.serialized(resource, var("updated")))]
        };
        let remove = |table: &str, id: Expr| {
            vec![
                Stmt::Do(store(StoreOp::Remove, table, [id.clone()])),
                Stmt::Return(object([("deleted", id)])),
            ]
        };
        if let Some(target) = &endpoint.target {
            let other = target.resource.as_ref();
            let reach = Reach {
                endpoint,
                resource: other,
                rule: &target.rule,
                table: &other.table,
                name: other.noun.name,
            };
            return if endpoint.kind == Kind::Link {
                [self.load(reach, given(link)), update(self, object([(link, var(reach.name).field("id"))]))]
                    .concat()
            } else {
                let shown = Stmt::Return(self.serialized(other, var(reach.name)));
                [self.load(reach, var(name).field(link)), vec![shown]].concat()
            };
        }
        let (child, child_table) = (resource.noun.child, resource.child_table().unwrap_or_default());
        let child_id = var(&format!("{child}_id"));
        let stray =
            any([var(child).is_null(), var(child).field(&resource.id_name()).equals(id.clone()).negated()]);
        let load_child = vec![
            set(child, store(StoreOp::Get, &child_table, [child_id.clone()])),
            refuse(Guard::Parent, stray, 404),
        ];
        let reply = |body: Expr| vec![Stmt::Return(body)];
        match endpoint.kind {
            Kind::Details => {
                let owner = var(resource.owner);
                let owner = if endpoint.unrestricted { owner } else { owner.pick(PROFILE_FIELDS) };
                let entries = vec![
                    (None, self.serialized(resource, var(name))),
                    (Some(resource.owner.to_owned()), owner),
                ];
                let lookup = store(StoreOp::Get, USERS, [var(name).field(&resource.owner_column)]);
                vec![set(resource.owner, lookup), Stmt::Return(Expr::Object(entries))]
            }
            Kind::Download => {
                reply(object([("id", id), ("content", var(name).field(resource.title_column))]))
            }
            Kind::History => reply(var(name).pick(["id", "label", "status"])),
            Kind::ChildList => {
                reply(store(StoreOp::Rows, &child_table, [object([(resource.id_name().as_str(), id)])]))
            }
            Kind::ChildRead => [load_child, reply(var(child))].concat(),
            Kind::ChildDelete => [load_child, remove(&child_table, child_id)].concat(),
            Kind::Update => {
                let changes = set("changes", var(PAYLOAD).pick(resource.names(&endpoint.columns)));
                [vec![changes], update(self, var("changes"))].concat()
            }
            Kind::Delete => remove(table, id),
            Kind::Action => update(self, object([("status", literal(resource.noun.outcome))])),
            _ => reply(self.serialized(resource, var(name))),
        }
    }
}
