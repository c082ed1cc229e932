//! Splits, folds and stems text in a collection's language.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use tantivy::tokenizer::{Language, RawTokenizer, Stemmer, StopWordFilter, TextAnalyzer};

use super::endings::with_accents;
use super::fold::fold;
use super::split::{Shape, split};

/// tantivy's English stop words leave these out. They frame a question and say nothing of its subject.
const ENGLISH_FILLERS: [&str; 52] = [
    "about", "also", "am", "any", "been", "being", "between", "can", "could", "did", "do", "does", "from", "had",
    "has", "have", "he", "her", "his", "how", "i", "its", "may", "me", "might", "must", "my", "other", "our", "shall",
    "she", "should", "so", "some", "than", "them", "those", "very", "we", "were", "what", "when", "where", "whether",
    "which", "while", "who", "whom", "why", "would", "you", "your",
];

/// How many stems are remembered before starting afresh.
const REMEMBERED_STEMS: usize = 50_000;

#[derive(Debug, Clone)]
pub struct Word {
    /// Where it stands in the text.
    pub span: Range<usize>,
    pub folded: String,
    pub stem: Arc<str>,
    pub shape: Shape,
}

/// How much a word says of what a text is about, least first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Stop,
    /// Required in a search for all words, and ignored in a search for any.
    Filler,
    Content,
}

pub struct Analyzer {
    language: Option<Language>,
    stemmer: Option<TextAnalyzer>,
    stop_words: Option<Option<TextAnalyzer>>,
    stems: HashMap<String, Arc<str>>,
}

impl Analyzer {
    /// `language` is one of the model's.
    pub fn new(language: &str) -> Self {
        let language = stemmed_language(language);
        let stemmer = |language| TextAnalyzer::builder(RawTokenizer::default()).filter(Stemmer::new(language)).build();
        Self { language, stemmer: language.map(stemmer), stop_words: None, stems: HashMap::new() }
    }

    pub fn words(&mut self, text: &str) -> Vec<Word> {
        folded_words(text)
            .map(|(folded, span, shape)| Word { span, stem: self.stem(&folded), folded: folded.into_owned(), shape })
            .collect()
    }

    /// Stems come from folded words, so that a search without accents meets the same stem as one with.
    pub fn stem(&mut self, folded: &str) -> Arc<str> {
        if let Some(stem) = self.stems.get(folded) {
            return Arc::clone(stem);
        }
        let stem = self.stem_afresh(folded);
        if self.stems.len() == REMEMBERED_STEMS {
            self.stems.clear();
        }
        self.stems.insert(folded.to_owned(), Arc::clone(&stem));
        stem
    }

    /// For a word that will not come again, and so is not worth remembering.
    pub fn stem_afresh(&mut self, folded: &str) -> Arc<str> {
        let stemmed = self.stemmer.as_mut().zip(self.language).and_then(|(stemmer, language)| {
            stemmer.token_stream(&with_accents(folded, language)).next().map(|token| Arc::from(fold(&token.text)))
        });
        stemmed.filter(|stem: &Arc<str>| !stem.is_empty()).unwrap_or_else(|| folded.into())
    }

    /// The role of a word as it was written.
    pub fn role(&mut self, written: &str) -> Role {
        let word = written.to_lowercase();
        let stop_words = self.stop_words.get_or_insert_with(|| {
            let filter = self.language.and_then(StopWordFilter::new)?;
            Some(TextAnalyzer::builder(RawTokenizer::default()).filter(filter).build())
        });
        if stop_words.as_mut().is_some_and(|filter| !filter.token_stream(&word).advance()) {
            Role::Stop
        } else if self.language == Some(Language::English) && ENGLISH_FILLERS.contains(&word.as_str()) {
            Role::Filler
        } else {
            Role::Content
        }
    }
}

/// The text's words before stemming, each with its span and shape.
pub fn folded_words(text: &str) -> impl Iterator<Item = (Cow<'_, str>, Range<usize>, Shape)> {
    let words = split(text).into_iter().map(|(span, shape)| (fold(&text[span.clone()]), span, shape));
    words.filter(|(folded, ..)| !folded.is_empty())
}

fn stemmed_language(name: &str) -> Option<Language> {
    let (initial, rest) = name.split_at_checked(1)?;
    serde_json::from_value(format!("{}{rest}", initial.to_uppercase()).into()).ok()
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;
    use crate::model::LANGUAGES;

    #[test]
    fn every_language_but_none_has_a_stemmer() {
        let unstemmed: Vec<_> = LANGUAGES.into_iter().filter(|name| stemmed_language(name).is_none()).collect();
        assert_eq!(unstemmed, ["none"]);
    }

    #[test]
    fn forms_of_a_word_share_a_stem() {
        let forms = [
            ("english", "Running runs"),
            ("german", "Häuser HAUS"),
            ("french", "chevaux cheval"),
            ("spanish", "canción canciones cancion"),
            ("spanish", "habitación habitaciones habitacion"),
            ("french", "fermé fermée fermées fermer fermee"),
            ("french", "premier première premieres"),
            ("portuguese", "informação informações informacao"),
            ("portuguese", "limão limões"),
            ("hungarian", "ház házak házból haztol"),
            ("turkish", "kitap kitaplar kitapları KITAPLARI"),
            ("turkish", "göz gözler gozlerde"),
            ("swedish", "båt båtar båtarna"),
            ("finnish", "kylä kylässä kylasta"),
            ("italian", "città citta"),
            ("greek", "δρόμος δρόμοι ΔΡΟΜΟΥ"),
            ("arabic", "كتاب الكتاب"),
            ("russian", "красный красная"),
        ];
        let stems = |(language, text)| {
            Analyzer::new(language).words(text).into_iter().map(|word| word.stem).unique().collect_vec()
        };
        let apart = forms.map(stems).into_iter().filter(|stems| stems.len() > 1).collect_vec();
        assert!(apart.is_empty(), "{apart:?}");
    }
}
