//! Search tables that each released format wrote must stay readable.

use std::path::PathBuf;

use serde_json::json;

use super::*;
use crate::layout::fixture::{Spelled, columns, spell};
use crate::store::{Cell, Columns, IfMatch, Row};
use crate::write::Expiry;

fn fixture(layout: SearchLayout) -> PathBuf {
    let name = format!("tests/fixtures/search-{}-format-1.jsonl", json!(layout).as_str().unwrap());
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join(name)
}

/// The entities that the fixtures index.
async fn stocked(layout: SearchLayout) -> Rig {
    let rig = Rig::new(layout).await;
    let mut cafe =
        Mutation { expiry: Expiry::At("9000-01-01T00:00:00Z".parse().unwrap()), ..put("café/1", "Running a Café") };
    cafe.fields.extend([("body".to_owned(), "Ёлки in 東京都, C++".into()), ("price".to_owned(), "12.50".into())]);
    rig.index([cafe, put("a", "red fox"), put("b", "red hen"), put("gone", "red herring")]).await;
    rig.index([delete("gone"), put("c", "fox runs")]).await;
    rig
}

#[tokio::test(start_paused = true)]
async fn format_1_is_read() {
    for layout in LAYOUTS {
        let rig = stocked(layout).await;
        for row in rig.rows().await {
            rig.edit(&row.partition, Operation::Delete(row.key, IfMatch::Any)).await;
        }
        for line in std::fs::read_to_string(fixture(layout)).unwrap().lines() {
            let (partition, key, cells): (String, String, Spelled) = serde_json::from_str(line).unwrap();
            rig.edit(&partition, Operation::Upsert(Row::new(key, columns(cells)))).await;
        }

        let cold = rig.replica(2).await;
        assert_eq!(cold.problems(Verify::Report).await, 0);
        assert_eq!((cold.found("red").await, cold.found("run").await), ("a b".into(), "c café/1".into()));
        let mut results = cold.engine.search.search(&cold.collection.id, &words("cafe елки 京都 c++")).await.unwrap();
        assert_eq!(results.next_page().await.unwrap().unwrap().hits[0].entity.fields["price"].to_string(), "12.50");
        cold.index([delete("a"), delete("b"), put("d", "red")]).await;
        assert_eq!(cold.found("red").await, "d");
    }
}

#[tokio::test(start_paused = true)]
#[ignore = "it writes the fixture of a new format, and never replaces one"]
async fn write_fixtures() {
    for layout in LAYOUTS.into_iter().filter(|layout| !fixture(*layout).exists()) {
        let line = |row: StoredRow| format!("{}\n", json!([row.partition, row.key, spell(&row.columns)]));
        std::fs::write(fixture(layout), stocked(layout).await.rows().await.into_iter().map(line).join("")).unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn a_newer_format_is_refused() {
    let rig = stocked(SearchLayout::Segments).await;
    let newer = Row::new("manifest", Columns::from_iter([("format".into(), Cell::Int32(2))]));
    rig.edit("index", Operation::Merge(newer, IfMatch::Any)).await;
    let error = rig.replica(2).await.ranked(words("red")).await.unwrap_err();
    assert_eq!(error.kind, crate::model::ErrorKind::NewerFormat);
}
