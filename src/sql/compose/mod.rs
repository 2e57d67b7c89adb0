//! Statements that are built from trees, for callers who send no SQL. Each is on the first relation.

mod merge;

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{self, Expr, Ident};

pub use merge::{Applies, Merge};

use super::build::{all_of, call};
use super::{Limits, Mutation, Statement, marker};
use crate::error::{Error, Result};
use crate::model::Name;

pub fn column(name: &Name) -> Expr {
    Expr::Identifier(if name.quoted { exact(&name.text) } else { Ident::new(&name.text) })
}

/// By the stored names that lead to it.
pub fn field(path: &[String]) -> Expr {
    match path {
        [only] => Expr::Identifier(exact(only)),
        _ => Expr::CompoundIdentifier(path.iter().map(|name| exact(name)).collect()),
    }
}

fn exact(name: &str) -> Ident {
    Ident::with_quote('"', name)
}

fn number(value: u64) -> Expr {
    Expr::value(ast::Value::Number(value.to_string(), false))
}

pub fn row_count() -> Expr {
    Expr::Function(call(Ident::new("count"), vec![number(1)]))
}

/// A value of a result, under its name.
pub struct Output {
    pub name: String,
    pub value: Expr,
}

/// A `SELECT`.
#[derive(Default)]
pub struct Select {
    pub outputs: Vec<Output>,
    pub filter: Option<Expr>,
    pub order: Vec<(Expr, ast::OrderByOptions)>,
    pub offset: u64,
    pub limit: Option<u64>,
}

impl Select {
    pub fn into_statement(self) -> Result<Statement> {
        let mut query = all_of(0)?;
        if let ast::SetExpr::Select(select) = query.body.as_mut() {
            let item = |Output { name, value }| ast::SelectItem::ExprWithAlias { expr: value, alias: exact(&name) };
            select.projection = self.outputs.into_iter().map(item).collect();
            select.selection = self.filter;
        }
        if !self.order.is_empty() {
            let keys =
                self.order.into_iter().map(|(expr, options)| ast::OrderByExpr { expr, options, with_fill: None });
            query.order_by =
                Some(ast::OrderBy { kind: ast::OrderByKind::Expressions(keys.collect()), interpolate: None });
        }
        if self.offset > 0 || self.limit.is_some() {
            let offset = Some(ast::Offset { value: number(self.offset), rows: ast::OffsetRows::None });
            let limit = self.limit.map(number);
            query.limit_clause = Some(ast::LimitClause::LimitOffset { limit, offset, limit_by: Vec::new() });
        }
        Ok(Statement::Query(query))
    }
}

/// A change of our own wording, in which `given` is the second relation and any other table the first.
fn template(text: &'static str) -> Result<Mutation> {
    let parsed = super::parse(text, Limits { sql_bytes: 4096, nesting: 16 })?;
    let Statement::Mutate(mut change) = parsed.statement else { return Err(wrong_template()) };
    let mark = |name: &mut ast::ObjectName| {
        *name = marker(usize::from(name.to_string() == "given"));
        ControlFlow::<()>::Continue(())
    };
    let _ = match &mut change {
        Mutation::Delete(delete) => ast::visit_relations_mut(delete, mark),
        Mutation::Update(update) => ast::visit_relations_mut(update, mark),
        Mutation::Merge(merge) => ast::visit_relations_mut(merge, mark),
        Mutation::Upsert(_) | Mutation::With(..) => return Err(wrong_template()),
    };
    Ok(change)
}

fn wrong_template() -> Error {
    Error::internal("a template is another statement")
}

pub fn delete(filter: Expr) -> Result<Mutation> {
    let Mutation::Delete(mut delete) = template("DELETE FROM stored")? else { return Err(wrong_template()) };
    delete.selection = Some(filter);
    Ok(Mutation::Delete(delete))
}

fn assignment(Output { name, value }: Output) -> ast::Assignment {
    // In parentheses, a column that is named `default` is no keyword.
    let value = if matches!(value, Expr::Identifier(_)) { Expr::Nested(value.into()) } else { value };
    ast::Assignment { target: ast::AssignmentTarget::ColumnName(vec![exact(&name)].into()), value }
}

/// Each value goes to the column of its name.
pub fn update(values: Vec<Output>, filter: Option<Expr>) -> Result<Mutation> {
    let Mutation::Update(mut update) = template("UPDATE stored SET a = 1")? else { return Err(wrong_template()) };
    update.assignments = values.into_iter().map(assignment).collect();
    update.selection = filter;
    Ok(Mutation::Update(update))
}
