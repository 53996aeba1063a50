use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use appsec_gym_registry::evaluation::{AgentConfig, CommandAgent, EvaluationPlan, RunOptions, read_dataset};
use appsec_gym_registry::model_client::ModelSettings;
use appsec_gym_registry::report::RunReport;
use appsec_gym_registry::run_store::StopReason;
use appsec_gym_registry::{Gym, ScenarioSource, Settings};
use clap::builder::NonEmptyStringValueParser;
use signal_hook::consts::{SIGINT, SIGTERM};

use crate::output::{OutputFlags, create_progress_bar, escape_control_characters};
use crate::report_text::render_report;
use crate::reset_flags::SweepFlags;
use crate::score_gate::ScoreGate;
use crate::status::CommandStatus;

#[derive(clap::Args)]
pub struct EvalArgs {
    /// Tasks to run, separated by commas [default: triage, or repair with --agent-cmd]
    #[arg(long, value_delimiter = ',')]
    task: Vec<String>,
    /// solver, llm, or another agent that `list` shows
    #[arg(long, default_value = "solver")]
    agent: String,
    /// A coding agent to run by `sh -c` in each exported task's directory
    #[arg(long, value_name = "COMMAND", conflicts_with = "agent")]
    agent_cmd: Option<String>,
    /// The timeout of --agent-cmd for each task
    #[arg(long, value_name = "SECONDS", default_value_t = 1800)]
    agent_timeout: u64,
    /// Let --agent-cmd read the secret, the runs and this process, and so obtain its solutions
    #[arg(long, requires = "agent_cmd")]
    unconfined: bool,
    /// What the scenarios derive from [default: secret with --agent-cmd, else public]
    #[arg(long, value_name = "SOURCE")]
    scenarios: Option<ScenarioSource>,
    /// The agent's name in the run and its reports [default: the built-in agent's, llm:MODEL, or command]
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    agent_name: Option<String>,
    /// Seeds for each task and difficulty
    #[arg(long, default_value_t = 100)]
    episodes: u64,
    /// JSON Lines of reset options, one episode each, in place of --episodes; the other flags give defaults
    #[arg(long, value_name = "FILE", conflicts_with = "episodes")]
    dataset: Option<PathBuf>,
    /// Attempts at each seed, for pass@k
    #[arg(long, default_value_t = 1)]
    attempts: u32,
    /// The first seed
    #[arg(long, value_name = "FIRST", default_value_t = 0)]
    seed: u64,
    #[command(flatten)]
    sweep: SweepFlags,
    /// The directory for trajectories and the report; a run found there is resumed
    /// [default: a new one under runs/ for a model or command, none for a built-in agent]
    #[arg(long = "out", value_name = "DIR")]
    output_directory: Option<PathBuf>,
    /// Concurrent episodes [default: 8 for a model, else one for each core]
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..=1024))]
    concurrency: Option<u16>,
    /// Do not run the solver and the blind agents as baselines for a model or command
    #[arg(long)]
    no_baselines: bool,
    #[command(flatten)]
    gate: ScoreGate,
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    settings: Settings,
    #[command(flatten)]
    model_settings: ModelSettings,
}

pub fn run_evaluation(args: EvalArgs) -> anyhow::Result<CommandStatus> {
    let default_source =
        if args.agent_cmd.is_some() { ScenarioSource::Secret } else { ScenarioSource::Public };
    let gym =
        Gym::new(&Settings { scenarios: args.scenarios.unwrap_or(default_source), ..args.settings.clone() })?;
    let agent = match &args.agent_cmd {
        Some(command) => AgentConfig::Command(CommandAgent {
            command: command.clone(),
            timeout: Duration::from_secs(args.agent_timeout),
            is_unconfined: args.unconfined,
        }),
        None if args.agent == "llm" => AgentConfig::Model(args.model_settings.clone()),
        None => AgentConfig::BuiltIn(args.agent.clone()),
    };
    if !matches!(agent, AgentConfig::Model(_)) && args.model_settings != ModelSettings::default() {
        anyhow::bail!("--model, --base-url and the other model flags need --agent llm");
    }
    let tasks = match (args.task.as_slice(), &agent) {
        ([], AgentConfig::Command(_)) => gym.list_exportable_tasks().map(str::to_owned).collect(),
        ([], _) => {
            let (_, default_task) = gym.find_task(None)?;
            vec![default_task.task_id.to_owned()]
        }
        (tasks, _) => tasks.to_vec(),
    };
    let (options, difficulties) =
        (args.sweep.to_reset_options(Some(args.seed)), args.sweep.difficulty.clone());
    let plan = EvaluationPlan {
        tasks,
        difficulties,
        options,
        episodes: args.episodes,
        attempts: args.attempts,
        dataset: args.dataset.as_deref().map(read_dataset).transpose()?,
        agent_name: args.agent_name.clone(),
        shard_seeds: None,
    };
    // A built-in agent's run is cheap to reproduce. Any other costs time or money, so it is always stored.
    let is_built_in = matches!(agent, AgentConfig::BuiltIn(_));
    let output_directory =
        args.output_directory.clone().or_else(|| (!is_built_in).then(generate_run_directory));

    let (interrupt, progress) = (register_interrupt_flag()?, create_progress_bar(plan.episode_count()));
    let run_options = RunOptions {
        output_directory: output_directory.as_deref(),
        concurrency: args.concurrency.map(usize::from),
        interrupt: Some(&interrupt),
        observer: Some(&|_, _| progress.inc(1)),
    };
    let evaluation = gym.evaluate_agent(&plan, &agent, run_options);
    progress.finish_and_clear();
    let evaluation = evaluation?;

    let mut report = RunReport::from_evaluation(&evaluation);
    if !is_built_in && !args.no_baselines && !interrupt.load(Ordering::Relaxed) {
        report.baselines = gym.compute_baselines(&evaluation.records)?;
    }
    if let Some(directory) = &output_directory {
        report.write_json(directory)?;
        let resume_hint = if report.is_complete() { "" } else { "; run again with that --out to resume it" };
        tracing::info!("The run is in {}{resume_hint}.", directory.display());
    }
    args.output.print_result(&report, render_report)?;
    if let Some(reason @ (StopReason::Interrupted | StopReason::Failing(_))) = &report.stop_reason {
        anyhow::bail!("the run stopped early: {}", escape_control_characters(&reason.to_string()));
    }
    args.gate.check_report(&report)
}

fn generate_run_directory() -> PathBuf {
    let seconds = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    PathBuf::from(format!("runs/{seconds}-{}", std::process::id()))
}

/// Returns a flag that the first SIGINT or SIGTERM sets, so that the run stores its finished episodes.
/// A second signal terminates the process immediately.
fn register_interrupt_flag() -> std::io::Result<Arc<AtomicBool>> {
    let flag = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register_conditional_default(signal, Arc::clone(&flag))?;
        signal_hook::flag::register(signal, Arc::clone(&flag))?;
    }
    Ok(flag)
}
