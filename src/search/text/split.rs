//! Finds where words begin and end. It is part of the stored format.

use std::ops::Range;

use unicode_normalization::char::is_combining_mark;

use super::fold::is_invisible;

/// Scripts that put no spaces between words are indexed as each letter and each pair of neighbours,
/// which finds any run of letters without a dictionary.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    Whole,
    /// One letter of such a script, next to another.
    Letter,
    /// Two such letters, or one that stands alone.
    Pair,
}

pub fn split(text: &str) -> Vec<(Range<usize>, Shape)> {
    let mut words = Vec::new();
    let mut at = 0;
    while let Some((skipped, first)) = text[at..].char_indices().find(|(_, letter)| starts_word(*letter)) {
        let start = at + skipped;
        let unspaced = is_unspaced(first);
        let continues = |letter| is_attached(letter) || (letter.is_alphanumeric() && is_unspaced(letter) == unspaced);
        at = text[start..].find(|letter| !continues(letter)).map_or(text.len(), |length| start + length);
        if unspaced {
            split_run(text, start..at, &mut words);
            continue;
        }
        if at - start == 1 && first.is_alphabetic() {
            at += suffix(&text[at..], &["++", "#"]);
        }
        words.push((start..at, Shape::Whole));
        at += suffix(&text[at..], &["'s", "'S", "’s", "’S"]);
    }
    words
}

fn split_run(text: &str, run: Range<usize>, words: &mut Vec<(Range<usize>, Shape)>) {
    let letters = text[run.clone()].char_indices().filter(|(_, letter)| !is_attached(*letter));
    let edges: Vec<usize> = letters.map(|(offset, _)| run.start + offset).chain([run.end]).collect();
    if edges.len() == 2 {
        return words.push((run, Shape::Pair));
    }
    for (position, letter) in edges.windows(2).enumerate() {
        words.push((letter[0]..letter[1], Shape::Letter));
        words.extend(edges.get(position + 2).map(|end| (letter[0]..*end, Shape::Pair)));
    }
}

/// The length of whichever suffix comes next and ends the word, as in `C++` or `Ada's`.
fn suffix(rest: &str, suffixes: &[&str]) -> usize {
    let ends_word = |suffix: &&&str| rest.strip_prefix(**suffix).is_some_and(|after| !after.starts_with(starts_word));
    suffixes.iter().find(ends_word).map_or(0, |suffix| suffix.len())
}

pub fn starts_word(letter: char) -> bool {
    letter.is_alphanumeric() && !is_attached(letter)
}

fn is_attached(letter: char) -> bool {
    // Hangul's vowels and finals, and half-width voicing, complete the letter before them as a mark does.
    let completes = matches!(letter, '\u{1160}'..='\u{11FF}' | '\u{FF9E}' | '\u{FF9F}');
    !letter.is_ascii() && (is_combining_mark(letter) || is_invisible(letter) || completes)
}

/// Thai, Lao, Myanmar, Khmer, kana, Han and Hangul, whose particles join the word before them.
fn is_unspaced(letter: char) -> bool {
    matches!(
        u32::from(letter),
        0x0E00..=0x0EFF
            | 0x1000..=0x109F
            | 0x1100..=0x11FF
            | 0x1780..=0x17FF
            | 0x3005..=0x9FFF
            | 0xAC00..=0xD7FF
            | 0xF900..=0xFAFF
            | 0xFF66..=0xFFDC
            | 0x20000..=0x323AF
    )
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    #[test]
    fn text_splits_into_words() {
        for (text, words) in [
            ("boundary-layer (3.5 m/s)", "boundary layer 3 5 m s"),
            ("Ada's C++, C# and a+b, l'avion", "Ada C++ C# and a b l avion"),
            ("iPhone手机壳 水", "iPhone 手 手机 机 机壳 壳 水"),
            ("हिन्दी भाषा", "हिन्दी भाषा"),
            ("?! 😀", ""),
        ] {
            assert_eq!(split(text).into_iter().map(|(span, _)| &text[span]).join(" "), words);
        }
    }
}
