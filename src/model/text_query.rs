//! What a text search looks for, in any of its four forms, as one tree of clauses.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::Arguments;
use super::arguments::scalar_text;
use crate::error::{Error, Kind, Result};

pub const MOST_CLAUSES: usize = 1024;

/// What a text search does about rows that its index lacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Coverage {
    Full,
    Strict,
    IndexOnly,
}

/// By how many edits a word may differ.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Fuzziness {
    #[default]
    Exact,
    Edits(u32),
    /// None for up to two letters, one for up to five, and else two.
    ByLength,
}

impl Fuzziness {
    fn given(args: &mut Arguments) -> Result<Option<Self>> {
        const KEY: &str = "max_fuzzy_distance";
        match args.value(KEY) {
            Some(Value::String(word)) if word.eq_ignore_ascii_case("auto") => return Ok(Some(Self::ByLength)),
            Some(number) => args.add(KEY, number),
            None => {}
        }
        Ok(args.count(KEY, 0, 2)?.map(|edits| if edits == 0 { Self::Exact } else { Self::Edits(edits as u32) }))
    }

    /// None if it goes by the word.
    pub fn edits(self) -> Option<u32> {
        match self {
            Self::Exact => Some(0),
            Self::Edits(edits) => Some(edits),
            Self::ByLength => None,
        }
    }
}

/// What a row must have of some words.
#[derive(Clone, Copy, Debug)]
pub enum Matching {
    Words { needs_all: bool, fuzziness: Fuzziness },
    Phrase { slop: u32 },
}

/// A clause that looks for text.
#[derive(Clone, Debug)]
pub struct Words {
    pub text: String,
    pub matching: Matching,
    /// None is the query's columns.
    pub column: Option<String>,
    pub boost: f32,
}

/// A clause that is made of others.
#[derive(Clone, Debug)]
pub struct Group {
    pub must: Vec<Clause>,
    pub should: Vec<Clause>,
    pub must_not: Vec<Clause>,
    /// Together they are one more of `should`, with the best of their scores.
    pub best_of: Vec<Clause>,
    /// Their scores are taken off those of the rows that the others find.
    pub demote: Vec<Clause>,
    pub boost: f32,
}

impl Default for Group {
    fn default() -> Self {
        Self {
            must: Vec::new(),
            should: Vec::new(),
            must_not: Vec::new(),
            best_of: Vec::new(),
            demote: Vec::new(),
            boost: 1.0,
        }
    }
}

/// A part of a text query.
#[derive(Clone, Debug)]
pub enum Clause {
    Words(Words),
    Group(Group),
}

/// The arguments of a text search.
#[derive(Clone, Debug)]
pub struct TextQuery {
    /// Each with its weight. None is the table's only one.
    pub columns: Vec<(String, f32)>,
    pub clause: Clause,
    pub coverage: Coverage,
    pub(super) is_plain_text: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    Match,
    Phrase,
    Web,
    Structured,
}

/// The arguments that say how closely words must match.
#[derive(Clone, Copy, Default)]
struct Closeness {
    needs_all: bool,
    fuzziness: Fuzziness,
    slop: u32,
}

impl Closeness {
    /// What is not given is as in `self`.
    fn or_given(self, args: &mut Arguments) -> Result<Self> {
        Ok(Self {
            needs_all: args.choice("operator", &[("or", false), ("and", true)])?.unwrap_or(self.needs_all),
            fuzziness: Fuzziness::given(args)?.unwrap_or(self.fuzziness),
            slop: args.count("slop", 0, 1 << 20)?.map_or(self.slop, |words| words as u32),
        })
    }

    fn words(self, text: &str, is_phrase: bool) -> Words {
        let Self { needs_all, fuzziness, slop } = self;
        let matching = if is_phrase { Matching::Phrase { slop } } else { Matching::Words { needs_all, fuzziness } };
        Words { text: text.into(), matching, column: None, boost: 1.0 }
    }
}

fn factor(args: &Arguments, key: &str, number: Option<f64>) -> Result<f32> {
    let fitting = number.filter(|number| (1e-9..=1e9).contains(number));
    fitting.map(|number| number as f32).ok_or_else(|| args.error(format!("'{key}' takes numbers from 1e-9 to 1e9")))
}

impl Clause {
    /// All that look for text, at any depth.
    pub fn all_words(&self) -> Vec<&Words> {
        match self {
            Self::Words(words) => vec![words],
            Self::Group(Group { must, should, must_not, best_of, demote, boost: _ }) => {
                [must, should, must_not, best_of, demote].into_iter().flatten().flat_map(Self::all_words).collect()
            }
        }
    }

    /// Has each clause that names no column score a row by the best of these.
    pub fn look_in_best_of(&mut self, columns: &[String]) {
        match self {
            Self::Words(words) if words.column.is_none() => {
                let within = |column: &String| Self::Words(Words { column: Some(column.clone()), ..words.clone() });
                *self = match columns {
                    [only] => within(only),
                    all => Self::Group(Group { best_of: all.iter().map(within).collect(), ..Group::default() }),
                };
            }
            Self::Words(_) => {}
            Self::Group(Group { must, should, must_not, best_of, demote, boost: _ }) => {
                for clause in [must, should, must_not, best_of, demote].into_iter().flatten() {
                    clause.look_in_best_of(columns);
                }
            }
        }
    }

    /// What people type in a search box. A quote that is not closed ends with the text.
    fn typed(text: &str, closeness: Closeness) -> Self {
        static TERM: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#"(?<not>-)?(?:["“”„](?<phrase>[^"“”„]*)["“”„]?|(?<word>[^\s"“”„]+))"#)
                .expect("a constant pattern")
        });
        let closeness = Closeness { needs_all: true, ..closeness };
        let mut choices: Vec<Vec<Self>> = Vec::new();
        let mut must_not = Vec::new();
        let mut follows_or = false;
        for term in TERM.captures_iter(text) {
            if &term[0] == "OR" {
                follows_or = true;
                continue;
            }
            let words = term.name("phrase").or(term.name("word")).map_or("", |found| found.as_str());
            let clause = Self::Words(closeness.words(words, term.name("phrase").is_some()));
            match choices.last_mut() {
                _ if term.name("not").is_some() => must_not.push(clause),
                Some(earlier) if follows_or => earlier.push(clause),
                _ => choices.push(vec![clause]),
            }
            follows_or = false;
        }
        let must = choices.into_iter().map(|should| Self::Group(Group { should, ..Group::default() })).collect();
        Self::Group(Group { must, must_not, ..Group::default() })
    }

    fn structured(value: Value, closeness: Closeness) -> Result<Self> {
        let entries = match value {
            Value::String(text) => return Ok(Self::Words(closeness.words(&text, false))),
            Value::Object(entries) => entries,
            _ => return Err(Error::invalid("a clause of 'query' must be text or an object")),
        };
        let args = &mut Arguments::new("a clause of 'query'", entries.into_iter().collect())?;
        let boost = args.number("boost")?.unwrap_or(1.0);
        let boost = factor(args, "boost", Some(boost))?;
        let clause = match (args.text("match")?, args.text("phrase")?) {
            (Some(_), Some(_)) => return Err(args.error("give 'match' or 'phrase', not both")),
            (None, None) => Self::Group(Self::group(args, closeness, boost)?),
            (words, phrase) => {
                let is_phrase = phrase.is_some();
                let words = closeness.or_given(args)?.words(&words.or(phrase).unwrap_or_default(), is_phrase);
                Self::Words(Words { column: args.text("column")?, boost, ..words })
            }
        };
        args.finish().map(|()| clause)
    }

    fn group(args: &mut Arguments, closeness: Closeness, boost: f32) -> Result<Group> {
        let mut clauses = |key| {
            let given = match args.value(key) {
                Some(Value::Array(several)) => several,
                one => Vec::from_iter(one),
            };
            given.into_iter().map(|clause| Self::structured(clause, closeness)).collect::<Result<Vec<_>>>()
        };
        let group = Group {
            must: clauses("must")?,
            should: clauses("should")?,
            must_not: clauses("must_not")?,
            best_of: clauses("best_of")?,
            demote: clauses("demote")?,
            boost,
        };
        args.finish()?;
        if group.must.is_empty() && group.should.is_empty() && group.best_of.is_empty() {
            return Err(args.error("it needs 'match', 'phrase', 'must' or 'should'"));
        }
        Ok(group)
    }
}

fn columns(args: &mut Arguments, key: &'static str) -> Result<Vec<(String, f32)>> {
    let names = match args.value(key) {
        None => Vec::new(),
        Some(Value::Array(names)) => names,
        // JDBC can bind a list only as text.
        Some(Value::String(text)) => serde_json::from_str(&text).unwrap_or_else(|_| vec![text.into()]),
        Some(one) => vec![one],
    };
    let weights = args.list("column_weights")?.unwrap_or_else(|| vec![1.into(); names.len()]);
    if weights.len() != names.len() {
        return Err(args.error(format!("'column_weights' needs one number for each name in '{key}'")));
    }
    if names.len() > MOST_CLAUSES {
        return Err(args.error(format!("'{key}' takes at most {MOST_CLAUSES} names")));
    }
    let column = |(name, weight): (Value, Value)| {
        let name =
            scalar_text(name).ok_or_else(|| args.error(format!("'{key}' must be a name, or a list of names")))?;
        Ok((name, factor(args, "column_weights", weight.as_f64())?))
    };
    names.into_iter().zip(weights).map(column).collect()
}

impl TextQuery {
    pub(super) fn new(args: &mut Arguments, column_key: &'static str, query: Option<Value>) -> Result<Self> {
        let query = query.ok_or_else(|| args.missing("query"))?;
        let forms =
            [("match", Form::Match), ("phrase", Form::Phrase), ("web", Form::Web), ("structured", Form::Structured)];
        let form = args.choice("query_type", &forms)?.unwrap_or(if query.is_object() {
            Form::Structured
        } else {
            Form::Match
        });
        let closeness = Closeness::default().or_given(args)?;
        let problem = match form {
            Form::Match if closeness.slop > 0 => {
                "'slop' belongs to a phrase; set query_type = 'phrase' or leave it out"
            }
            Form::Phrase if closeness.fuzziness != Fuzziness::Exact => {
                "'max_fuzzy_distance' does not apply to a phrase; use query_type = 'match'"
            }
            Form::Phrase if closeness.needs_all => "'operator' does not apply to a phrase; use query_type = 'match'",
            _ => "",
        };
        if !problem.is_empty() {
            return Err(args.error(problem));
        }
        let clause = match (form, scalar_text(query.clone())) {
            (Form::Structured, None) => Clause::structured(query, closeness)?,
            (_, None) => return Err(args.error("'query' must be text")),
            (Form::Web, Some(text)) => Clause::typed(&text, closeness),
            (_, Some(text)) if text.trim().is_empty() => {
                return Err(args.error("'query' is empty; give the words to search for"));
            }
            (Form::Structured, Some(text)) => {
                let parsed =
                    serde_json::from_str(&text).map_err(|error| args.error(format!("'query' is not JSON: {error}")));
                Clause::structured(parsed?, closeness)?
            }
            (Form::Match | Form::Phrase, Some(text)) => Clause::Words(closeness.words(&text, form == Form::Phrase)),
        };
        if clause.all_words().len() > MOST_CLAUSES {
            return Err(Error::new(Kind::LimitExceeded, format!("'query' has over {MOST_CLAUSES} clauses")));
        }
        let modes = [("full", Coverage::Full), ("strict", Coverage::Strict), ("index_only", Coverage::IndexOnly)];
        Ok(Self {
            columns: columns(args, column_key)?,
            clause,
            coverage: args.choice("coverage_mode", &modes)?.unwrap_or(Coverage::Full),
            is_plain_text: form != Form::Structured,
        })
    }
}
