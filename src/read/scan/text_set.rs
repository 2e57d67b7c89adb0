//! Whether a text is one of a few. Arrow calls `memcmp` for each row; here most are told by their first eight bytes.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{DataType, Schema};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{BinaryExpr, Column, InListExpr, Literal};
use datafusion::physical_plan::PhysicalExpr;

use crate::model::text::first_word;

type Expr = Arc<dyn PhysicalExpr>;

const MOST_TEXTS: usize = 8;

/// A test of one column, such as `kind = 'a' OR kind = 'b'`.
#[derive(Debug)]
pub struct TextSet {
    /// Among the predicate's columns.
    pub slot: usize,
    texts: Vec<String>,
    is_negated: bool,
}

impl TextSet {
    pub fn of(test: &Expr, schema: &Schema) -> Option<Self> {
        Self::with_at_most(MOST_TEXTS, test, schema)
    }

    fn with_at_most(most: usize, test: &Expr, schema: &Schema) -> Option<Self> {
        if let Some(list) = test.downcast_ref::<InListExpr>().filter(|list| (1..=most).contains(&list.len())) {
            return Self::listed(list.expr(), list.list(), list.negated(), schema);
        }
        let binary = test.downcast_ref::<BinaryExpr>().filter(|_| most > 0)?;
        let other = std::slice::from_ref(binary.right());
        match binary.op() {
            Operator::Eq => Self::listed(binary.left(), other, false, schema),
            Operator::NotEq => Self::listed(binary.left(), other, true, schema),
            Operator::Or => {
                let mut left = Self::with_at_most(most - 1, binary.left(), schema)?;
                let right = Self::with_at_most(most - left.texts.len(), binary.right(), schema)?;
                left.texts.extend(right.texts);
                (left.slot == right.slot && !left.is_negated && !right.is_negated).then_some(left)
            }
            _ => None,
        }
    }

    fn listed(column: &Expr, items: &[Expr], is_negated: bool, schema: &Schema) -> Option<Self> {
        let slot = column.downcast_ref::<Column>()?.index();
        (*schema.field(slot).data_type() == DataType::Utf8).then_some(())?;
        let text = |item: &Expr| match item.downcast_ref::<Literal>()?.value() {
            ScalarValue::Utf8(text) => text.clone(),
            _ => None,
        };
        Some(Self { slot, texts: items.iter().map(text).collect::<Option<_>>()?, is_negated })
    }

    /// For which rows the test is true.
    pub fn passes(&self, column: &ArrayRef) -> BooleanBuffer {
        let column = column.as_string::<i32>();
        let data = column.value_data();
        let offsets = column.value_offsets();
        let mut found = BooleanBuffer::new_unset(column.len());
        for text in self.texts.iter().map(String::as_bytes) {
            let wanted = first_word(text, 0, text.len());
            found |= &BooleanBuffer::collect_bool(column.len(), |row| {
                let start = offsets[row] as usize;
                let end = offsets[row + 1] as usize;
                let may_be_same = (end - start == text.len()) & (first_word(data, start, text.len()) == wanted);
                may_be_same && (text.len() <= 8 || data[start..end] == *text)
            });
        }
        let passes = if self.is_negated { !&found } else { found };
        column.nulls().map_or_else(|| passes.clone(), |valid| &passes & valid.inner())
    }
}
