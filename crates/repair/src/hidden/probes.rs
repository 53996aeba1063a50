//! Chooses the hidden requests, and seeds a row of its own for each one that writes.
//!
//! Every route gets the fewest situations that tell its rule from each of its near misses. A route with a bug,
//! where the agent will write new code, gets every situation.

use itertools::Itertools;
use rand::seq::SliceRandom;

use super::cover::{Rules, cover};
use crate::blueprint::Blueprint;
use crate::call::Call;
use crate::data::{Id, Row, text};
use crate::fixtures::{ABSENT_ID, Team, World};
use crate::policy::prose::Topic;
use crate::policy::{Column, Endpoint, Kind, Policy, Resource, Role, Roles, Rule};
use crate::policy::{Situation, Standing, Status, Subject, TOP_ROLE, USERS};

/// Of the routes that share one bug, this many are tried in every situation.
const EXHAUSTIVE_ROUTES_PER_BUG: usize = 2;

pub(super) struct Probe {
    pub call: Call,
    pub topic: Topic,
    /// Rows that no other probe touches, by table and id.
    pub own_rows: Vec<(String, Id)>,
}

pub(super) type Route<'a> = (usize, &'a Endpoint);

pub(super) struct Prober<'a> {
    pub policy: &'a Policy,
    pub world: World,
    /// The tenant that is written to, so that the home tenant's lists stay short.
    pub work: Team,
    pub probes: Vec<Probe>,
    /// Those of the probe being made.
    pub own_rows: Vec<(String, Id)>,
}

pub(super) fn colleague(role: Role) -> Situation {
    Situation { role, standing: Standing::Colleague, status: Status::Draft }
}

impl<'a> Prober<'a> {
    pub fn new(policy: &'a Policy, mut world: World) -> Self {
        let work = world.add_team(policy, "");
        Self { policy, world, work, probes: Vec::new(), own_rows: Vec::new() }
    }

    /// Reads come first, so that no write, however wrong, can change what they must answer.
    pub fn probe_all(&mut self, blueprint: &Blueprint) {
        let in_authentication = blueprint.bugs.iter().any(|bug| blueprint.is_everywhere(bug));
        let routes = self.policy.endpoints.iter().enumerate().zip(&blueprint.built.endpoints);
        for (route @ (index, endpoint), built) in
            routes.sorted_by_key(|((_, endpoint), _)| endpoint.kind.writes())
        {
            let mut buggy =
                blueprint.bugs.iter().flat_map(|bug| bug.endpoints.iter().take(EXHAUSTIVE_ROUTES_PER_BUG));
            let exhaustive = buggy.contains(&index);
            let situations = match endpoint.kind.subject() {
                _ if endpoint.kind == Kind::Health => {
                    vec![Situation { standing: Standing::SignedOut, ..colleague(0) }]
                }
                Subject::Rows => endpoint.resource.situations(Subject::Nothing),
                _ => {
                    let secret = (endpoint.kind == Kind::Read).then_some(&endpoint.resource.secret);
                    let rules =
                        Rules { own: &endpoint.rule, rivals: [&built.rule, &endpoint.resource.read], secret };
                    self.telling(rules, endpoint.situations(), exhaustive)
                }
            };
            for situation in situations {
                let call = self.call(route, situation);
                self.push(call, Topic::Access);
            }
            self.details(route, exhaustive);
            if exhaustive {
                self.edges(route);
            }
            if in_authentication || endpoint.kind == Kind::Me {
                self.impostors(route);
            }
        }
    }

    pub fn push(&mut self, call: Call, topic: Topic) {
        self.probes.push(Probe { call, topic, own_rows: std::mem::take(&mut self.own_rows) });
    }

    fn telling(
        &mut self,
        rules: Rules<'_>,
        mut situations: Vec<Situation>,
        exhaustive: bool,
    ) -> Vec<Situation> {
        situations.shuffle(&mut self.world.rng);
        if exhaustive { situations } else { cover(rules, &situations) }
    }

    pub fn team(&self, endpoint: &Endpoint) -> Team {
        if endpoint.kind.writes() || endpoint.kind == Kind::Linked { self.work } else { self.world.home }
    }

    pub fn caller(&self, endpoint: &Endpoint, situation: Situation) -> Option<Id> {
        (situation.standing != Standing::SignedOut).then(|| self.team(endpoint).member(situation.role))
    }

    pub fn row(&mut self, endpoint: &Endpoint, resource: &Resource, situation: Situation) -> Id {
        if self.team(endpoint).tenant == self.world.home.tenant {
            return self.world.row_for(resource, situation);
        }
        let id = self.world.add_row(resource, self.work, situation);
        self.own_rows.push((resource.table.clone(), id));
        self.own_rows.extend(resource.child_table().map(|table| (table, self.world.child_of(resource, id))));
        id
    }

    fn edit(&mut self, table: &str, id: Id, column: &str, value: impl Into<serde_json::Value>) {
        if let Some(mut row) = self.world.data.get(table, id).map(|row| Row::clone(row)) {
            row.insert(column.to_owned(), value.into());
            self.world.data.put(table, row);
        }
    }

    /// A situation of `role` in which `rule` gives the verdict, within the tenant if there is one.
    fn situation(rule: &Rule, resource: &Resource, role: Role, allowed: bool) -> Option<Situation> {
        let situations = resource.situations(Subject::Row).into_iter();
        situations
            .filter(|situation| situation.standing != Standing::SignedOut)
            .find(|situation| situation.role == role && rule.permits(situation.facts()) == allowed)
    }

    pub fn lowest_allowed(endpoint: &Endpoint) -> Option<Situation> {
        let situations =
            endpoint.situations().into_iter().filter(|situation| situation.standing != Standing::SignedOut);
        situations
            .filter(|situation| endpoint.rule.permits(situation.facts()))
            .min_by_key(|situation| situation.role)
    }

    /// A situation in which the same caller is refused.
    pub fn refused(endpoint: &Endpoint, allowed: Situation) -> Situation {
        let found = Self::situation(&endpoint.rule, &endpoint.resource, allowed.role, false);
        found.unwrap_or(Situation { standing: Standing::Outsider, ..allowed })
    }

    /// An otherwise proper request, in which the caller stands to the row as `situation` says.
    pub fn call(&mut self, route @ (_, endpoint): Route<'_>, situation: Situation) -> Call {
        let (resource, caller) = (&endpoint.resource, self.caller(endpoint, situation));
        let outsider = situation.standing == Standing::Outsider;
        let mut words = self.world.fresh_text();
        let (row, other) = match (endpoint.kind.subject(), &endpoint.target) {
            (Subject::Nothing, _) => (0, None),
            (Subject::Rows, _) => {
                words.clone_from(&self.world.marker);
                (0, None)
            }
            (Subject::Export, _) => (self.export(endpoint, situation), None),
            (Subject::Member, _) => {
                self.policy.role_name(0).clone_into(&mut words);
                (self.member(if outsider { self.world.away } else { self.work }), None)
            }
            (Subject::Row, Some(target)) => {
                let reachable = Self::situation(&target.rule, &target.resource, situation.role, true);
                let reachable = reachable.filter(|_| !outsider || endpoint.kind == Kind::Link);
                return self.hop(
                    route,
                    situation,
                    reachable.unwrap_or(Situation { status: Status::Draft, ..situation }),
                );
            }
            (Subject::Row, None) => {
                let row = self.row(endpoint, resource, situation);
                if let Some(found) =
                    self.world.data.get(&resource.table, row).filter(|_| endpoint.kind == Kind::Purge)
                {
                    text(found, "label").clone_into(&mut words);
                }
                let names_child = matches!(endpoint.kind, Kind::ChildRead | Kind::ChildDelete);
                (row, names_child.then(|| self.world.child_of(resource, row)))
            }
        };
        self.world.call(route, caller, row, other, &words)
    }

    fn member(&mut self, team: Team) -> Id {
        let id = self.world.add_user(self.policy, team.tenant, 1, "", true);
        self.own_rows.push((USERS.to_owned(), id));
        id
    }

    /// Has an export made by whoever the situation needs. Returns that user's id, for which the suite puts the export's.
    fn export(&mut self, endpoint: &Endpoint, situation: Situation) -> Id {
        let is_start = |other: &Endpoint| {
            other.kind == Kind::StartExport && other.resource.table == endpoint.resource.table
        };
        let Some(start) = self.policy.endpoints.iter().position(is_start) else { return 0 };
        let maker = match situation.standing {
            Standing::Owner => self.world.home.member(situation.role),
            Standing::Outsider => self.world.away.colleague,
            _ => self.world.home.colleague,
        };
        let starts =
            self.probes.iter().filter(|probe| probe.call.endpoint == start && probe.topic == Topic::Detail);
        if !starts.map(|probe| probe.call.caller).contains(&Some(maker)) {
            self.push(Call::new(start, Some(maker), []), Topic::Detail);
        }
        maker
    }

    /// A request to a route that reaches a second row.
    fn hop(&mut self, route @ (_, endpoint): Route<'_>, first: Situation, second: Situation) -> Call {
        let resource = &endpoint.resource;
        let row = self.row(endpoint, resource, first);
        let other = endpoint.target.as_ref().map(|target| self.row(endpoint, &target.resource, second));
        if endpoint.kind == Kind::Linked {
            self.edit(&resource.table, row, resource.column(Column::Link), other);
        }
        self.world.call(route, self.caller(endpoint, first), row, other, "")
    }

    /// Probes of what a kind of route promises besides its rule.
    fn details(&mut self, route @ (index, endpoint): Route<'_>, exhaustive: bool) {
        let Some(allowed) = Self::lowest_allowed(endpoint) else { return };
        let (resource, caller) = (&endpoint.resource, self.caller(endpoint, allowed));
        match endpoint.kind {
            Kind::Search => {
                for role in Roles::ALL.iter() {
                    let call = self.world.call(
                        route,
                        self.caller(endpoint, colleague(role)),
                        0,
                        None,
                        &self.world.secret_word,
                    );
                    self.push(call, Topic::Detail);
                }
            }
            Kind::Summary => {
                for caller in
                    [self.world.home.colleague, self.world.away.colleague, self.world.home.member(0)]
                {
                    self.push(Call::new(index, Some(caller), []), Topic::Detail);
                }
            }
            Kind::Create | Kind::Update => self.stray_fields(route, exhaustive),
            Kind::Link | Kind::Linked => self.targets(route, exhaustive),
            Kind::Bulk | Kind::Purge => self.mixed_rows(route, allowed),
            Kind::ChildRead | Kind::ChildDelete => {
                for standing in [Standing::Colleague, Standing::Owner, Standing::Outsider] {
                    let parent = self.row(endpoint, resource, allowed);
                    let other_parent = self.row(endpoint, resource, Situation { standing, ..allowed });
                    let call = self.world.call(
                        route,
                        caller,
                        parent,
                        Some(self.world.child_of(resource, other_parent)),
                        "",
                    );
                    self.push(call, Topic::Detail);
                }
            }
            Kind::SetRole => {
                let granters =
                    Roles::ALL.iter().filter(|role| endpoint.rule.permits(colleague(*role).facts()));
                for (own, granted) in granters.cartesian_product(1..=TOP_ROLE) {
                    let call = self.call(route, colleague(own)).with("role", self.policy.role_name(granted));
                    self.push(call, Topic::Detail);
                }
                self.around(route, allowed);
            }
            Kind::Suspend => self.around(route, allowed),
            _ => {}
        }
    }

    /// Changes a member between two of that member's own requests.
    fn around(&mut self, route: Route<'_>, allowed: Situation) {
        let change = self.call(route, allowed);
        let Some(me) = self.policy.index_of(Kind::Me) else { return };
        let own_request = || Probe {
            call: Call::new(me, change.ids.first().copied(), []),
            topic: Topic::Identity,
            own_rows: Vec::new(),
        };
        let (before, after) = (own_request(), own_request());
        self.probes.push(before);
        self.push(change, Topic::Access);
        self.probes.push(after);
    }

    fn stray_fields(&mut self, route @ (_, endpoint): Route<'_>, exhaustive: bool) {
        let protected = endpoint.protected_columns();
        let allowed =
            endpoint.situations().into_iter().filter(|situation| endpoint.rule.permits(situation.facts()));
        let allowed = allowed
            .filter(|situation| situation.standing != Standing::Outsider)
            .sorted_by_key(|situation| situation.role)
            .collect_vec();
        let callers = allowed.first().into_iter().chain(allowed.last().filter(|_| exhaustive));
        for situation in callers {
            for columns in protected.chunks(if exhaustive { 1 } else { protected.len().max(1) }) {
                let (call, words) = (self.call(route, *situation), self.world.fresh_text());
                let call = self.world.setting(call, &endpoint.resource, columns, &words);
                self.push(call, Topic::Detail);
            }
            for standing in [Standing::Colleague, Standing::Owner, Standing::Outsider]
                .into_iter()
                .filter(|_| endpoint.kind == Kind::Create)
            {
                let victim = self.row(endpoint, &endpoint.resource, Situation { standing, ..*situation });
                let call = self.call(route, *situation).with("id", victim);
                self.push(call, Topic::Detail);
            }
            if exhaustive && endpoint.kind == Kind::Create {
                let call = self.call(route, *situation).with("id", ABSENT_ID + 1 + Id::from(situation.role));
                self.push(call, Topic::Detail);
            }
        }
    }

    fn targets(&mut self, route @ (_, endpoint): Route<'_>, exhaustive: bool) {
        let Some(target) = &endpoint.target else { return };
        let first_hop = |role| Self::situation(&endpoint.rule, &endpoint.resource, role, true);
        let mut situations = target.resource.situations(Subject::Row);
        // A stored reference never leaves its tenant.
        let unreachable = |standing| {
            standing == Standing::SignedOut
                || (standing == Standing::Outsider && endpoint.kind == Kind::Linked)
        };
        situations
            .retain(|situation| !unreachable(situation.standing) && first_hop(situation.role).is_some());
        let rules =
            Rules { own: &target.rule, rivals: [&endpoint.rule, &target.resource.read], secret: None };
        for second in self.telling(rules, situations, exhaustive) {
            if let Some(first) = first_hop(second.role) {
                let call = self.hop(route, first, second);
                self.push(call, Topic::Detail);
            }
        }
    }

    /// Requests that take in two rows, of which the caller may have both, or either one.
    fn mixed_rows(&mut self, route @ (_, endpoint): Route<'_>, allowed: Situation) {
        let resource = &endpoint.resource;
        let outsider = Situation { standing: Standing::Outsider, ..allowed };
        let refused = Self::refused(endpoint, allowed);
        for pair in [[allowed, allowed], [allowed, refused], [refused, allowed], [allowed, outsider]] {
            let label = self.world.fresh_text();
            let [first, second] = pair.map(|situation| self.row(endpoint, resource, situation));
            for id in [first, second] {
                self.edit(&resource.table, id, "label", label.as_str());
            }
            let call = self.world.call(route, self.caller(endpoint, allowed), first, Some(second), &label);
            self.push(call, Topic::Detail);
        }
    }
}
