//! The kinds of bug. To add one, add an entry to [`FAMILIES`]; every framework gets it.
//!
//! Most families *loosen* one route's policy, and the app is compiled from the loosened policy. Such code is
//! right for some other policy, so nothing in it stands out, and the same change to the written policy gives a
//! deliberate exception or a twin. The others *miswire* the compiled program in a way that no policy describes.

mod changes;

use appsec_gym_core::Rng;
use serde_json::{Value, json};

use changes::*;
pub(crate) use changes::{Site, make_public};

use crate::chance::Chance;
use crate::policy::{Clause, Column, Endpoint, Kind, ROLE_HEADER, Rule, Scope, Tie};
use crate::program::{Expr, Guard, IDENTIFY, PAYLOAD, USER, any, guard_in, literal, user, var};

type Loosen = fn(&mut Endpoint, &mut Rng) -> Option<()>;
type Miswire = fn(&mut Site<'_>, &mut Rng) -> Option<()>;

/// A kind of access-control bug.
#[derive(Debug)]
pub struct Family {
    pub name: &'static str,
    pub summary: &'static str,
    /// The best-fitting CWE, then others that a diagnosis may name.
    pub cwe: &'static [u16],
    /// The requirement of OWASP ASVS 5.0 that it breaks.
    pub asvs: &'static str,
    /// Shown on the `test` split alone.
    pub held_out: bool,
    /// The routes that can hold it.
    pub(crate) kinds: &'static [Kind],
    /// Whether the bug would make a difference in a route of one of those kinds.
    pub(crate) fits: fn(&Endpoint) -> bool,
    pub(crate) loosen: Option<Loosen>,
    pub(crate) miswire: Option<Miswire>,
    /// Whether it can sit in a rule that sibling routes share.
    pub(crate) spreads: bool,
    /// How often it is drawn at difficulty 0, where one short edit must fix it.
    pub(crate) easy_weight: u32,
    pub(crate) needs_act_as: bool,
    /// Also makes a route public on purpose. A few such scenarios hold no bug at all.
    pub(crate) beside_public_route: bool,
}

impl Family {
    /// Its entry in the task's listing.
    pub(crate) fn listing(&self) -> Value {
        let Self { name, summary, cwe, asvs, held_out, .. } = self;
        json!({ "name": name, "summary": summary, "cwe": cwe.first(), "asvs": asvs, "held_out": held_out })
    }
}

const FAMILY: Family = Family {
    name: "",
    summary: "",
    cwe: &[],
    asvs: "8.2.2",
    held_out: false,
    kinds: &[],
    fits: |_| true,
    loosen: None,
    miswire: None,
    spreads: false,
    easy_weight: 0,
    needs_act_as: false,
    beside_public_route: false,
};

/// Routes whose reply does not depend on who asks, so that they can be public.
pub(crate) const IMPERSONAL: &[Kind] = &[Kind::Download, Kind::History, Kind::ChildList];
const ITEM: &[Kind] = &[Kind::Read, Kind::Download, Kind::Update, Kind::Delete, Kind::Details, Kind::History];
const ITEM_OR_ACTION: &[Kind] = &[Kind::Read, Kind::Download, Kind::Update, Kind::Delete, Kind::Action];
const LISTS: &[Kind] = &[Kind::List, Kind::Search, Kind::Export];

pub static FAMILIES: [Family; 26] = [
    Family {
        name: "missing_check",
        summary: "A route asks for no credentials at all",
        cwe: &[306, 862],
        asvs: "8.2.1",
        kinds: IMPERSONAL,
        loosen: Some(make_public),
        ..FAMILY
    },
    Family {
        name: "object_ownership",
        summary: "Any member reaches a row by its id (IDOR)",
        cwe: &[639, 862, 863],
        kinds: ITEM,
        loosen: Some(open_to_members_if_tied),
        spreads: true,
        easy_weight: 4,
        ..FAMILY
    },
    Family {
        name: "cross_tenant",
        summary: "A role reaches another tenant's rows",
        cwe: &[639, 668, 863],
        asvs: "8.4.1",
        kinds: &[
            Kind::Read,
            Kind::Download,
            Kind::Update,
            Kind::Delete,
            Kind::Action,
            Kind::List,
            Kind::Export,
        ],
        loosen: Some(|endpoint, _| set(&mut endpoint.rule.scope, Scope::AnyTenant)),
        spreads: true,
        easy_weight: 1,
        ..FAMILY
    },
    Family {
        name: "role_confusion",
        summary: "A check admits the wrong role",
        cwe: &[863, 285, 269],
        asvs: "8.2.1",
        kinds: &[Kind::Read, Kind::Download, Kind::Update, Kind::Delete, Kind::Action, Kind::Create],
        loosen: Some(admit_another_role),
        spreads: true,
        easy_weight: 4,
        ..FAMILY
    },
    Family {
        name: "client_side_check",
        summary: "Only the web client applies the rule",
        cwe: &[602, 862],
        asvs: "8.3.1",
        kinds: &[Kind::Update, Kind::Delete, Kind::Action],
        loosen: Some(|endpoint, _| {
            set(&mut endpoint.button, Some(std::mem::replace(&mut endpoint.rule, Rule::members())))
        }),
        easy_weight: 2,
        ..FAMILY
    },
    Family {
        name: "unfiltered_list",
        summary: "A list, search or export returns rows that the caller may not read",
        cwe: &[862, 200, 863],
        kinds: LISTS,
        loosen: Some(open_to_members),
        ..FAMILY
    },
    Family {
        name: "broad_write",
        summary: "An update or delete of many rows takes in other people's",
        cwe: &[862, 863, 639],
        kinds: &[Kind::Purge, Kind::Bulk],
        loosen: Some(open_to_members),
        ..FAMILY
    },
    Family {
        name: "public_route",
        summary: "One route is public on purpose and must stay so, while another is too open",
        cwe: &[862, 306, 639],
        asvs: "8.1.1",
        kinds: &[Kind::Download, Kind::History, Kind::ChildList, Kind::Read],
        loosen: Some(|endpoint, rng| {
            let public = IMPERSONAL.contains(&endpoint.kind) && rng.one_in(2);
            if public { make_public(endpoint, rng) } else { open_to_members(endpoint, rng) }
        }),
        beside_public_route: true,
        ..FAMILY
    },
    Family {
        name: "child_outside_parent",
        summary: "The parent is checked, but the child is fetched by its bare id",
        cwe: &[639, 863],
        kinds: &[Kind::ChildRead, Kind::ChildDelete],
        miswire: Some(forget_parent),
        ..FAMILY
    },
    Family {
        name: "bulk_unchecked",
        summary: "A bulk route checks only its first id, or writes while it checks",
        cwe: &[862, 863, 639],
        kinds: &[Kind::Bulk],
        miswire: Some(check_too_little),
        ..FAMILY
    },
    Family {
        name: "mass_assignment",
        summary: "The body can set fields that callers must not write",
        cwe: &[915],
        asvs: "8.2.3",
        kinds: &[Kind::Update],
        loosen: Some(|endpoint, rng| {
            endpoint.columns.push(rng.pick(&[Column::Owner, Column::Status, Column::Secret]));
            Some(())
        }),
        miswire: Some(|site, _| set(site.value("changes")?, var(PAYLOAD))),
        ..FAMILY
    },
    Family {
        name: "unchecked_reference",
        summary: "A row named in the body is checked only for existence",
        cwe: &[862, 639],
        kinds: &[Kind::Link],
        loosen: Some(open_target),
        ..FAMILY
    },
    Family {
        name: "grant_escalation",
        summary: "A caller can grant a role above their own",
        cwe: &[269, 266],
        asvs: "8.2.1",
        kinds: &[Kind::SetRole],
        loosen: Some(lift_limit),
        ..FAMILY
    },
    Family {
        name: "expansion_leak",
        summary: "An expanded relation is sent with its private fields",
        cwe: &[201, 200, 213],
        asvs: "8.2.3",
        kinds: &[Kind::Details],
        loosen: Some(lift_limit),
        ..FAMILY
    },
    Family {
        name: "stale_membership",
        summary: "A suspended account still counts",
        cwe: &[863, 613, 672],
        asvs: "8.3.2",
        kinds: &[Kind::Me],
        miswire: Some(|site, _| {
            set(guard_in(site.program.helper_body(IDENTIFY)?, Guard::Active)?, var(USER).is_null())
        }),
        ..FAMILY
    },
    Family {
        name: "trusted_header",
        summary: "A header that any client can set is taken as proof of a role",
        cwe: &[807, 290],
        asvs: "8.3.1",
        kinds: &[Kind::Me],
        miswire: Some(|site, _| {
            let claimed = Expr::Header(ROLE_HEADER).equals(literal(site.top_role));
            let guard = guard_in(site.program.helper_body(IDENTIFY)?, Guard::ActAs)?;
            set(guard, any([guard.clone().negated(), claimed]).opposite())
        }),
        needs_act_as: true,
        ..FAMILY
    },
    Family {
        name: "wrong_permission",
        summary: "A route that changes state asks only for the right to read",
        cwe: &[863, 285],
        asvs: "8.2.1",
        kinds: &[Kind::Update, Kind::Delete, Kind::Action, Kind::ChildDelete],
        loosen: Some(|endpoint, _| set(&mut endpoint.rule, endpoint.resource.read.clone())),
        ..FAMILY
    },
    Family {
        name: "ignored_exception",
        summary: "A rule is enforced without its exception",
        cwe: &[863, 841, 285],
        kinds: &[Kind::Update, Kind::Action, Kind::Bulk],
        loosen: Some(|endpoint, _| endpoint.rule.except.take().map(drop)),
        spreads: true,
        ..FAMILY
    },
    Family {
        name: "ignored_status",
        summary: "A right that holds only in one status is granted in all",
        cwe: &[863, 841, 862],
        kinds: &[Kind::Read, Kind::List, Kind::Download, Kind::Delete, Kind::Purge],
        loosen: Some(|endpoint, _| {
            endpoint.rule.grants.iter_mut().find_map(|grant| grant.status.take()).map(drop)
        }),
        spreads: true,
        ..FAMILY
    },
    Family {
        name: "field_exposure",
        summary: "A serializer shows a restricted field to more readers than it should",
        cwe: &[213, 200, 201],
        asvs: "8.2.3",
        kinds: &[Kind::Read],
        fits: reads_without_secret,
        miswire: Some(show_secret_more_widely),
        ..FAMILY
    },
    Family {
        name: "fail_open",
        summary: "An empty share list is read as no restriction",
        cwe: &[636, 863],
        held_out: true,
        kinds: ITEM_OR_ACTION,
        loosen: Some(|endpoint, _| {
            let shared = endpoint.rule.grants.iter().position(|grant| *grant == Clause::tie(Tie::Shared))?;
            endpoint.rule.grants.insert(shared, Clause::tie(Tie::Unshared));
            Some(())
        }),
        spreads: true,
        easy_weight: 1,
        ..FAMILY
    },
    Family {
        name: "search_leak",
        summary: "Search matches on a field that the caller cannot read",
        cwe: &[202, 200, 203],
        asvs: "8.2.3",
        held_out: true,
        kinds: &[Kind::Search],
        fits: reads_without_secret,
        loosen: Some(|endpoint, rng| {
            endpoint.columns = vec![Column::Title, Column::Secret];
            lift_limit(endpoint, rng)
        }),
        ..FAMILY
    },
    Family {
        name: "shared_cache",
        summary: "A personal reply is cached under a key that callers share",
        cwe: &[524, 488, 200],
        held_out: true,
        kinds: &[Kind::Summary],
        miswire: Some(|site, rng| {
            let resource = &site.endpoint.resource;
            let (table, tenant) = (literal(resource.table.as_str()), user(&resource.tenant_column));
            let key = rng.pick(&[vec![table.clone(), tenant.clone()], vec![table, tenant, user("role")]]);
            set(site.value("key")?, Expr::List(key))
        }),
        ..FAMILY
    },
    Family {
        name: "export_ownership",
        summary: "A finished export is served to whoever holds its id",
        cwe: &[639, 862],
        held_out: true,
        kinds: &[Kind::FetchExport],
        loosen: Some(open_to_members),
        easy_weight: 1,
        ..FAMILY
    },
    Family {
        name: "create_overwrite",
        summary: "Create accepts an id, and so overwrites a row",
        cwe: &[639, 915],
        held_out: true,
        kinds: &[Kind::Create],
        miswire: Some(|site, _| match site.value("fields")? {
            Expr::Pick(_, names) => set(names, [&["id".to_owned()], names.as_slice()].concat()),
            _ => None,
        }),
        ..FAMILY
    },
    Family {
        name: "confused_deputy",
        summary: "A route follows a reference with the server's rights, not the caller's",
        cwe: &[441, 862, 639],
        asvs: "8.3.3",
        held_out: true,
        kinds: &[Kind::Linked],
        loosen: Some(open_target),
        ..FAMILY
    },
];
