use std::process::ExitCode;

/// Episodes allocate many small values, which this allocator handles faster than the system allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    appsec_gym_cli::run(std::env::args_os()).into()
}
