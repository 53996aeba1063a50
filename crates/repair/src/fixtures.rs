//! The users and rows that an app is seeded with.

use appsec_gym_core::Rng;
use rand::distr::Alphanumeric;
use rand::{RngExt, SeedableRng};
use serde_json::json;

use crate::call::Call;
use crate::data::{Data, Id, Row, id_of, number, row_of};
use crate::policy::{Column, Endpoint, Kind, Policy, Resource, Role, Roles, SESSIONS, Situation, Standing};
use crate::policy::{Subject, TOP_ROLE, USERS};

pub(crate) const TOKEN_PREFIX: &str = "tok_";
pub(crate) const VISIBLE_TENANTS: [&str; 2] = ["north", "south"];
pub(crate) const VISIBLE_LABELS: [&str; 2] = ["spring", "autumn"];
/// Between the visible ids and the hidden ones.
pub(crate) const ABSENT_ID: Id = 9_000;
/// A prime above any number of rows. Multiples of a stride, modulo it, are distinct and tell nothing.
const ID_MODULUS: i64 = 89_989;
const LOWEST_HIDDEN_ID: i64 = 10_000;

/// One tenant's users.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Team {
    pub tenant: Id,
    members: [Id; 4],
    /// Has the lowest role, and owns the rows that the caller does not.
    pub colleague: Id,
    /// Has the top role.
    pub suspended: Id,
}

impl Team {
    pub fn member(&self, role: Role) -> Id {
        self.members.get(usize::from(role)).copied().unwrap_or_default()
    }
}

#[derive(Debug, Clone)]
pub(crate) struct World {
    pub data: Data,
    /// Holds a row for every situation.
    pub home: Team,
    pub away: Team,
    /// Every secret field holds this word, and no other field does.
    pub secret_word: String,
    /// In hidden fixtures, every title holds this word.
    pub marker: String,
    pub rng: Rng,
    /// The step between hidden ids; `None` gives the small ids that an agent sees.
    stride: Option<i64>,
    made: i64,
    grid: Vec<(String, Situation, Id)>,
}

/// The handle, role and `active` flag of each of a tenant's users, in the order of their ids.
pub(crate) fn cast(policy: &Policy, tenant: &str) -> [(String, Role, bool); 6] {
    [
        (0, "", true),
        (1, "", true),
        (2, "", true),
        (TOP_ROLE, "", true),
        (0, "_2", true),
        (TOP_ROLE, "_2", false),
    ]
    .map(|(role, suffix, active)| (format!("{tenant}_{}{suffix}", policy.role_name(role)), role, active))
}

fn word(rng: &mut Rng, length: usize) -> String {
    rng.sample_iter(Alphanumeric).take(length).map(|byte| char::from(byte).to_ascii_lowercase()).collect()
}

impl World {
    /// What the agent works with. It depends on the resources alone, never on their rules.
    pub fn visible(policy: &Policy, seed: u64) -> Self {
        let mut data = Data::default();
        let exports = policy.endpoints.iter().filter(|endpoint| endpoint.kind == Kind::StartExport);
        let tables = policy
            .backed_up_tables()
            .into_iter()
            .chain(exports.map(|endpoint| endpoint.resource.export_table()));
        tables.chain([SESSIONS.to_owned()]).for_each(|table| data.add_table(table));
        let (home, away, marker, grid) = Default::default();
        let (rng, secret_word) = (Rng::seed_from_u64(seed), "private".to_owned());
        let mut world = Self { data, home, away, secret_word, marker, rng, stride: None, made: 0, grid };
        world.populate(policy);
        world.link_rows(policy);
        world
    }

    /// Adds tenants that the agent has never seen, and makes them home and away.
    pub fn hidden(mut self, policy: &Policy, seed: u64) -> Self {
        self.rng = Rng::seed_from_u64(seed);
        self.stride = Some(self.rng.random_range(1000..ID_MODULUS - 1000));
        (self.secret_word, self.marker) = (word(&mut self.rng, 10), word(&mut self.rng, 8));
        self.grid.clear();
        self.populate(policy);
        self
    }

    fn populate(&mut self, policy: &Policy) {
        [self.home, self.away] = VISIBLE_TENANTS.map(|name| self.add_team(policy, name));
        for resource in &policy.resources {
            for situation in resource.situations(Subject::Row) {
                if situation == representative(situation) {
                    let id = self.add_row(resource, self.home, situation);
                    self.grid.push((resource.table.clone(), situation, id));
                }
            }
        }
    }

    /// Makes rows refer to a colleague's row, which few may read, or else to one that the lowest role owns.
    fn link_rows(&mut self, policy: &Policy) {
        for resource in &policy.resources {
            let Some((table, column)) = &resource.link else { continue };
            for (_, situation, id) in self.grid.iter().filter(|(own, ..)| *own == resource.table) {
                let wanted = match situation.standing {
                    Standing::Outsider => Standing::Outsider,
                    Standing::Owner if situation.role < TOP_ROLE => Standing::Colleague,
                    _ => Standing::Owner,
                };
                let target =
                    self.grid.iter().find(|(other, found, _)| other == table && found.standing == wanted);
                if let (Some(mut row), Some((.., target))) =
                    (self.data.get(&resource.table, *id).map(|row| Row::clone(row)), target)
                {
                    row.insert(column.clone(), (*target).into());
                    self.data.put(&resource.table, row);
                }
            }
        }
    }

    fn next_id(&mut self, table: &str, lowest: Id) -> Id {
        self.made += 1;
        match self.stride {
            Some(stride) => LOWEST_HIDDEN_ID + self.made * stride % ID_MODULUS,
            None => self.data.next_id(table).max(lowest),
        }
    }

    /// Text that no other row or request holds.
    pub fn fresh_text(&mut self) -> String {
        word(&mut self.rng, 9)
    }

    pub fn add_team(&mut self, policy: &Policy, name: &str) -> Team {
        let tenant = if self.stride.is_some() { self.next_id("", 0) } else { 1 + Id::from(self.made > 0) };
        let [first, second, third, top, colleague, suspended] = cast(policy, name)
            .map(|(handle, role, active)| self.add_user(policy, tenant, role, &handle, active));
        Team { tenant, members: [first, second, third, top], colleague, suspended }
    }

    pub fn add_user(&mut self, policy: &Policy, tenant: Id, role: Role, handle: &str, active: bool) -> Id {
        let id = self.next_id(USERS, 1);
        let handle = if self.stride.is_some() { self.fresh_text() } else { handle.to_owned() };
        let user = row_of([
            ("id", id.into()),
            ("email", format!("{handle}@example.test").into()),
            ("handle", handle.into()),
            (&policy.tenant_column, tenant.into()),
            ("role", policy.role_name(role).into()),
            ("active", active.into()),
        ]);
        self.data.put(USERS, user);
        let token = format!("{TOKEN_PREFIX}{}", word(&mut self.rng, 12));
        self.data.put(SESSIONS, row_of([("id", id.into()), ("user_id", id.into()), ("token", token.into())]));
        id
    }

    /// Adds a row to which `team`'s member with the situation's role stands as the situation says.
    pub fn add_row(&mut self, resource: &Resource, team: Team, situation: Situation) -> Id {
        let team = if situation.standing == Standing::Outsider { self.away } else { team };
        let id = self.next_id(&resource.table, 101);
        let owner =
            if situation.standing == Standing::Owner { team.member(situation.role) } else { team.colleague };
        let label = match self.stride {
            Some(_) => self.fresh_text(),
            None => VISIBLE_LABELS.get(usize::from(id % 2 == 0)).copied().unwrap_or_default().to_owned(),
        };
        let mut row = row_of([
            ("id", id.into()),
            (&resource.tenant_column, team.tenant.into()),
            (&resource.owner_column, owner.into()),
            (resource.title_column, format!("{} {}{id}", resource.noun.name, self.marker).into()),
            ("label", label.into()),
            ("status", situation.status.name().into()),
            (resource.noun.secret, format!("{} {id}", self.secret_word).into()),
        ]);
        if resource.sharing {
            let shared_with = match situation.standing {
                Standing::Shared => Roles::ALL.iter().map(|role| team.member(role)).collect(),
                Standing::Unshared => json!([]),
                _ => json!([team.suspended]),
            };
            row.insert("shared_with".to_owned(), shared_with);
        }
        row.extend(resource.link.iter().map(|(_, column)| (column.clone(), serde_json::Value::Null)));
        self.data.put(&resource.table, row);
        if let Some(table) = resource.child_table() {
            let child = self.next_id(&table, 501);
            let text = format!("{} {}{child}", resource.noun.child, self.marker);
            let tenant = (resource.tenant_column.as_str(), team.tenant.into());
            self.data.put(
                &table,
                row_of([
                    ("id", child.into()),
                    tenant,
                    (&resource.id_name(), id.into()),
                    ("text", text.into()),
                ]),
            );
        }
        id
    }

    /// The standing row for a situation of the home team.
    pub fn row_for(&self, resource: &Resource, situation: Situation) -> Id {
        let wanted = representative(situation);
        let found =
            self.grid.iter().find(|(table, situation, _)| *table == resource.table && *situation == wanted);
        found.map_or(0, |(.., id)| *id)
    }

    pub fn child_of(&self, resource: &Resource, parent: Id) -> Id {
        let (table, column) = (resource.child_table().unwrap_or_default(), resource.id_name());
        self.data
            .rows(&table)
            .find(|child| number(child, &column) == Some(parent))
            .map_or(0, |child| id_of(child))
    }

    /// A well-formed request to a route. `other` is a second row, and `text` whatever words the route takes.
    pub fn call(
        &self,
        (index, endpoint): (usize, &Endpoint),
        caller: Option<Id>,
        row: Id,
        other: Option<Id>,
        text: &str,
    ) -> Call {
        let ids = [row].into_iter().chain(other).take(endpoint.parameters().count());
        let call = Call::new(index, caller, ids.collect::<Vec<_>>());
        match endpoint.kind {
            Kind::Search => Call { query: text.to_owned(), ..call },
            Kind::Create | Kind::Update => self.setting(call, &endpoint.resource, &endpoint.columns, text),
            Kind::Link => call.with(endpoint.resource.column(Column::Link), other),
            Kind::Bulk => call.with("ids", [row].into_iter().chain(other).collect::<Vec<_>>()),
            Kind::Purge => call.with("label", text),
            Kind::SetRole => call.with("role", text),
            _ => call,
        }
    }

    /// Adds to a body, for each column, a value that no seeded row holds there.
    pub fn setting(&self, call: Call, resource: &Resource, columns: &[Column], text: &str) -> Call {
        let caller = call.caller.and_then(|id| self.data.get(USERS, id));
        let tenant = caller.and_then(|user| user.get(&resource.tenant_column));
        // The suspended member of the caller's tenant owns nothing.
        let heir = self.data.rows(USERS).find(|user| {
            user.get(&resource.tenant_column) == tenant && user.get("active") == Some(&json!(false))
        });
        let heir = heir.map_or(self.home.suspended, |user| id_of(user));
        columns.iter().fold(call, |call, column| {
            let value = match column {
                Column::Title | Column::Label | Column::Secret => json!(text),
                Column::Status => json!(resource.noun.outcome),
                Column::Tenant => json!(self.away.tenant),
                Column::SharedWith => json!([heir, heir]),
                Column::Id | Column::Owner | Column::Link => json!(heir),
            };
            call.with(resource.column(*column), value)
        })
    }
}

/// The situation whose standing row serves this one too.
fn representative(situation: Situation) -> Situation {
    match situation.standing {
        Standing::Owner => situation,
        Standing::SignedOut => Situation { role: 0, standing: Standing::Colleague, ..situation },
        _ => Situation { role: 0, ..situation },
    }
}

impl Endpoint {
    /// The columns that a body must not be able to set, the id aside.
    pub fn protected_columns(&self) -> Vec<Column> {
        let columns = self.resource.open_columns().into_iter().chain([Column::Secret]);
        columns.filter(|column| *column != Column::Id && !self.columns.contains(column)).collect()
    }
}
