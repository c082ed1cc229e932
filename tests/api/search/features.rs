//! What only the segments layout offers.

use super::*;

on_both! {
    async fn the_search_box_has_phrases_exclusions_prefixes_and_fields(storage: Storage) {
        let server = storage.serve().await;
        let shelf = Shelf::stocked(&server, "segments").await;
        for _ in ["pending", "indexed"] {
            for (request, expected) in [
                (words("\"flour and water\""), "bread"),
                (words("\"water and flour\""), ""),
                (words("\"food craft\""), ""),
                (words("to be or not"), "who"),
                (words("water -flour"), "cpp"),
                (words("-water -\"baking bread\""), "tokyo"),
                (words("runni*"), "cpp"),
                (words("co*"), "cafe cpp who"),
                (words("water -coo*"), "bread who"),
                (words("title:bread"), "bread"),
                (words("title:co*"), "cafe"),
                (words("\"東京都\""), "tokyo"),
                (SearchRequest { field: "body".into(), ..words("bread") }, "cafe"),
                (SearchRequest { as_you_type: true, ..words("water fl") }, "bread who"),
                (words("cokbok"), ""),
                (SearchRequest { fuzzy: true, ..words("cookbok braed") }, "cafe"),
            ] {
                assert_eq!(shelf.found(request.clone()).await, expected, "{}", request.text);
            }
            shelf.indexed(1).await;
        }
    }

    async fn weights_rank_and_pending_entities_score_like_indexed_ones(storage: Storage) {
        let server = storage.serve().await;
        let shelf = Shelf::empty(&server, "segments", "").await;
        shelf.put("in-body", json!({"title": "Voyage", "body": "whale"})).await;
        shelf.put("indexed", json!({"title": "Whale", "body": "voyage"})).await;
        shelf.put("typo", json!({"title": "Whalf", "body": "voyage"})).await;
        shelf.indexed(1).await;
        shelf.put("pending", json!({"title": "Whale", "body": "voyage"})).await;
        let page = shelf.first_page(SearchRequest { fuzzy: true, ..words("whale") }).await;
        assert_eq!(ids(&page), ["indexed", "pending", "in-body", "typo"]);
        assert_eq!(page.hits[0].score, page.hits[1].score);
    }

    async fn highlights_are_safe_html(storage: Storage) {
        let server = storage.serve().await;
        let shelf = Shelf::stocked(&server, "segments").await;
        let highlight = vec!["title".to_owned(), "body".to_owned(), "tags".to_owned()];
        let request = SearchRequest { highlight, entities: true, any: true, ..words("fast cakes") };
        let page = shelf.first_page(SearchRequest { order_by: vec!["id".into()], ..request }).await;
        let highlights: Vec<Json> = page.hits.iter().map(|hit| json!(hit.highlights)).collect();
        assert_eq!(
            highlights,
            [json!({"body": "Baking bread &amp; <mark>cakes</mark>"}), json!({"title": "Running C++ &lt;<mark>fast</mark>&gt;"})]
        );
    }

    async fn expansion_finds_what_shares_words_with_the_best_hits(storage: Storage) {
        let server = storage.serve().await;
        let shelf = Shelf::empty(&server, "segments", "").await;
        shelf.put("both", json!({"title": "Puma", "body": "cougar"})).await;
        shelf.put("synonym", json!({"title": "Cougar"})).await;
        shelf.put("other", json!({"title": "Teapot"})).await;
        let expanded = SearchRequest { expand: true, ..words("puma") };
        assert_eq!(shelf.ranked(expanded.clone()).await, ["both"]);
        assert_eq!(shelf.ranked(SearchRequest { any: true, ..expanded }).await, ["both", "synonym"]);
    }
}
