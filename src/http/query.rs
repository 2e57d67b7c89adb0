//! Scans, searches, counts and plans.

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::Int64Type;
use futures::TryStreamExt;
use serde::Deserialize;
use serde_json::{Value, json};

use super::request::{Asked, At, Reply};
use super::text_query::TextQuery;
use crate::engine::{Errand, Explain, Order, Outputs, Sought, TableQuery};
use crate::error::{Error, Result};
use crate::model::json::Entries;
use crate::sql::TableRef;

/// Clients send this when their user has not chosen. We then choose for each query, which finds more neighbours.
const DEFAULT_PROBES: u64 = 20;
const DEFAULT_SEARCH_ROWS: u64 = 10;

#[derive(Deserialize)]
#[serde(untagged, deny_unknown_fields, expecting = "'vector' must be a list of numbers, or a list of such lists")]
enum Vectors {
    One(Vec<f64>),
    Several(Vec<Vec<f64>>),
    /// The namespace's form.
    Keyed {
        single_vector: Option<Vec<f64>>,
        multi_vector: Option<Vec<Vec<f64>>>,
    },
}

impl Vectors {
    /// None for a scan.
    fn all(self) -> Vec<Vec<f64>> {
        match self {
            Self::One(only) | Self::Keyed { single_vector: Some(only), multi_vector: None } => {
                Vec::from_iter((!only.is_empty()).then_some(only))
            }
            Self::Several(all) => all,
            Self::Keyed { multi_vector, .. } => multi_vector.unwrap_or_default(),
        }
    }
}

/// The namespace's form of `columns`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct KeyedColumns {
    column_names: Option<Vec<String>>,
    column_aliases: Option<Entries<String>>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "'columns' must be a list of names, or an object of names and expressions")]
enum Columns {
    Paths(Vec<String>),
    Keyed(KeyedColumns),
    Computed(Entries<String>),
}

impl Columns {
    fn outputs(self) -> Result<Outputs> {
        Ok(match self {
            Self::Paths(paths) => Outputs::Paths(paths),
            Self::Computed(Entries(pairs)) => Outputs::Computed(pairs),
            Self::Keyed(KeyedColumns { column_names, column_aliases }) => match (column_names, column_aliases) {
                (None, None) => Outputs::All,
                (Some(paths), None) => Outputs::Paths(paths),
                (None, Some(Entries(pairs))) => Outputs::Computed(pairs),
                (Some(_), Some(_)) => return Err(Error::invalid("give 'column_names' or 'column_aliases', not both")),
            },
        })
    }
}

#[derive(Deserialize)]
struct SortKey {
    column_name: String,
    ascending: Option<bool>,
    nulls_first: Option<bool>,
}

/// The body of a query.
#[derive(Deserialize)]
struct Query {
    branch: Option<String>,
    tag: Option<String>,
    version: Option<u64>,
    k: Option<u64>,
    offset: Option<u64>,
    filter: Option<String>,
    prefilter: Option<bool>,
    columns: Option<Columns>,
    with_row_id: Option<bool>,
    order_by: Option<Vec<SortKey>>,
    fast_search: Option<bool>,
    full_text_query: Option<TextQuery>,
    vector: Option<Vectors>,
    vector_column: Option<String>,
    distance_type: Option<String>,
    lower_bound: Option<f64>,
    upper_bound: Option<f64>,
    bypass_vector_index: Option<bool>,
    nprobes: Option<u64>,
    maximum_nprobes: Option<u64>,
    refine_factor: Option<u64>,
    ef: Option<u64>,
}

impl Query {
    fn vector_arguments(&self) -> Vec<(String, Value)> {
        let mut arguments = vec![
            ("metric", json!(self.distance_type)),
            ("distance_lower_bound", json!(self.lower_bound)),
            ("distance_upper_bound", json!(self.upper_bound)),
        ];
        if self.bypass_vector_index == Some(true) {
            arguments.push(("use_index", json!(false)));
        } else {
            let probes = self.maximum_nprobes.or(self.nprobes).filter(|probes| ![0, DEFAULT_PROBES].contains(probes));
            arguments.extend([
                ("nprobes", json!(probes)),
                ("refine_factor", json!(self.refine_factor)),
                ("ef", json!(self.ef)),
            ]);
        }
        arguments.into_iter().map(|(key, value)| (key.into(), value)).collect()
    }

    async fn translated(mut self, errand: &Errand, asked: &Asked) -> Result<(TableRef, TableQuery)> {
        let vectors = self.vector.take().map(Vectors::all).unwrap_or_default();
        let sought = match (self.full_text_query.take(), vectors.is_empty()) {
            (None, true) => None,
            (None, false) => {
                Some(Sought::Vectors { vectors, arguments: self.vector_arguments(), column: self.vector_column })
            }
            (Some(text), true) => Some(Sought::Text(text.structured()?)),
            (Some(_), false) => {
                return Err(Error::unsupported("search by a vector and by text in two calls, or in SQL"));
            }
        };
        let order = |key: SortKey| Order {
            path: key.column_name,
            ascending: key.ascending.unwrap_or(true),
            nulls_first: key.nulls_first.unwrap_or(false),
        };
        let query = TableQuery {
            limit: self.k.or(sought.as_ref().map(|_| DEFAULT_SEARCH_ROWS)).filter(|k| *k < i64::MAX as u64),
            sought,
            only_indexed: self.fast_search.unwrap_or(false),
            filter: self.filter,
            postfilter: self.prefilter == Some(false),
            outputs: self.columns.map(Columns::outputs).transpose()?.unwrap_or_default(),
            with_row_id: self.with_row_id.unwrap_or(false),
            order: self.order_by.into_iter().flatten().map(order).collect(),
            offset: self.offset.unwrap_or(0).min(i64::MAX as u64 / 2),
        };
        Ok((asked.table(errand, At { branch: self.branch, tag: self.tag, version: self.version }).await?, query))
    }
}

pub async fn rows(errand: &Errand, asked: &Asked) -> Result<Reply> {
    let (table, query) = asked.json::<Query>(errand).await?.translated(errand, asked).await?;
    errand.query(&table, query, None).await.map(Reply::Rows)
}

/// For a result of one small batch.
async fn only_batch(
    errand: &Errand,
    table: &TableRef,
    query: TableQuery,
    explain: Option<Explain>,
) -> Result<RecordBatch> {
    let started = errand.query(table, query, explain).await?;
    let batches: Vec<_> = errand.activity.run(started.batches.try_collect()).await?;
    batches.into_iter().find(|batch| batch.num_rows() > 0).ok_or_else(|| Error::internal("a result has no row"))
}

#[derive(Deserialize)]
struct Count {
    predicate: Option<String>,
    #[serde(flatten)]
    at: At,
}

pub async fn count(errand: &Errand, asked: &Asked) -> Result<Reply> {
    let Count { predicate, at } = asked.json(errand).await?;
    let query = TableQuery { filter: predicate, outputs: Outputs::Count, ..TableQuery::default() };
    let batch = only_batch(errand, &asked.table(errand, at).await?, query, None).await?;
    Ok(Reply::Json(batch.column(0).as_primitive::<Int64Type>().value(0).into()))
}

async fn plan(errand: &Errand, asked: &Asked, query: Query, explain: Explain) -> Result<Reply> {
    let (table, query) = query.translated(errand, asked).await?;
    let batch = only_batch(errand, &table, query, Some(explain)).await?;
    Ok(Reply::Json(batch.column(1).as_string::<i32>().iter().flatten().collect::<Vec<_>>().join("\n").into()))
}

#[derive(Deserialize)]
struct Explained {
    query: Query,
    verbose: Option<bool>,
}

pub async fn explain(errand: &Errand, asked: &Asked) -> Result<Reply> {
    let Explained { query, verbose } = asked.json(errand).await?;
    plan(errand, asked, query, Explain { analyze: false, verbose: verbose.unwrap_or(false) }).await
}

pub async fn analyze(errand: &Errand, asked: &Asked) -> Result<Reply> {
    plan(errand, asked, asked.json(errand).await?, Explain { analyze: true, verbose: false }).await
}
