//! What both layouts offer.

use super::*;
use crate::harness::reason;

on_both! {
    async fn words_match_alike_while_pending_and_once_indexed(storage: Storage) {
        let server = storage.serve().await;
        for layout in LAYOUTS {
            let shelf = Shelf::stocked(&server, layout).await;
            for _ in ["pending", "indexed"] {
                for (text, expected) in [
                    ("CAFE", "cafe"),
                    ("bakes", "cafe who"),
                    ("the flour of water", "bread who"),
                    ("craft", "bread cpp"),
                    ("c++ run", "cpp"),
                    ("c", ""),
                    ("hidden", ""),
                    ("amp", ""),
                    ("京都", "tokyo"),
                    ("京", "tokyo"),
                    ("京史", ""),
                    ("МОСКВА القاهرة 서울", "tokyo"),
                    ("(bread\" [flour", "bread"),
                    ("?!", ""),
                    ("", "bread cafe cpp tokyo who"),
                ] {
                    assert_eq!(shelf.found(words(text)).await, expected, "{text} in {layout}");
                }
                let any = shelf.ranked(SearchRequest { any: true, ..words("the cakes cooling impatient") }).await;
                assert_eq!(any, ["cpp", "cafe"]);
                shelf.indexed(1).await;
            }
        }
    }

    async fn hits_are_filtered_ordered_and_counted_by_stored_fields(storage: Storage) {
        let server = storage.serve().await;
        for layout in LAYOUTS {
            let shelf = Shelf::stocked(&server, layout).await;
            shelf.indexed(1).await;
            shelf.put("pending", json!({"title": "Water", "price": "9.99", "tags": ["craft"]})).await;
            let by_price = SearchRequest { order_by: vec!["PRICE desc".into()], ..words("water") };
            assert_eq!(shelf.ranked(by_price.clone()).await, ["cpp", "pending", "bread", "who"]);

            let facets = vec![proto::Facet { field: "tags".into(), ..Default::default() }];
            let cheap = SearchRequest { filter: filter("price lt 10"), count_total: true, facets, offset: 1, ..by_price };
            let page = shelf.first_page(cheap).await;
            assert_eq!((ids(&page), page.total), (vec!["bread".to_owned()], Some(2)));
            let counts: Vec<_> = page.facets[0].counts.iter().map(|tag| (tag.value.clone().unwrap(), tag.count)).collect();
            assert_eq!(counts, [(typed(&json!("craft")), 2), (typed(&json!("food")), 1)]);
        }
    }

    async fn a_search_keeps_to_the_partition_that_it_names(storage: Storage) {
        let server = storage.serve().await;
        for layout in LAYOUTS {
            let shelf = Shelf::empty(&server, layout, "shards = 2").await;
            for (partition, id) in [("ann", "a1"), ("ann", "a2"), ("anna", "b"), ("", "c")] {
                server.cli(&["put", layout, id, r#"{"title": "Diary"}"#, "--partition", partition]).await.ok();
            }
            let within = |partition: &str| SearchRequest { partition: partition.into(), count_total: true, ..words("diary") };
            let page = shelf.first_page(SearchRequest { filter: filter("id ne 'a1' or id eq 'b'"), ..within("ann") }).await;
            assert_eq!((ids(&page), page.total), (vec!["a2".to_owned()], Some(1)));
            assert_eq!(shelf.found(within("")).await, "a1 a2 b c");

            let cursor = shelf.first_page(SearchRequest { limit: 1, ..within("ann") }).await.cursor;
            assert_eq!(shelf.found(SearchRequest { cursor: cursor.clone(), ..within("ann") }).await, "a2");
            assert!(shelf.pages(SearchRequest { cursor, ..within("anna") }).await.is_err());
        }
    }

    async fn a_hit_has_stored_fields_or_else_the_whole_entity_and_its_etag(storage: Storage) {
        let server = storage.serve().await;
        for layout in LAYOUTS {
            let shelf = Shelf::stocked(&server, layout).await;
            shelf.indexed(1).await;
            let patched = server.cli(&["patch", layout, "cafe", r#"{"stock": 2}"#]).await.lines().remove(0);
            let stored = shelf.first_page(words("cakes")).await.hits.remove(0).entity.unwrap();
            assert_eq!(stored.fields.keys().collect::<Vec<_>>(), ["price", "tags", "title"]);
            assert_eq!(stored.fields["price"].kind, Some(value::Kind::DecimalValue("12.50".into())));
            assert_eq!(stored.etag, "");
            let whole = shelf.first_page(SearchRequest { entities: true, ..words("cakes") }).await.hits.remove(0);
            let whole = whole.entity.unwrap();
            assert_eq!(whole.etag, patched["etag"]);
            assert_eq!(whole.fields["stock"].kind, Some(value::Kind::Int32Value(2)));
        }
    }

    async fn cursors_visit_every_hit_once_while_scores_shift(storage: Storage) {
        let server = storage.serve().await;
        for layout in LAYOUTS {
            let shelf = Shelf::empty(&server, layout, "shards = 3").await;
            let book = |n: usize| (format!("b{n:02}"), json!({"title": "atlas ".repeat(1 + n % 3), "price": n % 4}));
            shelf.put_all((0..20).map(book)).await;
            shelf.indexed(3).await;
            shelf.put_all((20..40).map(book)).await;
            for order_by in [vec![], vec!["price desc".to_owned()]] {
                let request = SearchRequest { order_by, page_size: 3, ..words("atlas") };
                let streamed = shelf.ranked(request.clone()).await;
                let (mut resumed, mut cursor) = (Vec::new(), String::new());
                while resumed.is_empty() || !cursor.is_empty() {
                    let page = shelf.pages(SearchRequest { limit: 7, cursor, ..request.clone() }).await.unwrap();
                    resumed.extend(page.iter().flat_map(ids));
                    cursor = page.last().unwrap().cursor.clone();
                    shelf.put(&format!("other{}", resumed.len()), json!({"title": "gazette gazette"})).await;
                }
                assert_eq!((resumed.len(), &resumed), (40, &streamed), "{layout}");
            }
            let cursor = shelf.first_page(SearchRequest { limit: 1, ..words("atlas") }).await.cursor;
            let misused = shelf.pages(SearchRequest { cursor, ..words("gazette") }).await.unwrap_err();
            assert!(misused.message().contains("another search"));
        }
    }

    async fn a_bad_request_is_told_what_is_wrong(storage: Storage) {
        let server = storage.serve().await;
        let shelf = Shelf::empty(&server, "segments", "").await;
        for (request, expected) in [
            (SearchRequest { filter: filter("stock gt 1"), ..words("a") }, "filter: field \"stock\""),
            (SearchRequest { order_by: vec!["tags".into()], ..words("a") }, "order_by: field \"tags\""),
            (SearchRequest { field: "price".into(), ..words("a") }, "\"price\" is not searched"),
            (SearchRequest { highlight: vec!["body".into()], ..words("a") }, "ask for whole entities"),
            (SearchRequest { offset: 10_001, ..words("a") }, "the limit is 10000"),
            (SearchRequest { cursor: "e30.0".into(), ..words("a") }, "altered"),
            (words(&"a ".repeat(9_000)), "the limit is 16384"),
        ] {
            let status = shelf.pages(request).await.unwrap_err();
            assert!(status.code() == tonic::Code::InvalidArgument && status.message().contains(expected), "{status}");
        }
        let shelf = Shelf::empty(&server, "keywords", "").await;
        for request in [words("\"red hat\""), words("red -hat"), words("re*"), SearchRequest { expand: true, ..words("red") }] {
            let status = shelf.pages(request).await.unwrap_err();
            assert!(reason(&status) == "NOT_SUPPORTED" && status.message().contains("segments"), "{status}");
        }
    }
}
