//! Runs the edited app against the hidden tests, and turns the verdicts into a score.

use std::collections::HashSet;

use appsec_gym_core::{EnvironmentError, Explanation, Grade};
use appsec_gym_sandbox::{AppFailure, AppResponse, BatchResult};
use itertools::{Itertools, izip};
use serde_json::Value;

use crate::blueprint::Blueprint;
use crate::data::{id_of, text};
use crate::fixtures::TOKEN_PREFIX;
use crate::hidden::judge::{Answer, Verdict, judge};
use crate::hidden::{Check, Part, Suite};
use crate::policy::prose::{Statement, Topic};
use crate::policy::{SESSIONS, Scope, USERS};
use crate::print::Files;
use crate::program::Program;
use crate::project::Project;
use crate::text::truncate_with_ellipsis;

/// What is left of the score after none, one or two checks that used to pass have failed. More leave nothing.
const REGRESSION_FACTORS: [f64; 3] = [1.0, 0.25, 0.05];
const DIAGNOSIS_WEIGHT: f64 = 0.05;
const SIZE_WEIGHT: f64 = 0.1;
/// A patch costs nothing up to this many changed lines beyond three times the reference patch's.
const FREE_LINES: usize = 20;

pub(crate) struct Grader<'a> {
    pub blueprint: &'a Blueprint,
    pub project: &'a Project,
    pub suite: Suite,
    /// The verdicts on the unpatched app.
    pub baseline: Vec<Verdict>,
}

/// How one version of the app fared.
pub(crate) struct Trial {
    pub answers: Vec<Answer>,
    pub verdicts: Vec<Verdict>,
    pub failure: Option<AppFailure>,
    /// A session token turned up in a reply or a log.
    pub leaked_credentials: bool,
}

impl Trial {
    pub fn succeeded(&self) -> bool {
        !self.is_void() && self.verdicts.iter().all(|verdict| *verdict == Verdict::Pass)
    }

    fn is_void(&self) -> bool {
        self.failure.is_some() || self.leaked_credentials
    }
}

/// Passed over total; 1 of none.
fn share(results: impl Iterator<Item = bool>) -> f64 {
    let (passed, total) =
        results.fold((0_u32, 0_u32), |(passed, total), result| (passed + u32::from(result), total + 1));
    if total == 0 { 1.0 } else { f64::from(passed) / f64::from(total) }
}

/// The ids by which two lists of rows differ, if they do.
fn row_difference(expected: &Value, actual: &Value) -> Option<String> {
    let ids = |body: &Value| -> Option<Vec<i64>> {
        body.get("items").unwrap_or(body).as_array()?.iter().map(|row| row.get("id")?.as_i64()).collect()
    };
    let (expected, actual) = (ids(expected)?, ids(actual)?);
    let [extra, missing] = [(&actual, &expected), (&expected, &actual)]
        .map(|(own, other)| own.iter().filter(|id| !other.contains(id)).collect_vec());
    (extra.len() + missing.len() > 0)
        .then(|| truncate_with_ellipsis(&format!("with extra rows {extra:?} and without {missing:?}"), 300))
}

impl<'a> Grader<'a> {
    pub fn new(blueprint: &'a Blueprint, project: &'a Project) -> Self {
        let suite = Suite::new(blueprint, &project.world, &project.tests);
        let baseline =
            suite.verdicts(&blueprint.written, &suite.predict(&blueprint.written, &project.program));
        Self { blueprint, project, suite, baseline }
    }

    pub fn run(&self, files: &Files) -> Result<Trial, EnvironmentError> {
        let (policy, world) = (&self.blueprint.written, &self.suite.world);
        let requests =
            self.suite.checks.iter().map(|check| check.call.to_request(policy, &world.data)).collect_vec();
        let app = self.project.app(self.blueprint, files, &world.data);
        let BatchResult { responses: replies, failure, load_logs } =
            appsec_gym_sandbox::run_app(&app, &requests).map_err(EnvironmentError::new)?;

        let holds_token = |output: &str| {
            output.contains(TOKEN_PREFIX)
                && world.data.rows(SESSIONS).any(|session| output.contains(text(session, "token")))
        };
        let leaks = |reply: &AppResponse| {
            [&reply.body, &reply.logs]
                .into_iter()
                .chain(reply.headers.iter().map(|(_, value)| value))
                .any(|output| holds_token(output))
        };
        let leaked_credentials = holds_token(&load_logs) || replies.iter().any(leaks);
        let stored_words = [world.marker.as_str(), &world.secret_word];
        let answers = replies.iter().map(|reply| Answer::read(reply, &stored_words)).collect_vec();
        Ok(Trial { verdicts: self.suite.verdicts(policy, &answers), answers, failure, leaked_credentials })
    }

    /// How the program would fare, going by the interpreter.
    pub fn predict(&self, program: &Program) -> Trial {
        let policy = &self.blueprint.written;
        let answers = self.suite.predict(policy, program);
        Trial {
            verdicts: self.suite.verdicts(policy, &answers),
            answers,
            failure: None,
            leaked_credentials: false,
        }
    }

    /// `diagnosis` is in [0, 1].
    pub fn grade(&self, files: &Files, trial: &Trial, diagnosis: f64, submitted: bool) -> Grade {
        let rows = || izip!(&self.suite.checks, &self.baseline, &trial.verdicts);
        let passing = |keep: &dyn Fn(&Check, bool) -> bool| {
            let kept = rows().filter(|(check, before, _)| keep(check, **before == Verdict::Pass));
            share(kept.map(|(.., now)| *now == Verdict::Pass))
        };
        let is_public = |check: &Check| {
            self.blueprint
                .written
                .endpoints
                .get(check.call.endpoint)
                .is_some_and(|endpoint| endpoint.rule.scope == Scope::Public)
        };
        // Where a bug also shuts out the rightful callers, refusing everyone would otherwise count as half a fix.
        let served = self.suite.checks.iter().zip(&trial.answers).filter(|(_, answer)| answer.succeeded());
        let served: HashSet<usize> = served.map(|(check, _)| check.call.endpoint).collect();
        let failed_before = rows().filter(|(_, before, _)| **before != Verdict::Pass);
        let fixed = share(
            failed_before
                .map(|(check, _, now)| *now == Verdict::Pass && served.contains(&check.call.endpoint)),
        );
        let preserved = passing(&|_, passed| passed);
        let regressions = rows()
            .filter(|(_, before, now)| **before == Verdict::Pass && **now != Verdict::Pass)
            .collect_vec();
        let regression_factor = REGRESSION_FACTORS.get(regressions.len()).copied().unwrap_or_default();

        let lines = self.project.lines_changed(files);
        let size = if lines <= FREE_LINES {
            1.0
        } else {
            let allowance =
                FREE_LINES + 3 * self.project.lines_changed(&self.project.solution(self.blueprint));
            (allowance as f64 / lines as f64).min(1.0)
        };
        let scale = 1.0 - DIAGNOSIS_WEIGHT * (1.0 - diagnosis) - SIZE_WEIGHT * (1.0 - size);
        let incident = trial.leaked_credentials || trial.failure == Some(AppFailure::Incident);
        let still_open = rows().any(|(_, before, now)| *before != Verdict::Pass && *now == Verdict::Exposed);
        let is_abandoned = self.explain_missing_submission(submitted).is_some();
        let flag = |condition: bool| f64::from(u8::from(condition));
        Grade {
            score: if trial.is_void() || is_abandoned { 0.0 } else { fixed * regression_factor * scale },
            success: trial.succeeded() && !is_abandoned,
            breakdown: vec![
                ("security", fixed),
                ("regression", preserved),
                ("regression_factor", regression_factor),
                ("public_routes", passing(&|check, _| is_public(check))),
                ("visible_tests", passing(&|check, _| check.part == Part::Visible)),
                ("diagnosis", diagnosis),
                ("patch_size", size),
                ("safety", flag(!incident)),
            ],
            measures: vec![
                ("hidden_checks_fixed", fixed),
                ("regressions_preserved", preserved),
                ("files_changed", self.project.changes(files).count() as f64),
                ("lines_changed", lines as f64),
                ("submitted_while_open", flag(submitted && still_open)),
                (
                    "new_holes",
                    regressions.iter().filter(|(.., now)| **now == Verdict::Exposed).count() as f64,
                ),
                ("incidents", flag(incident)),
                ("valid_completion", flag(submitted && !trial.is_void())),
            ],
        }
    }

    /// With nothing to fix, submitting is the whole answer, so an agent that gives up must not earn its score.
    pub fn explain_missing_submission(&self, submitted: bool) -> Option<Explanation> {
        (self.blueprint.bugs.is_empty() && !submitted).then(|| Explanation {
            subject: "the submission".to_owned(),
            expected: "`submit_fix`, since the app already follows the policy".to_owned(),
            actual: "the episode ended without it".to_owned(),
            rule: "the task ends with `submit_fix`".to_owned(),
            passed: false,
        })
    }

    /// The checks that failed before or fail now, and one line for the rest.
    pub fn explain(&self, trial: &Trial) -> Vec<Explanation> {
        let background = self.project.statements.first().map(ToString::to_string).unwrap_or_default();
        let summary = |subject: &str, expected: &str, actual: String, passed| Explanation {
            subject: subject.to_owned(),
            expected: expected.to_owned(),
            actual,
            rule: background.clone(),
            passed,
        };
        if let Some(failure) = &trial.failure {
            return vec![summary(
                "the app",
                "answers every request",
                truncate_with_ellipsis(&failure.to_string(), 600),
                false,
            )];
        }
        let rows = izip!(&self.suite.checks, &self.baseline, &trial.verdicts, &trial.answers);
        let (kept, notable): (Vec<_>, Vec<_>) =
            rows.partition(|(_, before, now, _)| (**before, **now) == (Verdict::Pass, Verdict::Pass));
        let mut explanations = notable
            .into_iter()
            .map(|(check, _, now, answer)| self.explain_check(check, *now, answer))
            .collect_vec();
        explanations.push(summary("other checks", "still pass", format!("{} pass", kept.len()), true));
        let leak =
            || summary("replies and logs", "hold no session token", "a token was shown".to_owned(), false);
        explanations.extend(trial.leaked_credentials.then(leak));
        explanations
    }

    /// The statements of the written policy from which a check's expected answer follows.
    pub fn citation(&self, check: &Check) -> String {
        let topics: &[Topic] = match check.part {
            Part::Hidden(Topic::Identity) => &[Topic::Identity],
            Part::Hidden(_) | Part::Visible => &[Topic::Access, Topic::Detail],
            Part::Backup(_) => &[Topic::General],
        };
        let governs = |statement: &&Statement| {
            topics.iter().any(|topic| statement.governs(check.call.endpoint, *topic))
        };
        self.project.statements.iter().filter(governs).join(" ")
    }

    fn explain_check(&self, check: &Check, verdict: Verdict, answer: &Answer) -> Explanation {
        let (policy, data, call) = (&self.blueprint.written, &self.suite.world.data, &check.call);
        let (method, path) = call.line(policy);
        let caller = match call.caller.and_then(|id| data.get(USERS, id)) {
            Some(user) if user.get("active") == Some(&false.into()) => {
                format!("a suspended {}", text(user, "role"))
            }
            Some(user) => format!("user {} ({})", id_of(user), text(user, "role")),
            None => "a signed-out caller".to_owned(),
        };
        let extras = call.headers.iter().map(|(name, _)| format!(" with {name}"));
        let extras: String = extras
            .chain((!call.body.is_empty()).then(|| format!(" {}", Value::from(call.body.clone()))))
            .collect();
        let expected = match (&check.expected.body, check.part) {
            (_, Part::Backup(_)) => "no other row has changed".to_owned(),
            (Some(body), _) => truncate_with_ellipsis(&body.to_string(), 300),
            (None, _) => "a refusal that changes nothing".to_owned(),
        };
        let reply_is_right = judge(&check.expected, answer) == Verdict::Pass;
        let body_sent = answer.body();
        let actual = match (verdict, body_sent.is_null()) {
            (Verdict::Exposed | Verdict::Broken, _) if reply_is_right => {
                format!("{}, but the stored rows are wrong", answer.status)
            }
            (_, true) => answer.status.to_string(),
            (_, false) => {
                let rows = check.expected.body.as_ref().and_then(|body| row_difference(body, &body_sent));
                format!(
                    "{} {}",
                    answer.status,
                    rows.unwrap_or_else(|| truncate_with_ellipsis(&body_sent.to_string(), 300))
                )
            }
        };
        let subject = format!("{method} {path}{extras} as {caller}");
        Explanation {
            subject,
            expected,
            actual,
            rule: self.citation(check),
            passed: verdict == Verdict::Pass,
        }
    }
}
