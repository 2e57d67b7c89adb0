//! A scan or a search of one table, as the LanceDB clients ask for it. It becomes a `SELECT` of one relation.

use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use datafusion::sql::sqlparser::ast::{self, Expr};
use futures::FutureExt;
use serde_json::{Value, json};

use super::context::Run;
use super::execution::rows_of;
use super::explain::{explain, explain_schema};
use crate::bind::{self, Binder};
use crate::dialect::{Input, SourceName, result_schema};
use crate::engine::answers::Started;
use crate::engine::plan_cache::Explain;
use crate::error::{Error, Result};
use crate::model::types::names;
use crate::model::{Arguments, Name, ROW_ADDRESS, ROW_ID, SearchKind, SearchRequest};
use crate::read::{IndexKind, Portion, ROW_OFFSET, Search, SearchTable, Shape, indexes_of};
use crate::sql::TableRef;
use crate::sql::compose::{self, Output, Select};

/// The columns of a result.
#[derive(Default)]
pub enum Outputs {
    #[default]
    All,
    /// As Lance spells a path.
    Paths(Vec<String>),
    /// Names with expressions.
    Computed(Vec<(String, String)>),
    /// Only the number of rows.
    Count,
}

/// One key of a sort.
pub struct Order {
    pub path: String,
    pub ascending: bool,
    pub nulls_first: bool,
}

/// What a search looks for.
pub enum Sought {
    /// Several are a batch of queries, or one query of a multi-vector column. `arguments` are `vector_search`'s.
    Vectors { vectors: Vec<Vec<f64>>, column: Option<String>, arguments: Vec<(String, Value)> },
    /// A structured query. A clause that names no column looks in all that have a text index.
    Text(Value),
}

/// Its expressions are in Lance's dialect.
#[derive(Default)]
pub struct TableQuery {
    pub sought: Option<Sought>,
    pub only_indexed: bool,
    pub filter: Option<String>,
    /// The filter is applied to the best rows of a search, and not before it.
    pub postfilter: bool,
    pub outputs: Outputs,
    pub with_row_id: bool,
    pub order: Vec<Order>,
    pub offset: u64,
    pub limit: Option<u64>,
}

/// The relation's name. No column has it, since it has a dot.
const TABLE: &str = "lance.table";

/// The names that lead to a column of that very name, or else to a field within one.
fn names_in(path: &str, columns: &Schema) -> Result<Vec<String>> {
    if columns.index_of(path).is_ok() {
        return Ok(vec![path.into()]);
    }
    lance_core::datatypes::parse_field_path(path).map_err(|_| Error::no_column(path, ""))
}

/// The offsets of a filter that is just `_rowoffset IN (...)` or `_rowoffset = n`. Clients write an empty list as `false`.
fn listed_offsets(filter: &Expr) -> Option<Vec<u64>> {
    let (tested, values) = match filter {
        Expr::Value(ast::ValueWithSpan { value: ast::Value::Boolean(false), .. }) => return Some(Vec::new()),
        Expr::Nested(inner) => return listed_offsets(inner),
        Expr::InList { expr, list, negated: false } => (expr, &list[..]),
        Expr::BinaryOp { left, op: ast::BinaryOperator::Eq, right } => (left, std::slice::from_ref(right.as_ref())),
        _ => return None,
    };
    matches!(tested.as_ref(), Expr::Identifier(name) if name.value == ROW_OFFSET).then_some(())?;
    values.iter().map(|value| value.to_string().parse().ok()).collect()
}

/// The only column whose vectors have this dimension.
fn column_of_dimension(columns: &Schema, dimension: usize) -> Result<String> {
    let fits = |field: &&Arc<arrow::datatypes::Field>| {
        Shape::of(field.data_type()).is_some_and(|shape| shape.dimension == dimension)
    };
    match columns.fields().iter().filter(fits).collect::<Vec<_>>()[..] {
        [only] => Ok(only.name().clone()),
        [] => Err(Error::invalid(format!("no column has vectors of the query's dimension, {dimension}"))),
        _ => Err(Error::invalid(format!("several columns have vectors of the dimension {dimension}; name one"))),
    }
}

async fn indexed_text_columns(portion: &Portion) -> Result<Vec<String>> {
    let shown = portion.narrowed();
    let indexes = indexes_of(&portion.whole).await?;
    let is_shown = |id| shown.dataset().schema().field_by_id(id).is_some();
    let texts = indexes.iter().filter(|index| index.kind == IndexKind::Inverted && is_shown(index.field_id));
    let columns = std::collections::BTreeSet::from_iter(texts.map(|index| index.path.clone()));
    if columns.is_empty() {
        return Err(Error::invalid("no column has a text index; create one, or name the column to search"));
    }
    Ok(columns.into_iter().collect())
}

/// Which of a ranking's rows a search gives.
struct Page {
    offset: u64,
    limit: Option<u64>,
}

impl TableQuery {
    /// None if that is the query's own page. Otherwise the query takes its page from these rows.
    fn wider_page(&self, sought: &Sought) -> Option<Page> {
        let is_filtered_later = self.postfilter && self.filter.is_some();
        match sought {
            // The best of all matches by this order, and not by their score.
            Sought::Text(_) if !self.order.is_empty() => Some(Page { offset: 0, limit: None }),
            Sought::Vectors { vectors, .. } if vectors.len() > 1 => None,
            _ if is_filtered_later => {
                Some(Page { offset: 0, limit: self.limit.map(|limit| limit.saturating_add(self.offset)) })
            }
            _ => None,
        }
    }

    fn texts(&self) -> impl Iterator<Item = &String> {
        let (paths, computed) = match &self.outputs {
            Outputs::Paths(paths) => (&paths[..], &[][..]),
            Outputs::Computed(pairs) => (&[][..], &pairs[..]),
            Outputs::All | Outputs::Count => (&[][..], &[][..]),
        };
        self.filter.iter().chain(paths).chain(computed.iter().map(|(_, text)| text))
    }

    async fn search(
        &self,
        binder: &Binder<'_>,
        portion: &Portion,
        sought: Sought,
        Page { mut offset, limit }: Page,
        filter: Option<&Expr>,
    ) -> Result<Search> {
        let most_rows = binder.sources.limits.top_k;
        let mut limit = limit.unwrap_or(u64::MAX);
        let mut wants_all = false;
        // Clients ask for all rows by the largest number that they have.
        if limit.saturating_add(offset) > most_rows as u64 {
            // Under a policy, the size of the table must not show.
            let rows = if portion.restriction.is_some() { usize::MAX } else { portion.whole.live_rows() };
            wants_all = rows > most_rows;
            let rows = rows.min(most_rows) as u64;
            offset = offset.min(rows - u64::from(wants_all));
            limit = limit.min(rows - offset);
        }
        let mut pairs = vec![("table", json!("")), ("top_k", json!(limit.max(1))), ("offset", json!(offset))];
        let (kind, more) = match sought {
            Sought::Vectors { mut vectors, column, arguments } => {
                let columns = portion.columns();
                let dimension = vectors.first().map_or(0, Vec::len);
                let column = column.map_or_else(|| column_of_dimension(&columns, dimension), Ok)?;
                let shape = columns.field_with_name(&column).ok().and_then(|field| Shape::of(field.data_type()));
                pairs.push(match vectors.len() {
                    1 => ("query_vector", json!(vectors.remove(0))),
                    _ if shape.is_some_and(|shape| shape.is_multi) => ("query_vector", json!(vectors)),
                    _ => ("query_vectors", json!(vectors)),
                });
                pairs.push(("column", json!(column)));
                (SearchKind::Vector, arguments)
            }
            Sought::Text(query) => {
                pairs.extend([("query", query), ("coverage_mode", json!(self.only_indexed.then_some("index_only")))]);
                (SearchKind::Text, Vec::new())
            }
        };
        let pairs = pairs.into_iter().map(|(key, value)| (key.to_string(), value)).chain(more).collect();
        let mut request =
            SearchRequest::new(kind, Arguments::new("the query", pairs)?, binder.context.zone, most_rows)?;
        request.wants_all = wants_all;
        request.vector.iter_mut().for_each(|vector| vector.only_indexed = self.only_indexed);
        if let Some(text) = &mut request.text
            && text.clause.all_words().iter().any(|words| words.column.is_none())
        {
            text.clause.look_in_best_of(&indexed_text_columns(portion).await?);
        }
        bind::search_in(binder, portion, request, filter).await
    }

    /// In Lance's order: a batch's query, the columns, a search's rank, and the row's id.
    fn outputs(&self, binder: &Binder<'_>, table: &Schema, source: &SchemaRef) -> Result<Vec<Output>> {
        let plain = |name: &str| Output { name: name.into(), value: compose::column(&Name::exact(name)) };
        let limits = binder.sources.limits.sql;
        let mut outputs: Vec<_> = match &self.outputs {
            Outputs::Count => return Ok(vec![Output { name: "count".into(), value: compose::row_count() }]),
            Outputs::All => names(table).map(plain).collect(),
            Outputs::Paths(paths) => {
                let mut outputs = Vec::new();
                for path in paths {
                    if path == "*" && source.index_of(path).is_err() {
                        outputs.extend(names(table).map(plain));
                    } else {
                        outputs.push(Output { name: path.clone(), value: compose::field(&names_in(path, source)?) });
                    }
                }
                outputs
            }
            Outputs::Computed(pairs) => {
                let value = |text: &str| binder.context.lance_value(text, source, limits);
                pairs
                    .iter()
                    .map(|(name, text)| Ok(Output { name: name.clone(), value: value(text)? }))
                    .collect::<Result<_>>()?
            }
        };
        let is_added = |name: &str| source.index_of(name).is_ok() && table.index_of(name).is_err();
        for rank in ["_distance", "_score"] {
            if is_added(rank) && outputs.iter().all(|output| output.name != rank) {
                outputs.push(plain(rank));
            }
        }
        if is_added("_query_index") {
            outputs.insert(0, Output { name: "query_index".into(), ..plain("_query_index") });
        }
        if self.with_row_id {
            outputs.retain(|output| output.name != ROW_ID);
            outputs.push(plain(ROW_ID));
        }
        let mut seen = std::collections::HashSet::new();
        match outputs.iter().find(|output| !seen.insert(&output.name)) {
            Some(twice) => Err(Error::invalid(format!("column '{}' is given twice", twice.name))),
            None if outputs.is_empty() => Err(Error::invalid("a query needs at least one column")),
            None => Ok(outputs),
        }
    }
}

pub async fn start(
    run: Run<'_>,
    table: &TableRef,
    mut query: TableQuery,
    explained: Option<Explain>,
) -> Result<Started> {
    let context = run.context(Some(&[]));
    let mut binder = run.binder(&context);
    let portion = binder.table_portion(&table.path, binder.selector(table)?, None).await?;
    if explained.is_some() {
        context.policies.refuse("a plan")?;
    }
    let names_ids = query.texts().any(|text| text.contains(ROW_ID) || text.contains(ROW_ADDRESS));
    let names_offsets = query.texts().any(|text| text.contains(ROW_OFFSET));
    binder.with_row_ids = query.with_row_id || names_ids;
    run.admit_text(query.texts().map(String::len).sum()).await?;
    let condition = |columns: &SchemaRef| {
        let parse = |text: &String| context.lance_condition(text, columns, binder.sources.limits.sql);
        run.activity.compute(|| query.filter.as_ref().map(parse).transpose())
    };

    let mut select =
        Select { filter: condition(&portion.filterable_columns())?, limit: query.limit, ..Select::default() };
    let mut source = if let Some(sought) = query.sought.take() {
        let prefilter = select.filter.take_if(|_| !query.postfilter);
        let page = if let Some(wider) = query.wider_page(&sought) {
            select.offset = query.offset;
            wider
        } else {
            // A search gives at least one row.
            select.limit.take_if(|limit| *limit > 0);
            Page { offset: query.offset, limit: query.limit }
        };
        let search = query.search(&binder, &portion, sought, page, prefilter.as_ref()).boxed().await?;
        Input::new(Arc::new(SearchTable(search.into())), SourceName::Unnamed)
    } else if let Some(offsets) = select.filter.as_ref().filter(|_| names_offsets).and_then(listed_offsets) {
        context.policies.refuse("taking rows by their offsets")?;
        select.offset = query.offset;
        Input::new(Arc::new(binder.sources.reader.at_offsets(&portion.whole, offsets).await?), SourceName::Unnamed)
    } else {
        if binder.with_row_ids {
            context.policies.refuse("the id of a row")?;
        }
        select.offset = query.offset;
        bind::scannable(&binder, &portion, SourceName::Unnamed).input
    };

    let plan = run.activity.compute(|| {
        let columns = source.provider.schema();
        select.outputs = query.outputs(&binder, &portion.columns(), &columns)?;
        for Order { path, ascending, nulls_first } in &query.order {
            let options = ast::OrderByOptions { asc: Some(*ascending), nulls_first: Some(*nulls_first) };
            let mut key = names_in(path, &columns)?;
            // By itself, the name of a stored column would stand for an output that is computed under it.
            if matches!(query.outputs, Outputs::Computed(_))
                && key.first().is_some_and(|name| columns.index_of(name).is_ok())
            {
                source.name = SourceName::Alias(TABLE.into());
                key.insert(0, TABLE.into());
            }
            select.order.push((compose::field(&key), options));
        }
        Ok::<_, Error>(context.lower(&select.into_statement()?, &[source])?.plan)
    })?;
    match explained {
        Some(asked) => {
            Ok(Started { schema: explain_schema()?, batches: explain(run, plan, context.now_nanos, asked).await? })
        }
        None => Ok(Started { schema: result_schema(&plan), batches: rows_of(run, plan, context.now_nanos).await? }),
    }
}
