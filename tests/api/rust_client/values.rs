use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde_json::json;
use tabledex::client::Patch;
use uuid::Uuid;

use super::*;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Tier {
    #[default]
    Free,
    PaidUp,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Everything {
    big: u64,
    real: f64,
    price: Decimal,
    moment: DateTime<Utc>,
    token: Uuid,
    data: Vec<u8>,
    chunks: Vec<Vec<u8>>,
    price_list: Vec<Decimal>,
    tier: Tier,
    scores: BTreeMap<String, u64>,
    extra: serde_json::Value,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    note: Option<String>,
}

impl Model for Everything {}

#[tokio::test]
async fn every_type_reads_back_exactly() {
    let (server, client) = connect().await;
    let things = applied::<Everything>(&client).await;
    let full = Everything {
        big: 9007199254740993,
        real: f64::NAN,
        price: "0.10000000000000000001".parse().unwrap(),
        moment: "0001-01-01T00:00:00.123456789Z".parse().unwrap(),
        token: Uuid::max(),
        data: vec![0, 0xff],
        chunks: vec![vec![], vec![1]],
        price_list: vec!["-0.50".parse().unwrap()],
        tier: Tier::PaidUp,
        scores: [("a".into(), u64::MAX)].into(),
        extra: json!({"z": [1, null], "a": "00123"}),
        note: Some(String::new()),
    };
    let mut entity = things.put("a", Everything::default()).await.unwrap();
    for value in [full.clone(), Everything::default()] {
        *entity = value.clone();
        things.save(&mut entity).await.unwrap();
        assert_eq!(format!("{:?}", *things.get("a").await.unwrap().unwrap()), format!("{value:?}"));
    }

    let patch = Patch::new().set("scores", &full.scores).set("data", &full.data).set("tier", Tier::PaidUp);
    things.patch(&mut entity, patch.set("priceList", &full.price_list)).await.unwrap();
    assert_eq!(entity.scores, full.scores);
    let printed = &server.cli(&["get", "things", "a"]).await.lines()[0]["fields"];
    assert_eq!([&printed["tier"], &printed["data"], &printed["priceList"][0]], ["paid_up", "AP8=", "-0.50"]);
}

#[tokio::test]
async fn what_would_be_rounded_is_refused_by_name() {
    #[derive(Debug, Serialize, Deserialize)]
    struct Narrow<N> {
        real: N,
    }
    impl Model for Narrow<f32> {}
    impl Model for Narrow<i64> {}

    let (_server, client) = connect().await;
    let things = applied::<Everything>(&client).await;
    let error = things.put("a", Everything { big: u64::MAX, ..Everything::default() }).await.unwrap_err();
    assert!(error.message.starts_with("field \"big\""), "{error}");

    things.put("a", Everything { real: 0.1, ..Everything::default() }).await.unwrap();
    let error = client.collection::<Narrow<f32>>("things").unwrap().get("a").await.unwrap_err();
    assert_eq!(error.message, "entity \"a\": field \"real\": an f32 would round 0.1");
    assert!(client.collection::<Narrow<i64>>("things").unwrap().get("a").await.is_err());
}

#[test]
fn a_faulty_declaration_is_refused_before_any_call() {
    #[derive(Serialize, Deserialize)]
    struct Faulty<const MISSPELT: bool> {
        count: Option<i32>,
    }
    impl<const MISSPELT: bool> Model for Faulty<MISSPELT> {
        fn declare(schema: &mut Schema) {
            schema.field(if MISSPELT { "cuont" } else { "count" }).default("many");
        }
    }

    let client = Client::builder("localhost:1").build().unwrap();
    assert_eq!(client.collection::<Faulty<true>>("a").unwrap_err().message, "the model has no field \"cuont\"");
    assert!(client.collection::<Faulty<false>>("a").unwrap_err().message.starts_with("field \"count\": default:"));
}
