//! Computes columns for the rows that a table has. Each fragment gets one more file, and its others stay as they are.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_plan::PhysicalExpr;
use datafusion::sql::sqlparser::ast;
use lance::dataset::transaction::Operation;
use lance::dataset::{BatchUDF, NewColumnTransform};
use lance_arrow::json::{arrow_json_to_lance_json, convert_json_columns, convert_lance_json_to_arrow};
use lance_core::datatypes::{Schema as StoredSchema, format_field_path};
use lance_table::format::Fragment;
use parking_lot::Mutex;

use super::stage::check_format;
use super::{Columns, Writer};
use crate::activity::Length;
use crate::commit::Commit;
use crate::dialect::Context;
use crate::error::{Error, Result};
use crate::model::types::{conform, conform_batch, names};
use crate::model::{ROW_ADDRESS, marks};
use crate::read::Layout;
use crate::resources;
use crate::snapshot::Snapshot;

const BATCH_ROWS: u32 = 1024;

/// A column to compute.
pub struct Computed {
    pub field: Field,
    /// On the table's columns.
    pub value: ast::Expr,
}

/// Turns a batch of the columns that the values need into one of the new columns.
struct Formula {
    read: SchemaRef,
    values: Vec<Arc<dyn PhysicalExpr>>,
    columns: Columns,
    /// The new columns, under the names that they are written with.
    written: SchemaRef,
}

impl Formula {
    fn new(table: &SchemaRef, computed: &[Computed], written: SchemaRef, context: &Context<'_>) -> Result<Self> {
        let compile =
            |schema| computed.iter().map(|new| context.compiled(&new.value, schema)).collect::<Result<Vec<_>>>();
        let needed = compile(table)?.iter().flat_map(collect_columns).map(|column| column.index()).collect();
        let needed: std::collections::BTreeSet<_> = needed;
        let read = SchemaRef::new(table.project(&Vec::from_iter(needed))?);
        let plain = Schema::new(computed.iter().map(|new| marks::as_plain(&new.field)).collect::<Vec<_>>());
        let columns = Columns::in_order(&plain.into(), computed.len(), context)?;
        Ok(Self { values: compile(&read)?, read, columns, written })
    }

    fn apply(&self, stored: &RecordBatch) -> Result<RecordBatch> {
        let count = stored.num_rows();
        let stored = convert_lance_json_to_arrow(stored)?;
        let read: Vec<_> = names(&self.read).filter_map(|name| stored.column_by_name(name).cloned()).collect();
        let read = conform(&read, count, &self.read)?;
        let values = self.values.iter().map(|value| Ok(value.evaluate(&read)?.into_array(count)?));
        let rows = self.columns.rows(&values.collect::<Result<Vec<_>>>()?, count, None)?;
        Ok(convert_json_columns(&conform_batch(&rows, &self.written)?)?)
    }
}

/// A table with new columns after its own. No version refers to their files yet.
pub struct Widened {
    pub fragments: Vec<Fragment>,
    pub schema: StoredSchema,
}

async fn widen(base: Snapshot, formula: Arc<Formula>) -> Result<Widened> {
    let dataset = base.for_writing();
    let stored: Vec<_> = formula.written.fields().iter().map(|field| arrow_json_to_lance_json(field)).collect();
    let output_schema = Arc::new(Schema::new(stored));
    let mut schema = dataset.schema().merge(output_schema.as_ref())?;
    schema.set_field_id(Some(dataset.manifest().max_field_id()));
    let mut read: Vec<_> = names(&formula.read).map(|name| format_field_path(&[name])).collect();
    read.extend(read.is_empty().then(|| ROW_ADDRESS.into()));

    let mut fragments = Vec::new();
    for fragment in dataset.get_fragments() {
        // Lance rewords the errors of its input, so ours is kept aside.
        let failure = Arc::new(Mutex::new(None));
        let (formula, failed) = (formula.clone(), failure.clone());
        let mapper = Box::new(move |batch: &RecordBatch| {
            Ok(formula.apply(batch).inspect_err(|error| *failed.lock() = Some(error.clone()))?)
        });
        let transform = BatchUDF { mapper, output_schema: output_schema.clone(), result_checkpoint: None };
        let added = fragment.add_columns(NewColumnTransform::BatchUDF(transform), Some(read.clone()), Some(BATCH_ROWS));
        let (widened, _) = Box::pin(added).await.map_err(|error| failure.lock().take().unwrap_or(error.into()))?;
        fragments.push(widened);
    }
    Ok(Widened { fragments, schema })
}

impl Writer<'_> {
    /// `names` are for the new columns, and the table has none of them.
    pub(super) async fn widened(&self, base: &Snapshot, computed: &[Computed], names: &[String]) -> Result<Widened> {
        check_format(base)?;
        let named = computed.iter().zip(names).map(|(new, name)| new.field.clone().with_name(name));
        let written = Schema::new(named.collect::<Vec<_>>()).into();
        let layout = Layout::of(base);
        let formula =
            self.activity.compute(|| Formula::new(&layout.schema, computed, written, self.queries.context))?;
        if let Some(blob) = formula.read.fields().iter().find(|field| layout.has_blob(field.name())) {
            let name = blob.name();
            return Err(Error::unsupported(format!("a column cannot be computed from the blob '{name}'; use UPDATE")));
        }
        self.budget.run(self.activity.admit(Length::Long)).await?;
        self.budget.run(resources::in_background(widen(base.clone(), formula.into()))).await
    }

    pub(super) async fn publish_columns(
        &self,
        base: &Snapshot,
        Widened { mut fragments, schema }: Widened,
    ) -> Result<()> {
        let ids = schema.field_ids();
        for fragment in &mut fragments {
            fragment.files.retain(|file| file.fields.iter().any(|id| ids.contains(id)));
        }
        // An append that was under way would lack the new values, so it must not pass this commit.
        let operation = Operation::Merge { fragments, schema, preserves_nullability: false };
        self.publish(Commit::after(base).exclusive(true), base, operation, None).await
    }
}
