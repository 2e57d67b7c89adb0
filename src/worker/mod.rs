//! Heavy work on files, in a child process that commits nothing. It is ended if it takes too much memory, or if
//! nobody waits for it any more.

mod child;
mod order;
mod rewrite;
mod spec;

use std::process::Stdio;
use std::time::Duration;

use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::Command;
use tokio::sync::{Semaphore, SemaphorePermit};

pub use child::main;
pub use order::{Built, Task};
pub use spec::Spec;

use crate::error::{Error, Kind, Result};
use crate::snapshot::Snapshot;
use order::{Order, Report};

const MEMORY_CHECK_INTERVAL: Duration = Duration::from_millis(50);

fn failed(message: impl Into<String>) -> Error {
    Error::new(Kind::Internal, message)
}

async fn exceeds(pid: Option<u32>, most_bytes: usize) {
    let mut system = System::new();
    let pids = Vec::from_iter(pid.map(Pid::from_u32));
    loop {
        system.refresh_processes_specifics(
            ProcessesToUpdate::Some(&pids),
            true,
            ProcessRefreshKind::nothing().with_memory(),
        );
        if pids.iter().filter_map(|pid| system.process(*pid)).any(|process| process.memory() > most_bytes as u64) {
            return;
        }
        tokio::time::sleep(MEMORY_CHECK_INTERVAL).await;
    }
}

/// The workers of one replica.
pub struct Workers {
    /// The most that each may use.
    pub memory_bytes: usize,
    places: Semaphore,
}

impl Workers {
    pub fn new(running: usize, memory_bytes: usize) -> Self {
        Self { memory_bytes, places: Semaphore::new(running) }
    }

    /// For a user's statement. Upkeep has a limit of its own, so that no user waits for it.
    pub async fn place(&self) -> Result<SemaphorePermit<'_>> {
        self.places.acquire().await.map_err(Error::internal)
    }

    pub async fn run(&self, base: &Snapshot, task: Task, progress: impl Fn(&str)) -> Result<Built> {
        let place = &base.timeline.place;
        let order = Order {
            uri: place.location.uri().into(),
            storage: place.current_options().await?,
            folder: place.path.to_string(),
            manifest: base.dataset().manifest_location().path.to_string(),
            version: base.version(),
            fingerprint: base.stamped().fingerprint,
            task,
        };
        supervise(order, self.memory_bytes, progress).await
    }
}

async fn supervise(order: Order, most_bytes: usize, progress: impl Fn(&str)) -> Result<Built> {
    // This very program, even if its file has since been replaced.
    let program = if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()? };
    let mut command = Command::new(program);
    command.arg0("lancegate").arg("index-worker").stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
    command.env_clear().envs(std::env::vars_os().filter(|(name, _)| !name.to_string_lossy().starts_with("LANCEGATE_")));
    let mut child = command.spawn().map_err(|error| failed("the worker could not be started").caused_by(error))?;
    let (mut input, output) = child.stdin.take().zip(child.stdout.take()).ok_or_else(|| Error::internal("no pipes"))?;
    let pid = child.id();
    let follow = async {
        // If the worker is already dead, its status says more than this write's error.
        drop(
            input.write_all(format!("{}\n", serde_json::to_string(&order).map_err(Error::internal)?).as_bytes()).await,
        );
        let mut lines = BufReader::new(output).lines();
        while let Ok(Some(line)) = lines.next_line().await {
            match serde_json::from_str(&line) {
                Ok(Report::Progress(text)) => progress(&text),
                Ok(Report::Done(built)) => return Ok(built),
                Ok(Report::Failed { kind, message, cause }) => {
                    let error = Error::new(kind, format!("the worker failed: {message}"));
                    return Err(error.caused_by(cause.unwrap_or_default()));
                }
                Err(_) => {}
            }
        }
        Err(failed(format!("the worker ended before its work was done ({})", child.wait().await?)))
    };
    let result = tokio::select! {
        result = follow => result,
        () = exceeds(pid, most_bytes) => {
            let message = format!("the worker needed more memory than index.worker_memory_bytes ({most_bytes})");
            Err(Error::new(Kind::MemoryLimit, message))
        }
    };
    drop(child.kill().await);
    result
}
