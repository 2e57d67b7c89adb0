//! What upkeep keeps in the shared state beside its jobs: its last report on a table, and the tables to watch.

use futures::{StreamExt, TryStreamExt};

use super::Jobs;
use crate::error::Result;
use crate::model::pb::{UpkeepReport, WatchedTable};
use crate::model::{FORMAT_VERSION, TableBranch, TableName, digest128};
use crate::storage::numbered;

const REPORTS: &str = "upkeep/last";
const WATCHED: &str = "upkeep/watched";

fn key(folder: &str, TableBranch { table, branch }: &TableBranch) -> String {
    let parts = [&table.catalog, &table.database, &table.table, branch.as_deref().unwrap_or_default()];
    numbered(folder, digest128(parts) as u64)
}

/// Without a shared state nothing is kept, and nothing is found.
impl Jobs {
    pub async fn last_upkeep(&self, table: &TableBranch) -> Result<Option<UpkeepReport>> {
        if self.state.is_configured() { self.state.read(&key(REPORTS, table)).await } else { Ok(None) }
    }

    pub async fn report_upkeep(&self, table: &TableBranch, report: UpkeepReport) -> Result<()> {
        let report = UpkeepReport { format_version: FORMAT_VERSION, time_ms: super::jobs::now_ms(), ..report };
        if self.state.is_configured() { self.state.overwrite(&key(REPORTS, table), &report).await } else { Ok(()) }
    }

    pub async fn set_watched(&self, table: &TableBranch, is_watched: bool) -> Result<()> {
        if !self.state.is_configured() {
            return Ok(());
        }
        let key = key(WATCHED, table);
        if !is_watched {
            return self.state.delete(&key).await;
        }
        let TableBranch { table: TableName { catalog, database, table }, branch } = table.clone();
        let record = WatchedTable { format_version: FORMAT_VERSION, catalog, database, table, branch };
        self.state.overwrite(&key, &record).await
    }

    pub async fn watched(&self) -> Result<Vec<TableBranch>> {
        if !self.state.is_configured() {
            return Ok(Vec::new());
        }
        let read = |number| async move { self.state.read::<WatchedTable>(&numbered(WATCHED, number)).await };
        let numbers = self.state.numbers(WATCHED).await?;
        let records: Vec<_> = futures::stream::iter(numbers).map(read).buffered(16).try_collect().await?;
        let named = |WatchedTable { catalog, database, table, branch, .. }| TableBranch {
            table: TableName { catalog, database, table },
            branch,
        };
        Ok(records.into_iter().flatten().map(named).collect())
    }
}
