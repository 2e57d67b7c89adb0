//! A search from its arguments, for the table functions and the actions alike.

use std::sync::Arc;

use datafusion::catalog::empty::EmptyTable;
use serde_json::Value;

use super::bind::{Binder, Bound};
use super::turns::Length;
use super::{Call, Engine, Rows, SHORT_TEXT_BYTES};
use crate::dialect::SourceName;
use crate::error::{Error, Result};
use crate::model::types::{names, rewrite_types, without_views};
use crate::model::{Arguments, Name, SearchKind, SearchRequest, pb};
use crate::model::{ROW_ADDRESS, ROW_ID};
use crate::read::{Layout, Search, SearchTable};
use crate::snapshot::Snapshot;
use crate::sql::{self, ArgumentList};

impl Binder<'_> {
    async fn search(
        &self,
        kind: SearchKind,
        arguments: Arguments,
        pin: Option<&pb::Pin>,
    ) -> Result<(Search, Snapshot)> {
        let options = &self.engine.options;
        let request = SearchRequest::new(kind, arguments, self.context.zone, options.top_k)?;
        let snapshot = self.read(&sql::parse_name(&request.table)?, request.selector.clone(), pin).await?;
        if let Some(filter) = &request.filter {
            self.activity.meter().add_text(filter.len().min(options.sql.sql_bytes));
            self.activity.admit(if filter.len() < SHORT_TEXT_BYTES { Length::Short } else { Length::Long }).await?;
            // The next poll has the stack for it.
            tokio::task::yield_now().await;
        }
        let plan_filter = |text: &String| {
            let columns = &Layout::of(&snapshot).with_row_ids;
            self.activity.compute(|| self.context.filter(sql::parse_filter(text, options.sql)?, columns))
        };
        let filter = request.filter.as_ref().map(plan_filter).transpose().map_err(|error| error.context("filter"))?;
        let search = Search::new(
            &self.engine.parts.reader,
            &snapshot,
            request,
            filter,
            self.with_row_ids,
            self.call.settings.use_scalar_index,
        );
        Ok((search.await?, snapshot))
    }

    pub(super) async fn search_table(
        &self,
        kind: SearchKind,
        list: &ArgumentList,
        pin: Option<&pb::Pin>,
    ) -> Result<Bound> {
        let (name, mut arguments) =
            (SourceName::Alias(kind.name().into()), self.context.arguments(kind.name(), list, &["table"])?);
        if self.is_preparing && self.context.parameters.is_none() {
            let path = sql::parse_name(&arguments.required_text("table")?)?;
            let selector = SearchRequest::selector(&mut arguments, self.context.zone)?;
            let layout = Layout::of(&self.read(&path, selector, None).await?);
            let is_batch =
                list.iter().any(|(key, _)| key.as_ref().is_some_and(|key| key.eq_ignore_ascii_case("query_vectors")));
            let schema = Search::result_schema(
                if self.with_row_ids { &layout.with_row_ids } else { &layout.schema },
                kind,
                is_batch,
            )?;
            return Ok(Bound::new(EmptyTable::new(schema.into()), name, None));
        }
        let (search, snapshot) = self.search(kind, arguments, pin).await?;
        Ok(Bound::new(SearchTable(search.into()), name, Some(&snapshot)))
    }
}

fn wanted_columns(arguments: &mut Arguments) -> Result<Option<Vec<Name>>> {
    let Some(value) = arguments.value("columns") else { return Ok(None) };
    let listed = value.as_array().and_then(|names| names.iter().map(|name| name.as_str().map(Name::loose)).collect());
    listed.map(Some).ok_or_else(|| arguments.error("'columns' must be a list of names"))
}

impl Engine {
    /// A search as an action. It needs no SQL planning. A body that could not be read is audited too.
    pub async fn search(
        self: &Arc<Self>,
        call: &Call,
        kind: SearchKind,
        pairs: Result<Vec<(String, Value)>>,
    ) -> Result<Rows> {
        let activity = self.begin(call, kind.name(), kind.name());
        let start = async {
            let mut arguments = Arguments::new(kind.name(), pairs?)?;
            let wanted = wanted_columns(&mut arguments)?;
            let context = self.context(call, Some(&[]));
            let mut binder = Binder::new(self, call, &activity, &context);
            binder.with_row_ids = wanted.iter().flatten().any(|name| name.matches(ROW_ID) || name.matches(ROW_ADDRESS));
            let (search, _) = binder.search(kind, arguments, None).await?;
            let length = if search.is_short() { Length::Short } else { Length::Long };
            let position = |name: &Name| Ok(search.schema.index_of(name.column(names(&search.schema))?)?);
            let mut columns: Vec<_> = wanted.map_or_else(
                || Ok((0..search.table_columns).collect()),
                |names| names.iter().map(position).collect::<Result<_>>(),
            )?;
            if (1..columns.len()).any(|later| columns[..later].contains(&columns[later])) {
                return Err(Error::invalid("'columns' names a column twice"));
            }
            let added: Vec<_> = (search.table_columns..search.schema.fields().len())
                .filter(|column| !columns.contains(column))
                .collect();
            columns.extend(added);
            let schema = Arc::new(search.schema.project(&columns)?);
            let hits = activity.drive(Arc::new(search).batches(columns, schema.clone()), length).await?;
            Ok((rewrite_types(&schema, without_views).into(), hits))
        };
        let started = activity.run(start).await;
        Rows::of(activity, started)
    }
}
