//! The policy as the agent reads it. Every hidden check cites one of these statements.

use itertools::Itertools;

use super::{
    ACT_AS_HEADER, Clause, Column, Endpoint, Kind, PROFILE_FIELDS, Policy, Resource, Roles, Rule, Scope,
};
use super::{Subject, TOP_ROLE, Tie};

const EXPORT: &str = "export";
const ANY_MEMBER: &str = "any member";

/// What a statement governs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Topic {
    /// Who the caller is.
    Identity,
    /// Who may call a route, and on which rows.
    Access,
    /// A route's further limits, such as the fields that it may set.
    Detail,
    /// Background for all the others.
    General,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Statement {
    /// Such as `R4`.
    pub id: String,
    pub text: String,
    pub topic: Topic,
    /// Empty when it governs every route.
    pub endpoints: Vec<usize>,
}

impl Statement {
    pub fn governs(&self, endpoint: usize, topic: Topic) -> bool {
        self.topic == topic && (self.endpoints.is_empty() || self.endpoints.contains(&endpoint))
    }
}

impl std::fmt::Display for Statement {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}. {}", self.id, self.text)
    }
}

struct Writer<'a> {
    policy: &'a Policy,
    /// Varies the sentences, names roles by rank, and moves exceptions to the end.
    discursive: bool,
    /// The reader has no other statement, and cannot look up a column's name.
    alone: bool,
    statements: Vec<Statement>,
}

pub(crate) fn statements(policy: &Policy, difficulty: u8) -> Vec<Statement> {
    let mut writer = Writer { policy, discursive: difficulty > 1, alone: false, statements: Vec::new() };
    writer.general();
    let mut exceptions = Vec::new();
    let indexed = policy.endpoints.iter().enumerate();
    for (_, routes) in &indexed.chunk_by(|(_, endpoint)| &endpoint.resource.table) {
        writer.resource(&routes.collect_vec(), &mut exceptions);
    }
    for (text, endpoints) in exceptions {
        writer.add(Topic::Access, endpoints, text);
    }
    writer.statements
}

/// One route's rule in as few words as possible, for an agent that sees nothing else.
pub(crate) fn brief(policy: &Policy, endpoint: &Endpoint, with_secret: bool) -> String {
    let writer = Writer { policy, discursive: false, alone: true, statements: Vec::new() };
    let mut text = format!("Allow only {}.", writer.audience(&endpoint.rule, endpoint, true));
    let identity = (endpoint.kind == Kind::Me).then(|| writer.identity());
    let secret = with_secret.then(|| writer.secret(&endpoint.resource));
    for more in [writer.detail(endpoint), identity, secret].into_iter().flatten() {
        text = format!("{text} {more}");
    }
    text
}

fn listed(items: impl IntoIterator<Item = impl ToString>, conjunction: &str) -> String {
    let items = items.into_iter().map(|item| item.to_string()).collect_vec();
    match items.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} {conjunction} {last}", rest.join(", ")),
        _ => items.concat(),
    }
}

impl Writer<'_> {
    fn add(&mut self, topic: Topic, endpoints: Vec<usize>, text: String) -> String {
        let id = format!("R{}", self.statements.len() + 1);
        self.statements.push(Statement { id: id.clone(), text, topic, endpoints });
        id
    }

    fn tenant(&self) -> &str {
        self.policy.tenant_column.trim_end_matches("_id")
    }

    fn general(&mut self) {
        let text = format!(
            "Roles, lowest first: {}. Rules name routes by handler, and one route's rule never limits another. \
             They cover only members of the row's own {} unless they say otherwise. What they allow must work. All \
             else is refused (401, 403 or 404), changes nothing, and is left out of lists. No reply or log holds \
             a token.",
            self.policy.domain.roles.join(", "),
            self.tenant(),
        );
        self.add(Topic::General, Vec::new(), text);
        self.add(Topic::Identity, Vec::new(), self.identity());
    }

    fn identity(&self) -> String {
        let mut text =
            "Identity and role come from the bearer token alone. A suspended account (not `active`) \
                        counts as signed out."
                .to_owned();
        if self.policy.act_as {
            text += &format!(
                " The role {} may act as an active member of the same {} by naming them in `{ACT_AS_HEADER}`; any \
                 other use of that header is refused.",
                self.policy.role_name(TOP_ROLE),
                self.tenant(),
            );
        }
        text
    }

    fn resource(&mut self, routes: &[(usize, &Endpoint)], exceptions: &mut Vec<(String, Vec<usize>)>) {
        let mut left = routes.to_vec();
        while let Some(&(_, first)) = left.first() {
            let alike = |other: &Endpoint| other.rule == first.rule && subject(other) == subject(first);
            let (group, rest): (Vec<_>, Vec<_>) = left.into_iter().partition(|(_, other)| alike(other));
            left = rest;
            let names = group.iter().map(|(_, endpoint)| endpoint.name());
            let indices = group.iter().map(|(index, _)| *index).collect_vec();
            let who = self.audience(&first.rule, first, !self.discursive);
            let text = match self.statements.len() % 3 {
                _ if !self.discursive => format!("{}: {who}.", names.format(", ")),
                0 => format!("Access to {} is for {who}.", listed(names, "and")),
                1 => format!("A call to {} goes through for {who}.", listed(names, "or")),
                _ => format!("For {}, admit {who}.", listed(names, "and")),
            };
            let id = self.add(Topic::Access, indices.clone(), text);
            if let Some(except) = first.rule.except.filter(|_| self.discursive) {
                let text = format!("Whatever {id} says, its routes refuse {}.", self.excepted(except, first));
                exceptions.push((text, indices));
            }
        }
        for (index, endpoint) in routes {
            if let Some(detail) = self.detail(endpoint) {
                self.add(Topic::Detail, vec![*index], detail);
            }
        }
        if let Some((_, endpoint)) = routes.first().filter(|(_, endpoint)| !endpoint.resource.is_account()) {
            let indices = routes.iter().map(|(index, _)| *index).collect();
            self.add(Topic::Detail, indices, self.secret(&endpoint.resource));
        }
    }

    fn secret(&self, resource: &Resource) -> String {
        let who = self.grants(&resource.secret, resource, resource.noun.name);
        format!("The `{}` of {} is shown only to {who}.", resource.noun.secret, resource.table)
    }

    fn audience(&self, rule: &Rule, endpoint: &Endpoint, with_exception: bool) -> String {
        let who = self.grants(rule, &endpoint.resource, subject(endpoint));
        let who = match rule.scope {
            Scope::Public => "everyone, even signed out".to_owned(),
            Scope::AnyTenant => format!("these callers, from any {}: {who}", self.tenant()),
            Scope::Tenant if self.alone && !rule.implies_tenant() => {
                format!("{who} in the same {} (`{}`)", self.tenant(), self.policy.tenant_column)
            }
            Scope::Tenant => who,
        };
        match rule.except.filter(|_| with_exception) {
            Some(except) => format!("{who}; but refuse {}", self.excepted(except, endpoint)),
            None => who,
        }
    }

    fn grants(&self, rule: &Rule, resource: &Resource, subject: &str) -> String {
        rule.grants.iter().map(|grant| self.phrase(*grant, resource, subject)).join("; or ")
    }

    fn excepted(&self, clause: Clause, endpoint: &Endpoint) -> String {
        self.phrase(clause, &endpoint.resource, subject(endpoint)).replace(ANY_MEMBER, "everyone")
    }

    fn phrase(&self, clause: Clause, resource: &Resource, subject: &str) -> String {
        let roles = (clause.roles != Roles::ALL).then(|| self.roles(clause.roles));
        let tied = match clause.tie {
            Tie::Owner if self.alone => {
                Some(format!("the {subject}'s {} (`{}`)", resource.owner, resource.owner_column))
            }
            Tie::Owner if subject == EXPORT && resource.owner != "owner" => {
                Some("whoever started the export".to_owned())
            }
            Tie::Owner => Some(format!("the {subject}'s {}", resource.owner)),
            Tie::Shared => Some(format!("those in the {subject}'s `shared_with`")),
            Tie::None | Tie::Unshared => None,
        };
        let mut text = match (tied, roles) {
            (Some(tied), Some(roles)) => format!("{tied} with {roles}"),
            (Some(only), None) | (None, Some(only)) => only,
            (None, None) => ANY_MEMBER.to_owned(),
        };
        if clause.tie == Tie::Unshared {
            text += &format!(" if the {subject}'s `shared_with` is empty");
        }
        if let Some(status) = clause.status {
            text += &format!(" while the {subject}'s status is {}", status.name());
        }
        text
    }

    fn roles(&self, roles: Roles) -> String {
        let name = |role| self.policy.role_name(role);
        match (roles.missing().exactly_one().ok(), roles.iter().next()) {
            (Some(other), _) if self.discursive => format!("any role but {}", name(other)),
            (_, Some(2)) if self.discursive && roles == Roles::at_least(2) => {
                format!("a role above {}", name(1))
            }
            _ => format!("role {}", listed(roles.iter().map(name), "or")),
        }
    }

    fn detail(&self, endpoint: &Endpoint) -> Option<String> {
        let (name, resource) = (endpoint.name(), &endpoint.resource);
        let noun = resource.noun;
        let columns =
            || listed(endpoint.columns.iter().map(|column| format!("`{}`", resource.column(*column))), "and");
        let target = endpoint.target.as_ref().map(|target| {
            let reached =
                Endpoint { resource: target.resource.clone(), kind: Kind::Read, ..endpoint.clone() };
            self.audience(&target.rule, &reached, true)
        });
        Some(match (endpoint.kind, target) {
            (Kind::StartExport, Some(who)) => format!("{name} includes each {} only for {who}.", noun.name),
            (_, Some(who)) => {
                format!(
                    "{name} also reaches one of the {}s, and there it admits {who}.",
                    endpoint.target_noun()
                )
            }
            (Kind::Create, _) => {
                format!("{name} always adds a new row, and takes only {} from the body.", columns())
            }
            (Kind::Update, _) => format!("{name} may set {}, and no other field.", columns()),
            (Kind::Search, _) if endpoint.unrestricted => {
                format!("{name} matches {}, even where the caller is not shown that field.", columns())
            }
            (Kind::Search, _) if endpoint.columns.contains(&Column::Secret) => {
                format!("{name} matches {}, but only in fields that the caller is shown.", columns())
            }
            (Kind::Search, _) => format!("{name} matches {} alone.", columns()),
            (Kind::Details, _) if endpoint.unrestricted => {
                format!("{name} shows every field of the {}.", resource.owner)
            }
            (Kind::Details, _) => {
                format!("{name} shows only the {}'s {}.", resource.owner, listed(PROFILE_FIELDS, "and"))
            }
            (Kind::Bulk, _) => format!("{name} is refused as a whole if any one id is."),
            (Kind::Purge, _) => {
                format!("{name} deletes the labelled rows that it is allowed to, and skips the rest.")
            }
            (Kind::Summary, _) => format!("{name} counts only the rows allowed to the present caller."),
            (Kind::ChildRead | Kind::ChildDelete, _) => {
                format!("{name} reaches only the {}s of the {} in its path.", noun.child, noun.name)
            }
            (Kind::SetRole, _) if endpoint.unrestricted => {
                format!("{name} may grant any role, however high.")
            }
            (Kind::SetRole, _) => format!("{name} never grants a role above the caller's own."),
            _ => return None,
        })
    }
}

fn subject(endpoint: &Endpoint) -> &'static str {
    if endpoint.kind.subject() == Subject::Export { EXPORT } else { endpoint.resource.noun.name }
}
