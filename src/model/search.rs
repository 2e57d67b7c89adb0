//! The one request model behind the search actions and the search table functions.

use serde_json::Value;

use super::time::Zone;
use super::{Arguments, Selector};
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
}

/// The arguments of a vector search.
#[derive(Clone, Debug)]
pub struct VectorQuery {
    pub column: Option<String>,
    pub vectors: QueryVectors,
    pub metric: Option<Metric>,
    pub nprobes: Option<usize>,
    pub refine_factor: Option<usize>,
    pub ef: Option<usize>,
    pub use_index: bool,
    pub lower_bound: Option<f64>,
    pub upper_bound: Option<f64>,
}

/// What a text search does about rows that its index lacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Coverage {
    Full,
    Strict,
    IndexOnly,
}

/// The arguments of a text search.
#[derive(Clone, Debug)]
pub struct TextQuery {
    pub column: Option<String>,
    pub query: String,
    pub phrase: bool,
    pub all_words: bool,
    pub slop: u32,
    pub fuzziness: u32,
    pub coverage: Coverage,
}

/// A hybrid search has both queries.
#[derive(Clone, Debug)]
pub struct SearchRequest {
    pub kind: SearchKind,
    pub table: String,
    pub selector: Selector,
    pub top_k: usize,
    pub offset: usize,
    pub filter: Option<String>,
    pub prefilter: bool,
    pub vector: Option<VectorQuery>,
    pub text: Option<TextQuery>,
    pub rrf_k: usize,
}

const ANY: u64 = u64::MAX;

impl SearchRequest {
    pub fn new(kind: SearchKind, mut arguments: Arguments, zone: &Zone, most_rows: usize) -> Result<Self> {
        let args = &mut arguments;
        let hybrid = kind == SearchKind::Hybrid;
        let column = |own| if hybrid { own } else { "column" };
        let request = Self {
            kind,
            table: args.required_text("table")?,
            selector: Self::selector(args, zone)?,
            top_k: args.count("top_k", 1, ANY)?.unwrap_or(10),
            offset: args.count("offset", 0, ANY)?.unwrap_or(0),
            filter: args.text("filter")?.filter(|text| !text.trim().is_empty()),
            prefilter: args.flag("prefilter")?.unwrap_or(true),
            vector: (kind != SearchKind::Text)
                .then(|| VectorQuery::new(args, column("vector_column"), !hybrid))
                .transpose()?,
            text: (kind != SearchKind::Vector).then(|| TextQuery::new(args, column("text_column"))).transpose()?,
            rrf_k: if hybrid { args.count("rrf_k", 0, 1 << 31)?.unwrap_or(60) } else { 0 },
        };
        arguments.finish()?;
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
            Some(QueryVectors::One(_) | QueryVectors::Matrix(_)) | None => 1,
        };
        self.top_k.saturating_add(self.offset).saturating_mul(queries)
    }

    /// The same before they are refined.
    pub fn candidates(&self) -> usize {
        self.hits().saturating_mul(self.vector.as_ref().and_then(|query| query.refine_factor).unwrap_or(1))
    }

    pub fn selector(args: &mut Arguments, zone: &Zone) -> Result<Selector> {
        Selector::new(args.value("branch"), args.value("tag"), args.value("version"), args.value("timestamp"), zone)
    }
}

impl VectorQuery {
    fn new(args: &mut Arguments, column_key: &'static str, allow_batch: bool) -> Result<Self> {
        let one = args.value("query_vector").map(|value| json_array(args, "query_vector", value)).transpose()?;
        let batch = if allow_batch { args.value("query_vectors") } else { None };
        let vectors = match (one, batch) {
            (Some(_), Some(_)) => return Err(args.error("give 'query_vector' or 'query_vectors', not both")),
            (None, None) => return Err(args.missing("query_vector")),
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
            nprobes: args.count("nprobes", 1, 1 << 31)?,
            refine_factor: args.count("refine_factor", 1, 1 << 20)?,
            ef: args.count("ef", 1, 1 << 24)?,
            use_index: args.flag("use_index")?.unwrap_or(true),
            lower_bound: args.number("distance_lower_bound")?,
            upper_bound: args.number("distance_upper_bound")?,
        };
        if query.lower_bound.zip(query.upper_bound).is_some_and(|(lower, upper)| lower >= upper) {
            return Err(args.error("'distance_lower_bound' must be less than 'distance_upper_bound'"));
        }
        if !query.use_index && query.nprobes.or(query.ef).or(query.refine_factor).is_some() {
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

impl TextQuery {
    fn new(args: &mut Arguments, column_key: &'static str) -> Result<Self> {
        let modes = [("full", Coverage::Full), ("strict", Coverage::Strict), ("index_only", Coverage::IndexOnly)];
        let query = Self {
            column: args.text(column_key)?,
            query: args.required_text("query")?,
            phrase: args.choice("query_type", &[("match", false), ("phrase", true)])?.unwrap_or(false),
            all_words: args.choice("operator", &[("or", false), ("and", true)])?.unwrap_or(false),
            slop: args.count("slop", 0, 1 << 20)?.unwrap_or(0) as u32,
            fuzziness: args.count("max_fuzzy_distance", 0, 2)?.unwrap_or(0) as u32,
            coverage: args.choice("coverage_mode", &modes)?.unwrap_or(Coverage::Full),
        };
        let problem = match query.phrase {
            _ if query.query.trim().is_empty() => "'query' is empty; give the words to search for",
            false if query.slop > 0 => "'slop' belongs to a phrase; set query_type = 'phrase' or leave it out",
            true if query.fuzziness > 0 => "'max_fuzzy_distance' does not apply to a phrase; use query_type = 'match'",
            true if query.all_words => "'operator' does not apply to a phrase; use query_type = 'match'",
            _ => return Ok(query),
        };
        Err(args.error(problem))
    }
}
