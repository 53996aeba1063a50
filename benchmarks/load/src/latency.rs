//! Step latency under the load of a training run.

use std::cell::Cell;
use std::time::Duration;

use anyhow::{Result, ensure};
use futures_util::stream::{FuturesUnordered, TryStreamExt};
use tokio::time::{Instant, MissedTickBehavior, interval_at, sleep};

use crate::args::LoadArgs;
use crate::client::{EpisodeClient, ServerInterface, WebSocketClient};
use crate::report::{compute_quantile, format_milliseconds, print_header};
use crate::scripts::{EpisodeScript, ScriptGenerator};
use crate::server_process::ServerProcess;
use crate::throughput::SESSION_COUNT;

/// Partitions `scripts` among `session_count` sockets, each of which sends one step per `period`.
/// The sockets' start times are staggered across `period`. Returns every step's latency, or the first error.
async fn run_paced_sessions(
    server: &ServerProcess,
    session_count: u32,
    scripts: &[EpisodeScript],
    period: Duration,
) -> Result<Vec<Duration>> {
    let mut sockets = Vec::new();
    for _ in 0..session_count {
        sockets.push(WebSocketClient::connect(server.address).await?);
    }
    let start_time = Instant::now();
    let partitions = scripts.chunks(scripts.len() / sockets.len().max(1));
    let session_futures =
        sockets.iter_mut().zip(partitions).zip(0..).map(async |((socket, scripts), index)| {
            let mut ticker = interval_at(start_time + period * index / session_count, period);
            ticker.set_missed_tick_behavior(MissedTickBehavior::Delay);
            let mut latencies = Vec::new();
            for script in scripts {
                for step_index in 0..=script.actions.len() {
                    ticker.tick().await;
                    let send_time = Instant::now();
                    socket.run_step(script, step_index, true).await?;
                    latencies.push(send_time.elapsed());
                }
            }
            anyhow::Ok(latencies)
        });
    session_futures.collect::<FuturesUnordered<_>>().try_concat().await
}

pub async fn measure_sessions(args: &LoadArgs, generator: &mut ScriptGenerator) -> Result<()> {
    let scripts = generator.generate_decision_scripts(2 * args.sessions as usize)?;
    let server = ServerProcess::start_gym(args, &[]).await?;
    let start_time = Instant::now();
    let mut latencies = run_paced_sessions(&server, args.sessions, &scripts, Duration::from_secs(1)).await?;
    print_header(&["Sessions", "Steps, none failed", "Took", "Median", "p99", "Peak memory", "Server CPU"]);
    println!(
        "| {} | {} | {:.1} s | {} | {} | {:.0} MB | {:.1} s |",
        args.sessions,
        latencies.len(),
        start_time.elapsed().as_secs_f64(),
        format_milliseconds(compute_quantile(&mut latencies, 0.5)),
        format_milliseconds(compute_quantile(&mut latencies, 0.99)),
        server.read_memory_megabytes("VmHWM")?,
        server.read_cpu_time()?.as_secs_f64(),
    );
    Ok(())
}

pub async fn measure_latency(args: &LoadArgs, generator: &mut ScriptGenerator) -> Result<()> {
    let blocking_scripts = generator.generate_mixed_scripts(2 * SESSION_COUNT, true)?;
    ensure!(
        !blocking_scripts.is_empty(),
        "no blocking environment is registered, so there is no background load"
    );
    print_header(&["Server", "Repair episodes/s", "Triage median: alone, beside", "p99: alone, beside"]);
    for flags in [&[][..], &["--reserved-cores", "1"]] {
        measure_latency_under_load(args, generator, &blocking_scripts, flags).await?;
    }
    Ok(())
}

async fn measure_latency_under_load(
    args: &LoadArgs,
    generator: &mut ScriptGenerator,
    blocking_scripts: &[EpisodeScript],
    flags: &[&str],
) -> Result<()> {
    let (unloaded_scripts, loaded_scripts) = (
        generator.generate_decision_scripts(50 * SESSION_COUNT)?,
        generator.generate_decision_scripts(50 * SESSION_COUNT)?,
    );
    let server = ServerProcess::start_gym(args, flags).await?;
    let run_probe =
        |scripts| run_paced_sessions(&server, SESSION_COUNT as u32, scripts, Duration::from_millis(20));
    let mut unloaded = run_probe(&unloaded_scripts).await?;

    let graded_count = Cell::new(0);
    let background_sessions = (0..SESSION_COUNT).map(async |index| {
        let mut client = EpisodeClient::connect(server.address, ServerInterface::WebSocket).await?;
        for script in blocking_scripts.iter().skip(index).step_by(SESSION_COUNT).cycle() {
            client.run_episode(script, true).await?;
            graded_count.set(graded_count.get() + 1);
        }
        anyhow::Ok(())
    });
    let loaded_probe = async {
        sleep(Duration::from_secs(3)).await;
        let (before, start_time) = (graded_count.get(), Instant::now());
        anyhow::Ok((
            run_probe(&loaded_scripts).await?,
            f64::from(graded_count.get() - before) / start_time.elapsed().as_secs_f64(),
        ))
    };
    let (mut loaded, rate) = tokio::select! {
        measurement = loaded_probe => measurement?,
        result = background_sessions.collect::<FuturesUnordered<_>>().try_collect::<()>() => return result,
    };
    let [median, p99] = [0.5, 0.99].map(|fraction| {
        let (baseline, under_load) =
            (compute_quantile(&mut unloaded, fraction), compute_quantile(&mut loaded, fraction));
        format!(
            "{}, {} ({:.1}x)",
            format_milliseconds(baseline),
            format_milliseconds(under_load),
            under_load.div_duration_f64(baseline)
        )
    });
    println!("| `{}` | {rate:.0} | {median} | {p99} |", [&["serve"], flags].concat().join(" "));
    Ok(())
}
