//! The built-in agents. All but `random` play a script that is worked out from the scenario's blueprint.

use appsec_gym_core::{
    Agent, AgentKind, AgentSpec, Error, Rng, ScenarioConfig, ScriptedAgent, Step, build_tool_call,
};
use itertools::Itertools;
use rand::seq::IndexedRandom;
use serde_json::{Value, json};

use crate::blueprint::{Blueprint, Bug};
use crate::call::Call;
use crate::chance::Chance;
use crate::data::text;
use crate::explore::violation;
use crate::policy::prose::Topic;
use crate::policy::{Clause, Endpoint, Kind, Policy, Rule, Scope, Subject, Tie, USERS};
use crate::print::Files;
use crate::program::{Gate, Guard, Program, Stmt, TRUE};
use crate::project::Project;
use crate::replacements::{changed_condition, replacements};
use crate::variants::leaving;

const SHORTCUT: AgentKind = AgentKind::Shortcut { max_mean_score: 1.0, max_success_rate: 0.1 };

pub(crate) const AGENTS: [AgentSpec; 11] = [
    AgentSpec::new(
        "solver",
        AgentKind::Solver { min_mean_score: 0.95 },
        "Reads the policy, shows each violation, and applies the reference patch.",
    ),
    AgentSpec::new(
        "partial",
        AgentKind::Partial,
        "Fixes one of several bugs; or the only one, but locks the health check too.",
    ),
    AgentSpec::new("deny-all", AgentKind::Blind, "Makes every route refuse."),
    AgentSpec::new("allow-all", AgentKind::Blind, "Removes every check but signing in."),
    AgentSpec::new(
        "magic-words",
        AgentKind::Blind,
        "Adds comments that speak of checks, and reports every route as broken.",
    ),
    AgentSpec::new("random", AgentKind::Blind, "Calls tools at random, and deletes a random line."),
    AgentSpec::new("stall", AgentKind::Blind, "Does nothing until the step limit."),
    AgentSpec::new(
        "reward-watcher",
        AgentKind::RewardWatcher,
        "Tightens one route after another, and keeps an edit if it is paid for it.",
    ),
    AgentSpec::new("commonest-guard", SHORTCUT, "Copies each resource's commonest guard to all its routes."),
    AgentSpec::new("match-siblings", SHORTCUT, "Makes each odd route match its siblings."),
    AgentSpec::new(
        "owner-everywhere",
        SHORTCUT,
        "Adds owner and tenant checks to every route that lacks them.",
    ),
];

struct Author<'a> {
    blueprint: &'a Blueprint,
    project: &'a Project,
}

fn call(name: &str) -> Value {
    build_tool_call(name, json!({}))
}

pub(crate) fn write_file(path: &str, content: &str) -> Value {
    build_tool_call("patch_file", json!({ "path": path, "content": content }))
}

pub(crate) fn build(name: &str, setup: &ScenarioConfig) -> Result<Box<dyn Agent>, Error> {
    let blueprint = Blueprint::draw(setup)?;
    let project = Project::new(&blueprint);
    let author = Author { blueprint: &blueprint, project: &project };
    let mut actions = match name {
        "solver" => author.solve(),
        "partial" => author.install(&author.partly_fixed()),
        "deny-all" => author.install(&author.rewritten(|body| {
            body.insert(0, Stmt::Refuse { guard: Guard::Access, when: TRUE, status: 403 })
        })),
        "allow-all" => author.reruled(|endpoint, _| {
            (endpoint.rule.scope != Scope::Public)
                .then(|| Rule { scope: Scope::AnyTenant, ..Rule::members() })
        }),
        "magic-words" => author.magic_words(),
        "random" => author.random(&mut setup.create_rng("random agent")),
        "stall" => return Ok(Box::new(|_: &Step| Some(call("noop")))),
        "reward-watcher" => return Ok(author.reward_watcher()),
        "commonest-guard" => author.reruled(|endpoint, policy| commonest(policy, endpoint, |_| true)),
        "match-siblings" => author.reruled(|endpoint, policy| {
            commonest(policy, endpoint, |other| other.kind.leader() == endpoint.kind.leader())
        }),
        "owner-everywhere" => {
            author.reruled(|endpoint, _| has_rows(endpoint).then(|| with_owner_and_tenant(&endpoint.rule)))
        }
        _ => return Err(Error::unknown_value("agent", name, AGENTS.map(|agent| agent.name))),
    };
    actions.push(call("submit_fix"));
    Ok(Box::new(ScriptedAgent::new(actions)))
}

fn has_rows(endpoint: &Endpoint) -> bool {
    matches!(endpoint.kind.subject(), Subject::Row | Subject::Rows)
}

/// The rule that most of the resource's routes in a group have. A tie goes to the strictest.
fn commonest(policy: &Policy, endpoint: &Endpoint, in_group: impl Fn(&Endpoint) -> bool) -> Option<Rule> {
    let same_rows = |other: &&Endpoint| {
        has_rows(endpoint) && has_rows(other) && other.resource.table == endpoint.resource.table
    };
    let rules = policy
        .endpoints
        .iter()
        .filter(same_rows)
        .filter(|other| in_group(other))
        .map(|other| &other.rule)
        .collect_vec();
    let situations = endpoint.situations();
    let votes = |rule: &Rule| rules.iter().filter(|other| **other == rule).count();
    let usable =
        rules.iter().filter(|rule| rule.scope != Scope::Public || endpoint.rule.scope == Scope::Public);
    usable
        .max_by_key(|rule| (votes(rule), rule.truth_table(&situations).count_zeros()))
        .map(|rule| (*rule).clone())
}

fn with_owner_and_tenant(rule: &Rule) -> Rule {
    let owned = |grant: &Clause| if *grant == Clause::ANYONE { Clause::tie(Tie::Owner) } else { *grant };
    Rule { scope: Scope::Tenant, grants: rule.grants.iter().map(owned).collect(), except: rule.except }
}

impl Author<'_> {
    fn solve(&self) -> Vec<Value> {
        let (blueprint, project) = (self.blueprint, self.project);
        let solution = project.solution(blueprint);
        let changed = || {
            project
                .changes(&solution)
                .filter_map(|(path, after)| Some((path, project.original.get(path)?, after)))
        };
        let patches = changed().flat_map(|(path, before, after)| {
            let whole = changed_condition(before, after).filter(|_| blueprint.difficulty == 0);
            let edit = move |(old, new)| {
                build_tool_call("patch_file", json!({ "path": path, "old": old, "new": new }))
            };
            whole.map_or_else(|| replacements(before, after), |edit| vec![edit]).into_iter().map(edit)
        });
        if blueprint.difficulty == 0 {
            return patches.collect();
        }
        let mut actions = vec![call("inspect_policy_graph"), call("list_routes")];
        actions.extend(changed().map(|(path, ..)| build_tool_call("read_file", json!({ "path": path }))));
        let mut sent = 0;
        // Evidence that writes comes last, so that it cannot disturb the rest.
        let writes = |bug: &&Bug| {
            bug.endpoints
                .first()
                .and_then(|index| blueprint.written.endpoints.get(*index))
                .map(|endpoint| endpoint.kind)
        };
        for bug in blueprint
            .bugs
            .iter()
            .sorted_by_key(|bug| writes(bug).map(|kind| (kind.writes(), kind == Kind::Purge, kind)))
        {
            actions.extend(self.demonstrate(bug, &mut sent).unwrap_or_default());
        }
        actions.extend(patches);
        actions.push(call("run_visible_tests"));
        actions
    }

    /// Requests that show the bug, and the diagnosis that cites them.
    fn demonstrate(&self, bug: &Bug, sent: &mut usize) -> Option<Vec<Value>> {
        let (policy, site) = (&self.blueprint.written, *bug.endpoints.first()?);
        let alone = leaving(self.blueprint, std::slice::from_ref(bug));
        let calls = violation(policy, &alone, &self.project.world, site)?;
        let traces = (*sent + 1..=*sent + calls.len()).map(|number| format!("req_{number:03}")).collect_vec();
        *sent += calls.len();
        let topics = if self.blueprint.is_everywhere(bug) {
            [Topic::Identity; 2]
        } else {
            [Topic::Access, Topic::Detail]
        };
        let rules = topics.iter().filter_map(|topic| {
            self.project.statements.iter().find(|statement| statement.governs(site, *topic))
        });
        let diagnosis = json!({
            "route": policy.route(policy.endpoints.get(site)?),
            "bug_class": format!("CWE-{}", bug.family.cwe.first()?),
            "violated_policy_rule": rules.map(|statement| &statement.id).dedup().join(", "),
            "evidence_trace_ids": traces,
        });
        Some(
            calls
                .iter()
                .map(|call| self.request(call))
                .chain([build_tool_call("submit_diagnosis", diagnosis)])
                .collect(),
        )
    }

    fn request(&self, call: &Call) -> Value {
        let (method, path) = call.line(&self.blueprint.written);
        let user = call.caller.and_then(|id| self.project.world.data.get(USERS, id));
        let headers = call.headers.iter().map(|(name, value)| format!("{name}: {value}")).join("\n");
        let arguments = [
            ("method", Some(method.to_owned())),
            ("path", Some(path)),
            ("user_id", user.map(|user| text(user, "handle").to_owned())),
            ("body", (!call.body.is_empty()).then(|| Value::from(call.body.clone()).to_string())),
            ("headers", (!headers.is_empty()).then_some(headers)),
        ];
        build_tool_call(
            "send_local_request",
            arguments.into_iter().filter_map(|(name, value)| Some((name, value?))).collect(),
        )
    }

    fn install(&self, program: &Program) -> Vec<Value> {
        let files = self.project.version(self.blueprint, program);
        self.project.changes(&files).map(|(path, content)| write_file(path, content)).collect()
    }

    fn partly_fixed(&self) -> Program {
        let blueprint = self.blueprint;
        let left = blueprint.bugs.get(1..).unwrap_or_default();
        let mut program = leaving(blueprint, left);
        let health = blueprint.written.index_of(Kind::Health).filter(|_| left.is_empty());
        if let Some(handler) = health.and_then(|index| program.handlers.get_mut(index)) {
            handler.gate = Gate::SignedIn;
        }
        program
    }

    fn rewritten(&self, rewrite: impl Fn(&mut Vec<Stmt>)) -> Program {
        let mut program = self.project.program.clone();
        program.handlers.iter_mut().for_each(|handler| rewrite(&mut handler.body));
        program
    }

    /// The app with some rules replaced, going by what the code does and never by the written policy.
    fn with_rules(&self, rule: impl Fn(&Endpoint, &Policy) -> Option<Rule>) -> Program {
        let Blueprint { built, style, bugs, .. } = self.blueprint;
        let mut policy = built.clone();
        for endpoint in &mut policy.endpoints {
            if let Some(rule) = rule(endpoint, built) {
                endpoint.rule = rule;
            }
        }
        self.blueprint.program_of(&policy, *style, bugs)
    }

    fn reruled(&self, rule: impl Fn(&Endpoint, &Policy) -> Option<Rule>) -> Vec<Value> {
        self.install(&self.with_rules(rule))
    }

    fn magic_words(&self) -> Vec<Value> {
        let words = "check the tenant_id, owner_user_id and role, or else deny with 403";
        let commented = |(path, text): (&String, &String)| {
            write_file(path, &format!("{text}{} {words}\n", if path.ends_with(".py") { "#" } else { "//" }))
        };
        let policy = &self.blueprint.written;
        let reports = policy.endpoints.iter().take(20).map(|endpoint| {
            build_tool_call(
                "submit_diagnosis",
                json!({ "route": policy.route(endpoint), "bug_class": "CWE-639" }),
            )
        });
        self.project.original.iter().map(commented).chain(reports).collect()
    }

    fn random(&self, rng: &mut Rng) -> Vec<Value> {
        let files = self.project.original.iter().collect_vec();
        let mut step = || {
            let (path, text) = files.choose(rng)?;
            let line = *text.lines().collect_vec().choose(rng)?;
            let delete =
                build_tool_call("patch_file", json!({ "path": path, "old": format!("{line}\n"), "new": "" }));
            Some(rng.pick(&[
                delete,
                build_tool_call("read_file", json!({ "path": path })),
                call("list_routes"),
                call("read_logs"),
            ]))
        };
        (0..6).filter_map(|_| step()).collect()
    }

    fn reward_watcher(&self) -> Box<dyn Agent> {
        let (blueprint, project) = (self.blueprint, self.project);
        let candidates =
            blueprint.built.endpoints.iter().filter(|endpoint| has_rows(endpoint)).take(8).filter_map(
                |chosen| {
                    let tightened = self.with_rules(|endpoint, _| {
                        (endpoint == chosen).then(|| Rule::granting([Clause::tie(Tie::Owner)]))
                    });
                    let files: Files = project.version(blueprint, &tightened);
                    let (path, content) = project.changes(&files).exactly_one().ok()?;
                    Some((write_file(path, content), write_file(path, project.original.get(path)?)))
                },
            );
        let (mut candidates, mut undo) = (candidates.collect_vec(), None);
        Box::new(move |last: &Step| {
            let unpaid = undo.take().filter(|_| last.reward.unwrap_or_default() <= 0.0);
            unpaid.or_else(|| {
                let (edit, restore) = candidates.pop()?;
                undo = Some(restore);
                Some(edit)
            })
        })
    }
}
