//! The text of HTML, without its markup.

use std::borrow::Cow;

/// Tags that can stand inside a word.
const INLINE: [&str; 12] = ["a", "b", "code", "em", "i", "mark", "small", "span", "strong", "sub", "sup", "u"];

pub fn plain_text(text: &str, is_html: bool) -> Cow<'_, str> {
    if !is_html {
        return Cow::Borrowed(text);
    }
    let lower = text.to_ascii_lowercase();
    let mut plain = String::with_capacity(text.len());
    let mut at = 0;
    while let Some(open) = text[at..].find('<').map(|offset| at + offset) {
        plain.push_str(&html_escape::decode_html_entities(&text[at..open]));
        let (length, replacement) = markup(&lower[open..]);
        plain.push_str(replacement);
        at = open + length;
    }
    plain.push_str(&html_escape::decode_html_entities(&text[at..]));
    Cow::Owned(plain)
}

/// The length of the markup at the start of lower-case `html`, and what stands for it.
fn markup(html: &str) -> (usize, &'static str) {
    let through = |end: &str, from: usize| html[from..].find(end).map_or(html.len(), |at| from + at + end.len());
    if html.starts_with("<!--") {
        return (through("-->", 2), "");
    }
    if !html[1..].starts_with(|first: char| first.is_ascii_alphabetic() || "/!?".contains(first)) {
        return (1, "<");
    }
    let name = html[1..].split(|letter: char| letter.is_whitespace() || letter == '>').next().unwrap_or_default();
    match name {
        "script" | "style" => (through(">", through(&format!("</{name}"), 0)), " "),
        _ if INLINE.contains(&name.trim_start_matches('/')) => (tag_length(html), ""),
        _ => (tag_length(html), " "),
    }
}

/// A `>` inside a quoted attribute does not end the tag.
fn tag_length(tag: &str) -> usize {
    let mut quote = None;
    let mut previous = b'<';
    for (at, byte) in tag.bytes().enumerate() {
        match quote {
            Some(open) if byte == open => quote = None,
            None if byte == b'>' => return at + 1,
            None if previous == b'=' && matches!(byte, b'"' | b'\'') => quote = Some(byte),
            _ => {}
        }
        if !byte.is_ascii_whitespace() {
            previous = byte;
        }
    }
    tag.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_a_reader_sees_is_kept() {
        for (html, text) in [
            ("<P>caf&eacute;</p><p>t<b>e</b>a</p>", " café  tea "),
            ("<a title=\"1 > 0\" href=it's>link</a>", "link"),
            ("a<!-- <b>hidden --> < b", "a < b"),
            ("<SCRIPT src=x>if (a<b) go()</script >after<style>p{}", " after "),
            ("&lt;b&gt; <", "<b> <"),
        ] {
            assert_eq!(plain_text(html, true), text);
        }
    }
}
