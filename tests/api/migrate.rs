//! `tabledex migrate`, from tables that another client wrote to Azurite.

use azure_data_tables::clients::{TableClient, TableServiceClientBuilder};
use azure_storage::{CloudLocation, ConnectionString};
use futures::TryStreamExt;
use serde_json::{Value, json};

use crate::harness::{Output, Server, Storage};

struct Foreign {
    connection_string: String,
    name: String,
    table: TableClient,
}

impl Foreign {
    async fn holding(rows: impl IntoIterator<Item = Value>) -> Option<Self> {
        let Storage { connection_string, tenant: name, .. } = Storage::azure()?;
        let connection_string = connection_string?;
        let settings = ConnectionString::new(&connection_string).unwrap();
        let (account, uri) = (settings.account_name?.to_owned(), settings.table_endpoint?.to_owned());
        let location = CloudLocation::Custom { account, uri };
        let service = TableServiceClientBuilder::with_location(location, settings.storage_credentials().unwrap());
        let table = service.build().table_client(&name);
        table.create().await.unwrap();
        for row in rows {
            table.insert::<_, Value>(row).unwrap().await.unwrap();
        }
        Some(Self { connection_string, name, table })
    }

    async fn rows(&self) -> Vec<Value> {
        self.table.query().into_stream::<Value>().map_ok(|page| page.entities).try_concat().await.unwrap()
    }

    async fn migrate(&self, server: &Server, flags: &[&str]) -> Output {
        let arguments = ["migrate", "copy", "--table", &self.name, "--connection-string", &self.connection_string];
        server.cli(&[&arguments, flags].concat()).await
    }
}

/// Columns are given as `name:EdmType`, or by name alone where JSON has the type.
fn row(partition: &str, key: &str, columns: Value) -> Value {
    let mut row = json!({"PartitionKey": partition, "RowKey": key});
    for (column, value) in columns.as_object().unwrap() {
        let (name, edm_type) = column.split_once(':').unwrap_or((column, ""));
        if !edm_type.is_empty() {
            row[format!("{name}@odata.type")] = format!("Edm.{edm_type}").into();
        }
        row[name] = value.clone();
    }
    row
}

async fn copied(server: &Server) -> Vec<Value> {
    let entities = server.cli(&["export", "copy"]).await.lines();
    entities.iter().map(|entity| json!([entity["partition"], entity["id"], entity["fields"]])).collect()
}

on_both! {
    async fn a_plain_table_keeps_its_keys_and_types(storage: Storage) {
        const UUID: &str = "67e55044-10b1-426f-9247-bb680e5fe0c8";
        let typed = json!({
            "Big:Int64": "9007199254740993", "Small": 5, "Ratio:Double": 100.0, "Flag": true, "Ref:Guid": UUID,
            "When:DateTime": "2020-01-01T00:00:00.1234567Z", "Data:Binary": "////", "Zip": "05021", "Id": "",
        });
        let rows = [row("é 1", "o'k", typed), row("", "a", json!({"Small:Int64": "6"})), row("z", "", json!({}))];
        let Some(foreign) = Foreign::holding(rows).await else { return };
        let (server, before) = (storage.serve().await, foreign.rows().await);
        server.apply(&foreign.migrate(&server, &["--infer"]).await.ok()).await;
        for _ in 0..2 {
            assert_eq!(foreign.migrate(&server, &[]).await.lines(), [json!({"imported": 3, "failed": 0})]);
        }
        let fields = json!({
            "Big": 9_007_199_254_740_993_i64, "Small": 5, "Ratio": 100.0, "Flag": true, "Ref": UUID,
            "When": "2020-01-01T00:00:00.123456700Z", "Data": "////", "Zip": "05021", "Id_": "",
        });
        let expected = [json!([null, "a", {"Small": 6}]), json!(["z", "#", {}]), json!(["é 1", "o'k", fields])];
        assert_eq!(copied(&server).await, expected);
        assert_eq!(foreign.rows().await, before);
    }

    async fn an_alte_table_is_decoded(storage: Storage) {
        let columns = json!({
            "name": "Fudge", "unitprice:Int64": "-25050", "stock:Int64": "25050", "sold:DateTime": "1601-01-01T00:00:00Z",
            "photo:Binary": "YWJj", "photo__01:Binary": "ZGVm", "photo__02:Binary": "Zw==",
        });
        let rows = [("00", "PK@a@1"), ("00", "Name@Fudge@a@1"), ("00", "PKX@b"), ("01", "PK@c")];
        let rows = rows.map(|(partition, key)| row(partition, key, columns.clone()));
        let Some(foreign) = Foreign::holding(rows).await else { return };
        let server = storage.serve().await;
        let proposed = foreign.migrate(&server, &["--layout", "alte", "--infer"]).await.ok();
        server.apply(&proposed.replace(r#"unitprice = { type = "int64" }"#, r#"UnitPrice = { type = "decimal" }"#)).await;
        foreign.migrate(&server, &["--layout", "alte"]).await.ok();
        let fields = json!({"name": "Fudge", "UnitPrice": "-2.505", "stock": 25050, "photo": "YWJjZGVmZw=="});
        assert_eq!(copied(&server).await, [json!([null, "a@1", fields])]);
    }
}

#[tokio::test]
async fn every_page_is_read_and_every_bad_row_is_named() {
    let rows = (0..1_010).map(|n| row(&format!("p{}", n % 3), &format!("é{n}"), json!({"n": n})));
    let Some(foreign) = Foreign::holding(rows.chain([row("p1", "bad", json!({"n": "many"}))])).await else { return };
    let server = Storage::embedded().serve().await;
    server.apply("name = 'copy'\n[fields]\nn = { type = 'int32' }").await;
    foreign.migrate(&server, &["--dry-run"]).await.error();
    assert!(copied(&server).await.is_empty());

    let error = foreign.migrate(&server, &[]).await.error();
    assert!(error.contains(r#"row "bad" of partition "p1": column "n""#), "{error}");
    assert_eq!(copied(&server).await.len(), 1_010);
}

#[tokio::test]
async fn a_missing_table_is_an_error_that_keeps_the_key_secret() {
    let Some(foreign) = Foreign::holding([]).await else { return };
    let server = Storage::embedded().serve().await;
    let error = Foreign { name: "missing".to_owned(), ..foreign }.migrate(&server, &["--infer"]).await.error();
    assert!(error.contains(r#"cannot read the table "missing""#) && !error.contains("AccountKey"), "{error}");
}
