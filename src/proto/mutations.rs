//! Every write request as the one mutation shape that the engine takes.

use super::convert::{fields_from_proto, filter_from_proto, non_empty, timestamp_from_proto};
use super::schema::duration_from_proto;
use super::{self as proto, CreateRequest, DeleteRequest, MergeRequest, ReplaceRequest, expiry};
use crate::model::{Error, Key, Result, Version};
use crate::write::{Expiry, Mutation, MutationKind};

impl TryFrom<proto::Mutation> for Mutation {
    type Error = Error;

    fn try_from(mutation: proto::Mutation) -> Result<Self> {
        let kind = match mutation.kind() {
            proto::MutationKind::Create => MutationKind::Create,
            proto::MutationKind::Replace => MutationKind::Replace,
            proto::MutationKind::Merge => MutationKind::Merge,
            proto::MutationKind::Delete => MutationKind::Delete,
            proto::MutationKind::Check => MutationKind::Check,
            proto::MutationKind::Unspecified => return Err(Error::invalid("the mutation has no known kind")),
        };
        let expiry = match mutation.expiry.and_then(|expiry| expiry.kind) {
            None | Some(expiry::Kind::Never(false)) => Ok(Expiry::Default),
            Some(expiry::Kind::Never(true)) => Ok(Expiry::Never),
            Some(expiry::Kind::After(life)) => duration_from_proto(life).map(Expiry::After),
            Some(expiry::Kind::At(time)) => timestamp_from_proto(time).map(Expiry::At),
        };
        Ok(Self {
            kind,
            key: Key::new(mutation.partition, mutation.id),
            fields: fields_from_proto(mutation.fields, mutation.json)?,
            increments: fields_from_proto(mutation.increments, None)?,
            expiry: expiry.map_err(|error| error.at("expiry"))?,
            etag: non_empty(mutation.etag).map(Version),
            condition: Some(filter_from_proto(mutation.condition)?)
                .filter(|condition| !condition.text.trim().is_empty()),
            upsert: mutation.upsert,
            restored: None,
        })
    }
}

/// A request to write one entity.
pub(crate) struct SingleWrite {
    pub tenant: String,
    pub collection: String,
    pub request_id: String,
    pub mutation: proto::Mutation,
}

/// Each request has some of a mutation's fields, under the same names.
macro_rules! single_write {
    ($request:ty, $kind:ident, $($field:ident),*) => {
        impl From<$request> for SingleWrite {
            fn from(request: $request) -> Self {
                let mut mutation = proto::Mutation { kind: proto::MutationKind::$kind.into(), ..Default::default() };
                $(mutation.$field = request.$field;)*
                Self { tenant: request.tenant, collection: request.collection, request_id: request.request_id, mutation }
            }
        }
    };
}

single_write!(CreateRequest, Create, id, partition, fields, json, expiry);
single_write!(ReplaceRequest, Replace, id, partition, fields, json, expiry, etag, condition, upsert);
single_write!(MergeRequest, Merge, id, partition, fields, json, expiry, etag, condition, upsert, increments);
single_write!(DeleteRequest, Delete, id, partition, etag, condition);
