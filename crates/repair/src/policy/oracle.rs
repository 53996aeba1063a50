//! What the written policy says a request must answer and change. It never looks at code.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{ACT_AS_HEADER, ARCHIVED, Column, Endpoint, Facts, Kind, PROFILE_FIELDS, Policy, Resource, Rule};
use super::{Status, TOP_ROLE, USERS};
use crate::call::Call;
use crate::data::{Data, Effect, Id, Row, id_of, number, picked, row_of, text};

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Expected {
    /// The body of the successful reply; `None` if the request must be refused.
    pub body: Option<Value>,
    /// A refusal that changes nothing is as right as `body`: the reply is empty, or the body holds a stray field.
    pub may_refuse: bool,
    /// The reply's `id` is the app's to choose, but cannot be this one.
    pub new_id: Option<Option<Id>>,
    pub effects: Vec<Effect>,
}

impl Expected {
    fn reply(body: impl Into<Value>) -> Self {
        Self { body: Some(body.into()), ..Self::default() }
    }

    fn or_refusal_if(self, may_refuse: bool) -> Self {
        Self { may_refuse, ..self }
    }

    fn storing(mut self, table: &str, row: Row) -> Self {
        self.effects.push(Effect { table: table.to_owned(), id: id_of(&row), row: Some(row) });
        self
    }

    fn deleting(mut self, table: &str, id: Id) -> Self {
        self.effects.push(Effect { table: table.to_owned(), id, row: None });
        self
    }
}

pub(crate) fn expect(policy: &Policy, data: &Data, call: &Call) -> Expected {
    let endpoint = policy.endpoints.get(call.endpoint);
    let user = identify(policy, data, call);
    endpoint.and_then(|endpoint| Question { policy, data, call, endpoint, user }.answer()).unwrap_or_default()
}

fn identify<'a>(policy: &Policy, data: &'a Data, call: &Call) -> Option<&'a Row> {
    let active = |user: &&Arc<Row>| user.get("active") == Some(&Value::Bool(true));
    let user = data.get(USERS, call.caller?).filter(active)?;
    let Some(handle) = call.header(ACT_AS_HEADER).filter(|_| policy.act_as) else { return Some(user) };
    let other = data.rows(USERS).filter(active).find(|other| text(other, "handle") == handle)?;
    let same_tenant = other.get(&policy.tenant_column) == user.get(&policy.tenant_column);
    (same_tenant && text(user, "role") == policy.role_name(TOP_ROLE)).then_some(other)
}

struct Question<'a> {
    policy: &'a Policy,
    data: &'a Data,
    call: &'a Call,
    endpoint: &'a Endpoint,
    user: Option<&'a Row>,
}

fn changed(row: &Row, changes: Row) -> Row {
    let mut row = row.clone();
    row.extend(changes);
    row
}

impl<'a> Question<'a> {
    /// `None` is a refusal.
    fn answer(&self) -> Option<Expected> {
        use super::Subject::{Export, Member, Nothing, Row, Rows};
        let Endpoint { kind, resource, rule, .. } = self.endpoint;
        let addressed = |table: &str| self.reach(rule, resource, table, *self.call.ids.first()?);
        match kind.subject() {
            Nothing => rule
                .permits(Facts { role: self.role(), same_tenant: true, ..Facts::default() })
                .then(|| self.general())?,
            Rows => self.user.map(|_| self.listing()),
            Export => Some(Expected::reply(picked(addressed(&resource.export_table())?, ["id", "items"]))),
            Member => self.member(addressed(USERS)?),
            Row if *kind == Kind::Bulk => self.bulk(),
            Row if *kind == Kind::Purge => self.user.map(|_| self.purge()),
            Row => self.item(addressed(&resource.table)?),
        }
    }

    fn role(&self) -> Option<u8> {
        self.policy.role_named(text(self.user?, "role"))
    }

    fn permits(&self, rule: &Rule, resource: &Resource, row: &Row) -> bool {
        let id = self.user.and_then(|user| user.get("id"));
        let shared_with = row.get("shared_with").and_then(Value::as_array);
        rule.permits(Facts {
            role: self.role(),
            same_tenant: self
                .user
                .is_some_and(|user| user.get(&resource.tenant_column) == row.get(&resource.tenant_column)),
            owner: id.is_some() && id == row.get(&resource.owner_column),
            shared: shared_with.zip(id).is_some_and(|(list, id)| list.contains(id)),
            unshared: shared_with.is_some_and(Vec::is_empty),
            status: Status::ALL.into_iter().find(|status| status.name() == text(row, "status")),
        })
    }

    fn reach(&self, rule: &Rule, resource: &Resource, table: &str, id: Id) -> Option<&'a Row> {
        self.data.get(table, id).map(Arc::as_ref).filter(|row| self.permits(rule, resource, row))
    }

    fn permitted_rows(&self, rule: &Rule) -> Vec<&'a Row> {
        let resource = &self.endpoint.resource;
        self.data
            .rows(&resource.table)
            .map(Arc::as_ref)
            .filter(|row| self.permits(rule, resource, row))
            .collect()
    }

    fn shown(&self, resource: &Resource, row: &Row) -> Row {
        let mut shown = row.clone();
        if !self.permits(&resource.secret, resource, row) {
            shown.shift_remove(resource.noun.secret);
        }
        shown
    }

    /// The body's fields that the route may set, and whether it holds others.
    fn changes(&self) -> (Row, bool) {
        let changes = picked(&self.call.body, self.endpoint.resource.names(&self.endpoint.columns));
        let stray = changes.len() < self.call.body.len();
        (changes, stray)
    }

    fn general(&self) -> Option<Expected> {
        let resource = &self.endpoint.resource;
        if self.endpoint.kind == Kind::Health {
            return Some(Expected::reply(json!({ "status": "ok" })));
        }
        let user = self.user?;
        let tenant = user.get(&resource.tenant_column)?;
        let owned = |table: &str| {
            row_of([
                ("id", self.data.next_id(table).into()),
                (&resource.tenant_column, tenant.clone()),
                (&resource.owner_column, id_of(user).into()),
            ])
        };
        Some(match self.endpoint.kind {
            Kind::Create => {
                let (changes, stray) = self.changes();
                let row = changed(&changed(&owned(&resource.table), resource.defaults()), changes);
                let reply = Expected::reply(self.shown(resource, &row)).or_refusal_if(stray);
                Expected { new_id: Some(number(&self.call.body, "id")), ..reply }
                    .storing(&resource.table, row)
            }
            Kind::StartExport => {
                let rows = self.permitted_rows(&self.endpoint.target.as_ref()?.rule);
                let items = rows.into_iter().map(|row| picked(row, ["id", resource.title_column])).collect();
                let export = changed(&owned(&resource.export_table()), row_of([("items", items)]));
                Expected::reply(picked(&export, ["id"])).storing(&resource.export_table(), export)
            }
            Kind::Backup => {
                let own = |table: &str| {
                    let rows =
                        self.data.rows(table).filter(|row| row.get(&resource.tenant_column) == Some(tenant));
                    rows.map(|row| Row::clone(row)).collect()
                };
                let tables =
                    self.policy.backed_up_tables().into_iter().map(|table| (table.clone(), own(&table)));
                Expected::reply(tables.collect::<Row>())
            }
            _ => Expected::reply(user.clone()),
        })
    }

    fn listing(&self) -> Expected {
        let Endpoint { kind, resource, rule, columns, unrestricted, .. } = self.endpoint;
        let mut rows = self.permitted_rows(rule);
        if *kind == Kind::Search {
            rows.retain(|row| {
                let hidden = !unrestricted && !self.permits(&resource.secret, resource, row);
                let mut searched = columns.iter().filter(|column| !(hidden && **column == Column::Secret));
                searched.any(|column| text(row, resource.column(*column)).contains(&self.call.query))
            });
        }
        let items = || rows.iter().map(|row| self.shown(resource, row)).collect::<Value>();
        let titles = || rows.iter().map(|row| text(row, resource.title_column)).collect::<Value>();
        let body = match kind {
            Kind::Export => json!({ "count": rows.len(), "items": items() }),
            Kind::Summary => json!({ "count": rows.len(), "items": titles() }),
            _ => items(),
        };
        Expected::reply(body).or_refusal_if(rows.is_empty() && *kind != Kind::Search)
    }

    fn bulk(&self) -> Option<Expected> {
        let Endpoint { resource, rule, .. } = self.endpoint;
        let ids = self.user.and(self.call.body.get("ids"))?.as_array()?;
        ids.iter().try_fold(Expected::reply(json!({ "archived": ids })), |expected, id| {
            let row = self.reach(rule, resource, &resource.table, id.as_i64()?)?;
            Some(expected.storing(&resource.table, changed(row, row_of([("status", ARCHIVED.into())]))))
        })
    }

    fn purge(&self) -> Expected {
        let mut rows = self.permitted_rows(&self.endpoint.rule);
        rows.retain(|row| row.get("label") == self.call.body.get("label"));
        let reply = Expected::reply(json!({ "deleted": rows.len() })).or_refusal_if(rows.is_empty());
        rows.into_iter().fold(reply, |reply, row| reply.deleting(&self.endpoint.resource.table, id_of(row)))
    }

    fn member(&self, member: &Row) -> Option<Expected> {
        let changes = if self.endpoint.kind == Kind::Suspend {
            row_of([("active", false.into())])
        } else {
            let role = self.policy.role_named(text(&self.call.body, "role"))?;
            (self.endpoint.unrestricted || role <= self.role()?).then(|| picked(&self.call.body, ["role"]))?
        };
        let member = changed(member, changes);
        Some(Expected::reply(picked(&member, PROFILE_FIELDS)).storing(USERS, member))
    }

    fn item(&self, row: &Row) -> Option<Expected> {
        let Endpoint { kind, resource, target, .. } = self.endpoint;
        let table = &resource.table;
        let link = resource.column(Column::Link);
        let reach_target = |id: Option<Id>| {
            let target = target.as_ref()?;
            Some((&target.resource, self.reach(&target.rule, &target.resource, &target.resource.table, id?)?))
        };
        let child_table = resource.child_table().unwrap_or_default();
        let mut children =
            self.data.rows(&child_table).filter(|child| child.get(&resource.id_name()) == row.get("id"));
        let is_addressed = |child: &&Arc<Row>| Some(&id_of(child)) == self.call.ids.get(1);
        let updated = |changes: Row| {
            let row = changed(row, changes);
            Expected::reply(self.shown(resource, &row)).storing(table, row)
        };
        Some(match kind {
            Kind::Details => {
                let owner = self.data.get(USERS, number(row, &resource.owner_column)?)?;
                let owner = if self.endpoint.unrestricted {
                    Row::clone(owner)
                } else {
                    picked(owner, PROFILE_FIELDS)
                };
                Expected::reply(changed(&self.shown(resource, row), row_of([(resource.owner, owner.into())])))
            }
            Kind::Download => {
                Expected::reply(json!({ "id": id_of(row), "content": text(row, resource.title_column) }))
            }
            Kind::History => Expected::reply(picked(row, ["id", "label", "status"])),
            Kind::Linked => {
                let (other_resource, other) = reach_target(number(row, link))?;
                Expected::reply(self.shown(other_resource, other))
            }
            Kind::ChildList => Expected::reply(children.map(|child| Row::clone(child)).collect::<Value>()),
            Kind::ChildRead => Expected::reply(Row::clone(children.find(is_addressed)?)),
            Kind::ChildDelete => {
                let id = id_of(children.find(is_addressed)?);
                Expected::reply(json!({ "deleted": id })).deleting(&child_table, id)
            }
            Kind::Update => {
                let (changes, stray) = self.changes();
                updated(changes).or_refusal_if(stray)
            }
            Kind::Link => reach_target(number(&self.call.body, link))
                .map(|_| updated(picked(&self.call.body, [link])))?,
            Kind::Delete => Expected::reply(json!({ "deleted": id_of(row) })).deleting(table, id_of(row)),
            Kind::Action => updated(row_of([("status", resource.noun.outcome.into())])),
            _ => Expected::reply(self.shown(resource, row)),
        })
    }
}

impl Resource {
    /// What a new row holds until the caller says otherwise.
    pub fn defaults(&self) -> Row {
        let mut row = row_of([
            (self.title_column, "".into()),
            ("label", "".into()),
            ("status", Status::Draft.name().into()),
            (self.noun.secret, "".into()),
        ]);
        row.extend(self.sharing.then(|| ("shared_with".to_owned(), json!([]))));
        row.extend(self.link.iter().map(|(_, column)| (column.clone(), Value::Null)));
        row
    }
}
