//! Turns `UPDATE`, `DELETE` and `MERGE` into one `SELECT`, so that they touch exactly the rows that it returns.

use datafusion::sql::sqlparser::ast::helpers::attached_token::AttachedToken;
use datafusion::sql::sqlparser::ast::{
    self, BinaryOperator, Expr, Ident, JoinConstraint, JoinOperator, MergeClauseKind, Query, SelectItem, TableFactor,
    TableWithJoins, Value,
};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::build::{alias, all_of, binary, number, quoted, select};
use super::cursor::{Cursor, path_of};
use super::normalize::normalize;
use super::relation::MARKER_QUOTE;
use super::{ROW_ADDRESS, ROW_ID, Relation, marked_relation};
use crate::error::{Error, Result};
use crate::model::Name;

/// The columns of `query` are: the target row's address and id, the number of the action (NULL for none), the
/// values of all actions in order, the target's columns if an action updates, and the source's if one has a `*`.
#[derive(Clone, Debug)]
pub struct Mutation {
    pub verb: &'static str,
    /// A position in [`super::Parsed::relations`].
    pub target: usize,
    pub query: Box<Query>,
    pub actions: Vec<Action>,
}

impl Mutation {
    /// The query's columns before the actions' values.
    pub const LEADING: usize = 3;

    /// The values of all actions, in order.
    pub fn values(&self) -> impl Iterator<Item = &Expr> {
        let items = self.query.body.as_select().into_iter().flat_map(|select| &select.projection).skip(Self::LEADING);
        items.filter_map(|item| if let SelectItem::ExprWithAlias { expr, .. } = item { Some(expr) } else { None })
    }
}

#[derive(Clone, Debug)]
pub enum Action {
    Delete,
    Update(Assigned),
    Insert(Assigned),
}

#[derive(Clone, Debug)]
pub enum Assigned {
    Named(Vec<Name>),
    /// This many values, for the table's first columns.
    Positional(usize),
    /// `*`: the source's columns, by name.
    Source,
}

const SOURCE_PRESENT: &str = "#source";

struct Clause {
    condition: Expr,
    action: Action,
    values: Vec<Expr>,
}

/// The parser knows neither `UPDATE SET *` nor `INSERT *`.
pub fn spell_out_stars(mut tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    for position in (1..tokens.len()).rev() {
        let (Token::Word(before), Token::Mul) = (&tokens[position - 1].token, &tokens[position].token) else {
            continue;
        };
        let spelled = match before.keyword {
            Keyword::INSERT => vec![Token::make_keyword("ROW")],
            Keyword::SET => vec![Token::make_word("*", Some(MARKER_QUOTE)), Token::Eq, Token::make_keyword("NULL")],
            _ => continue,
        };
        tokens.splice(position..=position, spelled.into_iter().map(TokenWithSpan::wrap));
    }
    tokens
}

pub fn read(cursor: &mut Cursor) -> Result<Mutation> {
    cursor.lift_relations()?;
    let always = || Expr::value(Value::Boolean(true));
    let relations = &mut cursor.relations;
    match cursor.parser.parse_statement()? {
        ast::Statement::Delete(delete)
            if delete.tables.is_empty()
                && delete.returning.is_none()
                && delete.output.is_none()
                && delete.limit.is_none() =>
        {
            let (ast::FromTable::WithFromKeyword(mut from) | ast::FromTable::WithoutKeyword(mut from)) = delete.from;
            from.extend(delete.using.into_iter().flatten());
            let clause = Clause { condition: always(), action: Action::Delete, values: Vec::new() };
            assemble("delete", from, delete.selection, vec![clause], None, relations)
        }
        ast::Statement::Update(update)
            if update.returning.is_none()
                && update.output.is_none()
                && update.limit.is_none()
                && update.or.is_none() =>
        {
            use ast::UpdateTableFromKind::{AfterSet, BeforeSet};
            let others = update.from.into_iter().flat_map(|(AfterSet(tables) | BeforeSet(tables))| tables);
            let from = std::iter::once(update.table).chain(others).collect();
            let clause = assignments(always(), update.assignments)?;
            assemble("update", from, update.selection, vec![clause], None, relations)
        }
        ast::Statement::Merge(merge) if merge.output.is_none() => read_merge(merge, relations),
        _ => Err(Error::unsupported("a change takes one target table, and no RETURNING, OUTPUT or LIMIT")),
    }
}

/// Lance has no other defaults.
fn null_for_default(value: Expr) -> Expr {
    match &value {
        Expr::Identifier(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case("default") => {
            Expr::value(Value::Null)
        }
        _ => value,
    }
}

fn last_name(name: &ast::ObjectName) -> Name {
    path_of(name).pop().unwrap_or_else(|| Name::exact(""))
}

fn assignments(condition: Expr, assignments: Vec<ast::Assignment>) -> Result<Clause> {
    let (mut names, mut values) = (Vec::new(), Vec::new());
    for assignment in assignments {
        match (assignment.target, assignment.value) {
            (ast::AssignmentTarget::ColumnName(name), _) if name.to_string() == "[*]" => {
                return Ok(Clause { condition, action: Action::Update(Assigned::Source), values: Vec::new() });
            }
            (ast::AssignmentTarget::ColumnName(name), value) => {
                names.push(Name::joined(&path_of(&name)));
                values.push(value);
            }
            (ast::AssignmentTarget::Tuple(columns), Expr::Tuple(tuple)) if columns.len() == tuple.len() => {
                names.extend(columns.iter().map(last_name));
                values.extend(tuple);
            }
            _ => return Err(Error::unsupported("SET takes column = value, or a list of columns = as many values")),
        }
    }
    Ok(Clause { condition, action: Action::Update(Assigned::Named(names)), values })
}

fn read_merge(mut merge: ast::Merge, relations: &mut Vec<Relation>) -> Result<Mutation> {
    let target = alias_of(&mut merge.table, relations)?;
    let source = alias_of(&mut merge.source, relations)?;
    let column = |table: &Ident, name| Box::new(Expr::CompoundIdentifier(vec![table.clone(), quoted(name)]));
    let has = |kind| merge.clauses.iter().any(|clause| clause.clause_kind == kind);
    let keeps_source = has(MergeClauseKind::NotMatched) || has(MergeClauseKind::NotMatchedByTarget);
    let keeps_target = has(MergeClauseKind::NotMatchedBySource);
    let mut clauses = Vec::new();
    for clause in merge.clauses {
        let mut condition = match clause.clause_kind {
            MergeClauseKind::NotMatched | MergeClauseKind::NotMatchedByTarget => {
                Expr::IsNull(column(&target, ROW_ADDRESS))
            }
            MergeClauseKind::NotMatchedBySource => Expr::IsNull(column(&source, SOURCE_PRESENT)),
            MergeClauseKind::Matched if keeps_target => {
                and(Expr::IsNotNull(column(&target, ROW_ADDRESS)), Expr::IsNotNull(column(&source, SOURCE_PRESENT)))
            }
            MergeClauseKind::Matched => Expr::IsNotNull(column(&target, ROW_ADDRESS)),
        };
        condition = clause.predicate.into_iter().fold(condition, and);
        clauses.push(merge_clause(condition, clause.action, &source)?);
    }
    if keeps_target {
        // A row of the outer join has a source exactly if this column is not NULL.
        let present =
            SelectItem::ExprWithAlias { expr: Expr::value(Value::Boolean(true)), alias: quoted(SOURCE_PRESENT) };
        let from = TableWithJoins { relation: merge.source, joins: Vec::new() };
        let subquery = select(vec![SelectItem::Wildcard(Default::default()), present], vec![from], None)?;
        merge.source =
            TableFactor::Derived { lateral: false, subquery, alias: Some(alias(source.clone())), sample: None };
    }
    let on = JoinConstraint::On(*merge.on);
    let join_operator = match (keeps_target, keeps_source) {
        (true, true) => JoinOperator::FullOuter(on),
        (true, false) => JoinOperator::LeftOuter(on),
        (false, true) => JoinOperator::RightOuter(on),
        (false, false) => JoinOperator::Inner(on),
    };
    let joins = vec![ast::Join { relation: merge.source, global: false, join_operator }];
    let from = vec![TableWithJoins { relation: merge.table, joins }];
    assemble("merge", from, None, clauses, Some((source, keeps_target)), relations)
}

fn merge_clause(condition: Expr, action: ast::MergeAction, source: &Ident) -> Result<Clause> {
    let (action, values) = match action {
        ast::MergeAction::Delete { .. } => (Action::Delete, Vec::new()),
        ast::MergeAction::Update(update) if update.update_predicate.is_none() && update.delete_predicate.is_none() => {
            return assignments(condition, update.assignments);
        }
        ast::MergeAction::Insert(insert) if insert.insert_predicate.is_none() => match insert.kind {
            ast::MergeInsertKind::Row => (Action::Insert(Assigned::Source), Vec::new()),
            ast::MergeInsertKind::Values(values) => {
                let [row] = &values.rows[..] else { return Err(Error::invalid("MERGE inserts one row of VALUES")) };
                let assigned = match insert.columns.len() {
                    0 => Assigned::Positional(row.len()),
                    count if count == row.len() => Assigned::Named(insert.columns.iter().map(last_name).collect()),
                    _ => return Err(Error::invalid("MERGE must insert as many values as it names columns")),
                };
                // There is no target row, so a bare name is the source's.
                let value = |cell: &Expr| match null_for_default(cell.clone()) {
                    Expr::Identifier(column) => Expr::CompoundIdentifier(vec![source.clone(), column]),
                    other => other,
                };
                (Action::Insert(assigned), row.iter().map(value).collect())
            }
        },
        _ => return Err(Error::unsupported("put a MERGE clause's condition after WHEN [NOT] MATCHED AND")),
    };
    Ok(Clause { condition, action, values })
}

/// `source` is a MERGE's source, and whether it has the column [`SOURCE_PRESENT`].
fn assemble(
    verb: &'static str,
    mut from: Vec<TableWithJoins>,
    selection: Option<Expr>,
    clauses: Vec<Clause>,
    source: Option<(Ident, bool)>,
    relations: &mut Vec<Relation>,
) -> Result<Mutation> {
    let not_a_table = || Error::invalid("only a table can be changed");
    let keeps_others = |join: &ast::Join| {
        matches!(join.join_operator, JoinOperator::Right(_) | JoinOperator::RightOuter(_) | JoinOperator::FullOuter(_))
    };
    if source.is_none() && from.iter().take(1).flat_map(|target| &target.joins).any(keeps_others) {
        return Err(Error::unsupported("the changed table cannot be the optional side of a RIGHT or FULL JOIN"));
    }
    let factor = &mut from.first_mut().ok_or_else(not_a_table)?.relation;
    let table = alias_of(factor, relations)?;
    let target = marked_relation(factor).filter(|index| matches!(relations[*index], Relation::Table(_)));
    let chosen = case(clauses.iter().enumerate().map(|(n, clause)| (clause.condition.clone(), number(n))).collect());
    let mut columns: Vec<_> =
        [ROW_ADDRESS, ROW_ID].map(|name| Expr::CompoundIdentifier(vec![table.clone(), quoted(name)])).into();
    columns.push(chosen.clone());
    let mut actions = Vec::new();
    for (n, clause) in clauses.into_iter().enumerate() {
        // A value must not be computed, and perhaps fail, for the rows of other clauses.
        let applies = binary(chosen.clone(), BinaryOperator::Eq, number(n));
        let guard = |value| if source.is_some() { case(vec![(applies.clone(), value)]) } else { value };
        columns.extend(clause.values.into_iter().map(null_for_default).map(guard));
        actions.push(clause.action.unqualified(&table));
    }
    let named = |(n, expr)| SelectItem::ExprWithAlias { expr, alias: quoted(&format!("#{n}")) };
    let mut projection: Vec<_> = columns.into_iter().enumerate().map(named).collect();
    if actions.iter().any(|action| matches!(action, Action::Update(_))) {
        projection.push(all_of(table, None));
    }
    if actions
        .iter()
        .any(|action| matches!(action, Action::Update(Assigned::Source) | Action::Insert(Assigned::Source)))
    {
        let (source, marked) = source.ok_or_else(|| Error::syntax("SET * needs the source of a MERGE"))?;
        projection.push(all_of(source, marked.then_some(SOURCE_PRESENT)));
    }
    let mut query = select(projection, from, selection)?;
    normalize(&mut query, relations)?;
    Ok(Mutation { verb, target: target.ok_or_else(not_a_table)?, query, actions })
}

impl Action {
    /// `SET t.x = 1` means the column `x`.
    fn unqualified(mut self, table: &Ident) -> Self {
        if let Self::Update(Assigned::Named(names)) = &mut self {
            for name in names {
                let split = name.text.split_once('.').filter(|(first, _)| first.eq_ignore_ascii_case(&table.value));
                name.text = split.map_or(name.text.clone(), |(_, column)| column.into());
            }
        }
        self
    }
}

/// The name by which the statement's expressions know this table.
fn alias_of(factor: &mut TableFactor, relations: &mut Vec<Relation>) -> Result<Ident> {
    normalize(factor, relations)?;
    match (&*factor, marked_relation(factor)) {
        (TableFactor::Table { alias: Some(alias), .. } | TableFactor::Derived { alias: Some(alias), .. }, _) => {
            Ok(alias.name.clone())
        }
        (_, Some(index)) => Ok(Ident::new(relations[index].default_alias().text)),
        _ => Err(Error::invalid("give the source of a MERGE an alias")),
    }
}

fn and(left: Expr, right: Expr) -> Expr {
    binary(left, BinaryOperator::And, Expr::Nested(right.into()))
}

fn case(branches: Vec<(Expr, Expr)>) -> Expr {
    let conditions = branches.into_iter().map(|(condition, result)| ast::CaseWhen { condition, result }).collect();
    let token = AttachedToken::empty;
    Expr::Case { case_token: token(), end_token: token(), operand: None, conditions, else_result: None }
}
