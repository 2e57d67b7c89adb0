//! The one request model behind the search actions and the search table functions.

use serde_json::Value;

use super::arguments::scalar_text;
use super::time::Zone;
use super::{Arguments, Selector, TextQuery};
use crate::error::{Error, Kind, Result};

/// The three searches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SearchKind {
    Vector,
    Text,
    Hybrid,
}

impl SearchKind {
    pub const ALL: [Self; 3] = [Self::Vector, Self::Text, Self::Hybrid];

    pub fn name(self) -> &'static str {
        match self {
            Self::Vector => "vector_search",
            Self::Text => "full_text_search",
            Self::Hybrid => "hybrid_search",
        }
    }
}

/// A measure of the distance between two vectors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Metric {
    L2,
    Cosine,
    Dot,
    Hamming,
}

impl Metric {
    pub const NAMES: [(&str, Self); 4] =
        [("l2", Self::L2), ("cosine", Self::Cosine), ("dot", Self::Dot), ("hamming", Self::Hamming)];
}

/// What a vector search looks for.
#[derive(Clone, Debug)]
pub enum QueryVectors {
    One(Vec<f64>),
    /// One query of a multi-vector column.
    Matrix(Vec<Vec<f64>>),
    Batch(Vec<Vec<f64>>),
    /// What the column's model has yet to make a vector of.
    Text(String),
}

/// How hard an index is searched. What is not given is decided for each query.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tuning {
    pub nprobes: Option<usize>,
    pub refine_factor: Option<usize>,
    pub ef: Option<usize>,
}

impl Tuning {
    pub fn new(args: &mut Arguments) -> Result<Self> {
        Ok(Self {
            nprobes: args.count("nprobes", 1, 1 << 31)?,
            refine_factor: args.count("refine_factor", 1, 1 << 20)?,
            ef: args.count("ef", 1, 1 << 24)?,
        })
    }
}

/// How a hybrid search joins its two rankings.
#[derive(Clone, Copy, Debug, Default)]
pub struct Fusion {
    pub rrf_k: usize,
    pub vector_weight: f64,
    pub text_weight: f64,
    pub with_scores: bool,
}

impl Fusion {
    fn new(args: &mut Arguments) -> Result<Self> {
        let mut weight = |key| match args.number(key)? {
            Some(weight) if !(0.0..=1e9).contains(&weight) => Err(args.error(format!("'{key}' must be from 0 to 1e9"))),
            weight => Ok(weight.unwrap_or(1.0)),
        };
        Ok(Self {
            vector_weight: weight("vector_weight")?,
            text_weight: weight("text_weight")?,
            rrf_k: args.count("rrf_k", 0, 1 << 31)?.unwrap_or(60),
            with_scores: args.flag("with_scores")?.unwrap_or(false),
        })
    }
}

/// The arguments of a vector search.
#[derive(Clone, Debug)]
pub struct VectorQuery {
    pub column: Option<String>,
    pub vectors: QueryVectors,
    pub metric: Option<Metric>,
    pub tuning: Tuning,
    pub use_index: bool,
    /// The rows that the index lacks are left out.
    pub only_indexed: bool,
    pub lower_bound: Option<f64>,
    pub upper_bound: Option<f64>,
}

/// A hybrid search has both queries.
#[derive(Clone, Debug)]
pub struct SearchRequest {
    pub kind: SearchKind,
    pub table: String,
    pub selector: Selector,
    pub top_k: usize,
    /// The caller wants all that match, so to find `top_k` is to pass a limit.
    pub wants_all: bool,
    pub offset: usize,
    pub filter: Option<String>,
    pub filter_parameters: Vec<Value>,
    pub prefilter: bool,
    pub group_by: Option<String>,
    pub group_size: usize,
    pub vector: Option<VectorQuery>,
    pub text: Option<TextQuery>,
    pub fusion: Fusion,
}

const ANY: u64 = u64::MAX;

impl SearchRequest {
    pub fn new(kind: SearchKind, mut arguments: Arguments, zone: &Zone, most_rows: usize) -> Result<Self> {
        let args = &mut arguments;
        let is_hybrid = kind == SearchKind::Hybrid;
        let column = |own| if is_hybrid { own } else { "column" };
        let table = args.required_text("table")?;
        let query = args.value("query");
        let vector = match kind {
            SearchKind::Text => None,
            SearchKind::Vector | SearchKind::Hybrid => {
                Some(VectorQuery::new(args, column("vector_column"), query.clone(), is_hybrid)?)
            }
        };
        let text = match kind {
            SearchKind::Vector => None,
            SearchKind::Text | SearchKind::Hybrid => Some(TextQuery::new(args, column("text_column"), query)?),
        };
        let group_size = args.count("group_size", 1, ANY)?;
        let request = Self {
            kind,
            table,
            selector: Self::selector(args, zone)?,
            top_k: args.count("top_k", 1, ANY)?.unwrap_or(10),
            wants_all: false,
            offset: args.count("offset", 0, ANY)?.unwrap_or(0),
            filter: args.text("filter")?.filter(|text| !text.trim().is_empty()),
            filter_parameters: args.list("filter_parameters")?.unwrap_or_default(),
            prefilter: args.flag("prefilter")?.unwrap_or(true),
            group_by: args.text("group_by")?,
            group_size: group_size.unwrap_or(1),
            vector,
            text,
            fusion: if is_hybrid { Fusion::new(args)? } else { Fusion::default() },
        };
        if group_size.is_some() && request.group_by.is_none() {
            return Err(args.error("'group_size' needs 'group_by'"));
        }
        arguments.finish()?;
        let is_plain = |text: &TextQuery| text.is_plain_text;
        if matches!(request.vector, Some(VectorQuery { vectors: QueryVectors::Text(_), .. }))
            && !request.text.iter().all(is_plain)
        {
            return Err(arguments.error("a structured query is no text for a model; give 'query_vector' too"));
        }
        if request.hits() > most_rows || request.candidates() > most_rows.saturating_mul(100) {
            let refined = if request.hits() > most_rows { "" } else { " * refine_factor / 100" };
            let message = format!("(top_k + offset){refined}, for all query vectors together,");
            return Err(Error::new(
                Kind::LimitExceeded,
                format!("{message} is over limits.top_k ({most_rows}); ask for less"),
            ));
        }
        Ok(request)
    }

    /// The most rows that are ranked, for all query vectors together.
    pub fn hits(&self) -> usize {
        let queries = match self.vector.as_ref().map(|query| &query.vectors) {
            Some(QueryVectors::Batch(vectors)) => vectors.len(),
            Some(QueryVectors::One(_) | QueryVectors::Matrix(_) | QueryVectors::Text(_)) | None => 1,
        };
        self.top_k.saturating_add(self.offset).saturating_mul(queries)
    }

    /// The same before they are refined.
    pub fn candidates(&self) -> usize {
        self.hits().saturating_mul(self.vector.as_ref().and_then(|query| query.tuning.refine_factor).unwrap_or(1))
    }

    pub fn selector(args: &mut Arguments, zone: &Zone) -> Result<Selector> {
        Selector::new(args.value("branch"), args.value("tag"), args.value("version"), args.value("timestamp"), zone)
    }
}

impl VectorQuery {
    fn new(args: &mut Arguments, column_key: &'static str, text: Option<Value>, is_hybrid: bool) -> Result<Self> {
        let one = args.value("query_vector").map(|value| json_array(args, "query_vector", value)).transpose()?;
        let batch = if is_hybrid { None } else { args.value("query_vectors") };
        if !is_hybrid && text.is_some() && (one.is_some() || batch.is_some()) {
            return Err(args.error("give only one of 'query', 'query_vector' and 'query_vectors'"));
        }
        let vectors = match (one, batch) {
            (Some(_), Some(_)) => return Err(args.error("give 'query_vector' or 'query_vectors', not both")),
            (None, None) => match text.and_then(scalar_text) {
                Some(text) if !text.trim().is_empty() => QueryVectors::Text(text),
                _ => return Err(args.missing("query_vector")),
            },
            (Some(rows), None) if rows[0].is_array() => QueryVectors::Matrix(matrix(args, "query_vector", rows)?),
            (Some(values), None) => QueryVectors::One(numbers(args, "query_vector", values)?),
            (None, Some(rows)) => {
                QueryVectors::Batch(matrix(args, "query_vectors", json_array(args, "query_vectors", rows)?)?)
            }
        };
        let query = Self {
            column: args.text(column_key)?,
            vectors,
            metric: args.choice("metric", &Metric::NAMES)?,
            tuning: Tuning::new(args)?,
            use_index: args.flag("use_index")?.unwrap_or(true),
            only_indexed: false,
            lower_bound: args.number("distance_lower_bound")?,
            upper_bound: args.number("distance_upper_bound")?,
        };
        if query.lower_bound.zip(query.upper_bound).is_some_and(|(lower, upper)| lower >= upper) {
            return Err(args.error("'distance_lower_bound' must be less than 'distance_upper_bound'"));
        }
        if !query.use_index && query.tuning != Tuning::default() {
            return Err(
                args.error("'nprobes', 'ef' and 'refine_factor' tune an index; leave them out with use_index = false")
            );
        }
        Ok(query)
    }
}

/// A list that is not empty. SQL and JDBC give it as text.
fn json_array(args: &Arguments, key: &str, value: Value) -> Result<Vec<Value>> {
    let value = match value {
        Value::String(text) => serde_json::from_str(&text).unwrap_or(Value::Null),
        other => other,
    };
    match value {
        Value::Array(values) if !values.is_empty() => Ok(values),
        _ => Err(not_numbers(args, key)),
    }
}

fn not_numbers(args: &Arguments, key: &str) -> Error {
    let example = if key == "query_vectors" {
        "lists of finite numbers, such as [[0.1, 0.2]]"
    } else {
        "finite numbers, such as [0.1, 0.2]"
    };
    args.error(format!("'{key}' must be a list of {example}, not empty and with no NaN, infinity or NULL"))
}

fn numbers(args: &Arguments, key: &str, values: Vec<Value>) -> Result<Vec<f64>> {
    values.iter().map(|value| value.as_f64().ok_or_else(|| not_numbers(args, key))).collect()
}

fn matrix(args: &Arguments, key: &str, rows: Vec<Value>) -> Result<Vec<Vec<f64>>> {
    rows.into_iter().map(|row| numbers(args, key, json_array(args, key, row)?)).collect()
}
