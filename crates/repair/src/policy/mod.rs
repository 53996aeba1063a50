//! The policy graph: resources, the routes over them, and who may use each. It knows nothing of code.

pub(crate) mod domains;
pub(crate) mod draw;
mod kind;
pub(crate) mod oracle;
pub(crate) mod prose;
mod rule;

use std::sync::Arc;

use domains::{Domain, Noun};
pub(crate) use kind::{Kind, Subject};
pub(crate) use rule::{Clause, Facts, Role, Roles, Rule, Scope, Situation, Standing, Status, TOP_ROLE, Tie};

pub(crate) const USERS: &str = "users";
pub(crate) const SESSIONS: &str = "sessions";
pub(crate) const ACT_AS_HEADER: &str = "x-act-as";
/// No policy gives this header any meaning.
pub(crate) const ROLE_HEADER: &str = "x-user-role";
/// What members see of each other.
pub(crate) const PROFILE_FIELDS: [&str; 3] = ["id", "handle", "role"];
/// The status that a bulk route sets.
pub(crate) const ARCHIVED: &str = "archived";

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Policy {
    pub domain: &'static Domain,
    /// The column that names a row's or a user's tenant.
    pub tenant_column: String,
    /// What every path starts with.
    pub prefix: &'static str,
    pub resources: Vec<Arc<Resource>>,
    pub endpoints: Vec<Endpoint>,
    /// Whether the top role may act as another member, through [`ACT_AS_HEADER`].
    pub act_as: bool,
}

impl Policy {
    pub fn role_name(&self, role: Role) -> &'static str {
        self.domain.roles.get(usize::from(role)).copied().unwrap_or_default()
    }

    pub fn role_named(&self, name: &str) -> Option<Role> {
        Roles::ALL.iter().find(|role| self.role_name(*role) == name)
    }

    pub fn index_of(&self, kind: Kind) -> Option<usize> {
        self.endpoints.iter().position(|endpoint| endpoint.kind == kind)
    }

    /// A path with `{name}` for each parameter.
    pub fn path(&self, endpoint: &Endpoint) -> String {
        format!("{}{}{}", self.prefix, endpoint.resource.base_path(), endpoint.tail)
    }

    /// Such as `GET /invoices/{invoice_id}`.
    pub fn route(&self, endpoint: &Endpoint) -> String {
        format!("{} {}", endpoint.method, self.path(endpoint))
    }

    /// The tables that a backup holds.
    pub fn backed_up_tables(&self) -> Vec<String> {
        let tables =
            self.resources.iter().flat_map(|resource| [Some(resource.table.clone()), resource.child_table()]);
        [USERS.to_owned()].into_iter().chain(tables.flatten()).collect()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Column {
    Id,
    Tenant,
    Owner,
    Title,
    Label,
    Status,
    Secret,
    SharedWith,
    Link,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Resource {
    pub noun: &'static Noun,
    pub table: String,
    pub tenant_column: String,
    /// What rules call a row's owner.
    pub owner: &'static str,
    pub owner_column: String,
    pub title_column: &'static str,
    pub sharing: bool,
    /// Whether rows pass through every [`Status`], so that rules may depend on it.
    pub stateful: bool,
    pub has_children: bool,
    /// The table that rows may refer to, and the column that does so.
    pub link: Option<(String, String)>,
    /// The reading rule as first drawn. Other rules are derived from it.
    pub read: Rule,
    /// Who sees the secret field.
    pub secret: Rule,
}

impl Resource {
    /// Routes about accounts belong to a stand-in resource over the users table.
    pub fn is_account(&self) -> bool {
        self.table == USERS
    }

    pub fn base_path(&self) -> String {
        if self.is_account() { String::new() } else { format!("/{}", self.table.replace('_', "-")) }
    }

    pub fn column(&self, column: Column) -> &str {
        match column {
            Column::Id => "id",
            Column::Tenant => &self.tenant_column,
            Column::Owner => &self.owner_column,
            Column::Title => self.title_column,
            Column::Label => "label",
            Column::Status => "status",
            Column::Secret => self.noun.secret,
            Column::SharedWith => "shared_with",
            Column::Link => self.link.as_ref().map_or("", |(_, column)| column),
        }
    }

    pub fn names(&self, columns: &[Column]) -> Vec<String> {
        columns.iter().map(|column| self.column(*column).to_owned()).collect()
    }

    /// The columns that every reader sees.
    pub fn open_columns(&self) -> Vec<Column> {
        let always =
            [Column::Id, Column::Tenant, Column::Owner, Column::Title, Column::Label, Column::Status];
        let optional = [self.sharing.then_some(Column::SharedWith), self.link.as_ref().map(|_| Column::Link)];
        always.into_iter().chain(optional.into_iter().flatten()).collect()
    }

    pub fn statuses(&self) -> &'static [Status] {
        if self.stateful { &Status::ALL } else { &[Status::Draft] }
    }

    /// The name of a path parameter, or of a child's column, that holds a row's id.
    pub fn id_name(&self) -> String {
        format!("{}_id", self.noun.name)
    }

    pub fn child_table(&self) -> Option<String> {
        self.has_children.then(|| format!("{}_{}s", self.noun.name, self.noun.child))
    }

    pub fn export_table(&self) -> String {
        format!("{}_exports", self.noun.name)
    }

    pub fn situations(&self, subject: Subject) -> Vec<Situation> {
        use Standing::{Colleague, Outsider, Owner, Shared, SignedOut, Unshared};
        match subject {
            Subject::Nothing => Situation::all(&[Colleague, SignedOut], &[Status::Draft]),
            Subject::Member => Situation::all(&[Colleague, Outsider, SignedOut], &[Status::Draft]),
            Subject::Export => Situation::all(&[Colleague, Owner, Outsider, SignedOut], &[Status::Draft]),
            Subject::Row | Subject::Rows if self.sharing => {
                Situation::all(&[Colleague, Owner, Shared, Unshared, Outsider, SignedOut], self.statuses())
            }
            Subject::Row | Subject::Rows => {
                Situation::all(&[Colleague, Owner, Outsider, SignedOut], self.statuses())
            }
        }
    }
}

/// A second resource that a route reaches, with the rule for that hop.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Target {
    pub resource: Arc<Resource>,
    pub rule: Rule,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Endpoint {
    pub kind: Kind,
    pub resource: Arc<Resource>,
    pub method: &'static str,
    /// The path after the resource's base.
    pub tail: String,
    pub rule: Rule,
    pub target: Option<Target>,
    /// What a write may set, or what a search matches.
    pub columns: Vec<Column>,
    /// Lifts the kind's own limit: on searching secrets, on the owner's private fields, or on the roles granted.
    pub unrestricted: bool,
    /// When the web client shows this route's button, if that differs from `rule`. It binds nobody.
    pub button: Option<Rule>,
}

impl Endpoint {
    pub fn situations(&self) -> Vec<Situation> {
        self.resource.situations(self.kind.subject())
    }

    /// The names of the path's parameters, in order.
    pub fn parameters(&self) -> impl Iterator<Item = &str> {
        self.tail.split('/').filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}'))
    }

    /// Whether it allows something that `other` does not. Unless one role took another's place, it loses nothing.
    pub fn admits_more_than(&self, other: &Self) -> bool {
        let widens = |loose: &Rule, strict: &Rule, situations: Vec<Situation>| {
            let swapped = loose.only_roles().is_some() && strict.only_roles().is_some();
            let (loose, strict) = (loose.truth_table(&situations), strict.truth_table(&situations));
            loose & !strict != 0 && (swapped || loose & strict == strict)
        };
        match (&self.target, &other.target) {
            _ if self.rule != other.rule => widens(&self.rule, &other.rule, self.situations()),
            (Some(own), Some(other)) if own.rule != other.rule => {
                widens(&own.rule, &other.rule, own.resource.situations(Subject::Row))
            }
            _ => self.columns.len() > other.columns.len() || (self.unrestricted && !other.unrestricted),
        }
    }

    /// One word for the route, which helpers are named after.
    pub fn verb(&self) -> &'static str {
        match self.kind {
            Kind::Read | Kind::Me | Kind::Health => "read",
            Kind::List => "list",
            Kind::Search => "search",
            Kind::Export | Kind::StartExport | Kind::FetchExport | Kind::Backup => "export",
            Kind::Summary => "summarize",
            Kind::Details => "expand",
            Kind::Download => "download",
            Kind::History => "track",
            Kind::Linked => "follow",
            Kind::ChildList => "browse",
            Kind::ChildRead => "open",
            Kind::Create => "create",
            Kind::Update | Kind::SetRole => "update",
            Kind::Link => "link",
            Kind::Bulk => "archive",
            Kind::Delete => "delete",
            Kind::Purge => "purge",
            Kind::ChildDelete => "prune",
            Kind::Action => self.resource.noun.action,
            Kind::Suspend => "suspend",
        }
    }

    /// The noun of the resource that it reaches.
    pub fn target_noun(&self) -> &'static str {
        self.target.as_ref().map_or("", |target| target.resource.noun.name)
    }

    /// The handler's name, by which the written policy refers to the route.
    pub fn name(&self) -> String {
        let (verb, noun, child) = (self.verb(), self.resource.noun.name, self.resource.noun.child);
        match self.kind {
            Kind::List | Kind::Search | Kind::Export | Kind::Summary | Kind::Bulk | Kind::Purge => {
                format!("{verb}_{noun}s")
            }
            Kind::Linked => format!("read_{noun}_{}", self.target_noun()),
            Kind::Link => format!("link_{noun}_{}", self.target_noun()),
            Kind::ChildList => format!("list_{noun}_{child}s"),
            Kind::ChildRead => format!("read_{noun}_{child}"),
            Kind::ChildDelete => format!("delete_{noun}_{child}"),
            Kind::StartExport => format!("start_{noun}_export"),
            Kind::FetchExport => format!("fetch_{noun}_export"),
            Kind::Health => "health".to_owned(),
            Kind::Me => "read_profile".to_owned(),
            Kind::SetRole => "set_role".to_owned(),
            Kind::Backup => "back_up".to_owned(),
            _ => format!("{verb}_{noun}"),
        }
    }
}
