//! Keeps a primary key unique. The keys that a statement writes are checked against each other and against one
//! version, and its commit may then follow only that version.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};
use arrow::util::display::array_value_to_string;
use datafusion::catalog::TableProvider;
use datafusion::common::ScalarValue;
use datafusion::datasource::provider_as_source;
use datafusion::functions::core::expr_ext::FieldAccessor;
use datafusion::functions_aggregate::expr_fn::{count, max};
use datafusion::logical_expr::{Expr, JoinType, LogicalPlanBuilder, ident, lit};
use futures::TryStreamExt;
use roaring::RoaringTreemap;

use super::Queries;
use crate::error::{Error, Kind, Result};
use crate::model::marks;
use crate::model::types::conform;
use crate::plan::{Kept, KeptRows};
use crate::read::{AmendedTable, Amendments, Share, SnapshotTable};
use crate::snapshot::Snapshot;

/// One of a key's fields. Other programs may declare one within a struct.
#[derive(Clone)]
struct Part {
    /// The column, and the fields that lead from it to this one.
    path: Vec<String>,
    data_type: DataType,
}

fn parts_among(fields: &Fields, parents: &[String]) -> Vec<Part> {
    let parts = |field: &Arc<Field>| {
        let path = [parents, std::slice::from_ref(field.name())].concat();
        match field.data_type() {
            DataType::Struct(inner) => parts_among(inner, &path),
            data_type if marks::is_key(field) => vec![Part { path, data_type: data_type.clone() }],
            _ => Vec::new(),
        }
    };
    fields.iter().flat_map(parts).collect()
}

impl Part {
    fn values(&self, rows: &RecordBatch) -> Option<ArrayRef> {
        let column = rows.column_by_name(&self.path[0])?;
        self.path[1..].iter().try_fold(column, |parent, name| parent.as_struct_opt()?.column_by_name(name)).cloned()
    }

    fn stored(&self) -> Expr {
        self.path[1..].iter().fold(ident(&self.path[0]), |parent, name| parent.field(name.as_str()))
    }
}

/// Refuses to drop or change a column that holds the key.
pub fn check_not_key(table: &Schema, columns: &[&str]) -> Result<()> {
    let Some(part) = parts_among(table.fields(), &[]).into_iter().find(|part| columns.contains(&part.path[0].as_str()))
    else {
        return Ok(());
    };
    let message =
        format!("column '{}' is part of the primary key; use CREATE OR REPLACE TABLE ... AS SELECT", part.path[0]);
    Err(Error::new(Kind::FailedPrecondition, message))
}

/// What the check calls the key's nth field.
fn part_name(position: usize) -> String {
    format!("#key{position}")
}

/// Collects the keys of the rows that a statement writes.
#[derive(Clone)]
pub struct NewKeys {
    parts: Vec<Part>,
    schema: SchemaRef,
    kept: KeptRows,
}

/// A version, without the rows that the statement deletes or writes anew.
pub struct Others<'a> {
    pub version: &'a Snapshot,
    pub leaving: RoaringTreemap,
}

impl NewKeys {
    /// None for a table without a key.
    pub fn of(table: &Schema, queries: Queries<'_>) -> Option<Self> {
        let parts = parts_among(table.fields(), &[]);
        if parts.is_empty() {
            return None;
        }
        let field = |(position, part): (usize, &Part)| Field::new(part_name(position), part.data_type.clone(), true);
        let schema = Arc::new(Schema::new(parts.iter().enumerate().map(field).collect::<Vec<_>>()));
        Some(Self { parts, kept: KeptRows::new(schema.clone(), &queries.planner.runtime), schema })
    }

    pub fn involves(&self, column: &str) -> bool {
        self.parts.iter().any(|part| part.path[0] == column)
    }

    /// `rows` have the table's columns.
    pub fn add(&self, rows: &RecordBatch) -> Result<()> {
        let columns = self.parts.iter().map(|part| part.values(rows)).collect::<Option<Vec<_>>>();
        let columns = columns.ok_or_else(|| Error::internal("rows without their key"))?;
        self.kept.push(&conform(&columns, rows.num_rows(), &self.schema)?)
    }

    pub fn finish(self) -> Result<KeyCheck> {
        Ok(KeyCheck { new: self.kept.finish()?, parts: self.parts })
    }
}

/// All the keys that a statement writes.
pub struct KeyCheck {
    parts: Vec<Part>,
    new: Kept,
}

fn scan(name: &str, table: Arc<dyn TableProvider>) -> Result<LogicalPlanBuilder> {
    Ok(LogicalPlanBuilder::scan(name, provider_as_source(table), None)?)
}

impl KeyCheck {
    fn names(&self) -> impl Iterator<Item = Expr> {
        (0..self.parts.len()).map(|position| ident(part_name(position)))
    }

    /// The stored keys that may be among the new ones. A few go to the scan as lists, which it looks up in an index.
    fn candidates(&self, Others { version, leaving }: Others<'_>, queries: Queries<'_>) -> Result<LogicalPlanBuilder> {
        let mut table: Arc<dyn TableProvider> = Arc::new(SnapshotTable {
            reader: queries.reader.clone(),
            snapshot: version.clone(),
            with_row_ids: true,
            use_indexes: true,
            share: Share::ALL,
        });
        if !leaving.is_empty() {
            let amendments = Amendments { hidden: leaving.into(), rows: Vec::new() };
            table = Arc::new(AmendedTable { stored: table, amendments });
        }
        let mut stored = scan("stored", table)?;
        if let Some(few) = &self.new.few {
            for (position, part) in self.parts.iter().enumerate() {
                let values = few.iter().flat_map(|keys| {
                    (0..keys.num_rows()).map(move |row| ScalarValue::try_from_array(keys.column(position), row))
                });
                let values = values.collect::<Result<std::collections::HashSet<_>, _>>()?;
                stored = stored.filter(part.stored().in_list(values.into_iter().map(lit).collect(), false))?;
            }
        } else {
            let equal = self.parts.iter().zip(self.names()).map(|(part, new)| part.stored().eq(new));
            stored = scan("sought", self.new.table.clone())?.join_on(stored.build()?, JoinType::RightSemi, equal)?;
        }
        let keys = self.parts.iter().enumerate().map(|(position, part)| part.stored().alias(part_name(position)));
        Ok(stored.project(keys.chain([lit(0_i64).alias("#is new")]))?)
    }

    /// Refuses a key that is written twice, or that one of the `others` has.
    pub async fn run(&self, others: Option<Others<'_>>, queries: Queries<'_>) -> Result<()> {
        let others = others.filter(|others| !others.version.dataset().fragments().is_empty());
        if self.new.table.rows == Some(0) || (self.new.table.rows == Some(1) && others.is_none()) {
            return Ok(());
        }
        let mut keys =
            scan("new", self.new.table.clone())?.project(self.names().chain([lit(1_i64).alias("#is new")]))?;
        if let Some(others) = others {
            keys = keys.union(self.candidates(others, queries)?.build()?)?;
        }
        // Another program may have stored a key twice, which is no fault of this statement.
        let totals = [count(lit(1_i64)).alias("#count"), max(ident("#is new")).alias("#any new")];
        let is_repeated = ident("#count").gt(lit(1_i64)).and(ident("#any new").eq(lit(1_i64)));
        let repeated = keys.aggregate(self.names(), totals)?.filter(is_repeated)?.limit(0, Some(1))?;
        let mut rows = queries.rows(repeated.build()?).await?;
        while let Some(batch) = rows.try_next().await? {
            if batch.num_rows() > 0 {
                return Err(self.duplicate(&batch)?);
            }
        }
        Ok(())
    }

    fn duplicate(&self, key: &RecordBatch) -> Result<Error> {
        let mut shown = Vec::new();
        for (part, value) in self.parts.iter().zip(key.columns()) {
            shown.push(format!("{} = {:.100}", part.path.join("."), array_value_to_string(value, 0)?));
        }
        let message = format!(
            "two rows would have the primary key ({}), so nothing was changed; INSERT ... ON CONFLICT updates or skips a row",
            shown.join(", ")
        );
        Ok(Error::new(Kind::DuplicateKey, message))
    }
}
