//! Tries every request that the visible fixtures allow. It chooses the visible tests, finds the solver's evidence,
//! and shows whether a patch that passed the hidden tests really behaves like the fix.

use itertools::{Itertools, iproduct};

use crate::blueprint::Blueprint;
use crate::call::Call;
use crate::data::{Data, Id, id_of, text};
use crate::fixtures::{ABSENT_ID, VISIBLE_LABELS, World};
use crate::hidden::judge::{Verdict, judge};
use crate::policy::oracle::expect;
use crate::policy::{ACT_AS_HEADER, Endpoint, Kind, Policy, ROLE_HEADER, Roles, Subject, TOP_ROLE, USERS};
use crate::program::Program;
use crate::program::interpret::Machine;

/// Short sequences that end on the route, plainest first. Each starts from `data`.
fn trials<'a>(
    policy: &'a Policy,
    world: &'a World,
    data: &Data,
    route: (usize, &'a Endpoint),
) -> impl Iterator<Item = Vec<Call>> + use<'a> {
    let (index, endpoint) = route;
    let (resource, home) = (&endpoint.resource, world.home);
    let ids = |table: &str| data.rows(table).map(|row| id_of(row)).chain([ABSENT_ID]).map(Some).collect_vec();
    let members = Roles::ALL.iter().map(|role| home.member(role)).chain([home.colleague]).collect_vec();
    let callers = members.iter().copied().chain([home.suspended]).map(Some).chain([None]).collect_vec();
    let rows = match endpoint.kind.subject() {
        Subject::Row if endpoint.kind != Kind::Purge => ids(&resource.table),
        Subject::Member => vec![Some(home.colleague), Some(world.away.colleague), Some(ABSENT_ID)],
        Subject::Export => vec![Some(data.next_id(&resource.export_table())), Some(ABSENT_ID)],
        _ => vec![None],
    };
    let others = match (endpoint.kind, &resource.link) {
        (Kind::ChildRead | Kind::ChildDelete, _) => ids(&resource.child_table().unwrap_or_default()),
        (Kind::Link, Some((table, _))) => ids(table),
        (Kind::Bulk, _) => [vec![None], ids(&resource.table)].concat(),
        _ => vec![None],
    };
    let words = match endpoint.kind {
        Kind::Search => vec![resource.noun.name, &world.secret_word],
        Kind::Purge => VISIBLE_LABELS.to_vec(),
        Kind::SetRole => policy.domain.roles.to_vec(),
        _ => vec!["renamed"],
    };
    // Some faults show only after another caller's request.
    let earlier_route = match endpoint.kind {
        Kind::Summary => Some(index),
        Kind::FetchExport => policy
            .endpoints
            .iter()
            .position(|other| other.kind == Kind::StartExport && other.resource == *resource),
        _ => None,
    };
    let earlier = members.into_iter().chain([world.away.colleague]);
    let earlier = earlier_route
        .map_or(vec![None], |route| earlier.map(|id| Some(Call::new(route, Some(id), []))).collect());
    let victim = ids(&resource.table).first().copied().flatten();
    iproduct!(callers, rows, others, words, earlier).flat_map(move |(caller, row, other, words, earlier)| {
        let call = world.call(route, caller, row.unwrap_or_default(), other, words);
        let twists = twisted(policy, world, endpoint, &call, victim);
        [call].into_iter().chain(twists).map(move |call| earlier.clone().into_iter().chain([call]).collect())
    })
}

/// The request with fields or headers that an honest client would not send.
fn twisted(
    policy: &Policy,
    world: &World,
    endpoint: &Endpoint,
    call: &Call,
    victim: Option<Id>,
) -> Vec<Call> {
    let stray = || world.setting(call.clone(), &endpoint.resource, &endpoint.protected_columns(), "changed");
    match endpoint.kind {
        Kind::Update => vec![stray()],
        Kind::Create => vec![stray(), call.clone().with("id", victim)],
        Kind::Me if policy.act_as => {
            let acting = world
                .data
                .rows(USERS)
                .map(|user| call.clone().with_header(ACT_AS_HEADER, text(user, "handle")));
            acting
                .flat_map(|call| [call.clone(), call.with_header(ROLE_HEADER, policy.role_name(TOP_ROLE))])
                .collect()
        }
        _ => Vec::new(),
    }
}

/// Requests from fresh visible data, of which the last shows that `program` breaks `policy` on the route.
pub(crate) fn violation(
    policy: &Policy,
    program: &Program,
    world: &World,
    index: usize,
) -> Option<Vec<Call>> {
    let endpoint = policy.endpoints.get(index)?;
    let backup = Call::new(policy.index_of(Kind::Backup)?, Some(world.home.member(TOP_ROLE)), []);
    trials(policy, world, &world.data, (index, endpoint)).find_map(|calls| {
        let (mut machine, mut data) = (Machine::new(policy, program, &world.data), world.data.clone());
        for call in &calls {
            let (expected, answer) = (expect(policy, &data, call), machine.send(call).into());
            if judge(&expected, &answer) != Verdict::Pass {
                return Some(calls);
            }
            if answer.succeeded() {
                data.apply(&expected.effects);
            }
        }
        (*machine.data() != data).then(|| [calls, vec![backup.clone()]].concat())
    })
}

/// One proper use of each route, and one request without a token. The bugs do not affect them.
pub(crate) fn visible_tests(blueprint: &Blueprint, world: &World) -> Vec<Call> {
    let policy = &blueprint.base;
    let mut data = world.data.clone();
    let mut tests = policy.index_of(Kind::Me).map(|me| Call::new(me, None, [])).into_iter().collect_vec();
    // A purge that is too wide would take rows from under later tests.
    let routes = policy.endpoints.iter().enumerate();
    for route in routes.sorted_by_key(|(_, endpoint)| (endpoint.kind == Kind::Purge, endpoint.kind.writes()))
    {
        let proper = |calls: Vec<Call>| {
            let mut after = data.clone();
            for call in &calls {
                let [expected, as_built] =
                    [policy, &blueprint.built].map(|policy| expect(policy, &after, call));
                (expected.body.is_some() && as_built.body.is_some() && !expected.may_refuse).then_some(())?;
                after.apply(&expected.effects);
            }
            Some((calls, after))
        };
        if let Some((calls, after)) = trials(policy, world, &data, route).find_map(proper) {
            tests.extend(calls);
            data = after;
        }
    }
    tests
}
