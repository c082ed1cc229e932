//! Short calls to one collection, named `things`, over the plain gRPC API.

use std::ops::Deref;

use futures::TryStreamExt;
use serde_json::{Value as Json, json};
use tabledex::proto::value::Kind;
use tabledex::proto::*;
use tonic::Status;

use crate::harness::{Server, Storage, reason};

pub const NAME: &str = "things";

pub struct Things(pub Server);

impl Deref for Things {
    type Target = Server;

    fn deref(&self) -> &Server {
        &self.0
    }
}

impl Things {
    /// `schema` is TOML, less the name.
    pub async fn serve(storage: &Storage, schema: &str) -> Self {
        let things = Self(storage.serve().await);
        things.declare(schema).await;
        things
    }

    pub async fn declare(&self, schema: &str) {
        self.apply(&format!("name = '{NAME}'\n{schema}")).await;
    }

    pub fn names(&self) -> (String, String) {
        (self.tenant.clone(), NAME.to_owned())
    }

    pub async fn transact(&self, mutations: Vec<Mutation>, request_id: &str) -> Result<TransactResponse, Status> {
        let ((tenant, collection), request_id) = (self.names(), request_id.to_owned());
        Ok(self.entities().transact(TransactRequest { tenant, collection, mutations, request_id }).await?.into_inner())
    }

    pub async fn write(&self, mutation: Mutation) -> Result<Entity, Status> {
        Ok(self.transact(vec![mutation], "").await?.entities.remove(0))
    }

    pub async fn add(&self, id: &str, fields: Json) -> Entity {
        self.write(create(id, fields)).await.unwrap()
    }

    pub async fn bulk(&self, mutations: Vec<Mutation>) -> BulkWriteResponse {
        let (tenant, collection) = self.names();
        let request = tokio_stream::once(BulkWriteRequest { tenant, collection, mutations });
        self.entities().bulk_write(request).await.unwrap().into_inner().message().await.unwrap().unwrap()
    }

    /// A bulk write that must succeed whole. Returns how many storage requests it took.
    pub async fn load(&self, mutations: impl IntoIterator<Item = Mutation>) -> u32 {
        let reply = self.bulk(mutations.into_iter().collect()).await;
        assert_eq!(reply.results.into_iter().find_map(|result| result.failure), None);
        reply.cost.unwrap().requests
    }

    pub async fn get(&self, id: &str) -> Option<Entity> {
        let (tenant, collection) = self.names();
        match self.entities().get(GetRequest { tenant, collection, id: id.into(), ..Default::default() }).await {
            Ok(reply) => reply.into_inner().entity,
            Err(status) if reason(&status) == "NOT_FOUND" => None,
            Err(status) => panic!("{status}"),
        }
    }

    pub async fn fields(&self, id: &str) -> Json {
        plain(&self.get(id).await.unwrap())
    }

    pub async fn pages(&self, query: QueryRequest) -> Result<Vec<QueryResponse>, Status> {
        let (tenant, collection) = self.names();
        self.queries().query(QueryRequest { tenant, collection, ..query }).await?.into_inner().try_collect().await
    }

    pub async fn ids_of(&self, query: QueryRequest) -> Vec<String> {
        self.pages(query).await.unwrap().into_iter().flat_map(|page| page.entities).map(|entity| entity.id).collect()
    }

    pub async fn ids(&self, filter: &str) -> Vec<String> {
        self.ids_of(filtered(filter)).await
    }

    pub async fn explain(&self, query: QueryRequest) -> ExplainResponse {
        let (tenant, collection) = self.names();
        let query = Some(QueryRequest { tenant, collection, ..query });
        self.queries().explain(ExplainRequest { query }).await.unwrap().into_inner()
    }

    pub async fn assert_sound(&self) {
        let (tenant, collection) = self.names();
        let request = VerifyCollectionRequest { tenant, collection, ..Default::default() };
        assert_eq!(self.collections().verify_collection(request).await.unwrap().into_inner().problems, []);
    }
}

fn mutation(kind: MutationKind, id: &str, fields: Json) -> Mutation {
    Mutation { kind: kind.into(), id: id.to_owned(), fields: values(fields), ..Mutation::default() }
}

pub fn create(id: &str, fields: Json) -> Mutation {
    mutation(MutationKind::Create, id, fields)
}

pub fn replace(id: &str, fields: Json) -> Mutation {
    mutation(MutationKind::Replace, id, fields)
}

pub fn merge(id: &str, fields: Json) -> Mutation {
    mutation(MutationKind::Merge, id, fields)
}

pub fn increment(id: &str, amounts: Json) -> Mutation {
    Mutation { increments: values(amounts), ..merge(id, json!({})) }
}

pub fn delete(id: &str) -> Mutation {
    mutation(MutationKind::Delete, id, json!({}))
}

pub fn check(id: &str, condition: &str) -> Mutation {
    Mutation { condition: filter(condition), ..mutation(MutationKind::Check, id, json!({})) }
}

pub fn filter(text: &str) -> Option<Filter> {
    Some(Filter { text: text.to_owned(), ..Filter::default() })
}

pub fn filtered(text: &str) -> QueryRequest {
    QueryRequest { filter: filter(text), ..QueryRequest::default() }
}

/// The server brings strings and integers to the field's type.
pub fn values(fields: Json) -> Values {
    fn value(json: &Json) -> Value {
        let kind = match json {
            Json::Null => None,
            Json::Bool(flag) => Some(Kind::BoolValue(*flag)),
            Json::Number(number) => number.as_i64().map(Kind::Int64Value).or(number.as_f64().map(Kind::DoubleValue)),
            Json::String(text) => Some(Kind::StringValue(text.clone())),
            Json::Array(items) => Some(Kind::ListValue(ValueList { values: items.iter().map(value).collect() })),
            Json::Object(_) => Some(Kind::JsonValue(json.to_string())),
        };
        Value { kind }
    }
    fields.as_object().unwrap().iter().map(|(name, json)| (name.clone(), value(json))).collect()
}

/// The entity's fields, for the types that most tests use.
pub fn plain(entity: &Entity) -> Json {
    fn json(value: &Value) -> Json {
        match value.kind.as_ref().unwrap() {
            Kind::StringValue(text) | Kind::DecimalValue(text) => json!(text),
            Kind::Int32Value(number) => json!(number),
            Kind::Int64Value(number) => json!(number),
            Kind::ListValue(list) => list.values.iter().map(json).collect(),
            other => panic!("{other:?}"),
        }
    }
    entity.fields.iter().map(|(name, value)| (name.clone(), json(value))).collect()
}

/// Asserts the reason, and that the message holds each of `words`.
#[track_caller]
pub fn assert_refused<T>(outcome: Result<T, Status>, expected: &str, words: &[&str]) {
    let status = outcome.err().expect("it succeeded");
    assert_eq!(reason(&status), expected, "{}", status.message());
    for word in words {
        assert!(status.message().contains(word), "{word:?} is not in {:?}", status.message());
    }
}
