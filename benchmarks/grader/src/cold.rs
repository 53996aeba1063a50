//! Runs an app and its requests unconfined in a new process, as an ordinary test does.

use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use appsec_gym_sandbox::{Framework, RecordedWorkload, SEED_PATH};
use tempfile::TempDir;

#[derive(Clone, Copy)]
pub enum ColdHarness {
    TestClient,
    /// The same client, under pytest or `node --test`.
    TestRunner,
}

pub struct ColdStart {
    directory: TempDir,
    program: OsString,
    arguments: Vec<&'static str>,
}

impl ColdStart {
    /// Writes the project to a temporary directory. This is excluded from the measured cost.
    pub fn write_project(python: &Path, workload: &RecordedWorkload, harness: ColdHarness) -> Result<Self> {
        let (script, content) = match workload.app.framework {
            Framework::FastApi => ("cold.py", include_str!("../cold/cold_fastapi.py")),
            Framework::Django => ("cold.py", include_str!("../cold/cold_django.py")),
            Framework::Express => ("cold.js", include_str!("../cold/cold_express.js")),
        };
        let (program, runner_arguments): (_, &[&str]) = match workload.app.framework {
            Framework::Express => ("node".into(), &["--test"]),
            _ => (python.into(), &["-m", "pytest", "-q"]),
        };
        let arguments = match harness {
            ColdHarness::TestClient => vec![script],
            ColdHarness::TestRunner => [runner_arguments, &[script]].concat(),
        };
        let requests: Vec<_> =
            workload.exchanges.iter().map(|(request, response)| (request, response.status)).collect();
        let requests = serde_json::to_string(&requests)?;
        let directory = tempfile::tempdir()?;
        let sources = workload.app.sources.iter().map(|(path, content)| (path.as_str(), content.as_str()));
        let extra_files = [(script, content), (SEED_PATH, &workload.app.seed), ("requests.json", &requests)];
        for (path, content) in sources.chain(extra_files) {
            let path = directory.path().join(path);
            path.parent().map(fs::create_dir_all).transpose()?;
            fs::write(path, content)?;
        }
        Ok(Self { directory, program, arguments })
    }

    /// Fails unless every response has the status code that it had in the sandbox.
    pub fn run_requests(&self) -> Result<()> {
        let output =
            Command::new(&self.program).args(&self.arguments).current_dir(&self.directory).output()?;
        let output_text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        ensure!(output.status.success(), "a cold start failed with {}:\n{output_text}", output.status);
        Ok(())
    }
}
