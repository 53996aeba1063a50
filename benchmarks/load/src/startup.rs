//! Startup time and idle memory, compared with the Python server's.

use std::time::Duration;

use anyhow::Result;

use crate::args::LoadArgs;
use crate::report::{compute_quantile, print_header};
use crate::server_process::ServerProcess;

/// Returns the startup time in milliseconds, and the idle resident and anonymous memory in megabytes.
async fn sample_idle_server(server: ServerProcess) -> Result<[f64; 3]> {
    tokio::time::sleep(Duration::from_millis(300)).await;
    Ok([
        server.time_to_healthy.as_secs_f64() * 1e3,
        server.read_memory_megabytes("VmRSS")?,
        server.read_memory_megabytes("RssAnon")?,
    ])
}

pub async fn measure_startup(args: &LoadArgs) -> Result<()> {
    let mut rounds = Vec::new();
    for _ in 0..2 * usize::from(args.rounds) + 1 {
        rounds.push([
            sample_idle_server(ServerProcess::start_gym(args, &[]).await?).await?,
            sample_idle_server(ServerProcess::start_plain_python(args).await?).await?,
            sample_idle_server(ServerProcess::start_python(args).await?).await?,
        ]);
    }
    print_header(&["Measure", "appsec-gym", "Python, as pip installs it", "Python without Gradio"]);
    let rows = ["Start until healthy, ms", "Idle resident memory, MB", "Of which not backed by files, MB"];
    for (row_index, name) in rows.into_iter().enumerate() {
        let [gym_median, with_gradio, without_gradio] = [0, 1, 2].map(|server_index| {
            let samples = rounds.iter().filter_map(|round| round.get(server_index)?.get(row_index).copied());
            compute_quantile(&mut samples.collect::<Vec<_>>(), 0.5)
        });
        let [with_gradio, without_gradio] = [with_gradio, without_gradio]
            .map(|python_median| format!("{python_median:.1} ({:.1}x)", python_median / gym_median));
        println!("| {name} | {gym_median:.1} | {with_gradio} | {without_gradio} |");
    }
    Ok(())
}
