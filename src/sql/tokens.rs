//! Text to tokens, within the limits; masking for logs; splitting scripts.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use datafusion::sql::sqlparser::dialect::Dialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

use super::depth::Brackets;
use super::filters::{is_word, with_open_filters};
use super::grammar::{EUCLIDEAN_DISTANCE, NEGATIVE_PRODUCT};
use super::respelling::spell_struct_types;
use crate::error::{Error, Kind, Result};
use crate::resources::{self, Meter};

/// How long and how deep a text may be.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub sql_bytes: usize,
    pub nesting: usize,
}

/// What a token costs in the syntax tree and the plan, and what a space costs until it is dropped.
const TOKEN_BYTES: usize = 400;
const SPACE_BYTES: usize = 100;
/// A statement may always cost this much, however little query memory is free.
const LEAST_BYTES: usize = 128 << 20;
const MOST_PARAMETERS: usize = 200_000;

/// Unlike the generic dialect, it ends a name at `@`.
#[derive(Debug)]
struct Lexicon;

impl Dialect for Lexicon {
    /// Only for PostgreSQL does the tokenizer end a `--` comment at a lone carriage return.
    fn dialect(&self) -> std::any::TypeId {
        std::any::TypeId::of::<datafusion::sql::sqlparser::dialect::PostgreSqlDialect>()
    }

    fn is_identifier_start(&self, c: char) -> bool {
        c.is_alphabetic() || c == '_'
    }

    fn is_identifier_part(&self, c: char) -> bool {
        c.is_alphanumeric() || c == '_' || c == '$'
    }

    fn supports_nested_comments(&self) -> bool {
        true
    }

    fn supports_string_escape_constant(&self) -> bool {
        true
    }

    fn supports_unicode_string_literal(&self) -> bool {
        true
    }

    fn supports_numeric_literal_underscores(&self) -> bool {
        true
    }
}

/// A text that is within the limits, with its placeholders numbered.
pub struct Tokens {
    /// Without whitespace and comments. Placeholders are numbered.
    pub list: Vec<TokenWithSpan>,
    pub parameter_count: usize,
}

impl Tokens {
    pub fn mentions(&self, name: &str) -> bool {
        self.list.iter().any(|token| is_word(token, name))
    }
}

struct Tokenized {
    /// Up to the first error.
    list: Vec<TokenWithSpan>,
    error: Option<Error>,
}

/// It stops at the first token that `check` refuses.
fn tokenize(text: &str, mut check: impl FnMut(&Token) -> Result<()>) -> Tokenized {
    let mut list = Vec::new();
    let checked = |token: TokenWithSpan| match check(&token.token) {
        Ok(()) => token,
        // The tokenizer has no other way to be stopped. Unlike a panic, this logs nothing.
        Err(error) => resume_unwind(Box::new(error)),
    };
    let read = || Tokenizer::new(&Lexicon, text).tokenize_with_location_into_buf_with_mapper(&mut list, checked);
    let error = match catch_unwind(AssertUnwindSafe(read)) {
        Ok(read) => read.err().map(|error| Error::syntax(error.to_string())),
        Err(stop) => Some(*stop.downcast::<Error>().unwrap_or_else(|panic| resume_unwind(panic))),
    };
    list.retain(|token| !is_space(&token.token));
    Tokenized { list, error }
}

fn is_space(token: &Token) -> bool {
    matches!(token, Token::Whitespace(_) | Token::Char('\u{feff}'))
}

/// What the tokens so far will cost in memory.
struct Cost {
    bytes: usize,
    most_bytes: usize,
}

impl Cost {
    fn add(&mut self, token: &Token) -> Result<()> {
        self.bytes += if is_space(token) { SPACE_BYTES } else { TOKEN_BYTES };
        if self.bytes > self.most_bytes {
            return Err(Error::out_of_memory().context("the text has too many tokens"));
        }
        Ok(())
    }
}

/// The tokenizer splits `<->`, `<#>` and `//` after their first character.
fn join_operators(tokens: &mut Vec<TokenWithSpan>) {
    tokens.dedup_by(|second, first| {
        first.token = match (&first.token, &second.token) {
            _ if first.span.end != second.span.start => return false,
            (Token::Lt, Token::Arrow) => Token::CustomBinaryOperator(EUCLIDEAN_DISTANCE.into()),
            (Token::Lt, Token::HashArrow) => Token::CustomBinaryOperator(NEGATIVE_PRODUCT.into()),
            (Token::Div, Token::Div) => Token::DuckIntDiv,
            _ => return false,
        };
        true
    });
}

fn check_length(text: &str, limits: Limits) -> Result<()> {
    if text.len() > limits.sql_bytes {
        let message = format!("the SQL text is longer than limits.sql_bytes ({})", limits.sql_bytes);
        return Err(Error::new(Kind::LimitExceeded, message));
    }
    Ok(())
}

pub fn read(text: &str, limits: Limits) -> Result<Tokens> {
    check_length(text, limits)?;
    let mut cost = Cost { bytes: 0, most_bytes: resources::room().max(LEAST_BYTES) };
    let mut brackets = Brackets::default();
    let mut within_limits = |text: &str| {
        let Tokenized { mut list, error } = tokenize(text, |token| {
            cost.add(token)?;
            if is_space(token) { Ok(()) } else { brackets.check(token, limits.nesting) }
        });
        join_operators(&mut list);
        error.map_or(Ok(list), Err)
    };
    let list = within_limits(text)?;
    let mut list = with_open_filters(list, within_limits)?;
    Meter::current().inspect(|meter| meter.hold(cost.bytes));
    let parameter_count = number_placeholders(&mut list)?;
    spell_struct_types(&mut list);
    Ok(Tokens { list, parameter_count })
}

/// DataFusion gives every `?` the same name, so each becomes `$n`.
fn number_placeholders(tokens: &mut [TokenWithSpan]) -> Result<usize> {
    let mut anonymous = 0;
    let mut highest = 0;
    for token in tokens {
        let Token::Placeholder(name) = &mut token.token else { continue };
        if name == "?" {
            anonymous += 1;
            *name = format!("${anonymous}");
        } else {
            let number = name[1..].parse().ok().filter(|number| (1..=MOST_PARAMETERS).contains(number));
            let number: usize = number.ok_or_else(|| Error::syntax("a placeholder is ? or one of $1, $2, ..."))?;
            highest = highest.max(number);
            *name = format!("${number}");
        }
    }
    if anonymous > 0 && highest > 0 {
        return Err(Error::syntax("use either ? or $1 placeholders in one statement, not both"));
    }
    Ok(anonymous.max(highest))
}

/// Tells where in a text each of its tokens begins, if they are asked for in order.
fn offsets_in(text: &str) -> impl FnMut(&TokenWithSpan) -> Option<usize> {
    let mut characters = text.char_indices();
    let (mut line, mut column) = (1, 1);
    move |token| {
        let found = characters.find(|(_, c)| {
            let here = (line, column);
            (line, column) = if *c == '\n' { (line + 1, 1) } else { (line, column + 1) };
            here == (token.span.start.line, token.span.start.column)
        });
        found.map(|(offset, _)| offset)
    }
}

/// The text with each `$name` as `$n`, by the name's place among `names`.
pub fn numbered(text: &str, names: &[&str], limits: Limits) -> Result<String> {
    check_length(text, limits)?;
    let mut cost = Cost { bytes: 0, most_bytes: LEAST_BYTES };
    let Tokenized { list, error } = tokenize(text, |token| cost.add(token));
    error.map_or(Ok(()), Err)?;
    let mut offset_of = offsets_in(text);
    let mut result = String::new();
    let mut copied = 0;
    for token in list {
        let Token::Placeholder(placeholder) = &token.token else { continue };
        let (Some(name), Some(start)) = (placeholder.strip_prefix('$'), offset_of(&token)) else { continue };
        let position = names.iter().position(|given| *given == name);
        let position = position.ok_or_else(|| Error::invalid(format!("the parameter {placeholder} has no value")))?;
        result += &format!("{}${}", &text[copied..start], position + 1);
        copied = start + placeholder.len();
    }
    Ok(result + &text[copied..])
}

const SHOWN_BYTES: usize = 1000;
/// A statement is masked before it has a turn or any memory.
const MOST_MASKING_BYTES: usize = 4 << 20;

/// The start of a statement for logs, on one line, without its literals and the values of its properties.
/// Comments and literals count for nothing, however long they are, within the first `most_bytes`.
pub fn masked(text: &str, most_bytes: usize) -> String {
    let mut length = 4 * SHOWN_BYTES;
    loop {
        let head = &text[..text.floor_char_boundary(length)];
        let mut cost = Cost { bytes: 0, most_bytes: MOST_MASKING_BYTES };
        let Tokenized { list: tokens, error } = tokenize(head, |token| cost.add(token));
        let mut shown = masked_tokens(&tokens);
        let is_cut = head.len() < text.len();
        if is_cut && shown.len() < SHOWN_BYTES && length < most_bytes {
            length = (8 * length).min(most_bytes);
            continue;
        }
        if error.is_some() || is_cut || shown.len() > SHOWN_BYTES {
            shown.truncate(shown.floor_char_boundary(SHOWN_BYTES));
            shown.push_str(" ...");
        }
        return shown;
    }
}

fn masked_tokens(tokens: &[TokenWithSpan]) -> String {
    let mut shown = String::new();
    let mut previous = &Token::Period;
    // A property's value may be written as a name, and a typing error may move it anywhere.
    let mut in_properties = false;
    for TokenWithSpan { token, .. } in tokens {
        let joined = matches!(previous, Token::Period | Token::LParen | Token::AtSign)
            || matches!(token, Token::Period | Token::LParen | Token::RParen | Token::Comma | Token::AtSign);
        shown.push_str(if joined { "" } else { " " });
        match token {
            Token::Word(word) if in_properties && word.keyword == Keyword::NoKeyword => shown.push('?'),
            Token::Word(_) if in_properties && matches!(previous, Token::Eq | Token::RArrow) => shown.push('?'),
            Token::Word(word) if word.quote_style.is_some() && matches!(previous, Token::Eq) => shown.push('?'),
            Token::Word(word) => {
                in_properties |= ["s3", "properties"].iter().any(|name| word.value.eq_ignore_ascii_case(name));
                shown.extend(token.to_string().chars().map(|c| if c.is_control() { ' ' } else { c }));
            }
            Token::Placeholder(name) if name[1..].bytes().all(|byte| byte.is_ascii_digit()) => shown.push_str(name),
            _ => match token.to_string() {
                symbol if symbol.len() <= 3 && symbol.chars().all(|c| c.is_ascii_punctuation() && c != '\'') => {
                    shown.push_str(&symbol);
                }
                _ => shown.push('?'),
            },
        }
        previous = token;
    }
    shown
}

/// Several statements, cut at their semicolons.
pub struct Script<'a> {
    pub complete: Vec<&'a str>,
    /// What follows the last semicolon, unless it is only space and comments.
    pub rest: Option<&'a str>,
}

impl<'a> Script<'a> {
    pub fn split(text: &'a str) -> Self {
        let Tokenized { list: tokens, error } = tokenize(text, |_| Ok(()));
        let mut offset_of = offsets_in(text);
        let mut complete = Vec::new();
        let mut start = 0;
        let mut has_tokens = false;
        for token in tokens {
            if token.token != Token::SemiColon {
                has_tokens = true;
                continue;
            }
            let Some(end) = offset_of(&token) else { break };
            complete.extend(std::mem::take(&mut has_tokens).then(|| text[start..end].trim()));
            start = end + 1;
        }
        Self { complete, rest: (has_tokens || error.is_some()).then(|| text[start..].trim_start()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scripts_split_only_at_real_semicolons() {
        let script = Script::split("\u{feff}SELECT 'é;';\r\n-- a;\n;SELECT \"b;\" /* ; */; SELECT 'open;");
        assert_eq!(script.complete, ["\u{feff}SELECT 'é;'", "SELECT \"b;\" /* ; */"]);
        assert_eq!(script.rest, Some("SELECT 'open;"));
    }

    #[test]
    fn masking_hides_literals_and_properties() {
        let text = "SELECT a.b, 'x', 12 FROM s3(\"s3.secret_key\"=\"k\", my_key => word) -- k";
        assert_eq!(masked(text, 1000), "SELECT a.b, ?, ? FROM s3(? = ?, ? => ?)");
    }
}
