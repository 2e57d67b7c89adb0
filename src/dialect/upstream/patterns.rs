//! DataFusion's LIKE knows no escape character but the backslash, and its SIMILAR TO is a search for a regular
//! expression anywhere in the text. Patterns are translated into what it does know.
//!
//! Upstream: apache/datafusion#22263 (SIMILAR TO).

use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, AsArray, StringArray};
use arrow::datatypes::DataType;
use datafusion::functions::utils::make_scalar_function;
use datafusion::logical_expr::{Expr, Like, Operator, ScalarUDF, Volatility, binary_expr, cast, create_udf, lit};

pub(super) static TRANSLATORS: LazyLock<[Arc<ScalarUDF>; 2]> =
    LazyLock::new(|| [translator("like_pattern", with_backslashes), translator("similar_pattern", as_regex)]);

/// A function of a pattern and its escape character.
fn translator(name: &str, translate: fn(&str, char) -> String) -> Arc<ScalarUDF> {
    let each = move |arguments: &[ArrayRef]| {
        let pairs = arguments[0].as_string::<i32>().iter().zip(arguments[1].as_string::<i32>());
        let translated = pairs.map(|(pattern, escape)| Some(translate(pattern?, escape?.chars().next()?)));
        Ok(Arc::new(translated.collect::<StringArray>()) as ArrayRef)
    };
    let function = Arc::new(make_scalar_function(each, Vec::new()));
    create_udf(name, vec![DataType::Utf8; 2], DataType::Utf8, Volatility::Immutable, function).into()
}

/// Each character, and whether it was escaped.
fn characters(pattern: &str, escape: char) -> impl Iterator<Item = (char, bool)> {
    let mut all = pattern.chars();
    std::iter::from_fn(move || {
        all.next().map(|next| if next == escape { (all.next().unwrap_or(next), true) } else { (next, false) })
    })
}

fn with_backslashes(pattern: &str, escape: char) -> String {
    let mut rewritten = String::new();
    for (character, is_escaped) in characters(pattern, escape) {
        if character == '\\' || (is_escaped && matches!(character, '%' | '_')) {
            rewritten.push('\\');
        }
        rewritten.push(character);
    }
    rewritten
}

fn as_regex(pattern: &str, escape: char) -> String {
    let mut regex = String::new();
    let mut in_class = false;
    for (character, is_escaped) in characters(pattern, escape) {
        match character {
            'd' | 'D' | 's' | 'S' | 'w' | 'W' if is_escaped => regex.extend(['\\', character]),
            _ if is_escaped || character == '\\' => regex += &regex::escape(&character.to_string()),
            '%' if !in_class => regex += ".*",
            '_' if !in_class => regex += ".",
            '.' | '^' | '$' if !in_class => regex.extend(['\\', character]),
            _ => {
                in_class = character == '[' || (in_class && character != ']');
                regex.push(character);
            }
        }
    }
    format!("(?s)^(?:{regex})$")
}

pub fn translate_pattern(expr: Expr) -> Expr {
    let translated = |translator: &ScalarUDF, like: &Like| {
        let escape = like.escape_char.unwrap_or('\\').to_string();
        translator.call(vec![cast(like.pattern.as_ref().clone(), DataType::Utf8), lit(escape)])
    };
    match expr {
        Expr::Like(like) if like.escape_char.is_some_and(|escape| escape != '\\') => {
            Expr::Like(Like { pattern: translated(&TRANSLATORS[0], &like).into(), escape_char: None, ..like })
        }
        Expr::SimilarTo(like) => {
            let op = if like.negated { Operator::RegexNotMatch } else { Operator::RegexMatch };
            let regex = translated(&TRANSLATORS[1], &like);
            binary_expr(*like.expr, op, regex)
        }
        other => other,
    }
}
