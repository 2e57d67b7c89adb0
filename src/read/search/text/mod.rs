//! BM25 search. Each `field` scores words in one column, and the clauses of a query combine those scores.

mod field;
mod indexed;
mod unindexed;

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::execution::memory_pool::MemoryReservation;
use futures::FutureExt;
use futures::future::BoxFuture;

use super::allowed::Kept;
use super::column::Column;
use super::hits::{Best, HIT_BYTES, Hit};
use crate::error::{Error, Result};
use crate::model::{Clause, Group, Matching, TextQuery, Words};
use crate::read::{IndexInfo, IndexKind, Rows};
use crate::resources::Use;
use field::TextField;

/// The rows that meet a clause, by their ids.
struct Scores {
    by_id: HashMap<u64, f32>,
    reserved: MemoryReservation,
}

impl Scores {
    fn new() -> Self {
        Self { by_id: HashMap::new(), reserved: Use::Values.reservation() }
    }

    fn add(&mut self, scores: impl IntoIterator<Item = (u64, f32)>) -> Result<()> {
        scores.into_iter().for_each(|(id, score)| *self.by_id.entry(id).or_default() += score);
        Ok(self.reserved.try_resize(self.by_id.len() * HIT_BYTES)?)
    }
}

/// A text query that was checked against its table.
pub struct TextSearch {
    rows: Rows,
    clause: Clause,
    /// The query's columns, each with its weight.
    usual: Vec<(TextField, f32)>,
    /// Those that single clauses name.
    named: HashMap<String, TextField>,
}

/// The only column with a text index, or else the only one with text.
fn only_column(rows: &Rows, indexes: &[Arc<IndexInfo>]) -> Result<Column> {
    let inverted = indexes.iter().filter(|index| index.kind == IndexKind::Inverted);
    let mut ids: Vec<_> = inverted.map(|index| index.field_id).collect();
    ids.dedup();
    let what = if ids.is_empty() { "hold text" } else { "have a text index" };
    if ids.is_empty() {
        let fields = rows.snapshot.dataset().schema().fields.iter();
        ids.extend(fields.filter(|field| field.data_type().is_string()).map(|field| field.id));
    }
    let column = |id: &i32| Column::with_id(&rows.snapshot, *id);
    match &ids[..] {
        [] => Err(Error::invalid("the table has no text column")),
        [only] => column(only),
        [first, second, ..] => Err(Error::invalid(format!(
            "both '{}' and '{}' {what}; give 'column', or in a hybrid search 'text_column'",
            column(first)?.path,
            column(second)?.path
        ))),
    }
}

impl TextSearch {
    pub async fn new(rows: &Rows, indexes: &[Arc<IndexInfo>], request: &TextQuery) -> Result<Self> {
        let field = |column| TextField::new(rows, indexes, column, request.coverage);
        let all_words = request.clause.all_words();
        let mut usual = Vec::new();
        for (name, weight) in &request.columns {
            usual.push((field(Column::named(&rows.snapshot, name)?).await?, *weight));
        }
        if usual.is_empty() && all_words.iter().any(|words| words.column.is_none()) {
            usual.push((field(only_column(rows, indexes)?).await?, 1.0));
        }
        let mut named = HashMap::new();
        for name in all_words.iter().filter_map(|words| words.column.clone()).collect::<Vec<_>>() {
            let column = Column::named(&rows.snapshot, &name)?;
            named.insert(name, field(column).await?);
        }
        let search = Self { rows: rows.clone(), clause: request.clause.clone(), usual, named };
        for phrase in all_words.iter().filter(|words| matches!(words.matching, Matching::Phrase { .. })) {
            search.fields_of(phrase).iter().try_for_each(|(field, _)| field.check_phrases())?;
        }
        Ok(search)
    }

    pub fn fields(&self) -> impl Iterator<Item = &TextField> {
        self.usual.iter().map(|(field, _)| field).chain(self.named.values())
    }

    fn fields_of(&self, words: &Words) -> Vec<(&TextField, f32)> {
        match words.column.as_ref().and_then(|name| self.named.get(name)) {
            Some(own) => vec![(own, 1.0)],
            None => self.usual.iter().map(|(field, weight)| (field, *weight)).collect(),
        }
    }

    pub fn describe(&self) -> String {
        self.fields().map(|field| field.describe(&self.rows)).collect::<Vec<_>>().join(", ")
    }

    /// Whether it asks one index for its best rows, and nothing more.
    pub fn is_quick(&self) -> bool {
        matches!(self.clause, Clause::Words(_))
            && self.fields().count() == 1
            && self.fields().all(TextField::is_indexed)
    }

    async fn of_words(&self, words: &Words, kept: Option<&Kept>) -> Result<Option<Scores>> {
        let fields = self.fields_of(words);
        // Each word may be in another column.
        if fields.len() > 1
            && matches!(words.matching, Matching::Words { needs_all: true, .. })
            && words.text.split_whitespace().nth(1).is_some()
        {
            let each = |word: &str| Clause::Words(Words { text: word.into(), ..words.clone() });
            let must = words.text.split_whitespace().map(each).collect();
            return self.of_clause(&Clause::Group(Group { must, ..Group::default() }), kept).await;
        }
        let mut scores = None;
        for (field, weight) in fields {
            if let Some(hits) = field.search(&self.rows, kept, &words.text, words.matching, None).await? {
                let factor = -weight * words.boost;
                scores.get_or_insert_with(Scores::new).add(hits.into_iter().map(|hit| (hit.id, factor * hit.rank)))?;
            }
        }
        Ok(scores)
    }

    async fn of_best(&self, clauses: &[Clause], kept: Option<&Kept>) -> Result<Option<Scores>> {
        let mut all = None::<Scores>;
        for clause in clauses {
            let Some(mut scores) = self.of_clause(clause, kept).await? else { continue };
            let all = all.get_or_insert_with(Scores::new);
            scores.by_id.retain(|id, score| all.by_id.get_mut(id).map(|best| *best = best.max(*score)).is_none());
            all.add(scores.by_id)?;
        }
        Ok(all)
    }

    async fn of_group(&self, group: &Group, kept: Option<&Kept>) -> Result<Option<Scores>> {
        let mut all = None::<Scores>;
        for clause in &group.must {
            let Some(mut scores) = self.of_clause(clause, kept).await? else { continue };
            if let Some(earlier) = all {
                scores.by_id.retain(|id, score| earlier.by_id.get(id).inspect(|more| *score += **more).is_some());
            }
            all = Some(scores);
        }
        let has_must = all.is_some();
        let mut best = self.of_best(&group.best_of, kept).await?;
        for clause in group.should.iter().map(Some).chain([None]) {
            let scores = if let Some(clause) = clause { self.of_clause(clause, kept).await? } else { best.take() };
            let Some(scores) = scores else { continue };
            let all = all.get_or_insert_with(Scores::new);
            let counted: Vec<_> =
                scores.by_id.into_iter().filter(|(id, _)| !has_must || all.by_id.contains_key(id)).collect();
            all.add(counted)?;
        }
        let Some(mut all) = all else { return Ok(None) };
        for clause in &group.must_not {
            if let Some(unwanted) = self.of_clause(clause, kept).await? {
                all.by_id.retain(|id, _| !unwanted.by_id.contains_key(id));
            }
        }
        for clause in &group.demote {
            if let Some(unwanted) = self.of_clause(clause, kept).await? {
                all.by_id.iter_mut().for_each(|(id, score)| *score -= unwanted.by_id.get(id).unwrap_or(&0.0));
            }
        }
        all.by_id.values_mut().for_each(|score| *score *= group.boost);
        Ok(Some(all))
    }

    /// None for a clause of nothing but stop words.
    fn of_clause<'a>(&'a self, clause: &'a Clause, kept: Option<&'a Kept>) -> BoxFuture<'a, Result<Option<Scores>>> {
        match clause {
            Clause::Words(words) => self.of_words(words, kept).boxed(),
            Clause::Group(group) => self.of_group(group, kept).boxed(),
        }
    }

    /// The best rows, sorted.
    pub async fn ranking(&self, kept: Option<&Kept>, depth: usize) -> Result<Vec<Hit>> {
        let mut best = Best::new(depth);
        if let Clause::Words(words) = &self.clause
            && let [(field, weight)] = self.fields_of(words)[..]
        {
            let hits = field.search(&self.rows, kept, &words.text, words.matching, Some(depth)).boxed().await?;
            best.extend(hits.into_iter().flatten().map(|hit| Hit { rank: hit.rank * weight * words.boost, ..hit }));
        } else if let Some(scores) = self.of_clause(&self.clause, kept).await? {
            best.extend(scores.by_id.into_iter().map(|(id, score)| Hit { id, rank: -score }));
        }
        Ok(best.sorted())
    }
}
