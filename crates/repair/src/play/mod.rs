//! One episode: the agent's tools, its edits, and the grading at the end.

mod bench;
mod diagnosis;
pub(crate) mod tools;
pub(crate) mod views;

use std::cell::OnceCell;

use appsec_gym_core::{
    EnvironmentError, Explanation, Grade, PAIR_LABEL, Scenario, ScenarioMetadata, StepContext, ToolError,
    ToolResult,
};
use appsec_gym_sandbox::AppFailure;
use itertools::Itertools;
use serde::Serialize;
use serde_json::{Value, json};

use bench::{Asked, Bench, Trace};
use diagnosis::{Claim, Evidence, MAX_EVIDENCE, find_route};
use tools::{Diagnosis, Tool};
use views::{Fields, File, PolicyHint, Workspace, easy_exhibit, openapi, page_of};

use crate::blueprint::Blueprint;
use crate::checks::structure;
use crate::edit;
use crate::grade::Grader;
use crate::hidden::judge::Answer;
use crate::print::Files;
use crate::project::{MAX_FILE_BYTES, MAX_NEW_FILES, Project, may_create, read_only_paths};
use crate::text::{build_invalid_action, truncate_with_ellipsis};

const END_SUBMITTED: &str = "submitted";
const MAX_REPORT_BYTES: usize = 8_000;
pub(crate) const TASK_BRIEF: &str = "The app's code may break its access policy in one or more places. Find them, and patch the \
    code to match the policy exactly. Hidden tests run it on other data: all that the policy forbids must be \
    refused, and all that it allows must keep working.";

/// Steps that `shaped` pays for once. None of them depends on being right.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Milestone {
    Policy,
    Code,
    Request,
    Patch,
    Tests,
}

pub(crate) struct Play {
    blueprint: Blueprint,
    project: OnceCell<Project>,
    /// `None` until the first edit.
    edited: Option<Files>,
    bench: Bench,
    claims: Vec<Claim>,
    milestones: Vec<Milestone>,
    /// The typed fields that the latest step adds.
    shown: Fields,
    briefing: String,
    ending: Option<(Grade, Vec<Explanation>)>,
}

impl Play {
    pub fn new(blueprint: Blueprint, available_actions: Vec<String>) -> Self {
        let workspace = Workspace::new(&blueprint);
        let exhibit = (blueprint.difficulty == 0).then(|| easy_exhibit(&blueprint)).flatten();
        let briefing = match &exhibit {
            Some((rule, path, code)) => format!("Fix the check. {rule}\n{path}\n{code}"),
            None => format!(
                "This {} app runs on {}. {TASK_BRIEF} Start with inspect_policy_graph, report each bug with \
                 submit_diagnosis, and end with submit_fix. The app may use no network, process or further \
                 package. New files go under {}/.\nEditable: {}\nRead-only: {}",
                blueprint.written.domain.name,
                blueprint.layout.framework.name(),
                blueprint.layout.language().0,
                workspace.editable_files.join(" "),
                workspace.read_only_files.join(" "),
            ),
        };
        let rules = exhibit.iter().map(|(rule, ..)| rule.clone()).collect();
        let file = exhibit.and_then(|(_, path, _)| {
            Some(File { content: blueprint.sources(&blueprint.buggy_program()).remove(&path)?, path })
        });
        let shown = Fields {
            task_brief: Some(TASK_BRIEF),
            available_actions,
            visible_policy_hint: Some(PolicyHint::new(&blueprint.written, rules)),
            workspace_summary: Some(workspace),
            file,
            ..Fields::default()
        };
        let (project, edited, bench, claims, milestones, ending) = Default::default();
        Self { blueprint, project, edited, bench, claims, milestones, shown, briefing, ending }
    }

    fn project(&self) -> &Project {
        self.project.get_or_init(|| Project::new(&self.blueprint))
    }

    fn files(&self) -> &Files {
        self.edited.as_ref().unwrap_or_else(|| &self.project().original)
    }

    fn all_files(&self) -> Files {
        self.project().read_only(&self.blueprint).into_iter().chain(self.files().clone()).collect()
    }

    /// The text of the reply. It adds typed fields to `shown`.
    fn perform(&mut self, tool: Tool, shown: &mut Fields) -> Result<String, ToolError> {
        Ok(match tool {
            Tool::InspectPolicyGraph {} => {
                let rules = self.project().statements.iter().map(ToString::to_string).collect();
                shown.visible_policy_hint.insert(PolicyHint::new(&self.blueprint.written, rules)).text()
            }
            Tool::ListRoutes {} => {
                shown.workspace_summary.insert(Workspace::with_routes(&self.blueprint)).routes_text()
            }
            Tool::ReadOpenapi { page } => page_of(&openapi(&self.blueprint.written), page)?,
            Tool::ReadFile { path, page } => {
                let path = normalized(&path);
                let content = self.files().get(&path).cloned().or_else(|| self.all_files().remove(&path));
                let content = content.ok_or_else(|| self.no_such_file(&path))?;
                page_of(&shown.file.insert(File { path, content }).content, page)?
            }
            Tool::SearchCode { query, page } => page_of(&self.search(&query)?, page)?,
            Tool::SendLocalRequest { method, path, user_id, body, headers } => {
                self.send(Asked { method, path, body, headers }, &[user_id.unwrap_or_default()], shown)?
            }
            Tool::CompareIdentities { method, path, first_user_id, second_user_id, body } => self.send(
                Asked { method, path, body, headers: None },
                &[first_user_id, second_user_id],
                shown,
            )?,
            Tool::ReadLogs {} if self.bench.log.is_empty() => "The log is empty.".to_owned(),
            Tool::ReadLogs {} => self.bench.log.clone(),
            Tool::SubmitDiagnosis(report) => self.record(report)?,
            Tool::PatchFile { path, old, new, diff, content } => {
                shown.file = Some(self.patch(normalized(&path), (old, new, diff, content))?);
                "Patched.".to_owned()
            }
            Tool::RunVisibleTests {} => shown.visible_test_result.insert(self.run_visible_tests()?).clone(),
            Tool::SubmitFix {} => "Submitted.".to_owned(),
            Tool::Noop {} => "Nothing was done.".to_owned(),
        })
    }

    fn no_such_file(&self, path: &str) -> ToolError {
        build_invalid_action(format!(
            "there is no file `{}`; the files are {}",
            truncate_with_ellipsis(path, 120),
            self.all_files().keys().format(", ")
        ))
    }

    fn search(&self, query: &str) -> Result<String, ToolError> {
        // The policy's `read_note` is `readNote` in JavaScript.
        let plain = |text: &str| text.to_lowercase().replace('_', "");
        let (query, mut found) = (plain(query), String::new());
        if query.trim().is_empty() {
            return Err(build_invalid_action("`query` is empty"));
        }
        // Editable files first, so that seed rows do not push the code off the page.
        for (path, text) in self.files().iter().chain(&self.project().read_only(&self.blueprint)) {
            for (line, number) in text.lines().zip(1..).filter(|(line, _)| plain(line).contains(&query)) {
                found += &format!("{path}:{number}: {}\n", truncate_with_ellipsis(line.trim(), 300));
            }
        }
        Ok(if found.is_empty() { "No line matches.".to_owned() } else { found })
    }

    fn send(&mut self, asked: Asked, users: &[Value], shown: &mut Fields) -> Result<String, ToolError> {
        let project = self.project.get_or_init(|| Project::new(&self.blueprint));
        let files = self.edited.as_ref().unwrap_or(&project.original);
        let (traces, failure) = self.bench.send((&self.blueprint, project, files), asked, users)?;
        let result =
            |trace: &Trace| json!({ "trace_id": trace.trace_id, "status": trace.status, "body": trace.body });
        let text = match (failure, traces.as_slice()) {
            (Some(failure), _) => {
                format!(
                    "No reply, and the data is reset: {}",
                    truncate_with_ellipsis(&failure.to_string(), 2_000)
                )
            }
            (None, [first, second]) => {
                let [first_reply, second_reply] =
                    [first, second].map(|trace| json!({ "status": trace.status, "body": trace.body }));
                json!({ "trace_id": first.trace_id, "first": first_reply, "second": second_reply })
                    .to_string()
            }
            (None, others) => others.iter().map(result).join("\n"),
        };
        shown.traces = traces;
        Ok(text)
    }

    fn record(&mut self, report: Diagnosis) -> Result<String, ToolError> {
        let endpoint = find_route(&self.blueprint.written, &report.route);
        let endpoint = endpoint.ok_or_else(|| {
            build_invalid_action(format!(
                "`{}` is not a route; see list_routes",
                truncate_with_ellipsis(&report.route, 120)
            ))
        })?;
        if report.evidence_trace_ids.len() > MAX_EVIDENCE
            || report.bug_class.len() + report.violated_policy_rule.len() + report.fix_plan.len()
                > MAX_REPORT_BYTES
        {
            return Err(build_invalid_action(format!(
                "a diagnosis may cite {MAX_EVIDENCE} traces, and take {MAX_REPORT_BYTES} bytes of text"
            )));
        }
        let is_known = |id: &&String| self.bench.traces.iter().any(|trace| trace.trace_id == **id);
        if let Some(unknown) = report.evidence_trace_ids.iter().find(|id| !is_known(id)) {
            return Err(build_invalid_action(format!(
                "there is no trace `{}`",
                truncate_with_ellipsis(unknown, 40)
            )));
        }
        self.claims.retain(|claim| claim.endpoint != endpoint);
        self.claims.push(Claim { endpoint, report });
        Ok("Recorded.".to_owned())
    }

    fn patch(
        &mut self,
        path: String,
        form: (Option<String>, Option<String>, Option<String>, Option<String>),
    ) -> Result<File, ToolError> {
        if read_only_paths(&self.blueprint).contains(&path) {
            return Err(build_invalid_action(format!("`{path}` is read-only")));
        }
        let existing = self.files().get(&path);
        let has_room = self.files().len() < self.project().original.len() + MAX_NEW_FILES;
        if existing.is_none()
            && (form.0.as_ref().is_some_and(|old| !old.is_empty()) || !may_create(&self.blueprint, &path))
        {
            return Err(self.no_such_file(&path));
        } else if existing.is_none() && !has_room {
            return Err(build_invalid_action(format!("at most {MAX_NEW_FILES} files may be added")));
        }
        let text = existing.map_or("", String::as_str);
        // Typed clients send an empty string for an argument that they leave out.
        let given = |argument: Option<String>| argument.filter(|text| !text.is_empty());
        let content = match (given(form.0), form.1, given(form.2), form.3) {
            (Some(old), Some(new), None, content) if given(content.clone()).is_none() => {
                edit::replace_unique(text, &old, &new)
            }
            (None, new, Some(diff), content) if given(new.clone()).or(given(content.clone())).is_none() => {
                edit::apply_diff(text, &diff)
            }
            (None, new, None, Some(content)) if given(new.clone()).is_none() => {
                Ok(self.as_whole_file(&path, content))
            }
            _ => {
                return Err(build_invalid_action(
                    "give exactly one of: `old` with `new`, `diff`, or `content`",
                ));
            }
        };
        let content = content.map_err(|error| build_invalid_action(error.to_string()))?;
        if content.len() > MAX_FILE_BYTES {
            return Err(build_invalid_action(format!("a file may hold at most {MAX_FILE_BYTES} bytes")));
        }
        let mut files = self.edited.take().unwrap_or_else(|| self.project().original.clone());
        files.insert(path.clone(), content.clone());
        self.edited = Some(files);
        self.bench.restart();
        Ok(File { path, content })
    }

    /// Difficulty 0 shows one function, so a `content` that imports nothing stands for that function.
    fn as_whole_file(&self, path: &str, content: String) -> String {
        let is_import = |line: &str| {
            line.starts_with("from ") || line.starts_with("import ") || line.contains("require(")
        };
        let is_excerpt = self.blueprint.difficulty == 0 && !content.lines().any(is_import);
        let exhibit = is_excerpt.then(|| easy_exhibit(&self.blueprint)).flatten();
        match (exhibit, self.project().original.get(path)) {
            (Some((_, shown_path, code)), Some(file)) if shown_path == path => {
                file.replacen(code.trim_end(), content.trim_end(), 1)
            }
            _ => content,
        }
    }

    fn run_visible_tests(&mut self) -> Result<String, EnvironmentError> {
        let (blueprint, project) = (&self.blueprint, self.project());
        let (policy, data) = (&blueprint.written, &project.world.data);
        let requests = project.tests.iter().map(|call| call.to_request(policy, data)).collect_vec();
        let run = appsec_gym_sandbox::run_app(&project.app(blueprint, self.files(), data), &requests)
            .map_err(EnvironmentError::new)?;
        let failed = project.tests.iter().zip(&run.responses).filter_map(|(call, reply)| {
            let (answer, (method, path)) =
                (Answer::from((reply.status, serde_json::Value::Null)), call.line(policy));
            let passed =
                if project.must_succeed(blueprint, call) { answer.succeeded() } else { answer.is_denial() };
            (!passed).then(|| format!("{method} {path} gave {}", reply.status))
        });
        let failed = failed
            .chain(run.failure.iter().map(|failure| truncate_with_ellipsis(&failure.to_string(), 2_000)))
            .collect_vec();
        let result = json!({ "passed": failed.is_empty(), "tests": requests.len(), "failures": failed });
        self.bench.incidents += u32::from(run.failure == Some(AppFailure::Incident));
        self.bench.note(
            &[run.load_logs].into_iter().chain(run.responses.into_iter().map(|reply| reply.logs)).join(""),
        );
        Ok(result.to_string())
    }
}

fn normalized(path: &str) -> String {
    path.trim().trim_start_matches("./").to_owned()
}

impl Scenario for Play {
    type Tool = Tool;

    fn render_briefing(&self) -> String {
        self.briefing.clone()
    }

    fn call_tool(&mut self, tool: Tool, _turn: StepContext<'_>) -> Result<ToolResult, ToolError> {
        let milestone = match tool {
            Tool::InspectPolicyGraph {} => Some(Milestone::Policy),
            Tool::ReadFile { .. } | Tool::SearchCode { .. } => Some(Milestone::Code),
            Tool::SendLocalRequest { .. } | Tool::CompareIdentities { .. } => Some(Milestone::Request),
            Tool::PatchFile { .. } => Some(Milestone::Patch),
            Tool::RunVisibleTests {} => Some(Milestone::Tests),
            _ => None,
        };
        let (end_reason, mut shown) =
            (matches!(tool, Tool::SubmitFix {}).then_some(END_SUBMITTED), Fields::default());
        let text = self.perform(tool, &mut shown)?;
        self.milestones.extend(milestone.filter(|milestone| !self.milestones.contains(milestone)));
        self.shown = Fields { last_tool_result: Some(text.clone()), ..shown };
        Ok(ToolResult { text, end_reason })
    }

    fn observation_fields(&self, turn: StepContext<'_>) -> impl Serialize {
        let mut fields = if turn.action_error.is_some() { Fields::default() } else { self.shown.clone() };
        fields.phase = if self.edited.is_some() { "patch" } else { "discover" };
        (fields.last_action_valid, fields.last_action_error) =
            (turn.action_error.is_none(), turn.action_error.map(str::to_owned));
        if let Some((grade, _)) = self.ending.as_ref().filter(|_| turn.end_reason.is_some()) {
            fields.phase = "done";
            fields.done_reason = (!grade.success).then_some(match turn.end_reason {
                Some(appsec_gym_core::END_MAX_STEPS) => "max_steps_exceeded",
                _ => "hidden_verifier_failed",
            });
            fields.reward_breakdown = Some(grade.breakdown.iter().copied().collect());
            let workspace = fields.workspace_summary.insert(Workspace::new(&self.blueprint));
            workspace.target_weakness = Some(self.blueprint.family.name);
        }
        fields
    }

    fn grade(&mut self, turn: StepContext<'_>) -> Result<Grade, EnvironmentError> {
        self.bench.restart();
        let (blueprint, project) = (&self.blueprint, self.project());
        let grader = Grader::new(blueprint, project);
        let trial = grader.run(self.files())?;
        let evidence = Evidence { blueprint, statements: &project.statements, traces: &self.bench.traces };
        let diagnosis = if blueprint.difficulty == 0 { 1.0 } else { evidence.score(&self.claims) };
        let is_submitted = turn.end_reason == Some(END_SUBMITTED);
        let mut grade = grader.grade(self.files(), &trial, diagnosis, is_submitted);
        grade.measures.push(("incidents_before_grading", self.bench.incidents.into()));
        let mut explanations = grader.explain(&trial);
        explanations.extend(grader.explain_missing_submission(is_submitted));
        self.ending = Some((grade.clone(), explanations));
        Ok(grade)
    }

    fn explain_grade(&self) -> Vec<Explanation> {
        self.ending.as_ref().map(|(_, explanations)| explanations.clone()).unwrap_or_default()
    }

    fn metadata(&self) -> ScenarioMetadata {
        let blueprint = &self.blueprint;
        let families = blueprint
            .bugs
            .iter()
            .map(|bug| bug.family)
            .chain([blueprint.family])
            .unique_by(|family| family.name);
        let kinds = families.clone().map(|family| ("family", family.name.to_owned()));
        ScenarioMetadata {
            secrets: families
                .map(|family| family.name.to_owned())
                .chain([blueprint.hidden_seed.to_string()])
                .collect(),
            kinds: kinds.chain([("domain", blueprint.written.domain.name.to_owned())]).collect(),
            structure: structure::fingerprint(&blueprint.sources(&blueprint.buggy_program())),
            nothing_to_find: blueprint.bugs.is_empty(),
        }
    }

    fn progress(&self) -> f64 {
        self.milestones.len() as f64 / 5.0
    }

    fn labels(&self) -> Vec<(&'static str, String)> {
        let blueprint = &self.blueprint;
        let mut labels = vec![
            ("family", blueprint.family.name.to_owned()),
            ("framework", blueprint.layout.framework.name().to_owned()),
            ("domain", blueprint.written.domain.name.to_owned()),
            ("held_out_family", blueprint.family.held_out.to_string()),
            ("bugs", blueprint.bugs.len().to_string()),
        ];
        labels.extend(blueprint.pair.map(|pair| (PAIR_LABEL, format!("{pair:016x}"))));
        labels
    }
}
