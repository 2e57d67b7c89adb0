//! BM25 over rows that no index holds, by splitting each into its words.

use std::collections::HashMap;

use lance_index::scalar::inverted::document_tokenizer::LanceTokenizer;
use lance_index::scalar::inverted::query::{MatchQuery, Tokens};
use lance_index::scalar::inverted::{MemBM25Scorer, Scorer};

use crate::model::Matching;
use crate::read::search::hits::Hit;

/// A word of the documents that stands for some of the query's.
struct Term {
    text: String,
    /// The numbers of those tokens.
    tokens: Vec<usize>,
    documents: usize,
}

/// A document that matches, before the statistics are known.
struct Matched {
    id: u64,
    length: u32,
    /// The number of each term that it has, and how often.
    terms: Vec<(usize, u32)>,
}

/// Counts what scoring needs, one document after another.
pub struct Tally<'a> {
    query: &'a Tokens,
    matching: Matching,
    tokenizer: Box<dyn LanceTokenizer>,
    terms: Vec<Term>,
    numbers: HashMap<String, usize>,
    matched: Vec<Matched>,
    documents: usize,
    words: u64,
}

impl<'a> Tally<'a> {
    pub fn new(query: &'a Tokens, matching: Matching, tokenizer: Box<dyn LanceTokenizer>) -> Self {
        let (terms, numbers, matched) = Default::default();
        Self { query, matching, tokenizer, terms, numbers, matched, documents: 0, words: 0 }
    }

    pub fn matches(&self) -> usize {
        self.matched.len()
    }

    pub fn terms(&self) -> Vec<String> {
        self.terms.iter().map(|term| term.text.clone()).collect()
    }

    /// Every document counts for the statistics. Only one that `is_kept` can match.
    pub fn add(&mut self, id: u64, text: &str, is_kept: bool) {
        let edits = if let Matching::Words { fuzziness, .. } = self.matching { fuzziness.edits() } else { Some(0) };
        let is_near = |token: &str, word: &str| {
            let edits = edits.unwrap_or_else(|| MatchQuery::auto_fuzziness(token)) as usize;
            token == word
                || (edits > 0
                    && token.len().abs_diff(word.len()) <= 4 * edits
                    && strsim::levenshtein(token, word) <= edits)
        };
        let mut length = 0;
        // The number of a term, and its position.
        let mut found = Vec::new();
        let mut words = self.tokenizer.token_stream_for_doc(text);
        while let Some(word) = words.next() {
            length += 1;
            let tokens = (0..self.query.len()).filter(|token| is_near(self.query.get_token(*token), &word.text));
            if tokens.clone().next().is_none() {
                continue;
            }
            let number = *self.numbers.entry(word.text.clone()).or_insert_with(|| {
                self.terms.push(Term { text: word.text.clone(), tokens: tokens.collect(), documents: 0 });
                self.terms.len() - 1
            });
            found.push((number, word.position));
        }
        drop(words);
        self.documents += usize::from(length > 0);
        self.words += u64::from(length);
        found.sort_unstable();
        let terms: Vec<_> = found.chunk_by(|a, b| a.0 == b.0).map(|run| (run[0].0, run.len() as u32)).collect();
        terms.iter().for_each(|(number, _)| self.terms[*number].documents += 1);
        if is_kept && !found.is_empty() && self.is_met(&found) {
            self.matched.push(Matched { id, length, terms });
        }
    }

    fn is_met(&self, found: &[(usize, usize)]) -> bool {
        let positions_of = |token: usize| {
            let own = found.iter().filter(move |(number, _)| self.terms[*number].tokens.contains(&token));
            own.map(|(_, position)| *position)
        };
        let all = 0..self.query.len();
        match self.matching {
            Matching::Words { needs_all: false, .. } => true,
            // Tokens at one position are other forms of one word.
            Matching::Words { needs_all: true, .. } => all.clone().all(|word| {
                let mut forms = all.clone().filter(|form| self.query.position(*form) == self.query.position(word));
                forms.any(|form| positions_of(form).next().is_some())
            }),
            Matching::Phrase { slop } => {
                let mut ends: Vec<_> = positions_of(0).collect();
                for token in 1..self.query.len() {
                    let step = self.query.position(token).saturating_sub(self.query.position(token - 1)) as usize;
                    let follows = |position: &usize| {
                        let nearest = ends[..ends.partition_point(|end| end + step <= *position)].last();
                        nearest.is_some_and(|end| *position <= end + step + slop as usize)
                    };
                    ends = positions_of(token).filter(follows).collect();
                }
                !ends.is_empty()
            }
        }
    }

    /// `scorer` has the index's statistics for [`Self::terms`].
    pub fn scored(self, mut scorer: MemBM25Scorer) -> Vec<Hit> {
        scorer.total_tokens += self.words;
        scorer.num_docs += self.documents;
        for term in &self.terms {
            *scorer.token_docs.entry(term.text.clone()).or_default() += term.documents;
        }
        let weights: Vec<_> =
            self.terms.iter().map(|term| term.tokens.len() as f32 * scorer.query_weight(&term.text)).collect();
        let hit = |Matched { id, length, terms }: &Matched| {
            let parts = terms.iter().map(|(number, count)| weights[*number] * scorer.doc_weight(*count, *length));
            Hit { id: *id, rank: -parts.sum::<f32>() }
        };
        self.matched.iter().map(hit).collect()
    }
}
