//! The server's throughput, compared with the Python server's.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::stream::{FuturesUnordered, TryStreamExt};

use crate::args::LoadArgs;
use crate::client::{EpisodeClient, ServerInterface};
use crate::report::{compute_quantile, print_header};
use crate::scripts::{DEFAULT_DIFFICULTY, EpisodeScript, ScriptGenerator};
use crate::server_process::{ServerProcess, read_cpu_time};

pub const SESSION_COUNT: usize = 64;
/// A round ends after this duration, or when all its scripts have been run.
const MAX_ROUND_DURATION: Duration = Duration::from_secs(3);
const SCRIPT_COUNT: usize = 20_000;

#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub struct RoundResult {
    /// The first field, so that it is the sort key. A reset counts as a step.
    pub steps_per_second: f64,
    pub episodes_per_second: f64,
    /// CPU time per step.
    server_microseconds: f64,
    client_microseconds: f64,
}

pub async fn run_round(
    server: &ServerProcess,
    interface: ServerInterface,
    scripts: &[EpisodeScript],
) -> Result<RoundResult> {
    let mut clients = Vec::new();
    for _ in 0..SESSION_COUNT {
        clients.push(EpisodeClient::connect(server.address, interface).await?);
    }
    let pending_scripts = RefCell::new(scripts.iter());
    let (server_before, client_before) = (server.read_cpu_time()?, read_cpu_time(std::process::id())?);
    let start_time = Instant::now();
    let take_next_script =
        || if start_time.elapsed() < MAX_ROUND_DURATION { pending_scripts.borrow_mut().next() } else { None };
    let sessions = clients.iter_mut().map(async |client| {
        while let Some(script) = take_next_script() {
            client.run_episode(script, server.runs_real_episodes).await?;
        }
        anyhow::Ok(())
    });
    // Tokio would otherwise force this task to yield after every few sockets.
    tokio::task::unconstrained(sessions.collect::<FuturesUnordered<_>>().try_collect::<()>()).await?;
    let (seconds, episode_count) =
        (start_time.elapsed().as_secs_f64(), scripts.len() - pending_scripts.borrow().len());
    let step_count =
        scripts.iter().take(episode_count).map(|script| 1 + script.actions.len()).sum::<usize>() as f64;
    let to_microseconds_per_step = |cpu_time_used: Duration| cpu_time_used.as_secs_f64() * 1e6 / step_count;
    Ok(RoundResult {
        steps_per_second: step_count / seconds,
        episodes_per_second: episode_count as f64 / seconds,
        server_microseconds: to_microseconds_per_step(server.read_cpu_time()? - server_before),
        client_microseconds: to_microseconds_per_step(read_cpu_time(std::process::id())? - client_before),
    })
}

pub async fn measure_throughput(args: &LoadArgs, generator: &mut ScriptGenerator) -> Result<()> {
    print_header(&[
        "Episodes",
        "Over",
        "Episodes/s",
        "Steps/s",
        "Python steps/s",
        "Ratio",
        "CPU µs a step: ours, client, Python",
        "Peak memory",
    ]);
    let environments = generator.gym.environments().to_vec();
    // Environments that run apps are compared with a cold start instead, by `benchmarks/grading`.
    for solver_environment in [None]
        .into_iter()
        .chain(environments.iter().filter(|environment| !environment.is_blocking()).map(Some))
    {
        let name = solver_environment.map_or("triage, eight decisions".to_owned(), |environment| {
            format!("{}, solver", environment.name())
        });
        for interface in [ServerInterface::WebSocket, ServerInterface::Http] {
            if !format!("{name} {interface:?}").contains(&args.only) {
                continue;
            }
            let (server, python_server) =
                (ServerProcess::start_gym(args, &[]).await?, ServerProcess::start_python(args).await?);
            let mut rounds = [Vec::new(), Vec::new()];
            // The first round is a warm-up for both servers, and is discarded.
            for round in 0..=args.rounds {
                let divisor = if round == 0 { 8 } else { 1 };
                let scripts = match solver_environment {
                    None => generator.generate_decision_scripts(SCRIPT_COUNT / divisor),
                    Some(environment) => generator.generate_solver_scripts(
                        environment.name(),
                        DEFAULT_DIFFICULTY,
                        SCRIPT_COUNT / divisor,
                    ),
                }?;
                for (server, rounds) in [&server, &python_server].into_iter().zip(&mut rounds) {
                    let result = run_round(server, interface, &scripts).await?;
                    if round > 0 {
                        rounds.push(result);
                    }
                }
            }
            let [gym_round, python_round] = rounds.map(|mut rounds| compute_quantile(&mut rounds, 0.5));
            println!(
                "| {name} | {interface:?} | {:.0} | {:.0} | {:.0} | {:.1}x | {:.1}, {:.1}, {:.0} | {:.0} MB |",
                gym_round.episodes_per_second,
                gym_round.steps_per_second,
                python_round.steps_per_second,
                gym_round.steps_per_second / python_round.steps_per_second,
                gym_round.server_microseconds,
                gym_round.client_microseconds,
                python_round.server_microseconds,
                server.read_memory_megabytes("VmHWM")?,
            );
        }
    }
    Ok(())
}
