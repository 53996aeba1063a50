//! The wheel's step rates, compared with the Python server's and those of the same episodes in Rust.

use anyhow::Result;

use crate::args::LoadArgs;
use crate::client::ServerInterface;
use crate::in_process::{time_in_python, time_in_rust};
use crate::report::{compute_quantile, print_header};
use crate::scripts::ScriptGenerator;
use crate::server_process::ServerProcess;
use crate::throughput::run_round;

const SCRIPT_COUNT: usize = 16_384;
const NULL_SERVER_LABEL: &str = "Do-nothing Python server, 64 WebSocket sessions";
const ALL_CORES_LABEL: &str = "Rust, all cores";

pub async fn measure_wheel(args: &LoadArgs, generator: &mut ScriptGenerator) -> Result<()> {
    let null_server = ServerProcess::start_python(args).await?;
    let mut rounds = Vec::new();
    for _ in 0..=args.rounds {
        let scripts = generator.generate_decision_scripts(SCRIPT_COUNT)?;
        let null_server_round = run_round(&null_server, ServerInterface::WebSocket, &scripts).await?;
        let step_count = scripts.iter().map(|script| 1 + script.actions.len()).sum::<usize>() as f64;
        let python_seconds = time_in_python(args, &scripts)?;
        rounds.push([
            (NULL_SERVER_LABEL, null_server_round.steps_per_second),
            ("Rust, one core", step_count / time_in_rust(&generator.gym, &scripts, 1)?),
            (ALL_CORES_LABEL, step_count / time_in_rust(&generator.gym, &scripts, 0)?),
            ("Python, single steps, reading `text`", step_count / python_seconds.single),
            ("Python, single steps, reading `observation`", step_count / python_seconds.single_with_dicts),
            ("Python, batches of 256, reading `text`", step_count / python_seconds.batched),
        ]);
    }
    // The first round is a warm-up, and is discarded.
    let warm_up = rounds.remove(0);
    let compute_median = |name: &str| {
        let rates = rounds.iter().flatten().filter(|(label, _)| *label == name).map(|(_, rate)| *rate);
        compute_quantile(&mut rates.collect::<Vec<_>>(), 0.5)
    };
    print_header(&[
        "Triage, eight decisions",
        "Steps/s",
        "Times the Python server",
        "Share of Rust on all cores",
    ]);
    for (name, _) in warm_up {
        let rate = compute_median(name);
        let (speedup, percentage) =
            (rate / compute_median(NULL_SERVER_LABEL), 100.0 * rate / compute_median(ALL_CORES_LABEL));
        println!("| {name} | {rate:.0} | {speedup:.1}x | {percentage:.0}% |");
    }
    Ok(())
}
