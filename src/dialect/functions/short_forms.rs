//! Reads `short_forms.txt`: the functions that are other names or short forms for what we have.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{Expr, visit_expressions_mut};

use crate::error::{Error, Result};
use crate::sql::{marked_name, parse_own};

/// What a call with so many arguments stands for.
#[derive(Clone)]
pub struct Form {
    pub parameters: Vec<&'static str>,
    /// It is only for calls with `OVER`.
    pub is_for_window: bool,
    pub body: Expr,
}

/// What a name stands for.
pub enum ShortForm {
    Alias(&'static str),
    Forms(Vec<Form>),
}

fn body(text: &str) -> Result<Expr> {
    let mut body = parse_own(text).map_err(|error| error.context(text))?;
    let _: ControlFlow<()> = visit_expressions_mut(&mut body, |part| {
        if let Expr::Function(call) = part
            && let name = call.name.to_string()
            && name.starts_with('_')
        {
            call.name = vec![marked_name(&name)].into();
        }
        ControlFlow::Continue(())
    });
    Ok(body)
}

pub fn all() -> Result<BTreeMap<&'static str, ShortForm>> {
    let mut all = BTreeMap::new();
    for line in include_str!("short_forms.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let unreadable = || Error::internal(format!("the short form '{line}' cannot be read"));
        let (head, meaning) = line.split_once(" = ").ok_or_else(unreadable)?;
        let Some((names, rest)) = head.split_once('(') else {
            all.extend(head.split(' ').map(|name| (name, ShortForm::Alias(meaning))));
            continue;
        };
        let (parameters, after) = rest.split_once(')').ok_or_else(unreadable)?;
        let parameters = parameters.split(", ").filter(|name| !name.is_empty()).collect();
        let form = Form { parameters, is_for_window: after == " OVER", body: body(meaning)? };
        for name in names.split(' ') {
            match all.entry(name).or_insert(ShortForm::Forms(Vec::new())) {
                ShortForm::Forms(forms) => forms.push(form.clone()),
                ShortForm::Alias(_) => return Err(unreadable()),
            }
        }
    }
    Ok(all)
}
