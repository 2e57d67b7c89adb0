//! Recognises a lookup by key: `SELECT columns FROM table WHERE a = 1 AND b IN (?, ?)`, and nothing besides.

use datafusion::common::ScalarValue;
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, GroupByExpr, Query, Select, SelectItem, SetExpr, TableFactor, TableWithJoins, UnaryOperator,
    Value,
};

use crate::model::Name;
use crate::sql::{marked_relation, name_of, parameter_index};

/// A query that only picks rows of one table by their keys.
pub struct KeyLookup {
    /// None is `*`.
    pub columns: Option<Vec<Name>>,
    /// Each of these columns must have one of its values.
    pub keys: Vec<(Name, Vec<ScalarValue>)>,
}

/// The outputs and the filter. Every field is named, so that one which the parser gains cannot be overlooked.
fn only_clauses(query: &Query) -> Option<(&[SelectItem], &Expr)> {
    let Query {
        with: None,
        body,
        order_by: None,
        limit_clause: None,
        fetch: None,
        locks,
        for_clause: None,
        settings: None,
        format_clause: None,
        pipe_operators,
    } = query
    else {
        return None;
    };
    let SetExpr::Select(select) = body.as_ref() else { return None };
    let Select {
        select_token: _,
        optimizer_hints: _,
        distinct: None,
        select_modifiers: None,
        top: None,
        top_before_distinct: _,
        projection,
        exclude: None,
        into: None,
        from,
        lateral_views,
        prewhere: None,
        selection: Some(filter),
        connect_by,
        group_by: GroupByExpr::Expressions(groups, modifiers),
        cluster_by,
        distribute_by,
        sort_by,
        having: None,
        named_window,
        qualify: None,
        window_before_qualify: _,
        value_table_mode: None,
        flavor: _,
    } = select.as_ref()
    else {
        return None;
    };
    let [TableWithJoins { relation: table, joins }] = &from[..] else { return None };
    let TableFactor::Table {
        name: _,
        alias: None,
        args: None,
        with_hints,
        version: None,
        with_ordinality: false,
        partitions,
        json_path: None,
        sample: None,
        index_hints,
    } = table
    else {
        return None;
    };
    let others = [
        locks.len(),
        pipe_operators.len(),
        joins.len(),
        lateral_views.len(),
        connect_by.len(),
        groups.len(),
        modifiers.len(),
        cluster_by.len(),
        distribute_by.len(),
        sort_by.len(),
        named_window.len(),
        with_hints.len(),
        partitions.len(),
        index_hints.len(),
    ];
    (others.iter().all(|count| *count == 0) && !projection.is_empty() && marked_relation(table) == Some(0))
        .then_some((projection, filter))
}

fn column(expr: &Expr) -> Option<Name> {
    if let Expr::Identifier(ident) = expr { Some(name_of(ident)) } else { None }
}

fn constant(expr: &Expr, parameters: &[ScalarValue]) -> Option<ScalarValue> {
    let (value, sign) = match expr {
        Expr::UnaryOp { op: UnaryOperator::Minus, expr } => (expr.as_ref(), -1),
        _ => (expr, 1),
    };
    let Expr::Value(value) = value else { return None };
    match (&value.value, sign) {
        (Value::Number(digits, false), _) => Some(digits.parse::<i64>().ok()?.checked_mul(sign)?.into()),
        (Value::SingleQuotedString(text), 1) => Some(text.as_str().into()),
        (Value::Placeholder(name), 1) => parameters.get(parameter_index(name)?).cloned(),
        _ => None,
    }
}

fn keys(filter: &Expr, parameters: &[ScalarValue]) -> Option<Vec<(Name, Vec<ScalarValue>)>> {
    let (key, values) = match filter {
        Expr::BinaryOp { left, op: BinaryOperator::And, right } => {
            return Some([keys(left, parameters)?, keys(right, parameters)?].concat());
        }
        Expr::BinaryOp { left, op: BinaryOperator::Eq, right } => (left, std::slice::from_ref(right.as_ref())),
        Expr::InList { expr, list, negated: false } if !list.is_empty() => (expr, &list[..]),
        _ => return None,
    };
    Some(vec![(column(key)?, values.iter().map(|value| constant(value, parameters)).collect::<Option<_>>()?)])
}

impl KeyLookup {
    /// The table is the statement's first relation.
    pub fn of(query: &Query, parameters: &[ScalarValue]) -> Option<Self> {
        let (outputs, filter) = only_clauses(query)?;
        let output = |item: &SelectItem| if let SelectItem::UnnamedExpr(expr) = item { column(expr) } else { None };
        let columns = match outputs {
            [SelectItem::Wildcard(options)] if *options == Default::default() => None,
            _ => Some(outputs.iter().map(output).collect::<Option<_>>()?),
        };
        Some(Self { columns, keys: keys(filter, parameters)? })
    }
}
