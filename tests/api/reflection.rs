//! What grpcurl needs: both versions of reflection, and requests that are easy to write by hand.

use prost_types::value::Kind;
use serde_json::json;
use tabledex::proto::CreateRequest;

use crate::harness::Storage;
use crate::things::*;

macro_rules! lists_and_describes_the_services {
    ($version:ident) => {
        #[tokio::test]
        async fn $version() {
            use tonic_reflection::pb::$version::ServerReflectionRequest;
            use tonic_reflection::pb::$version::server_reflection_client::ServerReflectionClient;
            use tonic_reflection::pb::$version::server_reflection_request::MessageRequest;
            use tonic_reflection::pb::$version::server_reflection_response::MessageResponse;

            let server = Storage::embedded().serve().await;
            let ask = async |question| {
                let request = tokio_stream::once(ServerReflectionRequest {
                    message_request: Some(question),
                    ..Default::default()
                });
                let replies = ServerReflectionClient::new(server.channel.clone()).server_reflection_info(request).await;
                replies.unwrap().into_inner().message().await.unwrap().unwrap().message_response.unwrap()
            };
            let MessageResponse::ListServicesResponse(listed) = ask(MessageRequest::ListServices(String::new())).await
            else {
                panic!("no list")
            };
            for name in ["tabledex.v1.EntityService", "grpc.health.v1.Health"] {
                assert!(listed.service.iter().any(|service| service.name == name), "{listed:?}");
                let described = ask(MessageRequest::FileContainingSymbol(name.into())).await;
                assert!(matches!(described, MessageResponse::FileDescriptorResponse(_)));
            }
            for detail in ["google.rpc.ErrorInfo", "google.rpc.RetryInfo"] {
                let described = ask(MessageRequest::FileContainingSymbol(detail.into())).await;
                assert!(matches!(described, MessageResponse::FileDescriptorResponse(_)));
            }
        }
    };
}

lists_and_describes_the_services!(v1);
lists_and_describes_the_services!(v1alpha);

#[tokio::test]
async fn plain_json_is_typed_by_the_schema() {
    let things =
        Things::serve(&Storage::embedded(), "[fields]\nn = { type = 'int32' }\nprice = { type = 'decimal' }").await;
    let fields = [("n", Kind::NumberValue(3.0)), ("price", Kind::StringValue("1.70".into()))];
    let json = Some(prost_types::Struct { fields: fields.map(|(name, kind)| (name.to_owned(), kind.into())).into() });
    let (tenant, collection) = things.names();
    things
        .entities()
        .create(CreateRequest { tenant, collection, id: "a".into(), json, ..Default::default() })
        .await
        .unwrap();
    assert_eq!(things.fields("a").await, json!({"n": 3, "price": "1.70"}));
}
