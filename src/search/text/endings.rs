//! Stemmers know some endings only by their accents, which folding has removed. Putting those back gives
//! a word one stem however it was typed. It is part of the stored format.

use std::borrow::Cow;

use tantivy::tokenizer::Language;

const FRENCH: &[(&str, &str)] = &[("ee", "ée"), ("ees", "ées"), ("iere", "ière"), ("ieres", "ières")];
const HUNGARIAN: &[(&str, &str)] = &[("bol", "ból"), ("rol", "ról"), ("tol", "tól"), ("nal", "nál"), ("nel", "nél")];
/// The stemmer keeps most plurals in -ões apart from their singulars, so they are made singular.
const PORTUGUESE: &[(&str, &str)] = &[("cao", "ção"), ("coes", "ção"), ("oes", "ao")];
const SPANISH: &[(&str, &str)] = &[("acion", "ación"), ("ucion", "ución")];

pub fn with_accents(folded: &str, language: Language) -> Cow<'_, str> {
    let endings = match language {
        Language::French => FRENCH,
        Language::Hungarian => HUNGARIAN,
        Language::Portuguese => PORTUGUESE,
        Language::Spanish => SPANISH,
        Language::Turkish => return harmonious(folded).into(),
        _ => &[],
    };
    let restore = |(bare, accented): &(&str, &str)| Some(format!("{}{accented}", folded.strip_suffix(bare)?));
    endings.iter().find_map(restore).map_or(folded.into(), Cow::Owned)
}

/// A Turkish ending counts only if its vowels are front or back as those before it are. Once folded,
/// only a and e tell which.
fn harmonious(folded: &str) -> String {
    match folded.chars().rfind(|letter| matches!(letter, 'a' | 'e')) {
        Some('a') => folded.replace('i', "ı"),
        Some(_) => folded.replace('o', "ö").replace('u', "ü"),
        None => folded.to_owned(),
    }
}
