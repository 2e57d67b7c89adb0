//! Changes to one table that come as values and as expressions in Lance's dialect, not as SQL. Each is one commit.

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use datafusion::common::DFSchema;
use datafusion::logical_expr::ExprSchemable;
use datafusion::sql::sqlparser::ast;
use futures::{FutureExt, StreamExt};

use super::attempt::{Attempt, Reliance};
use super::context::Run;
use super::indexes;
use super::ingest::{as_new_table, kept, mutate_with};
use super::insert::fitted;
use super::retries::Retries;
use crate::activity::Length;
use crate::auth::Right;
use crate::bind::{Target, check_readable};
use crate::dialect::{Input, in_zone_of};
use crate::error::{Error, Kind, Result};
use crate::model::ipc::Upload;
use crate::model::types::children;
use crate::model::{Batches, Selector, marks};
use crate::read::Layout;
use crate::sql::compose::{self, Applies, Merge, Output};
use crate::sql::{Mutation, Parsed, Relation, Statement, TableRef};
use crate::write::{ColumnEdit, Columns, MetadataEdit, NewTable, Placement, take_if_few};

/// A change. Its texts are expressions, and its pairs are a column's name with one.
pub enum Edit {
    Append(Upload),
    /// The table takes the rows' columns too, if those are others.
    Overwrite(Upload),
    Merge(Merge<String>, Upload),
    Update {
        values: Vec<(String, String)>,
        filter: Option<String>,
    },
    Delete {
        filter: String,
    },
    AddComputed(Vec<(String, String)>),
    AddEmpty(SchemaRef),
    AlterColumns(Vec<ColumnEdit>),
    /// Each by the names that lead to it.
    DropColumns(Vec<Vec<String>>),
    SetMetadata(Vec<MetadataEdit>),
}

impl Edit {
    fn text_bytes(&self) -> usize {
        let of_pairs = |pairs: &[(String, String)]| pairs.iter().map(|(_, text)| text.len()).sum::<usize>();
        let of_clause = |clause: &Applies<String>| if let Applies::If(text) = clause { text.len() } else { 0 };
        match self {
            Self::Merge(merge, _) => of_clause(&merge.update_matched) + of_clause(&merge.delete_unmatched),
            Self::Update { values, filter } => of_pairs(values) + filter.as_ref().map_or(0, String::len),
            Self::Delete { filter } => filter.len(),
            Self::AddComputed(columns) => of_pairs(columns),
            _ => 0,
        }
    }
}

/// An edit between its tries.
struct Pending {
    edit: Edit,
    /// A merge's rows, once they have all come.
    given: Option<Input>,
    /// The rows to add, if they are few enough to be added again after a conflict.
    few: Option<Vec<RecordBatch>>,
    /// Rows were taken that cannot be had again.
    is_spent: bool,
}

fn taken(run: Run<'_>, upload: &mut Upload) -> Batches {
    run.activity.uploaded(std::mem::replace(&mut upload.batches, futures::stream::empty().boxed()))
}

pub async fn carry_out(run: Run<'_>, table: &TableRef, edit: Edit) -> Result<u64> {
    run.activity.budget.run(run.admit_text(edit.text_bytes())).await?;
    let mut pending = Pending { edit, given: None, few: None, is_spent: false };
    if let Edit::Merge(_, upload) = &mut pending.edit {
        // Nothing is kept for a caller who may not write it.
        let context = run.context(Some(&[]));
        run.activity.budget.run(run.binder(&context).writable(table, Right::Write)).await?;
        pending.given = Some(kept(run, upload.schema.clone(), taken(run, upload)).await?);
    }
    let mut retries = Retries::default();
    loop {
        let context = run.context(Some(&[]));
        let mut attempt = retries.attempt(run, &context);
        attempt.binder.with_row_ids = true;
        let tried = once(&attempt, table, &mut pending).boxed().await;
        drop(attempt);
        match tried {
            Err(error) if error.kind() == Kind::WriteConflict && !pending.is_spent => retries.wait(run, error).await?,
            count => return count,
        }
    }
}

async fn once(attempt: &Attempt<'_>, table: &TableRef, pending: &mut Pending) -> Result<u64> {
    let (right, reliance) = match pending.edit {
        Edit::Append(_) | Edit::Overwrite(_) => (Right::Write, Reliance::Little),
        Edit::Merge(..) | Edit::Update { .. } | Edit::Delete { .. } => (Right::Write, Reliance::OnRows),
        _ => (Right::Alter, Reliance::OnRows),
    };
    let target = attempt.target(table, right, reliance).await?;
    let (writer, head) = (attempt.writer(&target.permit), &target.head);
    let is_overwrite = matches!(pending.edit, Edit::Overwrite(_));
    let change = match &mut pending.edit {
        Edit::Append(upload) | Edit::Overwrite(upload) => {
            let mut rows = taken(attempt.run, upload);
            if pending.few.is_none() {
                pending.few = attempt.within_budget(take_if_few(&mut rows)).await?;
            }
            match pending.few.clone() {
                Some(few) => rows = futures::stream::iter(few).map(Ok).boxed(),
                None => {
                    pending.is_spent = true;
                    attempt.within_budget(attempt.run.activity.admit(Length::Long)).await?;
                }
            }
            return add_rows(attempt, &target, upload.schema.clone(), rows, is_overwrite).boxed().await;
        }
        Edit::Merge(merge, upload) => Expressions::on(attempt, table).await?.merge(merge, &upload.schema)?,
        Edit::Update { values, filter } => Expressions::on(attempt, table).await?.update(values, filter.as_deref())?,
        Edit::Delete { filter } => compose::delete(Expressions::on(attempt, table).await?.condition(filter)?)?,
        Edit::AddComputed(columns) => {
            let (fields, values) = Expressions::on_whole(attempt, &target)?.new_columns(columns)?;
            return writer.add_fields(head, fields, values).boxed().await.map(|()| 0);
        }
        Edit::AddEmpty(schema) => {
            let fields: Vec<_> = schema.fields().iter().map(|field| marks::as_plain(field)).collect();
            if fields.iter().any(marks::is_key) {
                return Err(Error::unsupported("a key is declared with its table"));
            }
            return writer.add_fields(head, fields, vec![None; schema.fields().len()]).boxed().await.map(|()| 0);
        }
        Edit::AlterColumns(edits) => {
            // An error may show a stored value.
            if edits.iter().any(|edit| edit.data_type.is_some()) {
                check_readable(attempt.run.call, head)?;
            }
            return writer.edit_columns(head, edits).boxed().await.map(|()| 0);
        }
        Edit::DropColumns(paths) => return writer.drop_fields(head, paths).await.map(|()| 0),
        Edit::SetMetadata(edits) => return writer.edit_metadata(head, edits).await.map(|()| 0),
    };
    let parsed = Parsed::of(Statement::Mutate(change), vec![Relation::Table(table.clone())]);
    mutate_with(attempt, &target, &parsed, pending.given.clone()).boxed().await
}

/// The name of a list's items does not count, and that of a struct's field does.
fn is_same_type(one: &DataType, other: &DataType) -> bool {
    let is_same = |(own, theirs): (&FieldRef, &FieldRef)| {
        (own.name() == theirs.name() || !matches!(one, DataType::Struct(_)))
            && is_same_type(own.data_type(), theirs.data_type())
    };
    one.equals_datatype(other) && children(one).iter().zip(children(other)).all(is_same)
}

async fn add_rows(
    attempt: &Attempt<'_>,
    target: &Target,
    given: SchemaRef,
    rows: Batches,
    is_overwrite: bool,
) -> Result<u64> {
    let Target { permit, head } = target;
    let stored = Layout::of(head).for_writing.clone();
    let in_stored_columns =
        |rows| Columns::like(&stored, given.fields(), attempt.context).map(|columns| fitted(rows, columns));
    if !is_overwrite {
        return attempt.writer(permit).insert(head, in_stored_columns(rows)?, Placement::Append).await;
    }
    permit.check_whole()?;
    let permit = attempt.run.call.principal.permit(&head.table().name, Right::Alter)?;
    let is_stored = |field: &FieldRef| {
        stored.field_with_name(field.name()).is_ok_and(|own| is_same_type(own.data_type(), field.data_type()))
    };
    let has_same_columns = given.fields().len() == stored.fields().len() && given.fields().iter().all(is_stored);
    let (schema, rows) = if has_same_columns {
        (stored.clone(), in_stored_columns(rows)?)
    } else {
        as_new_table(&given, &[], rows, attempt.context)?
    };
    let count =
        attempt.writer(&permit).replace(head, schema.clone(), rows, &NewTable::default(), Placement::Overwrite).await?;
    indexes::index_key(attempt, &head.timeline, &schema).await;
    Ok(count)
}

/// Reads an edit's expressions, on the columns that the caller may see.
struct Expressions<'a> {
    attempt: &'a Attempt<'a>,
    columns: SchemaRef,
}

impl<'a> Expressions<'a> {
    async fn on(attempt: &'a Attempt<'a>, table: &TableRef) -> Result<Self> {
        let selector: Selector = attempt.binder.selector(table)?;
        let portion = attempt.within_budget(attempt.binder.portion(&table.path, selector, None)).await?;
        Ok(Self { attempt, columns: portion.filterable_columns() })
    }

    fn on_whole(attempt: &'a Attempt<'a>, target: &Target) -> Result<Self> {
        check_readable(attempt.run.call, &target.head)?;
        Ok(Self { attempt, columns: Layout::of(&target.head).schema.clone() })
    }

    fn value(&self, text: &str) -> Result<ast::Expr> {
        let Attempt { run, context, .. } = self.attempt;
        run.activity.compute(|| context.lance_value(text, &self.columns, run.parts.sources.limits.sql))
    }

    /// It is checked here, since the change's own query has row ids that the caller may not.
    fn condition(&self, text: &str) -> Result<ast::Expr> {
        let Attempt { run, context, .. } = self.attempt;
        run.activity.compute(|| {
            let test = context.lance_condition(text, &self.columns, run.parts.sources.limits.sql)?;
            context.filter(test.clone(), &self.columns).map(|_| test)
        })
    }

    fn update(&self, values: &[(String, String)], filter: Option<&str>) -> Result<Mutation> {
        if values.is_empty() {
            return Err(Error::invalid("an update needs a column to set"));
        }
        let output = |(name, text): &(String, String)| {
            let mut value = self.value(text)?;
            if let Ok(column) = self.columns.field_with_name(name) {
                in_zone_of(column.data_type(), &mut value);
            }
            Ok(Output { name: name.clone(), value })
        };
        compose::update(
            values.iter().map(output).collect::<Result<_>>()?,
            filter.map(|text| self.condition(text)).transpose()?,
        )
    }

    fn merge(&self, merge: &Merge<String>, given: &Schema) -> Result<Mutation> {
        if merge.keys.len() > self.columns.fields().len() {
            return Err(Error::invalid("a merge names more columns to match on than the table has"));
        }
        let sides = ["target", "source"].map(|side| Field::new_struct(side, self.columns.fields().clone(), true));
        let both = Self { attempt: self.attempt, columns: Schema::new(sides.to_vec()).into() };
        let update_matched = merge.update_matched.try_map(|text| both.condition(text))?;
        let delete_unmatched = merge.delete_unmatched.try_map(|text| self.condition(text))?;
        Merge { keys: merge.keys.clone(), update_matched, insert_new: merge.insert_new, delete_unmatched }
            .into_mutation(self.columns.fields(), given.fields())
    }

    /// Each has the type of its value, and takes NULL if that can be one.
    fn new_columns(&self, columns: &[(String, String)]) -> Result<(Vec<Field>, Vec<Option<ast::Expr>>)> {
        let stored = DFSchema::try_from(self.columns.clone())?;
        let column = |(name, text): &(String, String)| {
            let value = self.value(text)?;
            let planned = self.attempt.context.expression(&value, &self.columns, |_| None)?;
            Ok((Field::new(name, planned.get_type(&stored)?, planned.nullable(&stored)?), Some(value)))
        };
        columns.iter().map(column).collect()
    }
}
