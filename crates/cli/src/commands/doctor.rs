use std::collections::{BTreeMap, BTreeSet};

use appsec_gym_sandbox::{self as sandbox, CacheDamage, Framework, SandboxError};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde::Serialize;

use crate::output::{OutputFlags, render_table};
use crate::status::CommandStatus;

#[derive(clap::Args)]
pub struct RuntimeArgs {
    /// Only this framework [default: all]
    #[arg(long, value_parser = build_framework_parser())]
    framework: Vec<Framework>,
    #[command(flatten)]
    output: OutputFlags,
}

fn build_framework_parser() -> impl TypedValueParser<Value = Framework> {
    PossibleValuesParser::new(Framework::ALL.map(Framework::name))
        .try_map(|name| serde_json::from_value::<Framework>(name.into()))
}

/// The reason that a framework's runtime cannot run apps.
#[derive(Debug, thiserror::Error)]
pub enum RuntimeProbeError {
    #[error("not installed yet; run `appsec-gym setup`, or let its first use install it")]
    NotInstalled,
    #[error("the cache is damaged: {0}; run `appsec-gym setup`, or let its next use reinstall it")]
    Damaged(CacheDamage),
    #[error(transparent)]
    Sandbox(#[from] SandboxError),
}

type ProbeResult = Result<sandbox::RuntimeStatus, RuntimeProbeError>;

#[derive(Serialize)]
struct RuntimeReport {
    framework: Framework,
    ready: bool,
    packages: BTreeMap<&'static str, &'static str>,
    allowed_imports: Vec<&'static str>,
    #[serde(flatten)]
    runtime: Option<sandbox::RuntimeStatus>,
    problem: Option<String>,
}

impl RuntimeReport {
    fn new(framework: Framework, result: ProbeResult) -> Self {
        Self {
            framework,
            ready: result.is_ok(),
            packages: sandbox::list_pinned_packages(framework).into_iter().collect(),
            allowed_imports: sandbox::list_allowed_imports(framework),
            problem: result.as_ref().err().map(ToString::to_string),
            runtime: result.ok(),
        }
    }

    fn render_row(&self) -> [String; 4] {
        let name = self.framework.name();
        let version = self.packages.get(name).copied().unwrap_or_default();
        let [state, interpreter, confinement] = match &self.runtime {
            Some(runtime) => ["ready".into(), runtime.interpreter.clone(), runtime.confinement.to_string()],
            None => ["not ready", "-", "-"].map(String::from),
        };
        [format!("{name} {version}"), state, interpreter, confinement]
    }

    fn render_note(&self) -> Option<String> {
        match &self.problem {
            Some(problem) => Some(format!("\n{}: {problem}", self.framework.name())),
            None => Some(format!("\nCache directory: {}", self.runtime.as_ref()?.cache_directory.display())),
        }
    }
}

pub fn diagnose_runtimes(args: RuntimeArgs) -> anyhow::Result<CommandStatus> {
    report_runtimes(&args, |framework| match sandbox::is_installed(framework) {
        Ok(false) => Err(RuntimeProbeError::NotInstalled),
        Ok(true) if let Some(damage) = sandbox::find_cache_damage(framework)? => {
            Err(RuntimeProbeError::Damaged(damage))
        }
        _ => Ok(sandbox::prepare_runtime(framework)?),
    })
}

/// Prints the result of `probe_runtime` for each selected framework. Returns `Failed` unless all are ready.
pub fn report_runtimes(
    args: &RuntimeArgs,
    probe_runtime: impl Fn(Framework) -> ProbeResult,
) -> anyhow::Result<CommandStatus> {
    let reports: Vec<_> = Framework::ALL
        .into_iter()
        .filter(|framework| args.framework.is_empty() || args.framework.contains(framework))
        .map(|framework| RuntimeReport::new(framework, probe_runtime(framework)))
        .collect();
    args.output.print_result(&reports, |reports| render_runtime_reports(reports))?;
    Ok(CommandStatus::from_passed(reports.iter().all(|report| report.ready)))
}

fn render_runtime_reports(reports: &[RuntimeReport]) -> String {
    let notes: BTreeSet<_> = reports.iter().filter_map(RuntimeReport::render_note).collect();
    let header = ["Framework", "State", "Interpreter", "Confinement"];
    let table = render_table(header, reports.iter().map(RuntimeReport::render_row));
    format!("{table}\n{}", String::from_iter(notes))
}
