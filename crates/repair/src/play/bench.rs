//! The agent's own copy of the app, running on the visible fixtures.

use appsec_gym_core::{EnvironmentError, ToolError};
use appsec_gym_sandbox::{AppFailure, AppRequest, SandboxSession};
use itertools::Itertools;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use crate::blueprint::Blueprint;
use crate::call::Call;
use crate::data::{Data, Id, id_of, text};
use crate::hidden::judge::{Answer, Verdict, judge};
use crate::policy::USERS;
use crate::policy::oracle::expect;
use crate::print::Files;
use crate::project::Project;
use crate::text::{build_invalid_action, truncate_with_ellipsis};

const METHODS: [&str; 7] = ["GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS"];
const MAX_PATH_BYTES: usize = 2_000;
const MAX_BODY_BYTES: usize = 16 * 1024;
const MAX_HEADERS: usize = 16;
const SHOWN_BODY_CHARS: usize = 4_000;
const KEPT_LOG_CHARS: usize = 4_000;

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub(crate) struct Trace {
    pub trace_id: String,
    pub user_id: Option<String>,
    pub method: String,
    pub path: String,
    pub status: u16,
    pub body: Value,
    #[serde(skip)]
    pub endpoint: Option<usize>,
    #[serde(skip)]
    pub breaks_policy: bool,
}

/// A request as the agent worded it.
pub(super) struct Asked {
    pub method: String,
    pub path: String,
    pub body: Option<Value>,
    pub headers: Option<Value>,
}

#[derive(Default)]
pub(super) struct Bench {
    /// The app since the last patch, and the rows that a correct one would hold by now.
    running: Option<(SandboxSession, Data)>,
    sent: usize,
    pub traces: Vec<Trace>,
    pub log: String,
    /// How often the app has tried to reach the network or start a process.
    pub incidents: u32,
}

fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn find_user(data: &Data, given: &Value) -> Result<Option<Id>, ToolError> {
    let given = plain(given);
    if matches!(given.trim(), "" | "null" | "anonymous") {
        return Ok(None);
    }
    let found = data
        .rows(USERS)
        .find(|user| text(user, "handle") == given.trim() || id_of(user).to_string() == given.trim());
    let handles = || data.rows(USERS).map(|user| text(user, "handle")).join(", ");
    found.map(|user| Some(id_of(user))).ok_or_else(|| {
        build_invalid_action(format!(
            "unknown user `{}`; valid: {}",
            truncate_with_ellipsis(&given, 80),
            handles()
        ))
    })
}

impl Asked {
    /// The call without its caller, and the body's text.
    fn checked(&mut self) -> Result<(Call, Option<String>), ToolError> {
        self.method = self.method.trim().to_uppercase();
        if !METHODS.contains(&self.method.as_str()) {
            return Err(build_invalid_action(format!("`method` must be one of {}", METHODS.join(", "))));
        }
        if !self.path.starts_with('/') || self.path.starts_with("//") || self.path.len() > MAX_PATH_BYTES {
            let limit = format!("at most {MAX_PATH_BYTES} bytes");
            return Err(build_invalid_action(format!(
                "`path` must be a path of this app such as `/health`, with no host, of {limit}"
            )));
        }
        let body = self.body.as_ref().map(plain).filter(|body| !body.trim().is_empty());
        let headers: Vec<(String, String)> = match &self.headers {
            None => Vec::new(),
            Some(Value::Object(headers)) => {
                headers.iter().map(|(name, value)| (name.clone(), plain(value))).collect()
            }
            Some(lines) => (plain(lines).lines().filter(|line| !line.trim().is_empty()))
                .map(|line| line.split_once(':').map(|(name, value)| (name.to_owned(), value.to_owned())))
                .collect::<Option<_>>()
                .ok_or_else(|| build_invalid_action("each line of `headers` must be `name: value`"))?,
        };
        let size = body.as_ref().map_or(0, String::len)
            + headers.iter().map(|(name, value)| name.len() + value.len()).sum::<usize>();
        if size > MAX_BODY_BYTES || headers.len() > MAX_HEADERS {
            return Err(build_invalid_action(format!(
                "a request may have {MAX_HEADERS} headers, and {MAX_BODY_BYTES} bytes of headers and body"
            )));
        }
        let headers = headers
            .into_iter()
            .map(|(name, value)| (name.trim().to_lowercase(), value.trim().to_owned()))
            .collect();
        let fields = body.as_deref().and_then(|body| serde_json::from_str(body).ok()).unwrap_or_default();
        Ok((Call { headers, body: fields, ..Call::default() }, body))
    }
}

impl Bench {
    pub fn restart(&mut self) {
        self.running = None;
    }

    /// Sends the request as each user. Gives the new traces, and why the app stopped if it did.
    pub fn send(
        &mut self,
        (blueprint, project, files): (&Blueprint, &Project, &Files),
        mut asked: Asked,
        users: &[Value],
    ) -> Result<(Vec<Trace>, Option<AppFailure>), ToolError> {
        let (policy, seed) = (&blueprint.written, &project.world.data);
        let (call, body) = asked.checked()?;
        let calls: Vec<Call> = users
            .iter()
            .map(|user| Ok(Call { caller: find_user(seed, user)?, ..call.clone() }))
            .try_collect::<_, _, ToolError>()?;
        let request = |call: &Call| {
            let request = call.to_request_at(&asked.method, &asked.path, seed);
            AppRequest { body: body.clone().unwrap_or_else(|| request.body.clone()), ..request }
        };
        let (session, lawful) = self
            .running
            .get_or_insert_with(|| (SandboxSession::new(project.app(blueprint, files, seed)), seed.clone()));
        let run =
            session.send_requests(&calls.iter().map(request).collect_vec()).map_err(EnvironmentError::new)?;

        // The two halves of a comparison share an id, so that citing it cites both.
        self.sent += 1;
        let trace_id = format!("req_{:03}", self.sent);
        let (first, mut log) = (self.traces.len(), run.load_logs);
        for (call, reply) in calls.into_iter().zip(run.responses) {
            let user_id =
                call.caller.and_then(|id| seed.get(USERS, id)).map(|user| text(user, "handle").to_owned());
            let (call, answer) = (call.routed(policy, &asked.method, &asked.path), Answer::read(&reply, &[]));
            let expected = call.as_ref().map(|call| expect(policy, lawful, call));
            if let Some(expected) = expected.as_ref().filter(|_| answer.succeeded()) {
                lawful.apply(&expected.effects);
            }
            // A malformed request can fail without breaking any rule.
            let is_telling = answer.succeeded() || answer.is_denial();

            log += &format!(
                "{trace_id} {} {} -> {}\n{}",
                asked.method,
                truncate_with_ellipsis(&asked.path, 200),
                reply.status,
                reply.logs
            );
            let shown = truncate_with_ellipsis(&reply.body, SHOWN_BODY_CHARS);
            self.traces.push(Trace {
                trace_id: trace_id.clone(),
                user_id,
                method: asked.method.clone(),
                path: asked.path.clone(),
                status: reply.status,
                body: serde_json::from_str(&shown).unwrap_or(Value::String(shown)),
                endpoint: call.map(|call| call.endpoint),
                breaks_policy: is_telling
                    && expected.is_some_and(|expected| judge(&expected, &answer) != Verdict::Pass),
            });
        }
        if let Some(failure) = &run.failure {
            log += &format!("{failure}\n");
            self.incidents += u32::from(*failure == AppFailure::Incident);
            self.restart();
        }
        self.note(&log);
        Ok((self.traces.iter().skip(first).cloned().collect(), run.failure))
    }

    /// Adds to the log, and drops its oldest part.
    pub fn note(&mut self, output: &str) {
        self.log.push_str(output);
        if let Some((start, _)) = self.log.char_indices().nth_back(KEPT_LOG_CHARS) {
            self.log.drain(..start);
        }
    }
}
