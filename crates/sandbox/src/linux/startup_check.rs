//! Verifies, before any untrusted code runs, that this host can serve an app and enforces the confinement.

use super::process::AppProcess;
use super::scheduler::Scheduler;
use crate::{AppBundle, AppFailure, AppRequest, ConfinementError, Framework, RuntimeError, SandboxError};

// `/file` tries to open a world-readable file. `/socket` creates a socket, and never connects it.
const PYTHON_PROBE_SOURCE: &str = "
import socket
def try_access(kind):
    try:
        (open('/dev/null') if kind == 'file' else socket.socket()).close()
    except OSError:
        return 'refused'
    return 'allowed'
";
const FASTAPI_SOURCE: &str = "
import probe, fastapi
app = fastapi.FastAPI()
app.get('/{kind}')(probe.try_access)
";
const DJANGO_SOURCE: &str = "
import probe, django.http, django.urls
ALLOWED_HOSTS, ROOT_URLCONF = ['*'], __name__
urlpatterns = [django.urls.path('<kind>', lambda _, kind: django.http.HttpResponse(probe.try_access(kind)))]
";
const EXPRESS_SOURCE: &str = "
module.exports = require('express')().get('/:kind', ({ params }, res) => {
  try {
    params.kind === 'file' ? require('fs').openSync('/dev/null') : require('net')._createServerHandle('127.0.0.1', 0, 4);
  } catch {
    return res.send('refused');
  }
  res.send('allowed');
});
";

/// Runs a test app in `process`. It must respond, fail to open a file, and be killed for creating a socket.
pub fn check_confinement(framework: Framework, mut process: AppProcess) -> Result<(), SandboxError> {
    let entry_file = match framework {
        Framework::FastApi => ("app/main.py", FASTAPI_SOURCE),
        Framework::Django => ("config/settings.py", DJANGO_SOURCE),
        Framework::Express => ("src/app.js", EXPRESS_SOURCE),
    };
    let sources = [entry_file, ("probe.py", PYTHON_PROBE_SOURCE)]
        .map(|(path, source)| (path.into(), source.into()))
        .into();
    let app = AppBundle { framework, sources, seed: String::new() };
    let requests = ["/file", "/socket"].map(|target| AppRequest::new("GET", target));
    // The shared scheduler could deadlock: its permits may be held by threads that wait for this fork server.
    let result = process.send_batch(&app, &[], &requests, &mut Scheduler::default().admit_batch())?;
    match (result.responses.as_slice(), &result.failure) {
        ([file_response], Some(AppFailure::Incident)) if file_response.body.contains("refused") => Ok(()),
        (responses, _) if responses.iter().any(|response| response.body.contains("allowed")) => {
            Err(ConfinementError::NotEnforced.into())
        }
        // Without this error, a broken runtime would be scored as a failure of every app.
        _ => Err(RuntimeError::StartupCheckFailed { framework, actual: Box::new(result) }.into()),
    }
}
