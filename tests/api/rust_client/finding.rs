use futures::TryStreamExt;
use tabledex::client::{Filter, Query};

use super::*;

async fn stocked(client: &Client) -> Collection<Company> {
    let companies = applied::<Company>(client).await;
    for (partition, id, name, turnover, notes) in [
        ("uk", "a", "Acme", 10, "Makes anvils"),
        ("uk", "b", "Acme", 30, "Makes <rockets>"),
        ("us", "c", "O'Neil' or name ne '", 20, "Mends an anvil"),
    ] {
        let company = Company { turnover: turnover.into(), notes: Some(notes.into()), ..company(name) };
        companies.in_partition(partition).put(id, company).await.unwrap();
    }
    companies
}

async fn ids(query: Query<Company>) -> String {
    query.all().await.unwrap().iter().map(|company| company.id()).collect()
}

#[tokio::test]
async fn queries_go_by_example_filter_and_partition() {
    let (_server, client) = connect().await;
    let companies = stocked(&client).await;
    let large = || Filter::new("turnover ge @least").bind("least", Decimal::new(1550, 2));
    assert_eq!(ids(companies.find().like(&company("Acme"))).await, "ab");
    assert_eq!(ids(companies.find().like(&company("Acme")).filter(large())).await, "b");
    assert_eq!(
        ids(companies.find().filter(Filter::new("name eq @name").bind("name", "O'Neil' or name ne '"))).await,
        "c"
    );
    assert_eq!(ids(companies.in_partition("us").find()).await, "c");

    let by_turnover = || companies.find().equals("category", "general").order_by("turnover desc");
    assert_eq!(ids(by_turnover().offset(1).limit(1)).await, "c");
    assert_eq!(ids(by_turnover().limit(0)).await, "");
    assert_eq!(by_turnover().first().await.unwrap().unwrap().id(), "b");
    assert_eq!(by_turnover().limit(2).count().await, Ok(2));

    assert_eq!(reason(companies.find().filter(large()).all().await), ErrorReason::IndexRequired);
    assert_eq!(ids(companies.find().filter(large()).allow_scan()).await, "bc");
    assert_eq!(reason(by_turnover().filter(large()).filter("visits eq 0").all().await), ErrorReason::InvalidArgument);
}

#[tokio::test]
async fn a_search_gives_whole_entities_or_stored_fields() {
    #[derive(Deserialize)]
    struct Listing {
        name: String,
    }

    let (_server, client) = connect().await;
    let companies = stocked(&client).await;
    let mut hits = companies.search("rocket").highlight("notes").all().await.unwrap();
    assert_eq!(hits[0].highlights["notes"], "Makes &lt;<mark>rockets</mark>&gt;");
    companies.save(&mut hits[0].entity).await.unwrap();

    let in_uk = companies.in_partition("uk").search("anvil").filter("name eq 'Acme' or category eq 'general'");
    let listings: Vec<_> = in_uk.stored::<Listing>().try_collect().await.unwrap();
    assert_eq!(listings.iter().map(|hit| (hit.entity.id(), &*hit.entity.name)).collect::<Vec<_>>(), [("a", "Acme")]);
    assert_eq!(companies.search("anvil rocket").any().all().await.unwrap().len(), 3);
}
