//! One SELECT, in the order in which its clauses act.

use std::collections::{HashMap, HashSet};

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::sql::sqlparser::ast::{Select, SelectFlavor, SelectItem, SelectItemQualifiedWildcardKind};

use super::nodes::{check_row_wise, has_aggregate, project};
use super::ordering::{OrderKey, Tail};
use super::{Heading, Joined, Lowering, Subplan, refuse_any, unsupported};
use crate::dialect::names::{Names, Output, Outputs, Precedence, Visibility, Windows};
use crate::error::{Error, Result};
use crate::sql::{has_subquery, path_of};

/// Gives out names, so that a repeat becomes `name:1`.
#[derive(Default)]
struct Numbering(HashMap<String, usize>);

impl Numbering {
    fn give(&mut self, wanted: &str) -> String {
        let mut name = wanted.to_string();
        while self.0.contains_key(&name) {
            let repeats = self.0.entry(wanted.into()).and_modify(|repeats| *repeats += 1).or_default();
            name = format!("{wanted}:{repeats}");
        }
        self.0.insert(name.clone(), 0);
        name
    }
}

pub fn distinct_names<'a>(names: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut numbering = Numbering::default();
    names.map(|name| numbering.give(name)).collect()
}

impl Lowering<'_> {
    pub(super) fn select(&mut self, select: Select, order: Vec<OrderKey>, outer: Option<&Names>) -> Result<Subplan> {
        let Select {
            select_token: _,
            // Comments are gone before the parser runs.
            optimizer_hints: _,
            distinct,
            select_modifiers,
            top,
            top_before_distinct: _,
            mut projection,
            exclude,
            into,
            from,
            lateral_views,
            prewhere,
            selection,
            connect_by,
            group_by,
            cluster_by,
            distribute_by,
            sort_by,
            having,
            named_window,
            qualify,
            window_before_qualify: _,
            value_table_mode,
            flavor,
        } = select;
        refuse_any(&[
            (select_modifiers.is_some() || value_table_mode.is_some(), "this word after SELECT"),
            (top.is_some(), "TOP (use LIMIT)"),
            (into.is_some(), "SELECT INTO (use CREATE TABLE ... AS SELECT)"),
            (!lateral_views.is_empty(), "LATERAL VIEW"),
            (prewhere.is_some() || !connect_by.is_empty(), "PREWHERE or CONNECT BY"),
            (exclude.is_some(), "EXCLUDE other than after *"),
            (!cluster_by.is_empty() || !distribute_by.is_empty(), "CLUSTER BY or DISTRIBUTE BY"),
            (!sort_by.is_empty(), "SORT BY (use ORDER BY)"),
        ])?;
        match flavor {
            SelectFlavor::FromFirstNoSelect => projection.push(SelectItem::Wildcard(Default::default())),
            SelectFlavor::Standard | SelectFlavor::FromFirst => {}
        }
        if projection.is_empty() {
            return Err(Error::syntax("SELECT needs at least one column, or *"));
        }

        let windows = Windows::of(named_window)?;
        let Joined { mut plan, scope } = self.sampled_tables(from, outer)?;
        let input = plan.schema().clone();
        let names = Names { windows: Some(&windows), ..Names::new(&scope, &input, outer) };
        let mut outputs = self.outputs(projection, &names)?;
        if let Some(test) = selection {
            let test = self.expression(test, &Names { aliases: &outputs, ..names })?;
            plan = self.filter(plan, test, "WHERE")?;
        }

        let schema = Output::schema(&outputs, &input)?;
        let seeing =
            |precedence| Names { schema: &schema, outputs: Some(Outputs { all: &outputs, precedence }), ..names };
        let groups = self.group_keys(group_by, &seeing(Precedence::Column))?;
        let grouped_columns = groups.columns();
        let is_grouped =
            groups.is_written || having.is_some() || outputs.iter().any(|output| has_aggregate(&output.value));
        let later = seeing(if is_grouped { Precedence::Grouped(&grouped_columns) } else { Precedence::Column });
        let mut having = having.map(|test| self.expression(test, &later)).transpose()?;
        let mut tail = Tail {
            qualify: qualify.map(|test| self.expression(test, &later)).transpose()?,
            distinct: self.distinctness(distinct, &later)?,
            order: self.order(order, &later)?,
        };

        if is_grouped || tail.expressions().iter().any(|expr| has_aggregate(expr)) {
            let mut later = tail.expressions();
            later.extend(&mut having);
            plan = self.group(plan, groups, &mut outputs, later)?;
        }
        if let Some(test) = having {
            plan = self.having(plan, test, &mut outputs)?;
        }
        plan = self.windows(plan, &mut outputs, tail.expressions())?;
        plan = self.unnest(plan, outputs.iter_mut().map(|output| &mut output.value).collect())?;
        self.finish(plan, outputs, tail)
    }

    fn outputs(&mut self, items: Vec<SelectItem>, names: &Names) -> Result<Vec<Output>> {
        let mut outputs = Vec::new();
        for item in items {
            let more = self.item_outputs(item, outputs.len() + 1, &Names { aliases: &outputs, ..*names })?;
            self.copies.select(more.len(), names.schema.fields().len())?;
            outputs.extend(more);
        }
        if outputs.is_empty() {
            return Err(Error::invalid("the select list has no column left"));
        }
        Ok(outputs)
    }

    /// `place` is that of the first of them, from 1.
    fn item_outputs(&mut self, item: SelectItem, place: usize, names: &Names) -> Result<Vec<Output>> {
        let output = match item {
            SelectItem::UnnamedExpr(expr) if has_subquery(&expr) => {
                Output { name: format!("subquery {place}"), value: self.expression(expr, names)? }
            }
            SelectItem::UnnamedExpr(expr) => self.named_expression(expr, names)?,
            SelectItem::ExprWithAlias { expr, alias } => {
                Output { name: alias.value, value: self.expression(expr, names)? }
            }
            SelectItem::Wildcard(_) if names.scope.sources.is_empty() => {
                return Err(Error::invalid("SELECT * needs a FROM clause"));
            }
            SelectItem::Wildcard(options) => return self.star(&names.scope.columns, options, names),
            SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(table), options) => {
                return self.star(&names.scope.source(&path_of(&table))?.columns, options, names);
            }
            SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::Expr(_), _) => {
                return Err(unsupported("a star after an expression (use unnest)"));
            }
            SelectItem::ExprWithAliases { .. } => return Err(unsupported("a list of aliases for one output")),
        };
        super::unnest::fields_of(output, names.schema)
    }

    /// The outputs that the test names are computed before it, and the others after.
    fn having(&mut self, plan: LogicalPlan, test: Expr, outputs: &mut [Output]) -> Result<LogicalPlan> {
        let mut used = HashSet::new();
        test.apply(|part| {
            used.extend(Output::position(part));
            Ok(TreeNodeRecursion::Continue)
        })?;
        let named = outputs.iter_mut().enumerate().filter(|(position, _)| used.contains(position));
        let named: Vec<_> = named.map(|(_, output)| &mut output.value).collect();
        named.iter().try_for_each(|value| check_row_wise(value, "HAVING"))?;
        let plan = self.compute(plan, named)?;
        self.filter(plan, Output::written_out(test, outputs)?, "HAVING")
    }

    /// The last projection of a query. Columns of different tables may share a name in it, and nothing else may.
    pub(super) fn result(&mut self, plan: LogicalPlan, outputs: Vec<Output>) -> Result<Subplan> {
        let mut numbering = Numbering::default();
        let mut first_values: HashMap<&str, &Expr> = HashMap::new();
        let mut kept_columns = HashSet::new();
        let mut aliases = HashSet::new();
        let mut values = Vec::new();
        let mut columns = Vec::new();
        for output in &outputs {
            let is_repeat = first_values.get(output.name.as_str()) == Some(&&output.value);
            first_values.entry(&output.name).or_insert(&output.value);
            let visibility = if is_repeat { Visibility::InStars } else { Visibility::Everywhere };
            columns.push(Heading { name: output.name.clone(), visibility });

            let name = numbering.give(&output.name);
            let stored = output.value.try_as_col().filter(|own| own.name == output.name && own.relation.is_some());
            if stored.is_some() && !aliases.contains(&output.name) && kept_columns.insert(stored) {
                values.push(output.value.clone());
            } else {
                values.push(self.value(output.value.clone(), &plan)?.alias(&name));
                aliases.insert(name);
            }
        }
        Ok(Subplan { plan: project(plan, values)?, columns })
    }
}
