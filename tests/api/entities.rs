//! Reading and writing one entity by its key.

use futures::TryStreamExt;
use itertools::Itertools;
use serde_json::json;
use tabledex::proto::*;
use tonic::Code;

use crate::things::*;

const SCHEMA: &str = "[fields]
name = { type = 'string', required = true, index = true }
stock = { type = 'int32', default = 5 }
price = { type = 'decimal' }";

on_both! {
    async fn each_write_has_its_own_rpc(storage: Storage) {
        let things = Things::serve(&storage, SCHEMA).await;
        let (mut client, (tenant, collection)) = (things.entities(), things.names());
        let fields = values(json!({"NAME": "fudge", "price": "1.50"}));
        let request = CreateRequest { tenant: tenant.clone(), collection: collection.clone(), fields, ..Default::default() };
        let created = client.create(request).await.unwrap().into_inner().entity.unwrap();
        assert_eq!(plain(&created), json!({"name": "fudge", "price": "1.50", "stock": 5}));
        let id = created.id.clone();
        assert_eq!(things.get(&id).await.as_ref(), Some(&created));

        let (fields, increments) = (values(json!({"price": null})), values(json!({"stock": -2})));
        let request =
            MergeRequest { tenant: tenant.clone(), collection: collection.clone(), id: id.clone(), fields, increments, ..Default::default() };
        let merged = client.merge(request).await.unwrap().into_inner().entity.unwrap();
        assert_eq!(plain(&merged), json!({"name": "fudge", "stock": 3}));

        let (fields, etag) = (values(json!({"name": "toffee"})), merged.etag);
        let request =
            ReplaceRequest { tenant: tenant.clone(), collection: collection.clone(), id: id.clone(), fields, etag, ..Default::default() };
        let replaced = client.replace(request).await.unwrap().into_inner().entity.unwrap();
        assert_eq!(plain(&replaced), json!({"name": "toffee", "stock": 5}));
        assert_eq!(replaced.created, created.created);
        assert_ne!(replaced.updated, created.updated);

        let request = DeleteRequest { tenant, collection, id: id.clone(), etag: replaced.etag, ..Default::default() };
        client.delete(request).await.unwrap();
        assert_eq!(things.get(&id).await, None);
    }

    async fn only_a_create_or_an_upsert_makes_an_entity(storage: Storage) {
        let things = Things::serve(&storage, SCHEMA).await;
        let named = || json!({"name": "x"});
        for mutation in [replace("a", named()), merge("a", named()), delete("a")] {
            assert_refused(things.write(mutation).await, "NOT_FOUND", &["\"a\""]);
        }
        things.write(Mutation { upsert: true, ..replace("a", named()) }).await.unwrap();
        things.write(Mutation { upsert: true, ..merge("b", named()) }).await.unwrap();
        things.write(Mutation { upsert: true, ..merge("b", json!({"price": 2})) }).await.unwrap();
        assert_eq!(things.fields("b").await, json!({"name": "x", "price": "2", "stock": 5}));
        assert_refused(things.write(create("a", json!({"name": "y"}))).await, "ALREADY_EXISTS", &["\"a\""]);
        assert_eq!(things.ids("name eq 'x'").await, ["a", "b"]);
    }

    async fn an_etag_never_comes_back(storage: Storage) {
        let things = Things::serve(&storage, SCHEMA).await;
        let first = things.add("a", json!({"name": "x"})).await;
        let by_index = things.pages(filtered("name eq 'x'")).await.unwrap().remove(0).entities.remove(0);
        assert_eq!(by_index, first);
        let with_first_etag = |mutation| things.write(Mutation { etag: first.etag.clone(), ..mutation });
        with_first_etag(merge("a", json!({}))).await.unwrap();
        assert_eq!(with_first_etag(merge("a", json!({}))).await.unwrap_err().code(), Code::Aborted);
        things.write(delete("a")).await.unwrap();
        assert_refused(with_first_etag(Mutation { upsert: true, ..replace("a", json!({"name": "x"})) }).await, "ETAG_MISMATCH", &[]);
        things.add("a", json!({"name": "x"})).await;
        assert_refused(with_first_etag(delete("a")).await, "ETAG_MISMATCH", &[]);
    }

    async fn awkward_ids_are_distinct_entities(storage: Storage) {
        let things = Things::serve(&storage, SCHEMA).await;
        let ids = ["a/b", "a#b", "a_b", "a@b", "o'k", "o''k", "a b", "a+b", "%41", "A", "a", "a~b", "a\nb", "ab", "~~", "\0", "店"];
        things.load(ids.map(|id| create(id, json!({"name": id})))).await;
        assert_eq!(things.ids("").await, ids.into_iter().sorted().collect_vec());
        for id in ids {
            things.write(merge(id, json!({"stock": 1}))).await.unwrap();
            assert_eq!(things.fields(id).await, json!({"name": id, "stock": 1}));
            things.write(delete(id)).await.unwrap();
        }
        assert!(things.ids("name ge ''").await.is_empty());
    }

    async fn many_are_read_in_the_order_asked(storage: Storage) {
        let things = Things::serve(&storage, &format!("shards = 3\n{SCHEMA}")).await;
        let in_p = Mutation { partition: "p".into(), ..create("a", json!({"name": "in p"})) };
        things.load([create("a", json!({"name": "a"})), create("b", json!({"name": "b"})), in_p]).await;
        let keys = [("b", ""), ("b", "p"), ("a", "p"), ("a", "")].map(|(id, partition)| Key { id: id.into(), partition: partition.into() });
        let (tenant, collection) = things.names();
        let replies = things.entities().get_many(GetManyRequest { tenant, collection, keys: keys.to_vec() }).await.unwrap();
        let replies: Vec<_> = replies.into_inner().try_collect().await.unwrap();
        assert_eq!(replies[0].entities.iter().map(|entity| plain(entity)["name"].clone()).collect_vec(), ["b", "in p", "a"]);
        assert_eq!(replies[0].missing, keys[1..2]);
    }

    async fn ids_are_generated_in_the_declared_style(storage: Storage) {
        let things = Things(storage.serve().await);
        let shape = |id: &str| id.replace(|c| "23456789ABCDEFGHJKLMNPRTUVWXYZ".contains(c), "X");
        let digits = |id: &str| id.replace(|c: char| c.is_ascii_hexdigit(), "9");
        type Mask<'a> = &'a dyn Fn(&str) -> String;
        let styles: [(_, Mask, _); 6] = [
            ("time_ordered", &shape, "XXXXXX-XXXXXX"),
            ("newest_first", &shape, "XXXXXX-XXXXXX"),
            ("short", &shape, "XXXXXX"),
            ("digits", &digits, "999999999999"),
            ("time_ordered_digits", &digits, "999999999999"),
            ("uuid", &digits, "99999999-9999-9999-9999-999999999999"),
        ];
        for (style, shape, expected) in styles {
            things.declare(&format!("id_style = '{style}'")).await;
            let (tenant, collection) = things.names();
            let ahead = things.entities().generate_ids(GenerateIdsRequest { tenant, collection, count: 3 }).await.unwrap();
            let mut ids = ahead.into_inner().ids;
            ids.push(things.add("", json!({})).await.id);
            assert_eq!(ids.iter().unique().map(|id| shape(id)).collect_vec(), [expected; 4], "{ids:?}");
        }
    }

    async fn an_increment_is_exact_and_never_wraps(storage: Storage) {
        let things = Things::serve(&storage, SCHEMA).await;
        things.add("a", json!({"name": "x", "stock": i32::MAX - 20})).await;
        let adds = (0..20).map(|_| things.write(increment("a", json!({"stock": 1, "price": "0.10"}))));
        futures::future::try_join_all(adds).await.unwrap();
        assert_refused(things.write(increment("a", json!({"stock": 1}))).await, "OVERFLOW", &["stock"]);
        assert_refused(things.write(increment("a", json!({"price": "7922816251426433759354395033"}))).await, "OVERFLOW", &["price"]);
        assert_eq!(things.fields("a").await, json!({"name": "x", "price": "2.00", "stock": i32::MAX}));
    }

    async fn bad_input_is_named_and_writes_nothing(storage: Storage) {
        let things = Things::serve(&storage, SCHEMA).await;
        for (id, fields, reason, words) in [
            ("a", json!({"name": "x", "colour": "red"}), "INVALID_ARGUMENT", ["colour", "unknown field"]),
            ("a", json!({"name": "x", "stock": "many"}), "INVALID_ARGUMENT", ["stock", "int32"]),
            ("a", json!({"name": 12}), "INVALID_ARGUMENT", ["name", "string"]),
            ("a", json!({"stock": 1}), "INVALID_ARGUMENT", ["name", "required"]),
            ("a", json!({"name": "x", "Name": "y"}), "INVALID_ARGUMENT", ["name", "twice"]),
            ("a", json!({"name": "x", "price": 0.1}), "INVALID_ARGUMENT", ["price", "as strings"]),
            (&"a".repeat(341), json!({"name": "x"}), "LIMIT_EXCEEDED", ["too long", "340"]),
        ] {
            assert_refused(things.write(create(id, fields)).await, reason, &words);
        }
        assert!(things.ids("").await.is_empty());
    }
}
