//! Conversions between the API's values and entities and the model's.

use prost_types::value::Kind as Plain;

use super as proto;
use super::value::Kind as Typed;
use crate::filter::FilterText;
use crate::model::{Entity, Error, Fields, Key, Kind, Result, Times, Timestamp, Value, Version};

impl From<Value> for proto::Value {
    fn from(value: Value) -> Self {
        let kind = match value {
            Value::Null => return Self::default(),
            Value::String(text) => Typed::StringValue(text),
            Value::Bool(flag) => Typed::BoolValue(flag),
            Value::Int32(number) => Typed::Int32Value(number),
            Value::Int64(number) => Typed::Int64Value(number),
            Value::Double(number) => Typed::DoubleValue(number),
            Value::Decimal(number) => Typed::DecimalValue(number.to_string()),
            Value::Timestamp(time) => Typed::TimestampValue(timestamp_to_proto(time)),
            Value::Uuid(uuid) => Typed::UuidValue(uuid.to_string()),
            Value::Bytes(bytes) => Typed::BytesValue(bytes),
            Value::List(values) => {
                Typed::ListValue(proto::ValueList { values: values.into_iter().map(Self::from).collect() })
            }
            Value::Json(text) => Typed::JsonValue(text),
        };
        Self { kind: Some(kind) }
    }
}

impl TryFrom<proto::Value> for Value {
    type Error = Error;

    fn try_from(value: proto::Value) -> Result<Self> {
        Ok(match value.kind {
            None => Self::Null,
            Some(Typed::StringValue(text)) => Self::String(text),
            Some(Typed::BoolValue(flag)) => Self::Bool(flag),
            Some(Typed::Int32Value(number)) => Self::Int32(number),
            Some(Typed::Int64Value(number)) => Self::Int64(number),
            Some(Typed::DoubleValue(number)) => Self::Double(number),
            Some(Typed::DecimalValue(text)) => Self::parse(&text, Kind::Decimal)?,
            Some(Typed::TimestampValue(time)) => Self::Timestamp(timestamp_from_proto(time)?),
            Some(Typed::UuidValue(text)) => Self::parse(&text, Kind::Uuid)?,
            Some(Typed::BytesValue(bytes)) => Self::Bytes(bytes),
            Some(Typed::ListValue(list)) => {
                Self::List(list.values.into_iter().map(Self::try_from).collect::<Result<_>>()?)
            }
            Some(Typed::JsonValue(text)) => Self::json(&text)?,
        })
    }
}

pub(crate) fn timestamp_to_proto(time: Timestamp) -> prost_types::Timestamp {
    prost_types::Timestamp { seconds: time.timestamp(), nanos: time.timestamp_subsec_nanos().cast_signed() }
}

pub(crate) fn timestamp_from_proto(time: prost_types::Timestamp) -> Result<Timestamp> {
    let time = Timestamp::from_timestamp(time.seconds, time.nanos.cast_unsigned()).unwrap_or(Timestamp::MAX_UTC);
    Value::timestamp(time).map(|_| time)
}

pub(crate) fn fields_to_proto(fields: Fields) -> proto::Values {
    fields.into_iter().map(|(name, value)| (name, value.into())).collect()
}

/// Joins a request's typed values and its plain JSON ones. No schema has typed them yet.
pub(crate) fn fields_from_proto(typed: proto::Values, json: Option<prost_types::Struct>) -> Result<Fields> {
    let typed = typed.into_iter().map(|(name, value)| (name, Value::try_from(value)));
    let plain = json.unwrap_or_default().fields.into_iter().map(|(name, value)| (name, from_plain(value)));
    let mut fields = Fields::new();
    for (name, value) in typed.chain(plain) {
        if fields.contains_key(&name) {
            return Err(Error::invalid("given twice").in_field(&name));
        }
        let value = value.map_err(|error| error.in_field(&name))?;
        fields.insert(name, value);
    }
    Ok(fields)
}

pub(crate) fn filter_from_proto(filter: Option<proto::Filter>) -> Result<FilterText> {
    let proto::Filter { text, parameters, json } = filter.unwrap_or_default();
    Ok(FilterText { text, parameters: fields_from_proto(parameters, json).map_err(|error| error.at("filter"))? })
}

/// Proto3 cannot tell an empty string from none.
pub(crate) fn non_empty(text: String) -> Option<String> {
    Some(text).filter(|text| !text.is_empty())
}

fn from_plain(value: prost_types::Value) -> Result<Value> {
    Ok(match value.kind {
        None | Some(Plain::NullValue(_)) => Value::Null,
        Some(Plain::BoolValue(flag)) => Value::Bool(flag),
        Some(Plain::StringValue(text)) => Value::String(text),
        // Whole numbers become integers, so that a json field holds 1 rather than 1.0.
        Some(Plain::NumberValue(number)) => match Value::Double(number).coerce(Kind::Int64.into()) {
            Ok(integer) if number.to_bits() != (-0.0_f64).to_bits() => integer,
            _ => Value::Double(number),
        },
        Some(Plain::ListValue(list)) => Value::List(list.values.into_iter().map(from_plain).collect::<Result<_>>()?),
        Some(Plain::StructValue(object)) => {
            let member = |(name, value): (String, prost_types::Value)| {
                Ok(format!("{}:{}", Value::String(name).to_json(), from_plain(value)?.to_json()))
            };
            let members: Vec<String> = object.fields.into_iter().map(member).collect::<Result<_>>()?;
            Value::Json(format!("{{{}}}", members.join(",")))
        }
    })
}

impl From<Key> for proto::Key {
    fn from(key: Key) -> Self {
        Self { id: key.id, partition: key.partition }
    }
}

impl From<proto::Key> for Key {
    fn from(key: proto::Key) -> Self {
        Self::new(key.partition, key.id)
    }
}

impl From<Entity> for proto::Entity {
    fn from(entity: Entity) -> Self {
        let exists = !entity.version.0.is_empty();
        Self {
            id: entity.key.id,
            partition: entity.key.partition,
            etag: entity.version.0,
            fields: fields_to_proto(entity.fields),
            created: exists.then(|| timestamp_to_proto(entity.times.created)),
            updated: exists.then(|| timestamp_to_proto(entity.times.updated)),
            expires: entity.times.expires.map(timestamp_to_proto),
        }
    }
}

impl TryFrom<proto::Entity> for Entity {
    type Error = Error;

    fn try_from(entity: proto::Entity) -> Result<Self> {
        let times = Times {
            created: timestamp_from_proto(entity.created.unwrap_or_default())?,
            updated: timestamp_from_proto(entity.updated.unwrap_or_default())?,
            expires: entity.expires.map(timestamp_from_proto).transpose()?,
        };
        let fields = fields_from_proto(entity.fields, None)?;
        Ok(Self { key: Key::new(entity.partition, entity.id), version: Version(entity.etag), times, fields })
    }
}
