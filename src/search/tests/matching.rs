//! Random searches, checked against a plain reading of the entities.

use std::collections::BTreeMap;

use super::*;

const WORDS: [&str; 8] = ["ab", "abc", "abd", "b", "bc", "cd", "xyz", "z"];

fn pick<'a>(random: &Random, choices: &[&'a str]) -> &'a str {
    choices[random.below(choices.len() as u64) as usize]
}

fn sentence(random: &Random, most: u64) -> String {
    (0..=random.below(most)).map(|_| pick(random, &WORDS)).join(" ")
}

/// Titles and bodies by id. Some are indexed, some of those replaced since, and some pending.
async fn stocked(random: &Random) -> (Rig, BTreeMap<String, [String; 2]>) {
    let (rig, mut books) = (Rig::new(SearchLayout::Segments).await, BTreeMap::new());
    for count in [400, 60, 5] {
        rig.index([]).await;
        let book = |_| (random.below(500).to_string(), [sentence(random, 3), sentence(random, 6)]);
        let written: BTreeMap<_, _> = (0..count).map(book).collect();
        rig.write(written.iter().map(|(id, [title, body])| {
            let mut mutation = put(id, title);
            mutation.fields.insert("body".to_owned(), body.as_str().into());
            mutation
        }))
        .await;
        books.extend(written);
    }
    (rig, books)
}

struct Clause {
    excluded: bool,
    title_only: bool,
    is_prefix: bool,
    words: String,
}

impl Clause {
    fn any(random: &Random) -> Self {
        let [excluded, title_only, is_prefix] = [(); 3].map(|()| random.below(4) == 0);
        Self { excluded, title_only, is_prefix, words: sentence(random, if is_prefix { 1 } else { 2 }) }
    }

    fn text(&self) -> String {
        let words = if self.is_prefix { format!("{}*", self.words) } else { format!("\"{}\"", self.words) };
        [if self.excluded { "-" } else { "" }, if self.title_only { "title:" } else { "" }, &words].concat()
    }

    fn is_in(&self, book: &[String; 2]) -> bool {
        let sought = format!(" {}{}", self.words, if self.is_prefix { "" } else { " " });
        book[..if self.title_only { 1 } else { 2 }].iter().any(|text| format!(" {text} ").contains(&sought))
    }
}

#[tokio::test(start_paused = true)]
async fn clauses_combine_as_a_plain_reading_does() {
    let random = Random::seeded(1);
    let (rig, books) = stocked(&random).await;
    for _ in 0..200 {
        let (clauses, any) = ((0..=random.below(4)).map(|_| Clause::any(&random)).collect_vec(), random.below(2) == 0);
        let request = Request { any, count_total: true, ..words(&clauses.iter().map(Clause::text).join(" ")) };
        let (excluded, wanted): (Vec<_>, Vec<_>) = clauses.iter().partition(|clause| clause.excluded);
        let needed = if any { wanted.len().min(1) } else { wanted.len() };
        let matches = |book: &[String; 2]| {
            let count = |clauses: &[&Clause]| clauses.iter().filter(|clause| clause.is_in(book)).count();
            count(&wanted) >= needed && count(&excluded) == 0
        };
        let expected = books.iter().filter(|(_, book)| matches(book)).map(|(id, _)| id).collect_vec();
        let all = rig.ranked(request.clone()).await.unwrap();
        assert_eq!(all.iter().sorted().collect_vec(), expected, "{request:?}");

        let best = Request { limit: Some(5), ..request.clone() };
        let page =
            rig.engine.search.search(&rig.collection.id, &best).await.unwrap().next_page().await.unwrap().unwrap();
        assert_eq!(page.total, Some(all.len() as u64), "{request:?}");
        let rest = match page.cursor {
            None => Vec::new(),
            cursor => rig.ranked(Request { cursor, ..request.clone() }).await.unwrap(),
        };
        assert_eq!(page.hits.into_iter().map(|hit| hit.entity.key.id).chain(rest).collect_vec(), all, "{request:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn no_text_is_an_error_whatever_the_options() {
    let random = Random::seeded(2);
    let pieces = [
        " ", " ", "\"", "“", "-", "*", ":", "(", "\\", "\0", "title:", "the", "AND", "ab", "abcd", "c++", "é",
        "\u{301}", "\u{200D}", "東", "ｶﾞ", "㍿", "ﷺ", "😀", "İ", "<b>", "½",
    ];
    let text = || (0..random.below(8)).map(|_| pick(&random, &pieces)).join("");
    let rig = Rig::new(SearchLayout::Segments).await;
    rig.index((0..100).map(|id| put(id, &text()))).await;
    let mut hits = 0;
    for _ in 0..400 {
        let [any, as_you_type, fuzzy, expand] = [(); 4].map(|()| random.below(2) == 0);
        let request = Request {
            any,
            as_you_type,
            fuzzy,
            expand,
            limit: Some(3),
            highlight: vec!["title".to_owned()],
            ..words(&text())
        };
        hits += rig.ranked(request.clone()).await.unwrap_or_else(|error| panic!("{request:?}: {error}")).len();
    }
    assert!(hits > 400, "{hits}");
}
