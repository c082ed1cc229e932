//! Turns a plan's clauses into a tantivy query.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use itertools::Itertools;
use tantivy::query::{
    AllQuery, Bm25StatisticsProvider, BooleanQuery, BoostQuery, ConstScoreQuery, DisjunctionMaxQuery, EmptyQuery,
    EnableScoring, Occur, PhraseQuery, Query, TermQuery, Weight,
};
use tantivy::schema::IndexRecordOption;
use tantivy::{Index, ReloadPolicy, Searcher, Term};

use super::super::plan::Plan;
use super::super::text::{Analyzer, Clause, Pattern, Variants};
use super::format::{self, SCHEMA};
use super::loose::VariantsQuery;
use super::snapshot::Snapshot;

/// A word that only resembles what was typed counts this much of one that is the same.
const VARIANT_WEIGHT: f32 = 0.4;
/// How many variants are ranked by BM25. The rest score only for matching.
const RANKED_VARIANTS: usize = 16;
const MATCHING_SCORE: f32 = 0.001;

/// Stems to rank by besides those that were typed, each with its weight.
pub type Expansion = Vec<(Arc<str>, f32)>;

/// Matches and scores by all but the exclusions.
pub fn weight(plan: &Plan, snapshot: &Snapshot, expansion: &Expansion) -> tantivy::Result<Box<dyn Weight>> {
    let builder = Builder { plan, snapshot };
    let occur = if plan.request.any { Occur::Should } else { Occur::Must };
    let mut parts = Vec::new();
    if plan.starts_from_everything() {
        parts.push((Occur::Must, Box::new(AllQuery) as Box<dyn Query>));
    }
    for (occur, clauses) in [(occur, &plan.wanted), (Occur::Should, &plan.optional)] {
        parts.extend(builder.clauses(clauses)?.into_iter().map(|query| (occur, query)));
    }
    let column = plan.request.field.as_ref().and_then(|_| builder.column(plan.wanted.first()?));
    parts.extend(
        expansion.iter().map(|(stem, weight)| (Occur::Should, boosted(word(format::term(stem, column)), *weight))),
    );
    // tantivy skips the most documents where a lone word is not wrapped.
    let query = match parts.len() {
        ..=1 => parts.pop().map_or(Box::new(EmptyQuery) as Box<dyn Query>, |(_, query)| query),
        _ => Box::new(BooleanQuery::new(parts)),
    };
    query.weight(EnableScoring::enabled_from_statistics_provider(snapshot, empty_searcher()?))
}

/// Matches what is excluded. It stands apart because tantivy 0.27 seeks backwards in an excluded phrase.
pub fn exclusions(plan: &Plan, snapshot: &Snapshot) -> tantivy::Result<Box<dyn Weight>> {
    let excluded = Builder { plan, snapshot }.clauses(&plan.excluded)?;
    BooleanQuery::union(excluded).weight(EnableScoring::disabled_from_schema(&SCHEMA))
}

/// tantivy asks for a searcher, and takes only the schema from it.
fn empty_searcher() -> tantivy::Result<&'static Searcher> {
    static SEARCHER: OnceLock<tantivy::Result<Searcher>> = OnceLock::new();
    let open = || {
        let reader = Index::create_in_ram(SCHEMA.clone()).reader_builder().reload_policy(ReloadPolicy::Manual);
        Ok(reader.try_into()?.searcher())
    };
    SEARCHER.get_or_init(open).as_ref().map_err(Clone::clone)
}

struct Builder<'a> {
    plan: &'a Plan,
    snapshot: &'a Snapshot,
}

impl Builder<'_> {
    fn clauses(&self, clauses: &[Clause]) -> tantivy::Result<Vec<Box<dyn Query>>> {
        let mut queries: Vec<Box<dyn Query>> = Vec::new();
        let mut repeats: BTreeMap<Term, f32> = BTreeMap::new();
        for clause in clauses {
            let column = self.column(clause);
            match &clause.pattern {
                Pattern::Word(stem) => *repeats.entry(format::term(stem, column)).or_default() += 1.0,
                Pattern::Loose(stem, variants) => queries.push(self.loose(stem, variants, column)?),
                Pattern::Phrase(stems) => {
                    queries.push(Box::new(PhraseQuery::new(
                        stems.iter().map(|stem| format::term(stem, column)).collect(),
                    )));
                }
            }
        }
        queries.extend(repeats.into_iter().map(|(term, times)| boosted(word(term), times)));
        Ok(queries)
    }

    fn column(&self, clause: &Clause) -> Option<&str> {
        clause.field.as_ref().map(|name| self.plan.layout().columns[name].as_str())
    }

    /// Variants all rank as if they were as common as the commonest, or a rare misspelling would come first.
    fn loose(&self, stem: &str, variants: &Variants, column: Option<&str>) -> tantivy::Result<Box<dyn Query>> {
        let matching = VariantsQuery { variants: variants.clone(), column: column.map(str::to_owned) };
        let mut analyzer = Analyzer::new(&self.plan.layout().schema.language);
        let commonest = matching.commonest(self.snapshot, RANKED_VARIANTS)?;
        let stems = commonest.iter().map(|word| analyzer.stem(word)).unique();
        let terms = stems.map(|stem| format::term(&stem, column)).collect_vec();
        let typed = format::term(stem, column);
        let rarities: Vec<f32> = terms.iter().map(|term| rarity(self.snapshot, term)).try_collect()?;
        let least = rarities.iter().copied().fold(rarity(self.snapshot, &typed)?, f32::min);
        let ranked =
            terms.into_iter().zip(rarities).map(|(term, own)| boosted(word(term), VARIANT_WEIGHT * least / own));
        let resembling = BooleanQuery::new(vec![
            (Occur::Must, Box::new(ConstScoreQuery::new(Box::new(matching), MATCHING_SCORE * least))),
            (Occur::Should, Box::new(DisjunctionMaxQuery::new(ranked.collect()))),
        ]);
        Ok(Box::new(DisjunctionMaxQuery::new(vec![word(typed), Box::new(resembling)])))
    }
}

/// BM25's inverse document frequency.
pub fn rarity(snapshot: &Snapshot, term: &Term) -> tantivy::Result<f32> {
    let (all, having) = (snapshot.total_num_docs()? as f32, snapshot.doc_freq(term)? as f32);
    Ok(((all - having + 0.5) / (having + 0.5)).ln_1p())
}

fn word(term: Term) -> Box<dyn Query> {
    Box::new(TermQuery::new(term, IndexRecordOption::WithFreqs))
}

fn boosted(query: Box<dyn Query>, boost: f32) -> Box<dyn Query> {
    if boost == 1.0 { query } else { Box::new(BoostQuery::new(query, boost)) }
}
