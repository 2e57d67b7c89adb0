//! A search from its arguments, for the table functions and the actions alike.

use datafusion::catalog::empty::EmptyTable;
use datafusion::logical_expr::Expr;

use super::binder::{Binder, Bound};
use crate::activity::{Length, SHORT_TEXT_BYTES};
use crate::dialect::SourceName;
use crate::error::Result;
use crate::model::{Arguments, SearchKind, SearchRequest, pb};
use crate::read::{Layout, Search, SearchTable};
use crate::snapshot::Snapshot;
use crate::sql::{self, ArgumentList};

async fn filter(binder: &Binder<'_>, text: &str, snapshot: &Snapshot) -> Result<Expr> {
    let Binder { activity, context, .. } = binder;
    let limits = binder.sources.limits.sql;
    activity.meter().add_text(text.len().min(limits.sql_bytes));
    activity.admit(if text.len() < SHORT_TEXT_BYTES { Length::Short } else { Length::Long }).await?;
    // The next poll has the stack for it.
    tokio::task::yield_now().await;
    let columns = &Layout::of(snapshot).with_row_ids;
    let planned = activity.compute(|| context.filter(sql::parse_filter(text, limits)?, columns));
    planned.map_err(|error| error.context("filter"))
}

pub async fn search(
    binder: &Binder<'_>,
    kind: SearchKind,
    arguments: Arguments,
    pin: Option<&pb::Pin>,
) -> Result<Search> {
    let request = SearchRequest::new(kind, arguments, binder.context.zone, binder.sources.limits.top_k)?;
    let snapshot = binder.read(&sql::parse_name(&request.table)?, request.selector.clone(), pin).await?;
    let filter = match &request.filter {
        Some(text) => Some(filter(binder, text, &snapshot).await?),
        None => None,
    };
    let use_indexes = binder.call.settings.use_scalar_index;
    Search::new(&binder.sources.reader, &snapshot, request, filter, binder.with_row_ids, use_indexes).await
}

pub async fn table(binder: &Binder<'_>, kind: SearchKind, list: &ArgumentList, pin: Option<&pb::Pin>) -> Result<Bound> {
    let name = SourceName::Alias(kind.name().into());
    let mut arguments = binder.context.arguments(kind.name(), list, &["table"])?;
    if binder.is_preparing && binder.context.parameters.is_none() {
        let path = sql::parse_name(&arguments.required_text("table")?)?;
        let selector = SearchRequest::selector(&mut arguments, binder.context.zone)?;
        let layout = Layout::of(&binder.read(&path, selector, None).await?);
        let columns = if binder.with_row_ids { &layout.with_row_ids } else { &layout.schema };
        let is_batch =
            list.iter().filter_map(|(key, _)| key.as_ref()).any(|key| key.eq_ignore_ascii_case("query_vectors"));
        let schema = Search::result_schema(columns, kind, is_batch)?;
        return Ok(Bound::new(EmptyTable::new(schema.into()), name, None));
    }
    let search = search(binder, kind, arguments, pin).await?;
    let snapshot = search.snapshot().clone();
    Ok(Bound::new(SearchTable(search.into()), name, Some(&snapshot)))
}
