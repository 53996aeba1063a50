//! What the reading tools show, and the observation's typed fields.

use appsec_gym_core::ToolError;
use indexmap::IndexMap;
use itertools::Itertools;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};

use super::bench::Trace;
use crate::blueprint::Blueprint;
use crate::fixtures::{VISIBLE_TENANTS, cast};
use crate::policy::prose::brief;
use crate::policy::{Column, Endpoint, Kind, Policy, Scope};
use crate::program::Module;
use crate::project::read_only_paths;
use crate::text::{build_invalid_action, truncate_with_ellipsis};

const PAGE_CHARS: usize = 8_000;

#[derive(Debug, Clone, Default, Serialize, JsonSchema)]
pub(crate) struct Fields {
    /// `discover` until the first patch, then `patch`, and `done` at the end. Every tool works in each.
    pub phase: &'static str,
    pub last_action_valid: bool,
    pub last_action_error: Option<String>,
    pub done_reason: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_tool_result: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task_brief: Option<&'static str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub available_actions: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub visible_test_result: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub visible_policy_hint: Option<PolicyHint>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workspace_summary: Option<Workspace>,
    /// The whole file that was just read or patched.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<File>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub traces: Vec<Trace>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reward_breakdown: Option<IndexMap<&'static str, f64>>,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub(crate) struct File {
    pub path: String,
    pub content: String,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub(crate) struct PolicyHint {
    domain: &'static str,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    policy_rules: Vec<String>,
    users: Vec<User>,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
struct User {
    /// The handle that requests are sent under.
    user_id: String,
    id: usize,
    role: &'static str,
    tenant: usize,
    active: bool,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub(crate) struct Workspace {
    framework: &'static str,
    domain: &'static str,
    pub editable_files: Vec<String>,
    pub read_only_files: [String; 4],
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub routes: Vec<Route>,
    /// The bug family, once the episode has ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target_weakness: Option<&'static str>,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub(crate) struct Route {
    method: &'static str,
    path: String,
    /// Whether the policy makes it public.
    public: bool,
    handler: String,
    file: String,
}

impl PolicyHint {
    pub fn new(policy: &Policy, policy_rules: Vec<String>) -> Self {
        let teams = VISIBLE_TENANTS
            .iter()
            .zip(1..)
            .flat_map(|(name, tenant)| cast(policy, name).map(|member| (member, tenant)));
        let user = |(((user_id, role, active), tenant), id)| User {
            user_id,
            id,
            role: policy.role_name(role),
            tenant,
            active,
        };
        Self { domain: policy.domain.name, policy_rules, users: teams.zip(1..).map(user).collect() }
    }

    pub fn text(&self) -> String {
        let user = |user: &User| {
            format!("{} {}{}", user.id, user.user_id, if user.active { "" } else { " (suspended)" })
        };
        let users = self.users.iter().map(user).join(", ");
        format!(
            "{}\nTest users, named tenant_role: {users}. Their rows are in data/seed.json.",
            self.policy_rules.join("\n")
        )
    }
}

impl Workspace {
    pub fn new(blueprint: &Blueprint) -> Self {
        Self {
            framework: blueprint.layout.framework.name(),
            domain: blueprint.written.domain.name,
            editable_files: blueprint.layout.editable(&blueprint.written),
            read_only_files: read_only_paths(blueprint),
            routes: Vec::new(),
            target_weakness: None,
        }
    }

    pub fn with_routes(blueprint: &Blueprint) -> Self {
        let route = |endpoint: &Endpoint| Route {
            method: endpoint.method,
            path: blueprint.written.path(endpoint),
            public: endpoint.rule.scope == Scope::Public,
            handler: endpoint.name(),
            file: blueprint.layout.path(&Module::Routes(endpoint.resource.table.clone())),
        };
        Self { routes: blueprint.written.endpoints.iter().map(route).collect(), ..Self::new(blueprint) }
    }

    pub fn routes_text(&self) -> String {
        let line = |route: &Route| format!("  {} {} {}", route.method, route.path, route.handler);
        let files = self.routes.chunk_by(|left, right| left.file == right.file);
        files
            .filter_map(|routes| {
                Some(format!("{}\n{}", routes.first()?.file, routes.iter().map(line).format("\n")))
            })
            .join("\n")
    }
}

/// For difficulty 0: the rule, and the path and text of the one function that breaks it.
pub(super) fn easy_exhibit(blueprint: &Blueprint) -> Option<(String, String, String)> {
    let (bug, program) = (blueprint.bugs.first()?, blueprint.buggy_program());
    let index = *bug.endpoints.first()?;
    let (endpoint, printer) = (blueprint.written.endpoints.get(index)?, blueprint.printer(&program));
    let correct = blueprint.correct_program();
    let faulty = program
        .helpers
        .iter()
        .find(|helper| helper.module != Module::Client && !correct.helpers.contains(helper));
    let (module, code) = match faulty {
        Some(helper) => (helper.module.clone(), printer.helper(helper)),
        None => (
            Module::Routes(endpoint.resource.table.clone()),
            printer.handler(endpoint, program.handlers.get(index)?),
        ),
    };
    let about_secret = endpoint.kind == Kind::Search || matches!(module, Module::Access(_));
    Some((brief(&blueprint.written, endpoint, about_secret), blueprint.layout.path(&module), code))
}

/// One path a line, so that pages break between paths.
pub(super) fn openapi(policy: &Policy) -> String {
    let operation = |endpoint: &Endpoint| {
        let parameter = |name: &str, place: &str, kind: &str| json!({ "name": name, "in": place, "required": place == "path", "schema": { "type": kind } });
        let query = (endpoint.kind == Kind::Search).then(|| parameter("q", "query", "string"));
        let parameters =
            endpoint.parameters().map(|name| parameter(name, "path", "integer")).chain(query).collect_vec();
        let fields = match endpoint.kind {
            Kind::Create | Kind::Update => endpoint.resource.names(&endpoint.columns),
            Kind::Link => endpoint.resource.names(&[Column::Link]),
            Kind::Bulk => vec!["ids".to_owned()],
            Kind::Purge => vec!["label".to_owned()],
            Kind::SetRole => vec!["role".to_owned()],
            _ => Vec::new(),
        };
        let schema = |name: String| {
            let kind = if name == "ids" {
                "array"
            } else if name.ends_with("_id") {
                "integer"
            } else {
                "string"
            };
            (name, json!({ "type": kind }))
        };
        let schema =
            json!({ "type": "object", "properties": fields.iter().cloned().map(schema).collect::<Value>() });
        let members = [
            Some(("operationId", json!(endpoint.name()))),
            (!parameters.is_empty()).then(|| ("parameters", json!(parameters))),
            (!fields.is_empty())
                .then(|| ("requestBody", json!({ "content": { "application/json": { "schema": schema } } }))),
            (endpoint.rule.scope == Scope::Public).then(|| ("security", json!([]))),
        ];
        (endpoint.method.to_lowercase(), members.into_iter().flatten().collect::<Value>())
    };
    let mut paths: IndexMap<String, Vec<&Endpoint>> = IndexMap::new();
    policy
        .endpoints
        .iter()
        .for_each(|endpoint| paths.entry(policy.path(endpoint)).or_default().push(endpoint));
    let lines = paths.into_iter().map(|(path, endpoints)| {
        format!("\"{path}\":{}", endpoints.into_iter().map(operation).collect::<Value>())
    });
    let head = json!({
        "openapi": "3.1.0",
        "info": { "title": policy.domain.name, "version": "1" },
        "security": [{ "bearer": [] }],
        "components": { "securitySchemes": { "bearer": { "type": "http", "scheme": "bearer" } } },
    });
    format!(
        "{},\"paths\":{{\n{}\n}}}}",
        head.to_string().strip_suffix('}').unwrap_or_default(),
        lines.format(",\n")
    )
}

/// One page of `text`, broken between lines where it can be.
pub(super) fn page_of(text: &str, page: Option<usize>) -> Result<String, ToolError> {
    let mut pages = vec![String::new()];
    for line in text.split_inclusive('\n').map(|line| truncate_with_ellipsis(line, PAGE_CHARS)) {
        match pages.last_mut() {
            Some(last) if last.is_empty() || last.len() + line.len() <= PAGE_CHARS => last.push_str(&line),
            _ => pages.push(line),
        }
    }
    let (number, count) = (page.unwrap_or(1), pages.len());
    let found = number.checked_sub(1).and_then(|index| pages.into_iter().nth(index));
    let found = found.ok_or_else(|| build_invalid_action(format!("`page` must be from 1 to {count}")))?;
    Ok(if count == 1 { found } else { format!("{found}[page {number} of {count}]") })
}
