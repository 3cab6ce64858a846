//! The best documents of all parts together, by BM25.

use std::cell::Cell;
use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;
use std::ops::{Bound, Range};
use std::sync::Arc;

use tantivy::query::{
    Bm25StatisticsProvider, BooleanQuery, EnableScoring, PhraseQuery, Query, RangeQuery, TermQuery,
};
use tantivy::schema::{Field, IndexRecordOption};
use tantivy::{Score, Term};

use super::part::{Part, TEXT};
use super::phrases::Phrases;
use crate::backend::Folder;

/// So many phrases of a query, and words of a phrase, narrow the candidates. Each hit is checked against all.
const MOST_TERMS: usize = 32;

/// A line that may match. Better ones are greater: by score, then newer, then by their place.
#[derive(PartialEq)]
pub struct Candidate {
    score: Score,
    at_microseconds: i64,
    pub folder: Folder,
    pub seq: u64,
}

impl Eq for Candidate {}

impl Ord for Candidate {
    fn cmp(&self, other: &Self) -> Ordering {
        let rest = || {
            (self.at_microseconds, &other.folder, self.seq).cmp(&(
                other.at_microseconds,
                &self.folder,
                other.seq,
            ))
        };
        self.score.total_cmp(&other.score).then_with(rest)
    }
}

impl PartialOrd for Candidate {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

pub struct Ranking<'a> {
    pub phrases: &'a Phrases,
    pub microseconds: Range<i64>,
    /// The role's number, if only one is wanted.
    pub role: Option<u64>,
    pub limit: usize,
    /// If not, all words weigh the same.
    pub weighs_rarity: bool,
}

/// The name of a part that could not be read.
pub struct Unreadable(pub String);

impl Ranking<'_> {
    /// The best candidates in the folders that `may_hold` accepts, best first.
    pub fn best(
        &self,
        parts: &[Arc<Part>],
        may_hold: &mut dyn FnMut(&Folder) -> bool,
    ) -> Result<Vec<Candidate>, Unreadable> {
        let parts: Vec<_> =
            parts.iter().map(|part| &**part).filter(|part| part.searcher.num_docs() > 0).collect();
        let Some(first) = parts.first() else { return Ok(Vec::new()) };
        let together =
            Together { parts: &parts, reading: Cell::new(first), weighs_rarity: self.weighs_rarity };
        let mut best = BinaryHeap::new();
        let mut rank = || {
            let weight = self
                .query()
                .weight(EnableScoring::enabled_from_statistics_provider(&together, &first.searcher))?;
            let mean_length_of_all = mean_length(&together)?;
            together.sum(|part| {
                let (mut verdicts, mut outcome) = (vec![None; part.spans.len()], Ok(0));
                let slack = slack(mean_length(&part.searcher)?, mean_length_of_all);
                let threshold = |best: &_| self.worst_kept(best).map_or(Score::MIN, |worst| worst * slack);
                weight.for_each_pruning(
                    threshold(&best),
                    part.searcher.segment_reader(0),
                    &mut |doc, score| {
                        if self.worst_kept(&best).is_some_and(|worst| score < worst) {
                            return threshold(&best);
                        }
                        let span = part.span_of(doc);
                        let folder = &part.spans[span].folder;
                        match part.columns() {
                            Err(error) => outcome = Err(error),
                            Ok(columns) => {
                                let at_microseconds = columns.at_microseconds.get_val(doc);
                                if self.microseconds.contains(&at_microseconds)
                                    && self.role.is_none_or(|role| role == columns.role.get_val(doc))
                                    && *verdicts[span].get_or_insert_with(|| may_hold(folder))
                                {
                                    let (folder, seq) = (folder.clone(), columns.seq.get_val(doc));
                                    best.push(Reverse(Candidate { score, at_microseconds, folder, seq }));
                                    (best.len() > self.limit).then(|| best.pop());
                                }
                            }
                        }
                        threshold(&best)
                    },
                )?;
                outcome
            })
        };
        rank().map_err(|_| Unreadable(together.reading.get().name.clone()))?;
        Ok(best.into_sorted_vec().into_iter().map(|Reverse(candidate)| candidate).collect())
    }

    fn worst_kept(&self, best: &BinaryHeap<Reverse<Candidate>>) -> Option<Score> {
        best.peek().filter(|_| best.len() >= self.limit).map(|worst| worst.0.score)
    }

    fn query(&self) -> Box<dyn Query> {
        let term = |word: &str| Term::from_field_text(TEXT, word);
        let mut all = Vec::<Box<dyn Query>>::new();
        for phrase in self.phrases.all().iter().take(MOST_TERMS) {
            let (whole_words, prefix) = phrase.whole_words_and_prefix();
            let mut terms: Vec<_> = whole_words.iter().take(MOST_TERMS).map(|word| term(word)).collect();
            match terms.len() {
                0 => {}
                1 => all.push(Box::new(TermQuery::new(terms.remove(0), IndexRecordOption::WithFreqs))),
                _ => all.push(Box::new(PhraseQuery::new(terms))),
            }
            // Tantivy's own prefix query stops at a number of words, and would miss hits.
            if let Some(prefix) = prefix {
                let last = term(&format!("{prefix}{}", char::MAX));
                all.push(Box::new(RangeQuery::new(Bound::Included(term(prefix)), Bound::Included(last))));
            }
        }
        if all.len() == 1 { all.remove(0) } else { Box::new(BooleanQuery::intersection(all)) }
    }
}

fn mean_length(statistics: &dyn Bm25StatisticsProvider) -> tantivy::Result<Score> {
    Ok(statistics.total_num_tokens(TEXT)?.max(1) as Score / statistics.total_num_docs()? as Score)
}

/// What share of a score tantivy's bound for its block is sure to reach. It chose each block's best document by the
/// part's own mean length, which puts it out by the ratio of the means at most. It also rounds, and a tie may be newer.
fn slack(own: Score, of_all: Score) -> Score {
    own.min(of_all) / own.max(of_all) * (1.0 - 1e-4)
}

/// The statistics of all parts, so that their scores compare.
struct Together<'a> {
    parts: &'a [&'a Part],
    reading: Cell<&'a Part>,
    weighs_rarity: bool,
}

impl Together<'_> {
    fn sum(&self, mut count: impl FnMut(&Part) -> tantivy::Result<u64>) -> tantivy::Result<u64> {
        self.parts.iter().inspect(|part| self.reading.set(part)).map(|part| count(part)).sum()
    }
}

impl Bm25StatisticsProvider for Together<'_> {
    fn total_num_tokens(&self, field: Field) -> tantivy::Result<u64> {
        self.sum(|part| part.searcher.total_num_tokens(field))
    }

    fn total_num_docs(&self) -> tantivy::Result<u64> {
        self.sum(|part| part.searcher.total_num_docs())
    }

    fn doc_freq(&self, term: &Term) -> tantivy::Result<u64> {
        if self.weighs_rarity { self.sum(|part| part.searcher.doc_freq(term)) } else { Ok(1) }
    }
}
