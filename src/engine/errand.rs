//! One call of a protocol that sends no SQL. All its steps share one turn, one budget and one line in the audit log.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;

use super::answers::Started;
use super::parameters::Parameters;
use super::parts::Parts;
use super::plan_cache::Explain;
use super::run::edits::{self, Edit};
use super::run::table_query::{self, TableQuery};
use super::run::{self, Ingest, Run};
use crate::activity::{Activity, Call};
use crate::auth::Right;
use crate::bind::check_readable;
use crate::catalog::Catalog;
use crate::error::Result;
use crate::model::Name;
use crate::model::ipc::Upload;
use crate::snapshot::Snapshot;
use crate::sql::{Parsed, Statement, TableRef};

/// Whoever has it ends its activity.
pub struct Errand {
    pub(super) parts: Arc<Parts>,
    pub(super) call: Call,
    pub activity: Activity,
}

/// What any grant shows of a table.
pub struct Outline {
    pub version: u64,
    pub columns: SchemaRef,
    /// Only for a caller who may read all of the table.
    pub whole: Option<Snapshot>,
}

impl Errand {
    fn run(&self) -> Run<'_> {
        Run { parts: &self.parts, call: &self.call, activity: &self.activity }
    }

    /// The call's own.
    pub async fn catalog(&self) -> Result<Arc<Catalog>> {
        self.activity.run(self.parts.sources.catalogs.current(&self.call.principal, &self.call.settings)).await
    }

    pub async fn databases(&self, catalog: &Catalog) -> Result<Vec<String>> {
        self.activity.run(catalog.visible_databases(&self.call.principal)).await
    }

    pub async fn check_database(&self, catalog: &Catalog, name: &str) -> Result<()> {
        self.activity.run(catalog.database(&self.call.principal, &Name::exact(name))).await.map(drop)
    }

    pub async fn tables(&self, catalog: &Catalog, database: &str) -> Result<Vec<String>> {
        self.activity.run(catalog.visible_tables(&self.call.principal, database)).await
    }

    pub async fn outline(&self, table: &TableRef) -> Result<Outline> {
        let context = self.run().context(Some(&[]));
        let binder = self.run().binder(&context);
        let look = async {
            let (_, found) = binder.find_table(&table.path).await?;
            binder.described(found, binder.selector(table)?, None).await
        };
        let portion = self.activity.run(look).await?;
        let whole = check_readable(&self.call, &portion.whole).is_ok().then(|| portion.whole.clone());
        Ok(Outline { version: portion.whole.version(), columns: portion.columns(), whole })
    }

    /// For facts about all of a table's rows, such as its sizes and its history.
    pub async fn whole(&self, table: &TableRef) -> Result<Snapshot> {
        let context = self.run().context(Some(&[]));
        let binder = self.run().binder(&context);
        self.activity.run(binder.whole_table(&table.path, binder.selector(table)?, None)).await
    }

    /// The latest version, for a caller who may alter it.
    pub async fn alterable(&self, table: &TableRef) -> Result<Snapshot> {
        let context = self.run().context(Some(&[]));
        let binder = self.run().binder(&context);
        Ok(self.activity.run(binder.target(table, Right::Alter)).await?.head)
    }

    /// With `explain`, the rows are those of `EXPLAIN`.
    pub async fn query(&self, table: &TableRef, query: TableQuery, explain: Option<Explain>) -> Result<Started> {
        self.activity.run(table_query::start(self.run(), table, query, explain)).await
    }

    /// A statement that reads no relation.
    pub async fn carry_out(&self, statement: Statement) -> Result<()> {
        let parsed = Parsed::of(statement, Vec::new());
        let work = run::change::carry_out(self.run(), &parsed, Parameters::none());
        self.activity.meter().future(Box::pin(work)).await.map(drop)
    }

    /// Returns the number of rows that it changed. The activity has the details.
    pub async fn edit(&self, table: &TableRef, edit: Edit) -> Result<u64> {
        let count = self.activity.meter().future(Box::pin(edits::carry_out(self.run(), table, edit))).await?;
        self.activity.add_rows(count);
        Ok(count)
    }

    pub async fn ingest(&self, request: Ingest, Upload { schema, batches }: Upload) -> Result<()> {
        let work = run::ingest::ingest(self.run(), request, schema, self.activity.uploaded(batches));
        self.activity.add_rows(self.activity.meter().future(Box::pin(work)).await?);
        Ok(())
    }
}
