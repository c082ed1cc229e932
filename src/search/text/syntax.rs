//! Reads what a person typed in a search box. Whatever is not understood as syntax is taken as words.

use std::sync::Arc;

use super::split::{Shape, starts_word};
use super::{Analyzer, Role, Variants, Word};
use crate::model::{Schema, fold_case};

/// Each prefix or fuzzy word walks the dictionary, so words past this many are taken as they stand.
const LOOSE_WORDS: usize = 32;
const QUOTES: [char; 4] = ['"', '“', '”', '„'];

/// How the request asks for its text to be read.
#[derive(Debug, Clone, Copy, Default)]
pub struct Reading<'a> {
    /// The field for words that name none.
    pub field: Option<&'a str>,
    pub as_you_type: bool,
    pub fuzzy: bool,
}

#[derive(Debug, Clone)]
pub enum Pattern {
    Word(Arc<str>),
    /// A stem, or any of the variants of the word that was typed.
    Loose(Arc<str>, Variants),
    /// Two stems or more, next to each other.
    Phrase(Vec<Arc<str>>),
}

#[derive(Debug, Clone)]
pub struct Clause {
    pub pattern: Pattern,
    /// The declared name of the one field to look in.
    pub field: Option<String>,
    pub excluded: bool,
    pub role: Role,
}

impl Clause {
    pub fn stems(&self) -> &[Arc<str>] {
        match &self.pattern {
            Pattern::Word(stem) | Pattern::Loose(stem, _) => std::slice::from_ref(stem),
            Pattern::Phrase(stems) => stems,
        }
    }
}

/// What stands between two spaces, or two quotes.
struct Piece<'a> {
    text: &'a str,
    field: Option<&'a str>,
    excluded: bool,
    quoted: bool,
}

pub fn parse(text: &str, schema: &Schema, reading: Reading<'_>, analyzer: &mut Analyzer) -> Vec<Clause> {
    let mut clauses = Vec::new();
    let mut loose = 0;
    let mut rest = text.trim_start();
    while !rest.is_empty() {
        let (piece, after) = next_piece(rest, schema);
        rest = after.trim_start();
        let field = piece.field.or(reading.field);
        let clause =
            |pattern, role| Clause { pattern, field: field.map(str::to_owned), excluded: piece.excluded, role };
        let words = analyzer.words(piece.text);
        if (piece.quoted || piece.excluded) && words.len() > 1 {
            clauses.push(clause(Pattern::Phrase(words.into_iter().map(|word| word.stem).collect()), Role::Content));
            continue;
        }
        for Word { span, folded, stem, shape } in words.into_iter().filter(|word| word.shape != Shape::Letter) {
            let tail = &piece.text[span.end..];
            let is_literal = piece.quoted || piece.excluded;
            let is_being_typed = reading.as_you_type && !is_literal && tail.is_empty() && after.is_empty();
            let is_prefix = is_being_typed || (!piece.quoted && tail.starts_with('*') && !tail.contains(starts_word));
            let role = if is_literal || is_prefix { Role::Content } else { analyzer.role(&piece.text[span]) };
            let fuzzy = reading.fuzzy && !is_literal && role == Role::Content;
            let may_vary = shape == Shape::Whole && loose < LOOSE_WORDS;
            let pattern = match may_vary.then(|| Variants::of(&folded, is_prefix, fuzzy)).flatten() {
                Some(variants) => Pattern::Loose(stem, variants),
                None => Pattern::Word(stem),
            };
            loose += usize::from(matches!(pattern, Pattern::Loose(..)));
            clauses.push(clause(pattern, role));
        }
    }
    clauses
}

fn next_piece<'a>(text: &'a str, schema: &'a Schema) -> (Piece<'a>, &'a str) {
    let has_operand = |rest: &&str| rest.starts_with(starts_word) || rest.starts_with(QUOTES);
    let negated = text.strip_prefix('-').filter(has_operand);
    let text = negated.unwrap_or(text);
    let (name, after_name) = text.split_at(text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(0));
    let named = after_name.strip_prefix(':').filter(has_operand).and_then(|rest| {
        let field = schema.fields.iter().find(|field| field.search && fold_case(&field.name) == fold_case(name))?;
        Some((field.name.as_str(), rest))
    });
    let text = named.map_or(text, |(_, rest)| rest);
    let phrase = text.strip_prefix(QUOTES).and_then(|rest| rest.split_once(QUOTES));
    let (text, after) = phrase.unwrap_or_else(|| text.split_at(text.find(char::is_whitespace).unwrap_or(text.len())));
    (Piece { text, field: named.map(|(name, _)| name), excluded: negated.is_some(), quoted: phrase.is_some() }, after)
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;
    use crate::model::{Field, Kind};

    fn read(text: &str, reading: Reading<'_>) -> String {
        let schema = Schema::new("books", vec![Field { search: true, ..Field::new("Title", Kind::String) }]);
        let describe = |clause: &Clause| {
            let sign = if clause.excluded {
                "-"
            } else if clause.role == Role::Stop {
                "?"
            } else {
                ""
            };
            let field = clause.field.as_ref().map(|name| format!("{name}:")).unwrap_or_default();
            let loose = if matches!(clause.pattern, Pattern::Loose(..)) { "~" } else { "" };
            format!("{sign}{field}{}{loose}", clause.stems().join("_"))
        };
        parse(text, &schema, reading, &mut Analyzer::new("english")).iter().map(describe).join(" ")
    }

    #[test]
    fn syntax_is_understood_and_the_rest_is_words() {
        for (text, clauses) in [
            ("the red \"shoes of glass\" -boots wal*", "?the red shoe_of_glass -boot wal~"),
            ("title:dune -TITLE:“part two” author:herbert", "Title:dune -Title:part_two author herbert"),
            ("5\" nail \"open (a - b) c++ --x * title: 2*3", "5 nail open ?a b c++ x titl 2 3"),
            ("well-known -well-known \"the\"", "well known -well_known the"),
            ("東京都 \"京都\" 水", "東京 京都 京_京都_都 水"),
        ] {
            assert_eq!(read(text, Reading::default()), clauses);
        }
    }

    #[test]
    fn only_an_unfinished_last_word_is_a_prefix() {
        let typing = Reading { as_you_type: true, ..Reading::default() };
        assert_eq!(read("red the", typing), "red the~");
        assert_eq!(read("red sho ", typing), "red sho");
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..Config::default() })]

        #[test]
        fn any_text_gives_stems_without_spaces(text in "([-\"*:' ]|title|[a-c]|\\PC){0,24}") {
            let reading = Reading { as_you_type: true, ..Reading::default() };
            let clauses = parse(&text, &Schema::new("none", Vec::new()), reading, &mut Analyzer::new("arabic"));
            for stem in clauses.iter().flat_map(Clause::stems) {
                prop_assert!(!stem.is_empty() && !stem.contains(char::is_whitespace));
            }
        }
    }
}
