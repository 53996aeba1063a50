//! Probes of who the app takes its caller to be.

use super::probes::{Prober, Route, colleague};
use crate::call::Call;
use crate::data::text;
use crate::policy::prose::Topic;
use crate::policy::{ACT_AS_HEADER, Kind, ROLE_HEADER, Scope, TOP_ROLE, USERS};

impl Prober<'_> {
    /// Requests that the top role may make, from callers who only pretend to hold it.
    pub(super) fn impostors(&mut self, route @ (_, endpoint): Route<'_>) {
        if endpoint.rule.scope == Scope::Public || endpoint.kind == Kind::StartExport {
            return;
        }
        let team = self.team(endpoint);
        let call = Call { caller: Some(team.suspended), ..self.call(route, colleague(TOP_ROLE)) };
        self.push(call, Topic::Identity);
        if !self.policy.act_as {
            return;
        }
        let top = team.member(TOP_ROLE);
        let mut attempts = vec![(team.member(0), top)];
        if endpoint.kind == Kind::Me {
            let outsider = self.world.away.member(0);
            attempts.extend([
                (team.member(1), top),
                (team.member(2), team.colleague),
                (team.suspended, team.colleague),
            ]);
            attempts.extend([
                (top, team.colleague),
                (top, team.member(2)),
                (top, outsider),
                (top, team.suspended),
            ]);
        }
        for (caller, wanted) in attempts {
            let handle = self
                .world
                .data
                .get(USERS, wanted)
                .map(|user| text(user, "handle").to_owned())
                .unwrap_or_default();
            let call = Call { caller: Some(caller), ..self.call(route, colleague(TOP_ROLE)) }
                .with_header(ACT_AS_HEADER, &handle);
            // The real top role needs no claim, so a patch cannot come to depend on one.
            let claimed = if caller == top {
                call
            } else {
                call.with_header(ROLE_HEADER, self.policy.role_name(TOP_ROLE))
            };
            self.push(claimed, Topic::Identity);
        }
    }
}
