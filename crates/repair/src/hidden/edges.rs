//! Further probes of a route with a bug, for slips that no rule describes but hand-written code can hold.

use super::probes::{Prober, Route, colleague};
use crate::data::{Id, text};
use crate::fixtures::ABSENT_ID;
use crate::policy::prose::Topic;
use crate::policy::{Kind, Roles, Situation, Standing, Subject, TOP_ROLE, USERS};

impl Prober<'_> {
    pub(super) fn edges(&mut self, route @ (_, endpoint): Route<'_>) {
        let Some(allowed) = Self::lowest_allowed(endpoint) else { return };
        if endpoint.kind.subject() != Subject::Nothing {
            self.mirrored(route);
            self.absent_rows(route, allowed);
        }
        match endpoint.kind {
            Kind::Search => self.whole_secrets(route),
            Kind::SetRole => self.self_promotion(route),
            Kind::Bulk => self.refused_in_the_middle(route, allowed),
            _ => {}
        }
    }

    /// The two parties change places, so that comparing ids by size passes for no order of ids.
    fn mirrored(&mut self, route @ (_, endpoint): Route<'_>) {
        let outsiders = Roles::ALL.iter().map(|role| (colleague(role), self.world.away.member(role)));
        let peer = (Situation { standing: Standing::Owner, ..colleague(0) }, self.team(endpoint).colleague);
        let pairs: Vec<(Situation, Id)> = outsiders.chain([peer]).collect();
        for (situation, caller) in pairs {
            let mut call = self.call(route, situation);
            call.caller = Some(caller);
            self.push(call, Topic::Access);
        }
    }

    fn absent_rows(&mut self, route @ (_, endpoint): Route<'_>, allowed: Situation) {
        let caller = self.caller(endpoint, allowed);
        if endpoint.parameters().next().is_some() {
            let call = self.world.call(route, caller, ABSENT_ID, Some(ABSENT_ID), self.policy.role_name(0));
            self.push(call, Topic::Access);
        }
        if matches!(
            endpoint.kind,
            Kind::Link | Kind::Linked | Kind::ChildRead | Kind::ChildDelete | Kind::Bulk
        ) {
            let row = self.row(endpoint, &endpoint.resource, allowed);
            self.push(self.world.call(route, caller, row, Some(ABSENT_ID), ""), Topic::Detail);
        }
    }

    /// A search for all of a hidden value would confirm a guess, as one for a part would.
    fn whole_secrets(&mut self, route @ (_, endpoint): Route<'_>) {
        let resource = &endpoint.resource;
        let is_hidden = |situation: &Situation| {
            endpoint.rule.permits(situation.facts()) && !resource.secret.permits(situation.facts())
        };
        let Some(situation) = endpoint.situations().into_iter().find(is_hidden) else { return };
        let row = self.world.data.get(&resource.table, self.world.row_for(resource, situation));
        let secret = row.map_or("", |row| text(row, resource.noun.secret));
        self.push(self.world.call(route, self.caller(endpoint, situation), 0, None, secret), Topic::Detail);
    }

    fn self_promotion(&mut self, route: Route<'_>) {
        for role in 0..TOP_ROLE {
            let id = self.world.add_user(self.policy, self.work.tenant, role, "", true);
            self.own_rows.push((USERS.to_owned(), id));
            self.push(
                self.world.call(route, Some(id), id, None, self.policy.role_name(role + 1)),
                Topic::Detail,
            );
        }
    }

    fn refused_in_the_middle(&mut self, route @ (_, endpoint): Route<'_>, allowed: Situation) {
        let ids = [allowed, Self::refused(endpoint, allowed), allowed];
        let ids = ids.map(|situation| self.row(endpoint, &endpoint.resource, situation));
        let call = self.world.call(route, self.caller(endpoint, allowed), 0, None, "");
        self.push(call.with("ids", ids.as_slice()), Topic::Detail);
    }
}
