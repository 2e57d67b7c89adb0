//! Asks scalar indexes which rows a predicate can be true for.
//!
//! An index only narrows: the scan checks every row again. Only plain positive tests are asked, so Lance's handling
//! of NULL under negation, and its second simplification of filters, never come into play.

use std::collections::HashMap;
use std::ops::Bound;
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{BinaryExpr, Column, InListExpr, IsNullExpr, LikeExpr, Literal, NotExpr};
use datafusion::physical_expr::{ScalarFunctionExpr, split_conjunction};
use datafusion::physical_plan::PhysicalExpr;
use futures::future::BoxFuture;
use lance_index::metrics::NoOpMetricsCollector;
use lance_index::scalar::{AnyQuery, BloomFilterQuery, LabelListQuery, SargableQuery, SearchResult, TextQuery};
use lance_select::RowAddrSelection;
use roaring::RoaringBitmap;

use crate::dialect::{CANONICAL_FLOAT, float_aliases};
use crate::error::Result;
use crate::read::{IndexInfo, IndexKind, Rows};

type Expr = Arc<dyn PhysicalExpr>;

/// For some fragments, by id, the only rows that can match. Of the others nothing is known.
pub type Candidates = HashMap<u32, RoaringBitmap>;

/// The questions to indexes that narrow a filter's rows.
#[derive(Clone, Debug)]
pub enum Lookup {
    Ask(Arc<IndexInfo>, Arc<dyn AnyQuery>),
    All(Vec<Lookup>),
    Any(Vec<Lookup>),
}

/// Turns a predicate on `columns` into a [`Lookup`].
pub struct Translator<'a> {
    pub rows: &'a Rows,
    pub indexes: &'a [Arc<IndexInfo>],
    pub columns: &'a [usize],
    /// Whether a range with these bounds is worth asking for.
    pub asks_range: fn(&Bound<ScalarValue>, &Bound<ScalarValue>) -> bool,
}

fn literal(expr: &Expr) -> Option<&ScalarValue> {
    expr.downcast_ref::<Literal>().map(Literal::value).filter(|value| !value.is_null())
}

impl Translator<'_> {
    /// The column that this expression reads as it is.
    fn column(&self, expr: &Expr) -> Option<usize> {
        let plain = expr
            .downcast_ref::<ScalarFunctionExpr>()
            .filter(|call| call.name() == CANONICAL_FLOAT)
            .map_or(expr, |call| &call.args()[0]);
        self.columns.get(plain.downcast_ref::<Column>()?.index()).copied()
    }

    fn index(&self, column: usize, kinds: &[IndexKind]) -> Option<Arc<IndexInfo>> {
        let field = self.rows.snapshot.dataset().schema().fields.get(column)?;
        let data_type = self.rows.layout.data_type(column);
        // A zone map's maximum leaves out NaN. JSON is stored in another form than it is compared in.
        let is_sound = |index: &&Arc<IndexInfo>| {
            let hashes_or_summarises = matches!(index.kind, IndexKind::ZoneMap | IndexKind::BloomFilter);
            let misses_floats = hashes_or_summarises && data_type.is_floating();
            !misses_floats && field.data_type() == *data_type
        };
        let of_kind = |kind: &IndexKind| {
            self.indexes.iter().filter(is_sound).find(|index| index.field_id == field.id && index.kind == *kind)
        };
        kinds.iter().find_map(of_kind).cloned()
    }

    fn sargable(&self, column: usize, query: SargableQuery) -> Option<Lookup> {
        Some(Lookup::Ask(
            self.index(column, &[IndexKind::BTree, IndexKind::Bitmap, IndexKind::ZoneMap])?,
            Arc::new(query),
        ))
    }

    fn one_of<'v>(&self, column: usize, values: impl IntoIterator<Item = &'v ScalarValue>) -> Option<Lookup> {
        let mut all = Vec::new();
        let mut has_nan = false;
        for value in values {
            (value.data_type() == *self.rows.layout.data_type(column)).then_some(())?;
            let (least, greatest, is_nan) = float_aliases(value);
            has_nan |= is_nan;
            all.extend((least != greatest).then_some(least).into_iter().chain([greatest]));
        }
        (!has_nan).then_some(())?;
        let bloom = |all| {
            Some(Lookup::Ask(self.index(column, &[IndexKind::BloomFilter])?, Arc::new(BloomFilterQuery::IsIn(all))))
        };
        let query =
            if let [only] = &all[..] { SargableQuery::Equals(only.clone()) } else { SargableQuery::IsIn(all.clone()) };
        self.sargable(column, query).or_else(|| bloom(all))
    }

    /// `expr` as a comparison of a column with a value of its type.
    fn comparison<'e>(&self, expr: &'e Expr) -> Option<(usize, Operator, &'e ScalarValue)> {
        let binary = expr.downcast_ref::<BinaryExpr>()?;
        let (column, op, value) = match literal(binary.right()) {
            Some(value) => (self.column(binary.left())?, *binary.op(), value),
            None => (self.column(binary.right())?, binary.op().swap()?, literal(binary.left())?),
        };
        (value.data_type() == *self.rows.layout.data_type(column)).then_some((
            column,
            if op == Operator::IsNotDistinctFrom { Operator::Eq } else { op },
            value,
        ))
    }

    fn range(&self, column: usize, lower: Bound<ScalarValue>, upper: Bound<ScalarValue>) -> Option<Lookup> {
        use Bound::{Excluded, Included, Unbounded};
        (self.asks_range)(&lower, &upper).then_some(())?;
        // Indexes order floats by their bits: the zeros differ, and a NaN with its sign set comes first.
        let is_float = self.rows.layout.data_type(column).is_floating();
        let widened = |bound: Bound<ScalarValue>, is_lower: bool| match bound {
            Included(value) | Excluded(value) if is_float => {
                let (least, greatest, is_nan) = float_aliases(&value);
                (!is_nan).then_some(Included(if is_lower { least } else { greatest }))
            }
            other => Some(other),
        };
        let lower = widened(lower, true)?;
        let upper = widened(upper, false)?;
        if let (Included(low) | Excluded(low), Included(high) | Excluded(high)) = (&lower, &upper)
            && low >= high
        {
            return self.one_of(column, [low]);
        }
        let takes_nan = is_float && upper == Unbounded;
        let range = self.sargable(column, SargableQuery::Range(lower, upper))?;
        if !takes_nan {
            return Some(range);
        }
        let least_number = ScalarValue::from(f64::NEG_INFINITY).cast_to(self.rows.layout.data_type(column)).ok()?;
        Some(Lookup::Any(vec![range, self.sargable(column, SargableQuery::Range(Unbounded, Included(least_number)))?]))
    }

    pub fn translate(&self, predicate: &Expr) -> Option<Lookup> {
        let mut parts = Vec::new();
        let mut ranges = HashMap::new();
        for conjunct in split_conjunction(predicate) {
            let Some((column, op, value)) = self.comparison(conjunct).filter(|(_, op, _)| *op != Operator::Eq) else {
                parts.extend(self.single(conjunct));
                continue;
            };
            let bounds = ranges.entry(column).or_insert((Bound::Unbounded, Bound::Unbounded));
            match op {
                Operator::Gt => bounds.0 = Bound::Excluded(value.clone()),
                Operator::GtEq => bounds.0 = Bound::Included(value.clone()),
                Operator::Lt => bounds.1 = Bound::Excluded(value.clone()),
                Operator::LtEq => bounds.1 = Bound::Included(value.clone()),
                _ => {}
            }
        }
        ranges.retain(|_, bounds| *bounds != (Bound::Unbounded, Bound::Unbounded));
        parts.extend(ranges.into_iter().filter_map(|(column, (lower, upper))| self.range(column, lower, upper)));
        if parts.len() > 1 { Some(Lookup::All(parts)) } else { parts.pop() }
    }

    fn single(&self, expr: &Expr) -> Option<Lookup> {
        let contains = |column: &Expr, text: &str| {
            let index = self.index(self.column(column)?, &[IndexKind::NGram])?;
            Some(Lookup::Ask(index, Arc::new(TextQuery::StringContains(text.into()))))
        };
        if let Some((column, _, value)) = self.comparison(expr) {
            self.one_of(column, [value])
        } else if let Some(either) = expr.downcast_ref::<BinaryExpr>().filter(|binary| *binary.op() == Operator::Or) {
            Some(Lookup::Any(vec![self.translate(either.left())?, self.translate(either.right())?]))
        } else if let Some(list) = expr.downcast_ref::<InListExpr>().filter(|list| !list.negated() && !list.is_empty())
        {
            self.one_of(self.column(list.expr())?, list.list().iter().map(literal).collect::<Option<Vec<_>>>()?)
        } else if let Some(test) = expr.downcast_ref::<IsNullExpr>() {
            self.sargable(self.column(test.arg())?, SargableQuery::IsNull())
        } else if let Some(not) = expr.downcast_ref::<NotExpr>() {
            self.one_of(self.column(not.arg())?, [&false.into()])
        } else if let Some(like) =
            expr.downcast_ref::<LikeExpr>().filter(|like| !like.negated() && !like.case_insensitive())
        {
            let pattern = literal(like.pattern())?.try_as_str()??;
            (!pattern.contains('\\')).then_some(())?;
            let mut pieces = pattern.split(['%', '_']);
            contains(like.expr(), pieces.clone().max_by_key(|piece| piece.len())?)
                .or_else(|| self.prefix(like.expr(), pieces.next()?))
        } else if let Some(call) = expr.downcast_ref::<ScalarFunctionExpr>() {
            let [column, argument] = call.args() else { return None };
            match call.name() {
                "contains" | "starts_with" | "ends_with" => contains(column, literal(argument)?.try_as_str()??),
                name => self.labels(name, self.column(column)?, literal(argument)?),
            }
        } else {
            self.one_of(self.column(expr)?, [&true.into()])
        }
    }

    /// The texts that begin with `prefix` lie between it and its successor.
    fn prefix(&self, column: &Expr, prefix: &str) -> Option<Lookup> {
        let column = self.column(column)?;
        let last = prefix.chars().next_back()?;
        let successor = format!("{}{}", prefix.strip_suffix(last)?, char::from_u32(last as u32 + 1)?);
        let data_type = Some(self.rows.layout.data_type(column)).filter(|data_type| data_type.is_string())?;
        let typed = |text: &str| ScalarValue::from(text).cast_to(data_type).ok();
        self.range(column, Bound::Included(typed(prefix)?), Bound::Excluded(typed(&successor)?))
    }

    fn labels(&self, function: &str, column: usize, argument: &ScalarValue) -> Option<Lookup> {
        let labels = match (function, argument) {
            ("array_has", one) => vec![one.clone()],
            ("array_has_any" | "array_has_all", ScalarValue::List(list)) => {
                ScalarValue::convert_array_to_scalar_vec(list.as_ref()).ok()?.pop()??
            }
            _ => return None,
        };
        let (DataType::List(item) | DataType::LargeList(item)) = self.rows.layout.data_type(column) else {
            return None;
        };
        let is_plain = |label: &ScalarValue| {
            !label.is_null() && label.data_type() == *item.data_type() && !item.data_type().is_floating()
        };
        (!labels.is_empty() && labels.iter().all(is_plain)).then_some(())?;
        let query = if function == "array_has_all" {
            LabelListQuery::HasAllLabels(labels)
        } else {
            LabelListQuery::HasAnyLabel(labels)
        };
        Some(Lookup::Ask(self.index(column, &[IndexKind::LabelList])?, Arc::new(query)))
    }
}

impl Lookup {
    /// By their names.
    pub fn indexes(&self) -> std::collections::BTreeMap<&str, &Arc<IndexInfo>> {
        match self {
            Self::Ask(index, _) => [(index.name.as_str(), index)].into(),
            Self::All(parts) | Self::Any(parts) => parts.iter().flat_map(Self::indexes).collect(),
        }
    }

    pub fn candidates<'a>(&'a self, rows: &'a Rows) -> BoxFuture<'a, Result<Candidates>> {
        Box::pin(async move {
            let parts = match self {
                Self::Ask(index, query) => return ask(rows, index, query.as_ref()).await,
                Self::All(parts) | Self::Any(parts) => parts,
            };
            let mut answers = futures::future::try_join_all(parts.iter().map(|part| part.candidates(rows))).await?;
            let mut combined = answers.pop().unwrap_or_default();
            for answer in answers {
                if matches!(self, Self::Any(_)) {
                    combined.retain(|id, rows| answer.get(id).map(|more| *rows |= more).is_some());
                } else {
                    for (id, rows) in answer {
                        combined.entry(id).and_modify(|known| *known &= &rows).or_insert(rows);
                    }
                }
            }
            Ok(combined)
        })
    }
}

async fn ask(rows: &Rows, index: &Arc<IndexInfo>, query: &dyn AnyQuery) -> Result<Candidates> {
    if rows.reader.is_damaged(&rows.snapshot, index).await? {
        return Ok(Candidates::new());
    }
    let dataset = rows.snapshot.dataset();
    // An overlay changes values behind an index's back.
    let covered = dataset
        .fragments()
        .iter()
        .filter(|fragment| index.covered.contains(fragment.id as u32) && fragment.overlays.is_empty());
    let mut found: Candidates = covered.map(|fragment| (fragment.id as u32, RoaringBitmap::new())).collect();
    for segment in &index.segments {
        let opened = index.open_scalar(&rows.snapshot, segment).await?;
        let (SearchResult::Exact(matches) | SearchResult::AtMost(matches)) =
            opened.search(query, &NoOpMetricsCollector).await?
        else {
            return Ok(Candidates::new());
        };
        let matches = matches.selected_rows();
        if segment.results_are_row_addrs() || !dataset.manifest().uses_stable_row_ids() {
            for (id, selection) in matches.iter() {
                match selection {
                    RowAddrSelection::Full => drop(found.remove(id)),
                    RowAddrSelection::Partial(offsets) => drop(found.get_mut(id).map(|known| *known |= offsets)),
                }
            }
            continue;
        }
        // Finding very many rows by their ids takes longer than reading the column.
        let Some(ids) = matches
            .row_addrs()
            .map(|ids| ids.map(u64::from).take(1 << 20).collect::<Vec<_>>())
            .filter(|ids| ids.len() < 1 << 20)
        else {
            return Ok(Candidates::new());
        };
        for address in rows.addresses(&ids).await?.into_iter().flatten() {
            found.get_mut(&((address >> 32) as u32)).map(|known| known.insert(address as u32));
        }
    }
    Ok(found)
}
