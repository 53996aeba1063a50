//! The speed benchmarks. They start every server that they measure, on loopback. `benchmarks/speed` runs them.

mod args;
mod client;
mod in_process;
mod interfaces;
mod latency;
mod report;
mod scripts;
mod server_process;
mod soak;
mod startup;
mod throughput;
mod wheel;

use anyhow::Result;
use appsec_gym_registry::{Gym, Settings};
use clap::Parser;

use crate::args::{Benchmark, LoadArgs};
use crate::scripts::ScriptGenerator;

/// The allocator of the command and the wheel, so that the in-process Rust rate is not understated.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The client is single-threaded, to leave as much CPU time as possible to the server.
#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let args = LoadArgs::parse();
    rlimit::increase_nofile_limit(u64::from(args.sessions) + 1024)?;
    let mut generator = ScriptGenerator::new(Gym::new(&Settings::default())?, args.first_seed);
    for benchmark in &args.benchmarks {
        match benchmark {
            Benchmark::Interfaces => interfaces::measure_interfaces(&args, &mut generator).await?,
            Benchmark::Throughput => throughput::measure_throughput(&args, &mut generator).await?,
            Benchmark::Startup => startup::measure_startup(&args).await?,
            Benchmark::Sessions => latency::measure_sessions(&args, &mut generator).await?,
            Benchmark::Latency => latency::measure_latency(&args, &mut generator).await?,
            Benchmark::Wheel => wheel::measure_wheel(&args, &mut generator).await?,
            Benchmark::Soak => soak::run_soak_test(&args, &mut generator).await?,
        }
        println!();
    }
    Ok(())
}
