//! A search as an action. It needs no SQL planning.

use std::sync::Arc;

use serde_json::Value;

use super::context::Run;
use super::execution::drive;
use crate::activity::Length;
use crate::bind;
use crate::engine::answers::Started;
use crate::error::{Error, Result};
use crate::model::types::{names, rewrite_types, without_views};
use crate::model::{Arguments, Name, ROW_ADDRESS, ROW_ID, SearchKind};
use crate::read::Search;

fn wanted_columns(arguments: &mut Arguments) -> Result<Option<Vec<Name>>> {
    let Some(value) = arguments.value("columns") else { return Ok(None) };
    let listed = value.as_array().and_then(|names| names.iter().map(|name| name.as_str().map(Name::loose)).collect());
    listed.map(Some).ok_or_else(|| arguments.error("'columns' must be a list of names"))
}

/// The wanted columns, and then those that the search adds.
fn positions(search: &Search, wanted: Option<Vec<Name>>) -> Result<Vec<usize>> {
    let all = search.schema.fields().len();
    let Some(wanted) = wanted else { return Ok((0..all).collect()) };
    let mut columns = Vec::new();
    for name in wanted {
        let position = search.schema.index_of(name.column(names(&search.schema))?)?;
        if columns.contains(&position) {
            return Err(Error::invalid("'columns' names a column twice"));
        }
        columns.push(position);
    }
    let added: Vec<_> = (search.table_columns..all).filter(|column| !columns.contains(column)).collect();
    Ok([columns, added].concat())
}

pub async fn search(run: Run<'_>, kind: SearchKind, arguments: Vec<(String, Value)>) -> Result<Started> {
    let mut arguments = Arguments::new(kind.name(), arguments)?;
    let wanted = wanted_columns(&mut arguments)?;
    let context = run.context(Some(&[]));
    let mut binder = run.binder(&context);
    binder.with_row_ids = wanted.iter().flatten().any(|name| name.matches(ROW_ID) || name.matches(ROW_ADDRESS));
    let search = bind::search(&binder, kind, arguments, None, None).await?;
    let length = if search.is_short() { Length::Short } else { Length::Long };
    let columns = positions(&search, wanted)?;
    let schema = Arc::new(search.schema.project(&columns)?);
    let batches = drive(run.activity, Arc::new(search).batches(columns, schema.clone()), length).await?;
    Ok(Started { schema: rewrite_types(&schema, without_views).into(), batches })
}
