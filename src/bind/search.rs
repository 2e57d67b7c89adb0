//! A search from its arguments, for the table functions and the actions alike.

use arrow::array::AsArray;
use arrow::datatypes::Float32Type;
use datafusion::catalog::empty::EmptyTable;
use datafusion::logical_expr::Expr;
use datafusion::sql::sqlparser::ast;
use serde_json::Value;

use super::binder::{Binder, Bound};
use super::subquery;
use super::values::scalar_of;
use crate::activity::{Length, SHORT_TEXT_BYTES};
use crate::dialect::{Input, SourceName};
use crate::error::{Error, Result};
use crate::model::{Arguments, Filling, QueryVectors, SearchKind, SearchRequest, VectorQuery, pb};
use crate::read::{Added, Layout, Portion, Search, SearchTable, vector_column};
use crate::snapshot::Snapshot;
use crate::sql::{self, Argument, ArgumentList, Statement};

/// `unquoted` is a filter that the statement has in its own text, with its own parameters.
async fn filter(
    binder: &Binder<'_>,
    request: &SearchRequest,
    unquoted: Option<&ast::Expr>,
    portion: &Portion,
) -> Result<Option<Expr>> {
    let Binder { activity, context, .. } = binder;
    let columns = &portion.filterable_columns();
    let Some(text) = &request.filter else {
        if !request.filter_parameters.is_empty() {
            return Err(Error::invalid("'filter_parameters' goes with a 'filter' that is text"));
        }
        let Some(unquoted) = unquoted else { return Ok(None) };
        activity.admit(Length::Short).await?;
        return activity.compute(|| context.filter(unquoted.clone(), columns)).map(Some);
    };
    let limits = binder.sources.limits.sql;
    activity.meter().add_text(text.len().min(limits.sql_bytes));
    activity.admit(if text.len() < SHORT_TEXT_BYTES { Length::Short } else { Length::Long }).await?;
    // The next poll has the stack for it.
    tokio::task::yield_now().await;
    let values = request.filter_parameters.iter().map(scalar_of).collect::<Result<Vec<_>>>()?;
    let plan = || context.with_parameters(&values).filter(sql::parse_filter(text, values.len(), limits)?, columns);
    activity.compute(plan).map(Some)
}

/// Has the model that fills the column make a vector of the query's text.
async fn embed(binder: &Binder<'_>, query: &mut VectorQuery, snapshot: &Snapshot) -> Result<()> {
    let QueryVectors::Text(text) = &query.vectors else { return Ok(()) };
    let column = vector_column(snapshot, query.column.as_deref())?;
    let Some(Filling { model, .. }) = Filling::of(Layout::of(snapshot).schema.field(column.position))? else {
        return Err(Error::invalid(format!(
            "the argument 'query_vector' is required: no model fills column '{}', so text cannot stand for it",
            column.path
        )));
    };
    binder.activity.admit(Length::Short).await?;
    let vector =
        binder.context.embedder.embed_constant(&model, text)?.ok_or_else(|| Error::internal("no embedding"))?;
    let values = vector.as_fixed_size_list().values().as_primitive::<Float32Type>().values();
    query.vectors = QueryVectors::One(values.iter().copied().map(f64::from).collect());
    Ok(())
}

pub async fn search(
    binder: &Binder<'_>,
    kind: SearchKind,
    arguments: Arguments,
    unquoted_filter: Option<&ast::Expr>,
    pin: Option<&pb::Pin>,
) -> Result<Search> {
    let request = SearchRequest::new(kind, arguments, binder.context.zone, binder.sources.limits.top_k)?;
    let portion = binder.table_portion(&sql::parse_name(&request.table)?, request.selector.clone(), pin).await?;
    search_in(binder, &portion, request, unquoted_filter).await
}

/// The request's own table and selector no longer count.
pub async fn search_in(
    binder: &Binder<'_>,
    portion: &Portion,
    mut request: SearchRequest,
    unquoted_filter: Option<&ast::Expr>,
) -> Result<Search> {
    let filter = filter(binder, &request, unquoted_filter, portion).await.map_err(|error| error.context("filter"))?;
    if let Some(query) = &mut request.vector {
        embed(binder, query, &portion.narrowed()).await?;
    }
    let use_indexes = binder.call.settings.use_scalar_index;
    Search::new(&binder.sources.reader, portion, request, filter, binder.with_row_ids, use_indexes).await
}

fn is_key(given: &Option<String>, key: &str) -> bool {
    given.as_ref().is_some_and(|given| given.eq_ignore_ascii_case(key))
}

fn is_vector_key(given: &Option<String>) -> bool {
    is_key(given, "query_vector") || is_key(given, "query_vectors")
}

/// For preparing, which neither runs a subquery nor calls a model.
async fn columns_only(binder: &Binder<'_>, kind: SearchKind, list: &ArgumentList) -> Result<EmptyTable> {
    let mut rest = list.clone();
    rest.retain(|(key, _)| !is_vector_key(key) && !is_key(key, "filter"));
    let mut arguments = binder.context.arguments(kind.name(), &rest, &["table"])?;
    let path = sql::parse_name(&arguments.required_text("table")?)?;
    let selector = SearchRequest::selector(&mut arguments, binder.context.zone)?;
    let layout = Layout::of(&binder.table_portion(&path, selector, None).await?.narrowed());
    let columns = if binder.with_row_ids { &layout.with_row_ids } else { &layout.schema };
    let is_batch = list.iter().any(|(key, _)| is_key(key, "query_vectors"));
    let added = Added::by(kind, is_batch, arguments.flag("with_scores")?.unwrap_or(false));
    Ok(EmptyTable::new(Search::result_schema(columns, kind, added)?.into()))
}

/// `others` are the statement's relations, for a subquery among the arguments.
pub async fn table(
    binder: &Binder<'_>,
    kind: SearchKind,
    list: &ArgumentList,
    pin: Option<&pb::Pin>,
    others: &[Input],
) -> Result<Bound> {
    let name = SourceName::Alias(kind.name().into());
    let is_given = |argument: &Argument| matches!(argument, Argument::Value(_) | Argument::Parameter(_));
    let has_vector = list.iter().any(|(key, argument)| is_vector_key(key) && is_given(argument));
    let is_known = binder.context.parameters.is_some() && (has_vector || kind == SearchKind::Text);
    if binder.is_preparing && !is_known {
        return Ok(Bound::new(columns_only(binder, kind, list).await?, name, None));
    }
    let mut unquoted_filter = None;
    let mut known = ArgumentList::new();
    for (key, argument) in list {
        let value = match (key, argument) {
            (Some(key), Argument::Query(query)) => {
                Argument::Value(subquery::value(binder, key, Statement::Query(query.clone()), others).await?)
            }
            _ if is_key(key, "filter") && argument.on_columns().is_some() => {
                unquoted_filter = argument.on_columns();
                Argument::Value(Value::Null)
            }
            _ => argument.clone(),
        };
        known.push((key.clone(), value));
    }
    let arguments = binder.context.arguments(kind.name(), &known, &["table"])?;
    let search = search(binder, kind, arguments, unquoted_filter, pin).await?;
    let snapshot = search.snapshot().clone();
    let bound = Bound::new(SearchTable(search.into()), name, Some(&snapshot));
    // A plan that goes by a policy is not kept for another call.
    Ok(Bound { snapshot: bound.snapshot.filter(|_| !binder.context.policies.apply()), ..bound })
}
