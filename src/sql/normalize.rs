//! One pass over a parsed tree: marks its tables, evens out long chains, and refuses what a planner would ignore.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    CastKind, Cte, DataType, ExactNumberInfo, Expr, FunctionArguments, GroupByExpr, GroupByWithModifier,
    JoinConstraint, JoinOperator, LimitClause, Query, Select, SelectFlavor, SelectItem, SetExpr, SetOperator,
    SetQuantifier, TableFactor, TableWithJoins, Value, Values, VisitMut, VisitorMut,
};

use super::cursor::path_of;
use super::relation::{marker, register};
use super::windows::Windows;
use super::{Relation, TableRef, marked_relation};
use super::{build, connectives};
use crate::error::{Error, Kind, Result};

const MOST_TABLES: usize = 1100;

pub fn normalize(tree: &mut impl VisitMut, relations: &mut Vec<Relation>) -> Result<()> {
    tree.visit(&mut Normalizer { relations, scopes: Vec::new(), windows: Vec::new(), tables: 0 })
        .break_value()
        .map_or(Ok(()), Err)
}

/// The common table expressions of one query. Each becomes visible when its own query ends.
struct Scope {
    names: Vec<String>,
    visible: usize,
}

struct Normalizer<'a> {
    relations: &'a mut Vec<Relation>,
    scopes: Vec<Scope>,
    /// Of each query, from its SELECT to the end of its ORDER BY.
    windows: Vec<Windows>,
    tables: usize,
}

fn refuse(what: &str) -> ControlFlow<Error> {
    ControlFlow::Break(Error::unsupported(format!("{what} is not supported")))
}

pub(super) fn flow(result: Result<()>) -> ControlFlow<Error> {
    result.err().map_or(ControlFlow::Continue(()), ControlFlow::Break)
}

impl VisitorMut for Normalizer<'_> {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        if !query.locks.is_empty() || query.for_clause.is_some() || query.settings.is_some() {
            return refuse("a FOR or SETTINGS clause");
        }
        if !query.pipe_operators.is_empty() || matches!(*query.body, SetExpr::Table(_)) {
            return refuse("this form of query");
        }
        if counts_duplicates(&query.body) {
            return refuse("EXCEPT ALL or INTERSECT ALL");
        }
        if let Some(fetch) = query.fetch.take_if(|fetch| !fetch.with_ties && !fetch.percent) {
            let none = LimitClause::LimitOffset { limit: None, offset: None, limit_by: Vec::new() };
            let LimitClause::LimitOffset { limit: limit @ None, .. } = query.limit_clause.get_or_insert(none) else {
                return refuse("LIMIT together with FETCH");
            };
            *limit = fetch.quantity.or_else(|| Some(Expr::value(Value::Number("1".into(), false))));
        }
        if let Some(with) = &mut query.with {
            flow(with.cte_tables.iter_mut().try_for_each(|table| move_column_list(table, with.recursive)))?;
        }
        if let SetExpr::Values(values) = query.body.as_ref()
            && build::has_subquery(values)
        {
            flow(as_selects(values).map(|selects| *query.body = selects))?;
        }
        self.windows.push(Windows::default());
        let tables = query.with.iter().flat_map(|with| &with.cte_tables);
        let names: Vec<_> = tables.map(|table| table.alias.name.value.clone()).collect();
        // A recursive one sees itself.
        let visible = usize::from(query.with.as_ref().is_some_and(|with| with.recursive));
        self.scopes.push(Scope { names, visible });
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<Error> {
        self.scopes.pop();
        self.windows.pop();
        if let Some(outer) = self.scopes.last_mut() {
            outer.visible += 1;
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_statement(&mut self, _: &mut datafusion::sql::sqlparser::ast::Statement) -> ControlFlow<Error> {
        refuse("a change inside a query")
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        if select.projection.is_empty() {
            if select.flavor != SelectFlavor::FromFirstNoSelect {
                return ControlFlow::Break(Error::syntax("SELECT needs at least one column, or *"));
            }
            (select.flavor, select.projection) =
                (SelectFlavor::Standard, vec![SelectItem::Wildcard(Default::default())]);
        }
        if select.into.is_some() {
            return refuse("SELECT INTO (use CREATE TABLE ... AS SELECT)");
        }
        if select.prewhere.is_some() || !select.connect_by.is_empty() || select.exclude.is_some() {
            return refuse("PREWHERE, CONNECT BY or a trailing EXCLUDE");
        }
        let is_filtered = |item: &SelectItem| {
            matches!(item, SelectItem::Wildcard(options) | SelectItem::QualifiedWildcard(_, options)
                if options.opt_ilike.is_some() || options.opt_alias.is_some())
        };
        if select.projection.iter().any(is_filtered) {
            return refuse("ILIKE or an alias after *");
        }
        spell_out_grouping(&mut select.group_by)?;
        select.from.iter_mut().for_each(spell_out_joins);
        let windows = Windows::of(std::mem::take(&mut select.named_window));
        self.windows.pop();
        flow(windows.map(|windows| self.windows.push(windows)))
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Error> {
        self.tables += 1;
        if self.tables > MOST_TABLES {
            return ControlFlow::Break(Error::new(
                Kind::LimitExceeded,
                format!("the statement joins over {MOST_TABLES} tables"),
            ));
        }
        match factor {
            TableFactor::NestedJoin { table_with_joins, alias: None } => spell_out_joins(table_with_joins),
            TableFactor::NestedJoin { table_with_joins, alias } => {
                let (all, alias) = (vec![SelectItem::Wildcard(Default::default())], alias.take());
                let derived = |subquery| TableFactor::Derived { lateral: false, subquery, alias, sample: None };
                flow(build::select(all, vec![*table_with_joins.clone()], None).map(|query| *factor = derived(query)))?;
            }
            _ => {}
        }
        let is_marked = marked_relation(factor).is_some();
        if matches!(factor, TableFactor::Table { sample: Some(_), .. } | TableFactor::Derived { sample: Some(_), .. }) {
            return refuse("TABLESAMPLE");
        }
        let TableFactor::Table { name, args, version, partitions, with_ordinality, with_hints, .. } = factor else {
            return ControlFlow::Continue(());
        };
        if version.is_some() || !partitions.is_empty() || *with_ordinality || !with_hints.is_empty() {
            return refuse("this clause after a table's name");
        }
        if is_marked || args.is_some() {
            return ControlFlow::Continue(());
        }
        let path = path_of(name);
        let common = self.scopes.iter().rev().find_map(|scope| match &path[..] {
            [only] => only.pick(scope.names.iter().take(scope.visible).map(String::as_str)).ok().flatten(),
            _ => None,
        });
        *name = match common {
            Some(declared) => vec![datafusion::sql::sqlparser::ast::Ident::with_quote('"', declared)].into(),
            None => marker(register(self.relations, Relation::Table(TableRef { path, ..TableRef::default() }))),
        };
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        connectives::compare_rows(expr);
        connectives::balance(expr);
        match expr {
            Expr::Collate { .. } => refuse("COLLATE (text is compared by its bytes)"),
            Expr::Function(call) if call.parameters != FunctionArguments::None => refuse("a second list of arguments"),
            Expr::Function(call) => flow(
                self.windows.last().zip(call.over.as_mut()).map_or(Ok(()), |(windows, over)| windows.write_out(over)),
            ),
            _ => ControlFlow::Continue(()),
        }
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        connectives::reassociate(expr);
        if let Expr::Value(value) = expr
            && let Value::Number(digits, _) = &mut value.value
        {
            digits.retain(|c| c != '_');
            if let Some(exact) = wide_decimal(digits) {
                *expr = exact;
            }
        }
        ControlFlow::Continue(())
    }
}

/// DataFusion ignores `WITH ROLLUP` and its like.
fn spell_out_grouping(grouping: &mut GroupByExpr) -> ControlFlow<Error> {
    let (keys, modifiers) = match grouping {
        GroupByExpr::All(modifiers) => (&mut Vec::new(), std::mem::take(modifiers)),
        GroupByExpr::Expressions(keys, modifiers) => (keys, std::mem::take(modifiers)),
    };
    let each = || keys.iter().map(|key| vec![key.clone()]).collect();
    *keys = match &modifiers[..] {
        [] => return ControlFlow::Continue(()),
        [GroupByWithModifier::Rollup] if !keys.is_empty() => vec![Expr::Rollup(each())],
        [GroupByWithModifier::Cube] if !keys.is_empty() => vec![Expr::Cube(each())],
        _ => return refuse("this form of GROUP BY (use ROLLUP, CUBE or GROUPING SETS)"),
    };
    ControlFlow::Continue(())
}

fn spell_out_joins(table: &mut TableWithJoins) {
    for operator in table.joins.iter_mut().map(|join| &mut join.join_operator) {
        *operator = match &*operator {
            JoinOperator::Semi(on) => JoinOperator::LeftSemi(on.clone()),
            JoinOperator::Anti(on) => JoinOperator::LeftAnti(on.clone()),
            JoinOperator::CrossJoin(on) if *on != JoinConstraint::None => JoinOperator::Inner(on.clone()),
            _ => continue,
        };
    }
}

/// DataFusion evaluates no subquery in VALUES.
fn as_selects(values: &Values) -> Result<SetExpr> {
    const MOST_ROWS: usize = 1000;
    let select = |row: &[Expr]| {
        let named = |(cell, n): (&Expr, usize)| SelectItem::ExprWithAlias {
            expr: cell.clone(),
            alias: build::quoted(&format!("column{n}")),
        };
        Ok::<_, Error>(*build::select(row.iter().zip(1..).map(named).collect(), Vec::new(), None)?.body)
    };
    let union = |left: Result<SetExpr>, right: Result<SetExpr>| {
        Ok(SetExpr::SetOperation {
            op: SetOperator::Union,
            set_quantifier: SetQuantifier::All,
            left: left?.into(),
            right: right?.into(),
        })
    };
    let rows = values.rows.iter().filter(|_| values.rows.len() <= MOST_ROWS).map(|row| select(row));
    let too_many =
        || Err(Error::new(Kind::LimitExceeded, format!("VALUES with a subquery takes at most {MOST_ROWS} rows")));
    rows.reduce(union).unwrap_or_else(too_many)
}

/// DataFusion plans these as if they had no ALL on the right side, and so returns too few or too many rows.
fn counts_duplicates(body: &SetExpr) -> bool {
    let SetExpr::SetOperation { op, set_quantifier, left, right } = body else { return false };
    (*op != SetOperator::Union && *set_quantifier == SetQuantifier::All)
        || counts_duplicates(left)
        || counts_duplicates(right)
}

/// Moves a common table's list of columns to a subquery, since DataFusion gets it wrong here. In a recursive query it
/// goes to the first term: the second refers to those names.
fn move_column_list(table: &mut Cte, is_recursive: bool) -> Result<()> {
    if table.alias.columns.is_empty() {
        return Ok(());
    }
    let alias = Some(table.alias.clone());
    table.alias.columns.clear();
    let renamed = |subquery| {
        let relation = TableFactor::Derived { lateral: false, subquery, alias, sample: None };
        let from = vec![TableWithJoins { relation, joins: Vec::new() }];
        build::select(vec![SelectItem::Wildcard(Default::default())], from, None)
    };
    let mut subquery = build::select(Vec::new(), Vec::new(), None)?;
    match table.query.body.as_mut() {
        SetExpr::SetOperation { left, op: SetOperator::Union, .. } if is_recursive => {
            std::mem::swap(left, &mut subquery.body);
            *left = renamed(subquery)?.body;
        }
        _ => table.query = renamed(std::mem::replace(&mut table.query, subquery))?,
    }
    Ok(())
}

/// DataFusion reads through a float every number that is no 64-bit integer. One that this would change is a DECIMAL.
fn wide_decimal(digits: &str) -> Option<Expr> {
    if digits.len() < 16 || digits.contains(['e', 'E']) || digits.parse::<u64>().is_ok() {
        return None;
    }
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let whole = whole.trim_start_matches('0');
    let shortest = digits.parse::<f64>().ok()?.to_string();
    let (float_whole, float_fraction) = shortest.split_once('.').unwrap_or((&shortest, ""));
    let survives = float_whole.trim_start_matches('0') == whole && float_fraction == fraction.trim_end_matches('0');
    let precision = (whole.len() + fraction.len()) as u64;
    (precision <= 76 && !(survives && digits.contains('.'))).then(|| Expr::Cast {
        kind: CastKind::Cast,
        expr: Expr::value(Value::SingleQuotedString(digits.into())).into(),
        data_type: DataType::Decimal(ExactNumberInfo::PrecisionAndScale(precision, fraction.len() as i64)),
        array: false,
        format: None,
    })
}
