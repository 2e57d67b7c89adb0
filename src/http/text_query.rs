//! The clients' forms of a text query, as our own structured query.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::error::{Error, Kind, Result};
use crate::model::MOST_CLAUSES;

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

/// How much more may be made of a query that gives its words once, for several columns.
struct Allowance {
    clauses: usize,
    bytes: usize,
}

impl Allowance {
    const MOST_BYTES: usize = 8 << 20;

    fn take(&mut self, words: &str, copies: usize) -> Result<()> {
        let exceeded = |what: String| Error::new(Kind::LimitExceeded, format!("the text query has over {what}"));
        self.clauses = self.clauses.checked_sub(copies).ok_or_else(|| exceeded(format!("{MOST_CLAUSES} clauses")))?;
        let left = self.bytes.checked_sub(copies * words.len());
        self.bytes = left.ok_or_else(|| exceeded(format!("{} bytes, counted for each column", Self::MOST_BYTES)))?;
        Ok(())
    }

    /// The same words in each column, with its weight. No column means all that have a text index.
    fn in_columns(&mut self, words: &str, columns: Option<Vec<String>>, weights: Option<Vec<f64>>) -> Result<Value> {
        self.take(words, columns.as_ref().map_or(0, Vec::len))?;
        let weights = weights.unwrap_or_default();
        let within =
            |(place, column): (usize, String)| json!({ "match": words, "column": column, "boost": weights.get(place) });
        let mut each: Vec<_> = columns.into_iter().flatten().enumerate().map(within).collect();
        Ok(match each.len() {
            0 => json!({ "match": words }),
            1 => each.remove(0),
            _ => json!({ "best_of": each }),
        })
    }
}

impl Match {
    fn structured(self, allowance: &mut Allowance) -> Result<Value> {
        let Self { column, terms, boost, operator, fuzziness, prefix_length } = self;
        allowance.take(&terms, 1)?;
        if prefix_length.is_some_and(|length| length > 0) && fuzziness != Some(0) {
            return Err(Error::unsupported("a fuzzy match takes no prefix_length here"));
        }
        let edits = fuzziness.map_or(json!("auto"), Value::from);
        Ok(
            json!({ "match": terms, "column": column, "boost": boost, "operator": operator, "max_fuzzy_distance": edits }),
        )
    }
}

impl Clause {
    fn structured(self, allowance: &mut Allowance) -> Result<Value> {
        Ok(match self {
            Self::Match(words) => words.structured(allowance)?,
            Self::Phrase { column, terms, slop } => {
                allowance.take(&terms, 1)?;
                json!({ "phrase": terms, "column": column, "slop": slop })
            }
            Self::Boost { positive, negative_boost: Some(0.0), .. } => positive.structured(allowance)?,
            Self::Boost { positive, negative, negative_boost } => {
                let demoted =
                    json!({ "should": negative.structured(allowance)?, "boost": negative_boost.unwrap_or(0.5) });
                json!({ "should": positive.structured(allowance)?, "demote": demoted })
            }
            Self::MultiMatch { match_queries: Some(each), .. } => {
                let each = each.into_iter().map(|words| words.structured(allowance));
                json!({ "best_of": each.collect::<Result<Vec<_>>>()? })
            }
            Self::MultiMatch { query, columns, boost, .. } => {
                let words = query.ok_or_else(|| Error::invalid("'multi_match' needs a 'query'"))?;
                allowance.in_columns(&words, columns, boost)?
            }
            Self::Boolean { must, should, must_not } => {
                let mut all = |clauses: Option<Vec<Self>>| {
                    clauses.into_iter().flatten().map(|clause| clause.structured(allowance)).collect::<Result<Vec<_>>>()
                };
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
        let allowance = &mut Allowance { clauses: MOST_CLAUSES, bytes: Allowance::MOST_BYTES };
        match self {
            Self::Plain { query, columns } => allowance.in_columns(&query, columns, None),
            Self::Structured { query } => query.structured(allowance),
            Self::WrappedPlain { string_query: inner } | Self::WrappedStructured { structured_query: inner } => {
                inner.structured()
            }
        }
    }
}
