//! The servers under test, and their resource usage from `/proc`.

use std::fs;
use std::net::{SocketAddr, TcpListener};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use crate::args::LoadArgs;
use crate::client::HttpClient;

const STARTUP_TIMEOUT: Duration = Duration::from_secs(120);

pub struct ServerProcess {
    child: Child,
    pub address: SocketAddr,
    pub time_to_healthy: Duration,
    /// Whether the server runs real episodes, whose final observations can be verified.
    pub runs_real_episodes: bool,
}

impl ServerProcess {
    pub async fn start_gym(args: &LoadArgs, flags: &[&str]) -> Result<Self> {
        Self::spawn_and_wait(
            Command::new(&args.binary).args(["serve", "--host", "127.0.0.1"]).args(flags),
            true,
        )
        .await
    }

    pub async fn start_python(args: &LoadArgs) -> Result<Self> {
        Self::spawn_and_wait(Command::new(&args.python).arg(&args.null_server), false).await
    }

    pub async fn start_plain_python(args: &LoadArgs) -> Result<Self> {
        Self::spawn_and_wait(Command::new(&args.plain_python).arg(&args.null_server), false).await
    }

    /// Spawns `command` on a free port, and polls `/health` until it responds.
    async fn spawn_and_wait(command: &mut Command, runs_real_episodes: bool) -> Result<Self> {
        let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
        let start_time = Instant::now();
        let child = command.args(["--port", &address.port().to_string()]).stdout(Stdio::null()).spawn()?;
        let mut server = Self { child, address, time_to_healthy: Duration::ZERO, runs_real_episodes };
        while async { HttpClient::connect(address).await?.send_request("GET", "/health", "").await.map(drop) }
            .await
            .is_err()
        {
            ensure!(server.child.try_wait()?.is_none(), "the server exited before `/health` responded");
            ensure!(
                start_time.elapsed() < STARTUP_TIMEOUT,
                "`/health` did not respond within {STARTUP_TIMEOUT:?}"
            );
            // Tokio's timers are too coarse for a startup time of a few milliseconds.
            std::thread::sleep(start_time.elapsed() / 50);
        }
        server.time_to_healthy = start_time.elapsed();
        Ok(server)
    }

    /// Returns `field` of `/proc/PID/status` in megabytes: `VmRSS` is the current usage, and `VmHWM` the peak.
    pub fn read_memory_megabytes(&self, field: &str) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id()))?;
        let kibibytes = status.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().nth(1));
        Ok(kibibytes.with_context(|| format!("the process status has no `{field}` field"))?.parse::<f64>()?
            * 1024.0
            / 1e6)
    }

    /// Returns the server's CPU time, excluding that of its child processes.
    pub fn read_cpu_time(&self) -> Result<Duration> {
        read_cpu_time(self.child.id())
    }

    pub fn count_descriptors(&self) -> Result<usize> {
        Ok(fs::read_dir(format!("/proc/{}/fd", self.child.id()))?.count())
    }

    /// Counts the server process and all its descendants.
    pub fn count_processes(&self) -> usize {
        count_process_tree(&self.child.id().to_string())
    }
}

pub fn read_cpu_time(pid: u32) -> Result<Duration> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat"))?;
    let fields = stat.rsplit(')').next().unwrap_or_default().split_whitespace();
    let ticks: u64 = fields.skip(11).take(2).map(str::parse::<u64>).sum::<Result<_, _>>()?;
    Ok(Duration::from_millis(10 * ticks))
}

fn count_process_tree(pid: &str) -> usize {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let children: String =
        threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok()).collect();
    1 + children.split_whitespace().map(count_process_tree).sum::<usize>()
}

impl Drop for ServerProcess {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
