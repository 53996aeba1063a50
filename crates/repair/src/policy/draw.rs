//! Draws a policy in which sibling routes agree. Bugs and deliberate exceptions are added to it afterwards.

use std::sync::Arc;

use appsec_gym_core::Rng;
use rand::RngExt;
use rand::seq::SliceRandom;

use super::domains::{Domain, MEMBER, Noun};
use super::{
    Clause, Column, Endpoint, Kind, Policy, Resource, Roles, Rule, Status, TOP_ROLE, Target, Tie, USERS,
};
use crate::chance::Chance;

const OPTIONAL_KINDS: [Kind; 19] = [
    Kind::List,
    Kind::Search,
    Kind::Export,
    Kind::Summary,
    Kind::Details,
    Kind::Download,
    Kind::History,
    Kind::Linked,
    Kind::ChildList,
    Kind::ChildRead,
    Kind::FetchExport,
    Kind::Create,
    Kind::Update,
    Kind::Link,
    Kind::Bulk,
    Kind::Delete,
    Kind::Purge,
    Kind::ChildDelete,
    Kind::Action,
];

/// What the policy must hold for the planned bugs to have a place.
#[derive(Debug, Default)]
pub(crate) struct Wishes {
    /// A resource's position, modulo their number, and a kind of route that it must have.
    pub routes: Vec<(usize, Kind)>,
    pub act_as: bool,
    /// Gives the wished routes rules of one condition.
    pub plain_rules: bool,
}

/// The words that an app uses for its routes.
struct Wording {
    update: &'static str,
    download: &'static str,
    details: &'static str,
    summary: &'static str,
    bulk: &'static str,
}

pub(crate) fn policy(rng: &mut Rng, domain: &'static Domain, difficulty: u8, wishes: &Wishes) -> Policy {
    let (count, routes_each) = match difficulty {
        0 => (1, 0),
        1 => (2, 4),
        2 => (rng.random_range(3..=4), 7),
        _ => (rng.random_range(5..=6), 9),
    };
    let tiny = difficulty == 0;
    let tenant = if tiny { "org" } else { rng.pick(&[domain.tenant, domain.tenant, "tenant", "org"]) };
    let tenant_column = format!("{tenant}_id");
    let mut nouns: Vec<&Noun> = domain.nouns.iter().collect();
    nouns.shuffle(rng);

    let mut plans: Vec<Vec<Kind>> = (0..count).map(|at| kinds(rng, wishes, at, count, routes_each)).collect();
    let links = |kinds: &[Kind]| kinds.iter().any(|kind| matches!(kind, Kind::Link | Kind::Linked));
    if tiny && plans.iter().any(|kinds| links(kinds)) {
        plans.push(Vec::new());
    }
    nouns.truncate(plans.len());
    let mut resources = Vec::new();
    for ((noun, next), kinds) in nouns.iter().zip(nouns.iter().cycle().skip(1)).zip(&plans) {
        let mut resource = resource(rng, noun, &tenant_column, difficulty);
        resource.has_children =
            kinds.iter().any(|kind| matches!(kind, Kind::ChildList | Kind::ChildRead | Kind::ChildDelete));
        resource.link = links(kinds).then(|| (format!("{}s", next.name), format!("{}_id", next.name)));
        resources.push(Arc::new(resource));
    }

    let wording = Wording {
        update: rng.pick(&["PATCH", "PATCH", "PUT"]),
        download: rng.pick(&["download", "file", "pdf"]),
        details: rng.pick(&["details", "full", "expanded"]),
        summary: rng.pick(&["summary", "overview", "digest"]),
        bulk: rng.pick(&["archive", "bulk-archive", "batch/archive"]),
    };
    let mut endpoints = Vec::new();
    for ((resource, next), kinds) in resources.iter().zip(resources.iter().cycle().skip(1)).zip(&plans) {
        let rules = WriteRules::draw(rng, resource, difficulty);
        for &kind in kinds {
            let rule = if wishes.plain_rules && kind != Kind::StartExport {
                plain_rule(rng, resource.sharing && kind != Kind::FetchExport)
            } else {
                rules.of(rng, kind, resource)
            };
            endpoints.push(endpoint(rng, kind, resource, next, rule, &wording));
        }
    }
    let account = Arc::new(account(&tenant_column));
    for kind in [Kind::Health, Kind::Me, Kind::SetRole, Kind::Suspend, Kind::Backup] {
        let rule = match kind {
            Kind::Health => Rule::public(),
            Kind::Me => Rule::members(),
            Kind::Backup => Rule::granting([Clause::roles(Roles::only(TOP_ROLE))]),
            _ if wishes.routes.iter().any(|(_, wished)| *wished == kind)
                || rng.random_ratio(difficulty.into(), 4) =>
            {
                Rule::granting([Clause::roles(Roles::at_least(rng.pick(&[1, 2, 2])))])
            }
            _ => continue,
        };
        endpoints.push(endpoint(rng, kind, &account, &account, rule, &wording));
    }
    let prefix = rng.pick(&["", "", "/api", "/v1"]);
    let act_as = wishes.act_as || rng.random_ratio(difficulty.into(), 6);
    Policy { domain, tenant_column, prefix, resources, endpoints, act_as }
}

fn kinds(rng: &mut Rng, wishes: &Wishes, position: usize, resources: usize, routes: usize) -> Vec<Kind> {
    let wished = wishes.routes.iter().filter(|(at, kind)| at % resources == position && !kind.is_account());
    let mut kinds: Vec<Kind> =
        wished.map(|(_, kind)| *kind).chain((routes > 0).then_some(Kind::Read)).collect();
    loop {
        if kinds.contains(&Kind::FetchExport) {
            kinds.push(Kind::StartExport);
        }
        kinds.sort();
        kinds.dedup();
        if kinds.len() >= routes {
            return kinds;
        }
        let common = rng.pick(&[Kind::List, Kind::Create, Kind::Update, Kind::Delete, Kind::Action]);
        let kind = if rng.one_in(3) { common } else { rng.pick(&OPTIONAL_KINDS) };
        if kind != Kind::FetchExport || kinds.len() + 2 <= routes {
            kinds.push(kind);
        }
    }
}

fn resource(rng: &mut Rng, noun: &'static Noun, tenant_column: &str, difficulty: u8) -> Resource {
    let owner = if difficulty == 0 { "owner" } else { noun.owner };
    let (sharing, stateful) = (rng.one_in(2), rng.random_ratio(u32::from(difficulty.max(1)), 4));
    let staff =
        rng.pick(&[Roles::at_least(3), Roles::at_least(2), Roles::at_least(1), Roles::only(3).toggled(1)]);
    let mut read = Rule::granting([Clause::tie(Tie::Owner), Clause::roles(staff)]);
    read.grants.extend(sharing.then_some(Clause::tie(Tie::Shared)));
    if stateful && rng.one_in(2) {
        let roles =
            if difficulty > 1 && !staff.has(1) && rng.one_in(2) { Roles::at_least(1) } else { Roles::ALL };
        read.grants.push(Clause { roles, ..Clause::status(Status::Published) });
    }
    if stateful && difficulty > 1 && rng.one_in(3) {
        read.except = Some(Clause { roles: Roles::only(0), ..Clause::status(Status::Locked) });
    }
    read.grants.shuffle(rng);
    let insiders = Clause::roles(Roles::at_least(rng.pick(&[2, 3, 3])));
    let secret = rng.pick(&[vec![insiders], vec![insiders], vec![Clause::tie(Tie::Owner), insiders]]);
    Resource {
        noun,
        table: format!("{}s", noun.name),
        owner,
        owner_column: format!("{owner}_id"),
        title_column: rng.pick(&["title", "name", "subject"]),
        sharing,
        stateful,
        read,
        secret: Rule::granting(secret),
        ..account(tenant_column)
    }
}

fn account(tenant_column: &str) -> Resource {
    Resource {
        noun: &MEMBER,
        table: USERS.to_owned(),
        tenant_column: tenant_column.to_owned(),
        owner: "",
        owner_column: String::new(),
        title_column: "handle",
        sharing: false,
        stateful: false,
        has_children: false,
        link: None,
        read: Rule::members(),
        secret: Rule::members(),
    }
}

fn plain_rule(rng: &mut Rng, sharing: bool) -> Rule {
    let tie = if sharing { rng.pick(&[Tie::Shared, Tie::Shared, Tie::Owner]) } else { Tie::Owner };
    let role = Clause::roles(Roles::only(rng.pick(&[0, 1, 2])));
    Rule::granting([rng.pick(&[Clause::tie(tie), role])])
}

/// The rules that a resource's writing routes share. None allows a role that may not read.
struct WriteRules {
    update: Rule,
    delete: Rule,
    action: Rule,
}

impl WriteRules {
    fn draw(rng: &mut Rng, resource: &Resource, difficulty: u8) -> Self {
        let mut readers =
            resource.read.grants.iter().filter(|grant| grant.tie == Tie::None && grant.status.is_none());
        let staff = readers.next().map_or(Roles::only(TOP_ROLE), |grant| grant.roles);
        let top = Clause::roles(Roles::only(TOP_ROLE));
        let seniors = Clause::roles(if staff.has(2) { Roles::at_least(2) } else { staff });
        let owner = Clause::tie(Tie::Owner);
        let intricate = difficulty > 1;

        let mut update = Rule::granting(rng.pick(&[vec![owner], vec![owner, top], vec![seniors, owner]]));
        if resource.sharing && rng.one_in(2) {
            let roles = if intricate { Roles::at_least(rng.pick(&[0, 1])) } else { Roles::ALL };
            update.grants.push(Clause { roles, ..Clause::tie(Tie::Shared) });
        }
        if resource.stateful {
            let roles = if intricate && rng.one_in(2) { Roles::ALL.toggled(TOP_ROLE) } else { Roles::ALL };
            update.except = Some(Clause { roles, ..Clause::status(Status::Locked) });
        }

        let own_draft = Clause { status: resource.stateful.then_some(Status::Draft), ..owner };
        let senior_owner = Clause { roles: Roles::at_least(1), ..owner };
        let delete = rng.pick(&[vec![top], vec![owner], vec![top, own_draft], vec![senior_owner, seniors]]);

        let mut action = Rule::granting([rng.pick(&[top, seniors, Clause::roles(staff)])]);
        action.except = rng.random_ratio(u32::from(difficulty.max(1)), 4).then_some(owner);
        Self { update, delete: Rule::granting(delete), action }
    }

    fn of(&self, rng: &mut Rng, kind: Kind, resource: &Resource) -> Rule {
        let owner = Clause::tie(Tie::Owner);
        match kind.leader() {
            Kind::Update => self.update.clone(),
            Kind::Delete => self.delete.clone(),
            Kind::Action => self.action.clone(),
            Kind::Create => Rule::granting([Clause::roles(Roles::at_least(rng.pick(&[0, 1, 1, 2])))]),
            Kind::StartExport => Rule::members(),
            Kind::FetchExport => {
                Rule::granting(rng.pick(&[vec![owner], vec![owner, Clause::roles(Roles::only(TOP_ROLE))]]))
            }
            _ => resource.read.clone(),
        }
    }
}

fn endpoint(
    rng: &mut Rng,
    kind: Kind,
    resource: &Arc<Resource>,
    next: &Arc<Resource>,
    rule: Rule,
    wording: &Wording,
) -> Endpoint {
    let noun = resource.noun;
    let item = format!("/{{{}_id}}", noun.name);
    let under = |word: &str| format!("{item}/{}", word.replace('_', "-"));
    let child = || format!("{}s/{{{}_id}}", under(noun.child), noun.child);
    let (method, tail) = match kind {
        Kind::Read => ("GET", item),
        Kind::List => ("GET", String::new()),
        Kind::Search => ("GET", "/search".to_owned()),
        Kind::Export => ("GET", "/export".to_owned()),
        Kind::Summary => ("GET", format!("/{}", wording.summary)),
        Kind::Details => ("GET", under(wording.details)),
        Kind::Download => ("GET", under(wording.download)),
        Kind::History => ("GET", under("status")),
        Kind::Linked => ("GET", under(next.noun.name)),
        Kind::ChildList => ("GET", under(noun.child) + "s"),
        Kind::ChildRead => ("GET", child()),
        Kind::StartExport => ("POST", "/exports".to_owned()),
        Kind::FetchExport => ("GET", "/exports/{export_id}".to_owned()),
        Kind::Create => ("POST", String::new()),
        Kind::Update => (wording.update, item),
        Kind::Link => ("PUT", under(next.noun.name)),
        Kind::Bulk => ("POST", format!("/{}", wording.bulk)),
        Kind::Delete => ("DELETE", item),
        Kind::Purge => ("POST", "/purge".to_owned()),
        Kind::ChildDelete => ("DELETE", child()),
        Kind::Action => ("POST", under(noun.action)),
        Kind::Health => ("GET", "/health".to_owned()),
        Kind::Me => ("GET", "/me".to_owned()),
        Kind::SetRole => ("PUT", "/members/{member_id}/role".to_owned()),
        Kind::Suspend => ("POST", "/members/{member_id}/suspend".to_owned()),
        Kind::Backup => ("GET", "/backup".to_owned()),
    };
    let target = match kind {
        Kind::Link | Kind::Linked => Some(next),
        Kind::StartExport => Some(resource),
        _ => None,
    };
    let columns = match kind {
        Kind::Create | Kind::Update => vec![Column::Title, Column::Label],
        Kind::Search => rng.pick(&[vec![Column::Title], vec![Column::Title, Column::Secret]]),
        _ => Vec::new(),
    };
    let target = target.map(|resource| Target { resource: resource.clone(), rule: resource.read.clone() });
    Endpoint {
        kind,
        resource: resource.clone(),
        method,
        tail,
        rule,
        target,
        columns,
        unrestricted: false,
        button: None,
    }
}
