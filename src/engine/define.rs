//! The statements that define and maintain catalogs, databases, tables and indexes.

use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;

use super::bind::{Binder, Target};
use super::turns::Length;
use super::{Call, Done};
use crate::auth::Right;
use crate::catalog::Table;
use crate::error::{Error, Kind, Result};
use crate::index::{Change, Job, Request, Spec};
use crate::model::types::{flags, integers, table, texts};
use crate::model::{Arguments, Name, RefKind, Selector, check_ref_name};
use crate::read::indexes_of;
use crate::snapshot::ShallowClone;
use crate::sql::{Alteration, Argument, IndexChange, Statement, TableRef};

const DEFAULT_RETENTION: Duration = Duration::from_secs(168 * 3600);

fn optimized(removed: usize, added: usize, refreshed: usize) -> Result<RecordBatch> {
    let [removed, added, refreshed] = [removed, added, refreshed].map(|count| integers([count as i64]));
    table([("fragments_removed", removed), ("fragments_added", added), ("indexes_refreshed", refreshed)])
}

fn vacuumed(versions: u64, bytes: u64, dry_run: bool) -> Result<RecordBatch> {
    table([
        ("versions_removed", integers([versions as i64])),
        ("bytes_removed", integers([bytes as i64])),
        ("dry_run", flags([dry_run])),
    ])
}

fn released() -> Result<RecordBatch> {
    table([("Warning", texts([Job::RELEASE_WARNING]))])
}

/// The columns of a statement that returns more than a count.
pub fn result_schema(statement: &Statement) -> Result<Option<SchemaRef>> {
    let sample = match statement {
        Statement::Alter(_, Alteration::Optimize) => optimized(0, 0, 0),
        Statement::Alter(_, Alteration::Vacuum { .. }) => vacuumed(0, 0, false),
        Statement::ResolveJob { .. } => released(),
        _ => return Ok(None),
    };
    sample.map(|batch| Some(batch.schema()))
}

fn reported(result: RecordBatch) -> Done {
    Done { result, count: 0, settings: Vec::new() }
}

impl Binder<'_> {
    pub(super) fn job_id(&self, id: &Argument) -> Result<u64> {
        self.context
            .text("job id", id)?
            .parse()
            .map_err(|_| Error::new(Kind::IndexInvalid, "a job's id is a whole number"))
    }

    pub(super) async fn define(&self, statement: &Statement) -> Result<Done> {
        let (parts, principal, budget) = (&self.engine.parts, &self.call.principal, &self.activity.budget);
        match statement {
            Statement::Alter(table, alteration) => return self.alter(table, alteration).await,
            Statement::Index { table, name, change } => self.change_index(table, name, change).await?,
            Statement::ResolveJob { id, note } => {
                let note = self.context.value(note)?;
                budget
                    .run(parts.indexer.jobs.release(principal, self.job_id(id)?, note.as_str().unwrap_or_default()))
                    .await?;
                return released().map(reported);
            }
            Statement::DropTable { table, if_exists } => match self.drop_table(table).await {
                Err(error) if *if_exists && error.kind().is_missing_name() => {}
                result => result?,
            },
            Statement::CreateDatabase { path, if_not_exists } => {
                self.change_database(path, true, *if_not_exists).await?
            }
            Statement::DropDatabase { path, if_exists } => self.change_database(path, false, *if_exists).await?,
            Statement::CreateCatalog { name, if_not_exists, properties } => {
                let admin = principal.admin("CREATE CATALOG")?;
                parts
                    .catalogs
                    .create(&admin, &name.text, self.context.pairs("CREATE CATALOG", properties, &[])?, *if_not_exists)
                    .await?;
            }
            Statement::DropCatalog { name, if_exists } => {
                let admin = principal.admin("DROP CATALOG")?;
                let jobs = budget.run(parts.indexer.jobs.all()).await?;
                if let Some(job) = jobs.iter().find(|job| !job.is_resolved() && name.matches(&job.payload.catalog)) {
                    let message = format!(
                        "index job {} in the catalog '{name}' is {}; wait for it, or RESOLVE it",
                        job.id,
                        job.state()
                    );
                    return Err(Error::new(Kind::FailedPrecondition, message));
                }
                parts.catalogs.remove(&admin, name, *if_exists).await?;
            }
            // Every statement looks at the latest version, so this only checks that the table opens.
            Statement::Refresh(Some(table)) => {
                budget.run(self.read(&table.path, self.selector(table)?, None)).await?;
            }
            Statement::Refresh(None) => {}
            Statement::Query(_)
            | Statement::Explain { .. }
            | Statement::Set { .. }
            | Statement::Use { .. }
            | Statement::Kill(_)
            | Statement::Insert(_)
            | Statement::Mutate(_)
            | Statement::CreateTable(_) => return Err(Error::internal("this statement defines nothing")),
        }
        Done::counted(0)
    }

    async fn clones_of(&self, table: &Table) -> Result<Vec<ShallowClone>> {
        let parts = &self.engine.parts;
        let others = Box::pin(parts.catalogs.neighbours(table)).await?;
        Box::pin(parts.snapshots.clones_among(&self.call.principal, others, table)).await
    }

    async fn drop_table(&self, table: &TableRef) -> Result<()> {
        if self.selector(table)? != Selector::default() || table.window.is_some() {
            return Err(Error::invalid("DROP TABLE takes no selector; ALTER TABLE drops a tag or a branch"));
        }
        let (catalog, table) = self.activity.budget.run(self.find(&table.path, None)).await?;
        self.call.principal.permit(&table.name, Right::Alter)?;
        catalog.check_writable()?;
        self.activity.add_table(&table.name);
        if let Some(clone) = self.activity.budget.run(self.clones_of(&table)).await?.first() {
            return Err(clone.refusal("this table's files"));
        }
        let is_gone = async { Ok(catalog.backend.locate(&table.name).await?.is_none()) };
        self.engine.parts.committer.apply(&self.activity.budget, catalog.backend.drop_table(&table), is_gone).await
    }

    async fn change_database(&self, path: &[Name], creates: bool, if_needed: bool) -> Result<()> {
        let (parts, Call { principal, settings, .. }, budget) = (&self.engine.parts, self.call, &self.activity.budget);
        let (catalog, name) = match budget.run(parts.catalogs.split(principal, settings, path)).await {
            // The first of several levels may be new too.
            Err(error) if creates && error.kind() == Kind::CatalogNotFound => {
                (parts.catalogs.current(principal, settings).await?, Name::joined(path))
            }
            split => split?,
        };
        let (stored, exists) = match budget.run(catalog.database(principal, &name)).await {
            Err(error) if error.kind() == Kind::DatabaseNotFound && (creates || if_needed) => (name.text, false),
            stored => (stored?, true),
        };
        if !creates && !exists {
            return Ok(());
        }
        principal.alter_database(&catalog.name, &stored)?;
        catalog.check_writable()?;
        if creates && exists {
            return if if_needed {
                Ok(())
            } else {
                Err(Error::new(Kind::AlreadyExists, format!("database '{}.{stored}' already exists", catalog.name)))
            };
        } else if stored == catalog.backend.default_database() {
            return Err(Error::invalid("a catalog's default database cannot be dropped"));
        }
        let change =
            if creates { catalog.backend.create_database(&stored) } else { catalog.backend.drop_database(&stored) };
        parts
            .committer
            .apply(budget, change, async {
                let found = catalog.backend.databases().await?;
                found.failure.map_or(Ok(found.names.contains(&stored) == creates), Err)
            })
            .await
    }

    async fn alter(&self, table: &TableRef, alteration: &Alteration) -> Result<Done> {
        let right = if matches!(alteration, Alteration::Truncate) { Right::Write } else { Right::Alter };
        let target = self.admitted_target(table, right).await?;
        let (writer, head) = (self.writer(&target.permit), &target.head);
        let select = |source: TableRef| {
            self.activity.budget.run(async move { self.snapshot(&head.timeline, self.selector(&source)?, None).await })
        };
        let ref_name = |kind: &RefKind, name| check_ref_name(kind.name(), self.context.text("name", name)?);
        match alteration {
            Alteration::Truncate => return Done::counted(writer.truncate(head).await?),
            Alteration::Optimize => return self.optimize(&target).await.map(reported),
            Alteration::Vacuum { retain, dry_run } => {
                let retention = retain.as_ref().map(|(amount, unit)| {
                    let amount = Arguments::new("VACUUM", vec![("RETAIN".into(), self.context.value(amount)?)])?
                        .number("RETAIN")?;
                    let length =
                        amount.and_then(|amount| Duration::try_from_secs_f64(amount * unit.as_secs_f64()).ok());
                    length.ok_or_else(|| Error::invalid("RETAIN takes a number that is not negative"))
                });
                let retention = retention.transpose()?.unwrap_or(DEFAULT_RETENTION.max(writer.min_vacuum_retention));
                let (versions, bytes) = writer.vacuum(head, retention, *dry_run, self.clones_of(head.table())).await?;
                return vacuumed(versions, bytes, *dry_run).map(reported);
            }
            Alteration::AddColumns { columns, if_not_exists } => {
                writer
                    .add_columns(
                        head,
                        columns.iter().map(|column| self.context.field(column)).collect::<Result<_>>()?,
                        *if_not_exists,
                    )
                    .await?;
            }
            Alteration::DropColumns { columns, if_exists } => writer.drop_columns(head, columns, *if_exists).await?,
            Alteration::RenameColumn { from, to } => writer.rename_column(head, from, to).await?,
            Alteration::CreateRef { kind, name, if_exists, version } => {
                let snapshot = select(TableRef { version: version.clone(), ..table.clone() }).await?;
                writer.create_ref(&snapshot, *kind, &ref_name(kind, name)?, *if_exists).await?;
            }
            Alteration::DropRef { kind, name, if_exists } => {
                let name = ref_name(kind, name)?;
                if *kind == RefKind::Branch && name != "main" {
                    let branch = head.timeline.on(Some(&name))?;
                    let clones = self.activity.budget.run(self.clones_of(head.table())).await?;
                    if let Some(clone) = clones.iter().find(|clone| clone.needs_any_in(&branch.place.path)) {
                        return Err(clone.refusal("this branch's files"));
                    }
                }
                writer.drop_ref(head, *kind, &name, *if_exists).await?
            }
            Alteration::Restore(source) => writer.restore(head, &select(TableRef::clone(source)).await?).await?,
        }
        Done::counted(0)
    }

    async fn run_job(&self, target: &Target, name: Name, change: Change) -> Result<bool> {
        // Builds have a queue of their own.
        self.activity.step_aside();
        let request = Request {
            permit: target.permit.clone(),
            head: target.head.clone(),
            name,
            change,
            user: self.call.principal.name().into(),
        };
        self.engine.parts.indexer.run(request, &self.activity.budget).await
    }

    async fn optimize(&self, target: &Target) -> Result<RecordBatch> {
        let measure = async {
            self.activity.admit(Length::Long).await?;
            self.engine.parts.reader.widest_row(&target.head).await
        };
        let row_bytes = self.activity.budget.run(measure).await?;
        let (removed, added) = self.writer(&target.permit).compact(&target.head, row_bytes).await?;
        let mut refreshed = 0;
        let refresh = async {
            if self.engine.parts.indexer.jobs.options.mutations && target.head.table().catalog_type == "filesystem" {
                let head = self.activity.budget.run(target.head.timeline.head()).await?;
                let target = Target { permit: target.permit.clone(), head };
                let mut stale = self.activity.budget.run(indexes_of(&target.head)).await?.to_vec();
                stale.retain(|index| index.unindexed(&target.head).1 > 0);
                for index in stale {
                    refreshed += usize::from(self.run_job(&target, Name::exact(&index.name), Change::Refresh).await?);
                }
            }
            Ok::<_, Error>(())
        };
        match refresh.await {
            Err(error) if removed + refreshed > 0 => {
                let cause = error.kind().name();
                Err(error.with_kind(Kind::WritePartlyApplied).context(format_args!(
                    "part of OPTIMIZE was committed, and then an index's refresh failed with {cause}"
                )))
            }
            result => result.and_then(|()| optimized(removed, added, refreshed)),
        }
    }

    async fn change_index(&self, table: &TableRef, name: &Name, change: &IndexChange) -> Result<()> {
        let (catalog, found) = self.activity.budget.run(self.find(&table.path, None)).await?;
        self.call.principal.permit(&found.name, Right::Alter)?;
        let invalid = |message: &str| Error::new(Kind::IndexInvalid, message);
        if catalog.kind == "rest" {
            return Err(Error::new(Kind::IndexNotSupported, "indexes of a REST catalog cannot be changed here"));
        } else if !self.engine.parts.indexer.jobs.options.mutations {
            return Err(Error::new(
                Kind::IndexMutationDisabled,
                "index changes are turned off (index.mutations = false)",
            ));
        } else if !self.selector(table)?.is_head() || table.window.is_some() {
            return Err(invalid("an index is changed on the latest version of a table or of a branch"));
        } else if name.text.is_empty()
            || name.text.len() > 240
            || name.text.starts_with("__")
            || name.text.contains(char::is_control)
        {
            return Err(invalid(
                "an index's name has 1 to 240 bytes, no control characters, and does not begin with '__'",
            ));
        }
        let target = self.activity.budget.run(self.target(table, Right::Alter)).await?;
        let change = match change {
            IndexChange::Create { if_exists, column, method, properties } => {
                let properties = self
                    .context
                    .pairs("CREATE INDEX", properties, &[])
                    .map_err(|error| error.with_kind(Kind::IndexInvalid))?;
                Change::Create(Spec::new(&target.head, column, method, properties)?, *if_exists)
            }
            IndexChange::Drop { if_exists } => Change::Drop { if_exists: *if_exists },
        };
        self.run_job(&target, name.clone(), change).await.map(drop)
    }
}
