//! A row's columns as the fixtures of stored formats spell them.

use compact_str::CompactString;

use super::cells;
use crate::model::{FieldType, Kind, Value};
use crate::store::{Cell, Columns};

/// Each column's name, type and text.
pub type Spelled = Vec<(String, FieldType, String)>;

pub fn spell(columns: &Columns) -> Spelled {
    let column = |(name, cell): (&CompactString, &Cell)| {
        let to = kind_of(cell).into();
        (name.to_string(), to, cells::read(columns, name, to).unwrap().to_string())
    };
    columns.iter().map(column).collect()
}

pub fn columns(spelled: Spelled) -> Columns {
    let mut columns = Columns::new();
    for (name, to, text) in spelled {
        cells::write(&mut columns, &name, &Value::parse(&text, to.kind).unwrap());
    }
    columns
}

fn kind_of(cell: &Cell) -> Kind {
    match cell {
        Cell::String(_) => Kind::String,
        Cell::Bool(_) => Kind::Bool,
        Cell::Int32(_) => Kind::Int32,
        Cell::Int64(_) => Kind::Int64,
        Cell::Double(_) => Kind::Double,
        Cell::DateTime(_) => Kind::Timestamp,
        Cell::Guid(_) => Kind::Uuid,
        Cell::Binary(_) => Kind::Bytes,
    }
}
