//! Index rows follow their entity, whatever its values.

use serde_json::json;
use tabledex::proto::*;

use crate::things::*;

on_both! {
    async fn values_that_differ_only_past_the_cut_stay_apart(storage: Storage) {
        let schema = "[fields]\nplain = { type = 'string', index = true }\nonly = { type = 'string', unique = true }";
        let things = Things::serve(&storage, schema).await;
        let long = |end: &str| format!("{}{end}", "x".repeat(600));
        for (id, end) in [("1", "b"), ("2", "a")] {
            things.add(id, json!({"plain": long(end), "only": long(end)})).await;
        }
        assert_refused(things.write(create("3", json!({"only": long("a")}))).await, "UNIQUE_VIOLATION", &["only"]);
        for field in ["plain", "only"] {
            assert_eq!(things.ids(&format!("{field} eq '{}'", long("a"))).await, ["2"]);
            assert_eq!(things.ids_of(QueryRequest { order_by: vec![field.into()], ..Default::default() }).await, ["2", "1"]);
        }
        things.load([delete("1"), delete("2")]).await;
        things.assert_sound().await;
    }

    async fn null_is_one_value_with_or_without_an_index(storage: Storage) {
        let things = Things::serve(&storage, "[fields]\na = { type = 'string', index = true }\nb = { type = 'string' }").await;
        things.load([("empty", ""), ("set", "x"), ("unset", "x")].map(|(id, text)| create(id, json!({"a": text, "b": text})))).await;
        things.write(merge("unset", json!({"a": null, "b": null}))).await.unwrap();
        for (test, expected) in [("eq 'x'", &["set"][..]), ("eq null", &["unset"]), ("ne ''", &["set", "unset"]), ("lt 'x'", &["empty"])] {
            for field in ["a", "b"] {
                let query = QueryRequest { allow_scan: true, ..filtered(&format!("{field} {test}")) };
                assert_eq!(things.ids_of(query).await, expected, "{field} {test}");
            }
        }
        things.assert_sound().await;
    }

    async fn a_compound_index_keeps_to_its_own_rows(storage: Storage) {
        let schema = "indexes = [{ fields = ['a', 'b'] }]
            [fields]\na = { type = 'string', index = true }\nab = { type = 'string', index = true }\nb = { type = 'int32' }";
        let things = Things::serve(&storage, schema).await;
        things.load([create("1", json!({"a": "x", "b": 1})), create("2", json!({"a": "xy", "ab": "x"}))]).await;
        things.write(merge("1", json!({"b": 2}))).await.unwrap();
        assert_eq!(things.explain(filtered("a eq 'x' and b ge 0")).await.indexes, ["a, b"]);
        assert_eq!(things.ids("a eq 'x' and b ge 0").await, ["1"]);
        assert_eq!(things.ids("a eq 'x'").await, ["1"]);
        assert_eq!(things.ids("startswith(a, 'x')").await, ["1", "2"]);
        things.assert_sound().await;
    }

    async fn a_list_has_a_row_for_each_distinct_element(storage: Storage) {
        let schema = "indexes = [{ fields = ['tags', 'price'] }]\n[fields]\ntags = { type = 'list<string>' }\nprice = { type = 'decimal' }";
        let things = Things::serve(&storage, schema).await;
        for _ in 0..2 {
            things.write(Mutation { upsert: true, ..replace("dear", json!({"tags": ["a", "a", "b"], "price": 10})) }).await.unwrap();
        }
        things.add("cheap", json!({"tags": ["a"], "price": "9.99"})).await;
        let by_price = |text| QueryRequest { order_by: vec!["price".into()], ..filtered(text) };
        assert!(!things.explain(by_price("contains(tags, 'a')")).await.sorts);
        let rows_read = async || things.pages(by_price("contains(tags, 'a')")).await.unwrap()[0].cost.unwrap().rows_read;
        // Either call may also reread the schema.
        assert_eq!(rows_read().await.min(rows_read().await), 2);
        assert_eq!(things.ids_of(by_price("contains(tags, 'a') or contains(tags, 'b')")).await, ["cheap", "dear"]);
        let tags: Vec<_> = (0..46).map(|number| number.to_string()).collect();
        assert_refused(things.write(create("c", json!({"tags": tags}))).await, "LIMIT_EXCEEDED", &["tags", "45"]);
    }

    async fn a_unique_value_has_one_holder_at_a_time(storage: Storage) {
        let things = Things::serve(&storage, "[fields]\nname = { type = 'string', unique = true, ignore_case = true }").await;
        things.add("1", json!({"name": "Straße"})).await;
        assert_refused(things.write(create("2", json!({"name": "STRASSE"}))).await, "UNIQUE_VIOLATION", &["name"]);
        things.write(delete("1")).await.unwrap();
        let racers = (0..8).map(|_| things.write(create("", json!({"name": "Straße"}))));
        let winners: Vec<_> = futures::future::join_all(racers).await.into_iter().flatten().collect();
        assert_eq!(winners.len(), 1);
        assert_eq!(things.ids("name eq 'strasse'").await, [winners[0].id.clone()]);
        things.load([create("null1", json!({})), create("null2", json!({}))]).await;
        let hand_over = vec![merge("null1", json!({"name": "Straße"})), merge(&winners[0].id, json!({"name": "other"}))];
        things.transact(hand_over, "").await.unwrap();
        assert_eq!(things.ids("name eq 'strasse'").await, ["null1"]);
        things.assert_sound().await;
    }

    async fn with_shards_a_value_is_unique_within_its_partition(storage: Storage) {
        let schema = |fields| format!("shards = 4\nindexes = [{{ fields = {fields}, unique = true }}]\n[fields]\nn = {{ type = 'int32' }}");
        let things = Things::serve(&storage, &schema("['partition', 'n']")).await;
        let add = |partition: &str| things.write(Mutation { partition: partition.into(), ..create("", json!({"n": 1})) });
        add("p").await.unwrap();
        add("q").await.unwrap();
        assert_refused(add("p").await, "UNIQUE_VIOLATION", &[]);
        assert_refused(add("").await, "INVALID_ARGUMENT", &["needs one"]);
        let file = things.file("whole.toml", format!("name = 'whole'\n{}", schema("['n']")));
        assert!(things.cli(&["apply", &file]).await.error().contains("cannot be unique across several shards"));
    }
}
