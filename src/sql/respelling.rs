//! Spells the syntax that the parser lacks in words that it knows. Users cannot write the marked names that result.

use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::place::Place;
use super::relation::MARKER_QUOTE;
use super::samples::Sample;
use crate::error::{Error, Result};

/// A key of `PARTITION BY` that holds the frame's `EXCLUDE`.
pub const FRAME_EXCLUSION: &str = "_frame_exclusion";
/// A first table that holds the query's `USING SAMPLE`.
pub const SAMPLE: &str = "sample";

const UNITS: [&str; 26] = [
    "MILLENNIUM",
    "MILLENNIA",
    "CENTURY",
    "CENTURIES",
    "DECADE",
    "DECADES",
    "YEAR",
    "YEARS",
    "QUARTER",
    "QUARTERS",
    "MONTH",
    "MONTHS",
    "WEEK",
    "WEEKS",
    "DAY",
    "DAYS",
    "HOUR",
    "HOURS",
    "MINUTE",
    "MINUTES",
    "SECOND",
    "SECONDS",
    "MILLISECOND",
    "MILLISECONDS",
    "MICROSECOND",
    "MICROSECONDS",
];

fn is_number_in_parentheses(place: Place) -> bool {
    matches!([1, 2, 3].map(|offset| place.token(offset)), [Token::LParen, Token::Number(..), Token::RParen])
}

fn marked(name: &str) -> Token {
    Token::make_word(name, Some(MARKER_QUOTE))
}

/// What stands within one pair of brackets, since the last set operator.
#[derive(Default)]
struct Level {
    /// The place of its first token.
    start: usize,
    /// It has a word such as SELECT or DELETE.
    has_verb: bool,
    from: Option<usize>,
    /// The square brackets that are open.
    open_lists: usize,
}

/// Tokens to put before the one at `at`, in place of so many.
struct Edit {
    at: usize,
    removed: usize,
    added: Vec<Token>,
}

#[derive(Default)]
struct Edits(Vec<Edit>);

impl Edits {
    fn add(&mut self, at: usize, removed: usize, added: impl IntoIterator<Item = Token>) {
        self.0.push(Edit { at, removed, added: added.into_iter().collect() });
    }

    fn applied_to(mut self, tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
        if self.0.is_empty() {
            return tokens;
        }
        self.0.sort_by_key(|edit| edit.at);
        let mut edits = self.0.into_iter().peekable();
        let mut spelled = Vec::with_capacity(tokens.len());
        let mut kept_from = 0;
        for (at, token) in tokens.into_iter().enumerate() {
            while let Some(edit) = edits.next_if(|edit| edit.at == at) {
                spelled.extend(edit.added.into_iter().map(|added| TokenWithSpan::new(added, token.span)));
                kept_from = kept_from.max(at + edit.removed);
            }
            if at >= kept_from {
                spelled.push(token);
            }
        }
        spelled
    }

    /// The parser takes no clause after a `FROM` that has no `SELECT`.
    fn close(&mut self, level: Level, tokens: &[TokenWithSpan]) {
        let first = Place { tokens, at: level.start };
        let is_query = first.sees_any(0, &["FROM", "WITH"]) && !first.sees(-2, "TRIM");
        if let Some(from) = level.from.filter(|_| is_query && !level.has_verb) {
            self.add(from, 0, [Token::make_keyword("SELECT"), Token::Mul]);
        }
    }

    /// `EXCLUDE` ends a window's frame. It becomes the first key of the partition.
    fn exclusion(&mut self, place: Place, level: &Level) {
        let kinds = ["CURRENT ROW", "GROUP", "TIES", "NO OTHERS"];
        let Some(kind) = kinds.into_iter().find(|kind| place.sees(1, kind)) else { return };
        let mut first = Place { at: level.start, ..place };
        if !first.sees_any(0, &["PARTITION BY", "ORDER BY", "ROWS", "RANGE", "GROUPS"]) {
            first.at += 1;
        }
        let key = [marked(FRAME_EXCLUSION), Token::LParen, Token::SingleQuotedString(kind.into()), Token::RParen];
        if first.sees(0, "PARTITION BY") {
            self.add(first.at + 2, 0, key.into_iter().chain([Token::Comma]));
        } else {
            self.add(first.at, 0, ["PARTITION", "BY"].map(Token::make_keyword).into_iter().chain(key));
        }
        self.add(place.at, 1 + kind.split(' ').count(), []);
    }

    fn word(&mut self, place: Place, level: &mut Level) -> Result<()> {
        let before_join = || place.sees_any(1, &["JOIN", "LEFT JOIN", "LEFT OUTER JOIN", "INNER JOIN"]);
        match place.keyword() {
            Keyword::SELECT | Keyword::DELETE | Keyword::UPDATE | Keyword::MERGE | Keyword::INSERT => {
                level.has_verb = true;
            }
            Keyword::FROM if level.from.is_none() && !place.sees_any(-2, &["IS DISTINCT", "NOT DISTINCT"]) => {
                level.from = Some(place.at);
            }
            // It is advice on speed, and changes no row.
            Keyword::AS if place.sees(1, "MATERIALIZED") && place.token(2) == &Token::LParen => {
                self.add(place.at + 1, 1, [])
            }
            Keyword::AS if place.sees(1, "NOT MATERIALIZED") => self.add(place.at + 1, 2, []),
            // The parser would take `INTERVAL (3)` for a type with a precision.
            Keyword::INTERVAL if is_number_in_parentheses(place) && place.sees_any(4, &UNITS) => {
                self.add(place.at + 1, 1, []);
                self.add(place.at + 3, 1, []);
            }
            Keyword::CURRENT_USER | Keyword::SESSION_USER | Keyword::CURRENT_CATALOG
                if (place.token(1), place.token(2)) == (&Token::LParen, &Token::RParen) =>
            {
                self.add(place.at + 1, 2, [])
            }
            Keyword::MATCH_CONDITION if place.token(1) == &Token::LParen => {
                return Err(Error::unsupported("MATCH_CONDITION is not supported; put its test into ON"));
            }
            Keyword::JOIN if place.sees(-1, "POSITIONAL") && !place.sees(-2, "AS") => {
                return Err(Error::unsupported(
                    "POSITIONAL JOIN is not supported; number each side with row_number(), and join on that",
                ));
            }
            Keyword::FOR if place.sees(2, "IN") && level.open_lists > 0 => {
                return Err(Error::unsupported(
                    "list comprehensions are not supported; use list_transform and list_filter",
                ));
            }
            Keyword::GLOBAL if before_join() => return Err(Error::unsupported("GLOBAL JOIN is not supported")),
            Keyword::ASOF if before_join() => self.add(place.at, 1, [Token::make_keyword("GLOBAL")]),
            Keyword::EXCLUDE if place.sees_any(-1, &["PRECEDING", "FOLLOWING", "ROW"]) => self.exclusion(place, level),
            Keyword::TABLESAMPLE => {
                let sample = Sample::read(Place { at: place.at + 1, ..place })?;
                self.add(place.at + 1, sample.length, sample.as_clause());
            }
            Keyword::USING if place.sees(1, "SAMPLE") => {
                // It may also be a table of that name, which a DELETE or a MERGE uses.
                if let (Some(from), Ok(sample)) = (level.from, Sample::read(Place { at: place.at + 2, ..place })) {
                    self.add(place.at, sample.length + 2, []);
                    self.add(from + 1, 0, [marked(SAMPLE)].into_iter().chain(sample.as_clause_of_table()));
                }
            }
            _ => {}
        }
        Ok(())
    }
}

/// The words of a set operator at this place.
fn set_operator_length(place: Place) -> usize {
    let is_operator = matches!(place.keyword(), Keyword::UNION | Keyword::INTERSECT | Keyword::EXCEPT);
    if !is_operator || place.token(-1) == &Token::Mul {
        return 0;
    }
    1 + (1..4).take_while(|offset| place.sees_any(*offset, &["ALL", "DISTINCT", "BY", "NAME"])).count()
}

/// For the tokens of a query, an `UPDATE`, a `DELETE` or a `MERGE`.
pub fn respelled(tokens: Vec<TokenWithSpan>) -> Result<Vec<TokenWithSpan>> {
    let mut edits = Edits::default();
    let mut level = Level::default();
    let mut outer_levels = Vec::new();
    for at in 0..tokens.len() {
        let place = Place { tokens: &tokens, at };
        match place.token(0) {
            Token::LParen => {
                outer_levels.push(std::mem::replace(&mut level, Level { start: at + 1, ..Level::default() }))
            }
            Token::RParen => {
                edits.close(std::mem::replace(&mut level, outer_levels.pop().unwrap_or_default()), &tokens)
            }
            Token::LBracket => level.open_lists += 1,
            Token::RBracket => level.open_lists = level.open_lists.saturating_sub(1),
            // The parser knows neither `INSERT *` nor `UPDATE SET *`.
            Token::Mul if place.sees(-1, "INSERT") => edits.add(at, 1, [Token::make_keyword("ROW")]),
            Token::Mul if place.sees(-1, "SET") => {
                edits.add(at, 1, [marked("*"), Token::Eq, Token::make_keyword("NULL")])
            }
            Token::Word(_) => match set_operator_length(place) {
                0 => edits.word(place, &mut level)?,
                length => edits
                    .close(std::mem::replace(&mut level, Level { start: at + length, ..Level::default() }), &tokens),
            },
            _ => {}
        }
    }
    edits.close(level, &tokens);
    Ok(edits.applied_to(tokens))
}

/// Whether `STRUCT(` at this place begins a type, and not a call: a field's name is followed by a word that is no operator.
fn is_struct_type(place: Place) -> bool {
    const STARTS: [&str; 5] = ["CASE", "NOT", "DISTINCT", "INTERVAL", "SELECT"];
    const OPERATORS: [&str; 12] =
        ["AS", "IS", "IN", "NOT", "AND", "OR", "XOR", "LIKE", "ILIKE", "BETWEEN", "AT", "SIMILAR"];
    let has_words = matches!((place.token(2), place.token(3)), (Token::Word(_), Token::Word(_)));
    place.keyword() == Keyword::STRUCT
        && place.token(1) == &Token::LParen
        && has_words
        && !place.sees_any(2, &STARTS)
        && !place.sees_any(3, &OPERATORS)
}

/// `STRUCT(a INT)` becomes `STRUCT<a INT>`.
pub fn spell_struct_types(tokens: &mut [TokenWithSpan]) {
    let mut are_types = Vec::new();
    for at in 1..tokens.len() {
        match tokens[at].token {
            Token::LParen => {
                are_types.push(is_struct_type(Place { tokens, at: at - 1 }));
                if are_types.last() == Some(&true) {
                    tokens[at].token = Token::Lt;
                }
            }
            Token::RParen if are_types.pop() == Some(true) => tokens[at].token = Token::Gt,
            _ => {}
        }
    }
}
