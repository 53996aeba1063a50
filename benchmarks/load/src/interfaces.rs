//! The episode rate of every environment and difficulty through every interface.

use anyhow::Result;
use appsec_gym_core::MAX_DIFFICULTY;

use crate::args::LoadArgs;
use crate::client::ServerInterface;
use crate::in_process::{time_eval_command, time_in_python, time_in_rust};
use crate::report::print_header;
use crate::scripts::ScriptGenerator;
use crate::server_process::ServerProcess;
use crate::throughput::run_round;

const SCRIPT_COUNT: usize = 8192;
const BLOCKING_SCRIPT_COUNT: usize = 64;

pub async fn measure_interfaces(args: &LoadArgs, generator: &mut ScriptGenerator) -> Result<()> {
    print_header(&[
        "Solver episodes/s",
        "Steps each",
        "Rust",
        "Python",
        "Python batch",
        "WebSocket",
        "HTTP",
        "MCP",
        "`eval`",
    ]);
    let server = ServerProcess::start_gym(args, &[]).await?;
    for environment in generator.gym.environments().to_vec() {
        for difficulty in 0..=MAX_DIFFICULTY {
            let name = format!("{} {difficulty}", environment.name());
            if !name.contains(&args.only) {
                continue;
            }
            let script_count = if environment.is_blocking() { BLOCKING_SCRIPT_COUNT } else { SCRIPT_COUNT };
            let warm_up =
                generator.generate_solver_scripts(environment.name(), difficulty, script_count / 8)?;
            run_round(&server, ServerInterface::WebSocket, &warm_up).await?;

            let scripts = generator.generate_solver_scripts(environment.name(), difficulty, script_count)?;
            let compute_rate = |seconds: f64| script_count as f64 / seconds;
            let python_seconds = time_in_python(args, &scripts)?;
            let mut rates = vec![
                compute_rate(time_in_rust(&generator.gym, &scripts, 0)?),
                compute_rate(python_seconds.single),
                compute_rate(python_seconds.batched),
            ];
            for interface in [ServerInterface::WebSocket, ServerInterface::Http, ServerInterface::Mcp] {
                let uncached_scripts =
                    generator.generate_solver_scripts(environment.name(), difficulty, script_count)?;
                rates.push(run_round(&server, interface, &uncached_scripts).await?.episodes_per_second);
            }
            rates.push(compute_rate(time_eval_command(args, &scripts)?));
            let mean_steps = scripts.iter().map(|script| script.actions.len()).sum::<usize>() / script_count;
            let cells: Vec<_> = rates.iter().map(|rate| format!("{rate:.0}")).collect();
            println!("| {name} | {mean_steps} | {} |", cells.join(" | "));
        }
    }
    Ok(())
}
