//! The child process: reads one order from its standard input, writes index files, and commits nothing.

use std::io::{BufRead, Write};
use std::process::ExitCode;
use std::sync::Arc;

use async_trait::async_trait;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use lance::dataset::builder::DatasetBuilder;
use lance::index::DatasetIndexExt;
use lance::index::optimize::{IndexSegmentResult, plan_optimize_indices};
use lance_index::optimize::OptimizeOptions;
use lance_index::progress::IndexBuildProgress;
use lance_table::format::{IndexMetadata, pb};
use prost::Message as _;
use serde::{Deserialize, Serialize};

use super::Spec;
use crate::error::{Error, Result};
use crate::storage::{StorageOptions, local};

/// About a tenth of a busy core. The lowest priority would starve a build on a busy server until it timed out.
const NICENESS: i32 = 10;

/// What a worker builds.
#[derive(Serialize, Deserialize)]
pub enum Task {
    Create(Spec),
    Refresh { segments: usize },
}

/// All that a worker is told, on its standard input.
#[derive(Serialize, Deserialize)]
pub struct Order {
    pub uri: String,
    pub storage: StorageOptions,
    pub version: u64,
    pub fingerprint: u64,
    pub name: String,
    pub task: Task,
}

/// The files that a worker has written, for the server to commit.
#[derive(Serialize, Deserialize)]
pub enum Built {
    Segment(String),
    Refreshed(Vec<IndexSegmentResult>),
}

/// One line of the worker's standard output.
#[derive(Serialize, Deserialize)]
pub enum Report {
    Progress(String),
    Done(Built),
    Failed { message: String, cause: Option<String> },
}

pub fn decode_segment(encoded: &str) -> Result<IndexMetadata> {
    let bytes = BASE64_STANDARD.decode(encoded).map_err(Error::internal)?;
    Ok(pb::IndexMetadata::decode(&bytes[..]).map_err(Error::internal)?.try_into()?)
}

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
    let dataset = builder.with_version(order.version).load().await?;
    let store = local::for_writing(dataset.object_store(None).await?.as_ref());
    let mut dataset = dataset.with_object_store(store.into(), None);
    if crate::snapshot::stamped(dataset.manifest()).fingerprint != order.fingerprint {
        return Err(Error::invalid("the table was dropped and made again"));
    }
    match order.task {
        Task::Create(spec) => {
            let (index_type, params) = spec.parameters(&dataset)?;
            let columns = [spec.path.as_str()];
            let builder = dataset.create_index_builder(&columns, index_type, params.as_ref());
            let segment = builder
                .name(order.name)
                .replace(true)
                .progress(Arc::new(Progress::default()))
                .execute_uncommitted()
                .await?;
            Ok(Built::Segment(BASE64_STANDARD.encode(pb::IndexMetadata::from(&segment).encode_to_vec())))
        }
        Task::Refresh { segments } => {
            // All segments are merged: one that is merely added to keeps the old values of updated rows.
            let options = OptimizeOptions::merge(segments).index_names(vec![order.name]);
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
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().thread_stack_size(16 << 20).build();
    send(&match runtime.map_err(Error::from).and_then(|runtime| runtime.block_on(Box::pin(build(order)))) {
        Ok(built) => Report::Done(built),
        Err(error) => Report::Failed { message: error.message().into(), cause: error.cause().map(String::from) },
    });
    ExitCode::SUCCESS
}
