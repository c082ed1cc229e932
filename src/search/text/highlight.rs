//! Quotes the passage of a text that best shows why it matched.

use std::ops::Range;

use itertools::Itertools;

use super::{Analyzer, Clause, Pattern, Word};

const PASSAGE_BYTES: usize = 240;
/// How much of the passage may come before its first mark.
const LEAD_BYTES: usize = 60;

/// HTML that is safe as an element's content or a quoted attribute, or `None` where nothing matches.
pub fn highlight(text: &str, clauses: &[&Clause], analyzer: &mut Analyzer) -> Option<String> {
    let words = analyzer.words(text);
    let mut marks: Vec<(Range<usize>, usize)> = Vec::new();
    for (position, word) in words.iter().enumerate() {
        let matched =
            |(number, clause): (usize, &&Clause)| Some((word.span.start..end(clause, &words[position..])?, number));
        marks.extend(clauses.iter().enumerate().filter_map(matched));
    }
    let passage = passage(text, &words, best_start(&marks)?);
    let overlapping =
        |a: Range<usize>, b: Range<usize>| if b.start <= a.end { Ok(a.start..a.end.max(b.end)) } else { Err((a, b)) };
    let shown = marks.into_iter().map(|(span, _)| span).filter(|span| passage.contains(&span.start));
    let mut html = String::from(if passage.start > 0 { "…" } else { "" });
    let mut at = passage.start;
    for span in shown.coalesce(overlapping) {
        let end = span.end.min(passage.end);
        html.extend([escape(&text[at..span.start]).as_str(), "<mark>", &escape(&text[span.start..end]), "</mark>"]);
        at = end;
    }
    html.extend([escape(&text[at..passage.end]).as_str(), if passage.end < text.len() { "…" } else { "" }]);
    Some(html)
}

fn escape(text: &str) -> String {
    html_escape::encode_quoted_attribute(text).into_owned()
}

/// Where the clause's match ends, if it begins at the first of `words`.
fn end(clause: &Clause, words: &[Word]) -> Option<usize> {
    let words = words.get(..clause.stems().len())?;
    let is_variant = matches!(&clause.pattern, Pattern::Loose(_, variants) if variants.contains(&words[0].folded));
    let matches = is_variant || words.iter().map(|word| &word.stem).eq(clause.stems());
    words.last().filter(|_| matches).map(|word| word.span.end)
}

/// The start of the earliest mark that has the most different clauses close behind it.
fn best_start(marks: &[(Range<usize>, usize)]) -> Option<usize> {
    let variety = |first: usize| {
        let limit = marks[first].0.start + PASSAGE_BYTES - LEAD_BYTES;
        marks[first..].iter().take_while(|(span, _)| span.end <= limit).map(|(_, clause)| clause).unique().count()
    };
    (0..marks.len()).rev().max_by_key(|first| variety(*first)).map(|first| marks[first].0.start)
}

/// Whole words around the one at `anchor`.
fn passage(text: &str, words: &[Word], anchor: usize) -> Range<usize> {
    let earliest = anchor.saturating_sub(LEAD_BYTES).min(text.len().saturating_sub(PASSAGE_BYTES));
    let start = words.iter().map(|word| word.span.start).find(|start| *start >= earliest);
    let start = start.filter(|_| earliest > 0).unwrap_or(0);
    if text.len() - start <= PASSAGE_BYTES {
        return start..text.len();
    }
    let fits = |word: &&Word| word.span.start <= anchor || word.span.end <= start + PASSAGE_BYTES;
    start..words.iter().filter(fits).map(|word| word.span.end).max().unwrap_or(text.len())
}

#[cfg(test)]
mod tests {
    use super::super::{Reading, parse};
    use super::*;
    use crate::model::Schema;

    fn quote(text: &str, search: &str) -> Option<String> {
        let mut analyzer = Analyzer::new("english");
        let clauses = parse(search, &Schema::new("books", Vec::new()), Reading::default(), &mut analyzer);
        highlight(text, &clauses.iter().collect_vec(), &mut analyzer)
    }

    #[test]
    fn matches_are_marked_and_the_rest_is_escaped() {
        for (text, search, html) in [
            ("<b>Cafés</b> & \"tea\"", "cafe", "&lt;b&gt;<mark>Cafés</mark>&lt;/b&gt; &amp; &quot;tea&quot;"),
            ("red hat, red <shoes>", "\"red shoe\" ha*", "red <mark>hat</mark>, <mark>red &lt;shoes</mark>&gt;"),
            ("東京都庁", "東京都", "<mark>東京都</mark>庁"),
        ] {
            assert_eq!(quote(text, search).unwrap(), html);
        }
        assert_eq!(quote("nothing here", "cafe"), None);
    }

    #[test]
    fn a_long_text_is_quoted_where_most_words_meet() {
        let padding = "ünrelated ".repeat(50);
        let html = quote(&format!("wing {padding} wing flutter {padding}"), "wing flutter").unwrap();
        assert!(html.starts_with("…ünrelated") && html.ends_with("ünrelated…") && html.len() < 300, "{html}");
        assert!(html.contains("<mark>wing</mark> <mark>flutter</mark>"));
    }
}
