//! The clients' forms of a text query, as our own structured query.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::error::{Error, Result};

/// Words to look for.
#[derive(Deserialize)]
pub struct Match {
    column: Option<String>,
    terms: String,
    boost: Option<f64>,
    operator: Option<String>,
    /// Null goes by the length of each word.
    #[serde(default = "exact")]
    fuzziness: Option<u64>,
    prefix_length: Option<u64>,
}

fn exact() -> Option<u64> {
    Some(0)
}

/// A part of a query.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Clause {
    Match(Match),
    Phrase {
        column: Option<String>,
        terms: String,
        slop: Option<u64>,
    },
    Boost {
        positive: Box<Clause>,
        negative: Box<Clause>,
        negative_boost: Option<f64>,
    },
    MultiMatch {
        match_queries: Option<Vec<Match>>,
        query: Option<String>,
        columns: Option<Vec<String>>,
        boost: Option<Vec<f64>>,
    },
    Boolean {
        must: Option<Vec<Clause>>,
        should: Option<Vec<Clause>>,
        must_not: Option<Vec<Clause>>,
    },
    CombinedFields {},
}

/// The value of `full_text_query`.
#[derive(Deserialize)]
#[serde(untagged, expecting = "'full_text_query' is no text query that this server knows")]
pub enum TextQuery {
    Plain {
        query: String,
        columns: Option<Vec<String>>,
    },
    Structured {
        query: Clause,
    },
    /// The namespace's wrappers.
    WrappedPlain {
        string_query: Box<TextQuery>,
    },
    WrappedStructured {
        structured_query: Box<TextQuery>,
    },
}

/// The same words in each column, with its weight. No column means all that have a text index.
fn in_columns(words: &str, columns: Option<Vec<String>>, weights: Option<Vec<f64>>) -> Value {
    let weights = weights.unwrap_or_default();
    let within =
        |(place, column): (usize, String)| json!({ "match": words, "column": column, "boost": weights.get(place) });
    let mut each: Vec<_> = columns.into_iter().flatten().enumerate().map(within).collect();
    match each.len() {
        0 => json!({ "match": words }),
        1 => each.remove(0),
        _ => json!({ "best_of": each }),
    }
}

impl Match {
    fn structured(self) -> Result<Value> {
        let Self { column, terms, boost, operator, fuzziness, prefix_length } = self;
        if prefix_length.is_some_and(|length| length > 0) && fuzziness != Some(0) {
            return Err(Error::unsupported("a fuzzy match takes no prefix_length here"));
        }
        if fuzziness.is_some() {
            return Ok(
                json!({ "match": terms, "column": column, "boost": boost, "operator": operator, "max_fuzzy_distance": fuzziness }),
            );
        }
        let by_length = |word: &str| json!({ "match": word, "column": column, "max_fuzzy_distance": (word.chars().count() / 3).min(2) });
        let needs_all = operator.is_some_and(|operator| operator.eq_ignore_ascii_case("and"));
        let words: Vec<_> = terms.split(' ').map(by_length).collect();
        Ok(json!({ if needs_all { "must" } else { "should" }: words, "boost": boost }))
    }
}

impl Clause {
    fn structured(self) -> Result<Value> {
        let all = |clauses: Option<Vec<Self>>| {
            clauses.into_iter().flatten().map(Self::structured).collect::<Result<Vec<_>>>()
        };
        Ok(match self {
            Self::Match(words) => words.structured()?,
            Self::Phrase { column, terms, slop } => json!({ "phrase": terms, "column": column, "slop": slop }),
            Self::Boost { positive, negative_boost: Some(0.0), .. } => positive.structured()?,
            Self::Boost { positive, negative, negative_boost } => {
                let demoted = json!({ "should": negative.structured()?, "boost": negative_boost.unwrap_or(0.5) });
                json!({ "should": positive.structured()?, "demote": demoted })
            }
            Self::MultiMatch { match_queries: Some(each), .. } => {
                json!({ "best_of": each.into_iter().map(Match::structured).collect::<Result<Vec<_>>>()? })
            }
            Self::MultiMatch { query, columns, boost, .. } => {
                in_columns(&query.ok_or_else(|| Error::invalid("'multi_match' needs a 'query'"))?, columns, boost)
            }
            Self::Boolean { must, should, must_not } => {
                json!({ "must": all(must)?, "should": all(should)?, "must_not": all(must_not)? })
            }
            Self::CombinedFields {} => {
                return Err(Error::unsupported("'combined_fields' is not offered; use 'multi_match'"));
            }
        })
    }
}

impl TextQuery {
    pub fn structured(self) -> Result<Value> {
        match self {
            Self::Plain { query, columns } => Ok(in_columns(&query, columns, None)),
            Self::Structured { query } => query.structured(),
            Self::WrappedPlain { string_query: inner } | Self::WrappedStructured { structured_query: inner } => {
                inner.structured()
            }
        }
    }
}
