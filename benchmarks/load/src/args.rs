//! The command-line arguments.

use std::path::PathBuf;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Benchmark {
    Interfaces,
    Throughput,
    Startup,
    Sessions,
    Latency,
    Soak,
    Wheel,
}

#[derive(clap::Parser)]
#[command(args_override_self = true)]
pub struct LoadArgs {
    #[arg(value_enum, default_values = ["interfaces", "throughput", "wheel", "startup", "sessions", "latency"])]
    pub benchmarks: Vec<Benchmark>,
    #[arg(long)]
    pub binary: PathBuf,
    /// A Python interpreter with `openenv` installed, without Gradio
    #[arg(long)]
    pub python: PathBuf,
    /// A Python interpreter with `openenv` and all its dependencies installed
    #[arg(long)]
    pub plain_python: PathBuf,
    #[arg(long)]
    pub null_server: PathBuf,
    /// A Python interpreter with the wheel installed
    #[arg(long)]
    pub wheel_python: PathBuf,
    /// The first of the consecutive seeds
    #[arg(long, default_value_t = 1_000_000)]
    pub first_seed: u64,
    /// Each rate is the median of this many rounds
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    pub rounds: u8,
    /// Only the interface and throughput rows whose name contains this text
    #[arg(long, default_value = "")]
    pub only: String,
    #[arg(long, default_value_t = 10_000)]
    pub sessions: u32,
    #[arg(long, default_value_t = 1200)]
    pub soak_seconds: u64,
}
