//! The child process: reads one order from its standard input, writes files, and commits nothing.

use std::io::{BufRead, Write};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use lance::dataset::builder::DatasetBuilder;
use lance::index::DatasetIndexExt;
use lance::index::optimize::plan_optimize_indices;
use lance_index::optimize::OptimizeOptions;
use lance_index::progress::IndexBuildProgress;
use lance_table::format::pb;
use object_store::path::Path;

use super::order::{Built, Encoded, Order, Report, Task};
use super::rewrite;
use crate::error::{Error, Kind, Result};
use crate::snapshot::Handler;
use crate::storage::{Observer, local};

/// About a tenth of a busy core. The lowest priority would starve a build on a busy server until it timed out.
const NICENESS: i32 = 10;
const PURGE_INTERVAL: Duration = Duration::from_millis(100);

fn send(report: &Report) {
    if let Ok(line) = serde_json::to_string(report) {
        drop(writeln!(std::io::stdout(), "{line}"));
    }
}

/// Remembers each stage's total.
#[derive(Debug, Default)]
struct Progress(parking_lot::Mutex<std::collections::HashMap<String, u64>>);

#[async_trait]
impl IndexBuildProgress for Progress {
    async fn stage_start(&self, stage: &str, total: Option<u64>, _: &str) -> lance::Result<()> {
        self.0.lock().insert(stage.into(), total.unwrap_or(0));
        self.stage_progress(stage, 0).await
    }

    async fn stage_progress(&self, stage: &str, completed: u64) -> lance::Result<()> {
        let share = self.0.lock().get(stage).and_then(|total| (100 * completed).checked_div(*total));
        send(&Report::Progress(share.map_or_else(|| stage.into(), |share| format!("{stage} {}%", share.min(100)))));
        Ok(())
    }

    async fn stage_complete(&self, stage: &str) -> lance::Result<()> {
        send(&Report::Progress(format!("{stage} 100%")));
        Ok(())
    }
}

async fn build(order: Order) -> Result<Built> {
    let builder = DatasetBuilder::from_uri(&order.uri).with_storage_options(order.storage.into_iter().collect());
    let path = |text: &str| Path::parse(text).map_err(Error::internal);
    let handler = Handler::for_manifest(path(&order.folder)?, order.version, path(&order.manifest)?);
    let dataset = builder.with_commit_handler(Arc::new(handler)).with_version(order.version).load().await?;
    let store = local::for_writing(dataset.object_store(None).await?.as_ref());
    let mut dataset =
        dataset.with_object_store(store.into(), None).with_object_store_wrappers([Observer::for_worker()]);
    if crate::snapshot::stamped(dataset.manifest()).fingerprint != order.fingerprint {
        return Err(Error::new(Kind::WriteConflict, "the table was dropped and made again"));
    }
    match order.task {
        Task::CreateIndex { name, spec } => {
            let (index_type, params) = spec.parameters(&dataset)?;
            let columns = [spec.path.as_str()];
            let builder = dataset.create_index_builder(&columns, index_type, params.as_ref());
            let segment =
                builder.name(name).replace(true).progress(Arc::new(Progress::default())).execute_uncommitted().await?;
            Ok(Built::Segment(Encoded::new(&pb::IndexMetadata::from(&segment))))
        }
        Task::RefreshIndex { name, segments } => {
            // All segments are merged: one that is merely added to keeps the old values of updated rows.
            let options = OptimizeOptions::merge(segments).index_names(vec![name]);
            let plan = plan_optimize_indices(&dataset, &options).await?;
            let mut parts = Vec::new();
            let mut merged = Vec::new();
            for (done, task) in plan.tasks.iter().enumerate() {
                send(&Report::Progress(format!("refreshing {}%", 100 * done / plan.tasks.len())));
                parts.extend(task.execute(&dataset).await?);
            }
            for merge in &plan.merges {
                merged.extend(merge.execute(&dataset, &parts).await?);
            }
            Ok(Built::Refreshed(merged))
        }
        Task::Compact { tasks, spills_lineage } => {
            rewrite::compact(&dataset, tasks, spills_lineage).await.map(Built::Compacted)
        }
        Task::Remap(results) => rewrite::remap(&dataset, &results).await.map(Built::Remapped),
    }
}

pub fn main() -> ExitCode {
    // SAFETY: `nice` has no preconditions. Threads inherit it, so it comes before any of them.
    unsafe { libc::nice(NICENESS) };
    let Some(order) = std::io::stdin().lock().lines().next().and_then(|line| serde_json::from_str(&line.ok()?).ok())
    else {
        eprintln!("index-worker is started by the server, not by hand");
        return ExitCode::FAILURE;
    };
    // The pipe closes when the server ends, however it ends.
    std::thread::spawn(|| {
        drop(std::io::copy(&mut std::io::stdin(), &mut std::io::sink()));
        std::process::exit(1);
    });
    // The limit is on what the process holds, and the allocator would hold freed memory for a long time.
    std::thread::spawn(|| {
        loop {
            std::thread::sleep(PURGE_INTERVAL);
            crate::resources::return_all();
        }
    });
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().thread_stack_size(16 << 20).build();
    send(&match runtime.map_err(Error::from).and_then(|runtime| runtime.block_on(Box::pin(build(order)))) {
        Ok(built) => Report::Done(built),
        Err(error) => Report::Failed {
            kind: error.kind(),
            message: error.message().into(),
            cause: error.cause().map(String::from),
        },
    });
    ExitCode::SUCCESS
}
