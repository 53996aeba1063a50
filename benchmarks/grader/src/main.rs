//! Runs solver episodes, repeats their sandbox workloads from a cold start, and compares the costs.

mod cold;

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use appsec_gym_core::ResetOptions;
use appsec_gym_registry::parse_reset_options;
use appsec_gym_registry::{Gym, Settings};
use appsec_gym_sandbox::{self as sandbox, Framework, RecordedWorkload};
use clap::Parser;
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use rayon::prelude::*;
use serde_json::{Value, json};

use crate::cold::{ColdHarness, ColdStart};

#[derive(Parser)]
struct GraderArgs {
    /// A Python interpreter with the frameworks, their test clients and pytest installed
    #[arg(long)]
    python: PathBuf,
    /// Episodes per framework
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..))]
    episodes: u32,
    /// The first seed
    #[arg(long, default_value_t = 0)]
    seed: u32,
    #[arg(long, default_value_t = 1)]
    difficulty: u8,
    #[arg(long, value_parser = Framework::ALL.map(Framework::name))]
    framework: Option<String>,
    #[command(flatten)]
    settings: Settings,
}

/// The CPU milliseconds of a cold start under each harness.
#[derive(Default)]
struct ColdCost {
    test_client_ms: f64,
    test_runner_ms: f64,
}

/// Sums over episodes. Times are CPU milliseconds.
#[derive(Default)]
struct CostTotals {
    episode_count: f64,
    request_count: f64,
    sandbox_ms: f64,
    cold: ColdCost,
}

impl CostTotals {
    fn add_episode(&mut self, request_count: usize, sandbox_ms: f64, cold_costs: &[ColdCost]) {
        self.episode_count += 1.0;
        self.request_count += request_count as f64;
        self.sandbox_ms += sandbox_ms;
        for cost in cold_costs {
            self.cold.test_client_ms += cost.test_client_ms;
            self.cold.test_runner_ms += cost.test_runner_ms;
        }
    }

    fn print_row(&self, label: &str) {
        let [client, runner] = [self.cold.test_client_ms, self.cold.test_runner_ms].map(|cold_ms| {
            format!("{:.0} ({:.1}x)", cold_ms / self.episode_count, cold_ms / self.sandbox_ms)
        });
        let [mean_requests, mean_ms] =
            [self.request_count, self.sandbox_ms].map(|total| total / self.episode_count);
        println!("| {label} | {mean_requests:.0} | {mean_ms:.0} | {client} | {runner} |");
    }
}

fn read_cpu_ms(who: UsageWho) -> Result<f64> {
    let usage = getrusage(who)?;
    Ok((usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e3)
}

/// Returns the result of `action`, its CPU milliseconds in this process and in the sandbox's processes,
/// and the workloads that it sent to the sandbox.
fn measure_sandboxed<T>(action: impl FnOnce() -> Result<T>) -> Result<(T, f64, Vec<RecordedWorkload>)> {
    let read_total_ms =
        || anyhow::Ok(read_cpu_ms(UsageWho::RUSAGE_SELF)? + sandbox::get_cpu_time().as_secs_f64() * 1e3);
    let before = read_total_ms()?;
    let (result, workloads) = sandbox::record_workloads(action);
    Ok((result?, read_total_ms()? - before, workloads))
}

fn measure_cold_cost(args: &GraderArgs, workload: &RecordedWorkload) -> Result<ColdCost> {
    let time_harness = |harness| {
        let start = ColdStart::write_project(&args.python, workload, harness)?;
        let before = read_cpu_ms(UsageWho::RUSAGE_CHILDREN)?;
        start.run_requests()?;
        anyhow::Ok(read_cpu_ms(UsageWho::RUSAGE_CHILDREN)? - before)
    };
    Ok(ColdCost {
        test_client_ms: time_harness(ColdHarness::TestClient)?,
        test_runner_ms: time_harness(ColdHarness::TestRunner)?,
    })
}

/// A solver's episode, with the workloads that it sent to the sandbox.
struct SolvedEpisode {
    options: ResetOptions,
    actions: Vec<Value>,
    workloads: Vec<RecordedWorkload>,
}

/// Prints the wall-clock rate of replaying `solved` on all cores: in the sandbox, and from cold starts.
fn print_rates(args: &GraderArgs, gym: &Gym, solved: &[SolvedEpisode]) -> Result<()> {
    let compute_rate = |start_time: Instant| solved.len() as f64 / start_time.elapsed().as_secs_f64();
    let start_time = Instant::now();
    solved.par_iter().with_max_len(1).try_for_each(|SolvedEpisode { options, actions, .. }| {
        let outcome = gym.run_actions(options.clone(), actions)?.outcome();
        ensure!(outcome.is_some_and(|outcome| outcome.success), "a solver's episode failed on replay");
        Ok(())
    })?;
    let sandbox_rate = compute_rate(start_time);
    let measure_cold_rate = |harness| {
        let workloads = solved.iter().flat_map(|episode| &episode.workloads);
        let starts = workloads.map(|workload| ColdStart::write_project(&args.python, workload, harness));
        let starts = starts.collect::<Result<Vec<_>>>()?;
        let start_time = Instant::now();
        starts.par_iter().with_max_len(1).try_for_each(ColdStart::run_requests)?;
        let rate = compute_rate(start_time);
        anyhow::Ok(format!("{rate:.2} ({:.1}x)", sandbox_rate / rate))
    };
    let (client, runner) =
        (measure_cold_rate(ColdHarness::TestClient)?, measure_cold_rate(ColdHarness::TestRunner)?);
    println!("| Whole solver episodes/s, on all cores | | {sandbox_rate:.1} | {client} | {runner} |");
    Ok(())
}

fn main() -> Result<()> {
    let args = GraderArgs::parse();
    let gym = Gym::new(&args.settings)?;
    let (mut episode_totals, mut solved_episodes) = (CostTotals::default(), Vec::new());
    println!("| Mean CPU ms | Requests | appsec-gym | Cold, test client | Cold, with test runner |");
    println!("|---|---|---|---|---|");
    for framework in Framework::ALL {
        if args.framework.as_ref().is_some_and(|name| name != framework.name()) {
            continue;
        }
        // A server starts the fork server only once, so its startup is excluded.
        sandbox::prepare_runtime(framework)?;
        let mut grading_totals = CostTotals::default();
        for seed in (u64::from(args.seed)..).take(args.episodes as usize) {
            let options = parse_reset_options(&json!({
                "task": "repair", "framework": framework, "seed": seed, "difficulty": args.difficulty,
            }))?;
            // The solver's computation is not part of the environment's cost, so its actions are replayed.
            let trajectory = gym.run_agent(options.clone(), "solver")?.take_trajectory("solver");
            let actions: Vec<_> =
                trajectory.context("the solver's episode did not terminate")?.actions().cloned().collect();
            let (submit_action, earlier_actions) =
                actions.split_last().context("the solver's trajectory has no actions")?;
            let (mut episode, setup_ms, mut workloads) = measure_sandboxed(|| {
                let (mut episode, _) = gym.reset(options.clone())?;
                earlier_actions.iter().try_for_each(|action| episode.step(action).map(drop))?;
                Ok(episode)
            })?;
            let (outcome, grading_ms, grading_workloads) =
                measure_sandboxed(move || Ok(episode.step(submit_action).map(|_| episode.outcome())?))?;
            ensure!(
                outcome.is_some() && !grading_workloads.is_empty(),
                "the last action of seed {seed} did not run the grader"
            );

            let grading_index = workloads.len();
            workloads.extend(grading_workloads);
            let cold_costs = workloads
                .iter()
                .map(|workload| measure_cold_cost(&args, workload))
                .collect::<Result<Vec<_>>>()?;
            let count_requests = |start_index| {
                workloads.iter().skip(start_index).map(|workload| workload.exchanges.len()).sum()
            };
            grading_totals.add_episode(
                count_requests(grading_index),
                grading_ms,
                cold_costs.get(grading_index..).unwrap_or_default(),
            );
            episode_totals.add_episode(count_requests(0), setup_ms + grading_ms, &cold_costs);
            solved_episodes.push(SolvedEpisode { options, actions, workloads });
        }
        grading_totals.print_row(&format!("Grading, {}", framework.name()));
    }
    episode_totals.print_row("Whole solver episode");
    print_rates(&args, &gym, &solved_episodes)
}
