//! Proposes a schema that every record fits.

use std::sync::Arc;

use serde_json::value::RawValue;

use super::dates::DateFormat;
use super::numbers::DecimalMark;
use super::record::{Cell, Place, Record};
use super::spelling::Spelling;
use super::spreadsheet::EXPIRES_COLUMN;
use crate::model::{Field, FieldType, Kind, Result, Schema, Value, excerpt, fold_case};

pub struct Inference {
    spelling: Spelling,
    /// In order of first appearance.
    columns: Vec<Column>,
}

#[derive(Default)]
struct Column {
    name: Arc<str>,
    /// `None` until a value is seen.
    field_type: Option<FieldType>,
    values: u64,
    /// How many values can be nothing but a string.
    strings: u64,
    first_string: Option<Place>,
}

impl Column {
    fn add(&mut self, place: &Place, found: FieldType) {
        self.field_type = Some(self.field_type.map_or(found, |known| widen(known, found)));
        self.values += 1;
        if found == Kind::String.into() {
            self.strings += 1;
            self.first_string.get_or_insert_with(|| place.clone());
        }
    }
}

impl Inference {
    pub fn new(spelling: Spelling) -> Self {
        Self { spelling, columns: Vec::new() }
    }

    /// Gives a column a field even if no record has it.
    pub fn add_column(&mut self, name: &Arc<str>) {
        self.position(name, false);
    }

    pub fn add(&mut self, place: &Place, record: &Record) {
        for (name, cell) in &record.cells {
            if let Some(position) = self.position(name, record.id.is_some())
                && let Some(found) = self.type_of(cell)
            {
                self.columns[position].add(place, found);
            }
        }
    }

    /// Points to the few values, such as `n/a` or a total, that keep a column from a narrower type.
    pub fn remarks(&self) -> impl Iterator<Item = String> {
        self.columns.iter().filter(|column| column.strings * 5 <= column.values).filter_map(|column| {
            let Column { name, values, strings, first_string, .. } = column;
            let (name, place) = (excerpt(name), first_string.as_ref()?);
            Some(format!("column {name} holds text in only {strings} of {values} values, first on {place}"))
        })
    }

    /// `None` for a column that is no field.
    fn position(&mut self, name: &Arc<str>, has_key: bool) -> Option<usize> {
        let is_key = !has_key && ["id", "partition"].iter().any(|key| name.eq_ignore_ascii_case(key));
        if is_key || &**name == EXPIRES_COLUMN {
            return None;
        }
        self.columns.iter().position(|known| known.name.eq_ignore_ascii_case(name)).or_else(|| {
            self.columns.push(Column { name: name.clone(), ..Column::default() });
            Some(self.columns.len() - 1)
        })
    }

    pub fn schema(self, name: &str) -> Result<Schema> {
        let field =
            |column: Column| Field::new(&field_name(&column.name), column.field_type.unwrap_or(Kind::String.into()));
        Schema::new(name, self.columns.into_iter().map(field).collect()).validated()
    }

    fn type_of(&self, cell: &Cell) -> Option<FieldType> {
        if self.spelling.read(cell, Kind::String.into()).is_ok_and(|value| value.is_null()) {
            return None;
        }
        let kind = match cell {
            Cell::Typed(value) => value.kind()?,
            Cell::Text(text) => self.kind_of_text(text.trim()),
            Cell::Json(json) => match json.bytes().next()? {
                b'{' => Kind::Json,
                b'[' => return self.type_of_list(json),
                // Quotes around a number or a bool were put there on purpose.
                b'"' => Some(self.kind_of_text(json.trim_matches('"')))
                    .filter(|kind| matches!(kind, Kind::Timestamp | Kind::Uuid))
                    .unwrap_or(Kind::String),
                _ => self.kind_of_text(json),
            },
        };
        Some(kind.into())
    }

    fn type_of_list(&self, json: &str) -> Option<FieldType> {
        let elements: Vec<&RawValue> = serde_json::from_str(json).ok()?;
        let element = |element: &&RawValue| match element.get() {
            nested if nested.starts_with('[') => Kind::Json.into(),
            json => self.type_of(&Cell::Json(json.to_owned())).unwrap_or(Kind::Json.into()),
        };
        let list = FieldType { list: true, ..elements.iter().map(element).reduce(widen)? };
        Some(if list.kind != Kind::Json && Value::from_json(json, list).is_ok() { list } else { Kind::Json.into() })
    }

    fn kind_of_text(&self, text: &str) -> Kind {
        let fits = |kind: Kind, spelling: &Spelling| spelling.read(&Cell::Text(text.to_owned()), kind.into()).is_ok();
        let digits = text.strip_prefix('-').unwrap_or(text);
        if !digits.contains(|c: char| c.is_ascii_digit()) {
            let is_bool = ["true", "false"].iter().any(|word| text.eq_ignore_ascii_case(word));
            return if is_bool { Kind::Bool } else { Kind::String };
        }
        // Postcodes, telephone numbers, addresses and codes such as 12E3 only look like numbers.
        let is_code = matches!(digits.as_bytes(), [b'0', b'0'..=b'9', ..])
            || !digits.starts_with(|c: char| c.is_ascii_digit())
            || !digits.ends_with(|c: char| c.is_ascii_digit())
            || digits.contains([' ', '\''])
            || (digits.matches('.').count() > 1 && !digits.contains(','))
            || (digits.contains(['e', 'E']) && !digits.contains(['.', '+', '-']));
        // The import settles an ambiguous value. Either reading has the same type.
        let decimal_mark = DecimalMark::shown_by(text).or(Some(DecimalMark::Point));
        let date_format = self.spelling.date_format.clone().or(DateFormat::shown_by(text));
        let date_format = date_format.or(Some(DateFormat::DayFirst));
        let spelling = Spelling { decimal_mark, date_format, ..Spelling::default() };
        let kinds: &[Kind] = match text {
            _ if text.len() == 36 && fits(Kind::Uuid, &spelling) => &[Kind::Uuid],
            _ if is_code => &[Kind::Timestamp],
            _ if text.contains(['e', 'E']) => &[Kind::Decimal, Kind::Double, Kind::Timestamp],
            _ if text.contains(['.', ',']) => &[Kind::Decimal, Kind::Timestamp],
            _ => &[Kind::Int64, Kind::Timestamp],
        };
        kinds.iter().copied().find(|kind| fits(*kind, &spelling)).unwrap_or(Kind::String)
    }
}

/// The narrowest type that holds values of both.
fn widen(one: FieldType, other: FieldType) -> FieldType {
    const NUMBERS: [Kind; 4] = [Kind::Int32, Kind::Int64, Kind::Decimal, Kind::Double];
    let rank = |kind| NUMBERS.iter().position(|number| *number == kind);
    let kind = match (rank(one.kind), rank(other.kind)) {
        _ if one.list != other.list || one.kind == Kind::Json || other.kind == Kind::Json => Kind::Json,
        _ if one.kind == other.kind => one.kind,
        (Some(one), Some(other)) => NUMBERS[one.max(other)],
        _ if one.list => Kind::Json,
        _ => Kind::String,
    };
    FieldType { kind, list: one.list && kind != Kind::Json }
}

/// A legal name that an import matches to the column with no flag.
fn field_name(column: &str) -> String {
    let words: Vec<&str> = column.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|w| !w.is_empty()).collect();
    let name = words.join("_");
    match fold_case(&name).as_str() {
        "id" | "partition" | "created" | "updated" => name + "_",
        _ if name.starts_with(char::is_alphabetic) || name.starts_with('_') => name,
        _ => format!("_{name}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn inferred(cell: fn(String) -> Cell, values: &[&str]) -> String {
        let mut inference = Inference::new(Spelling::default());
        for value in values {
            let cells = vec![("a".into(), cell(value.to_string()))];
            inference.add(&Place::Line(1), &Record { cells, ..Record::default() });
        }
        inference.schema("c").unwrap().fields[0].field_type.to_string()
    }

    #[test]
    fn text_gets_the_narrowest_type_that_loses_nothing() {
        for (values, expected) in [
            (&["1", "", "-20"][..], "int64"),
            (&["1", "2.50", "3,5"], "decimal"),
            (&["0.10", "3.238E+01"], "decimal"),
            (&["1.5", "1e-70"], "double"),
            (&["TRUE", "false"], "bool"),
            (&["2020-01-01", "01/02/2020", "3 March 2021"], "timestamp"),
            (&["67e55044-10b1-426f-9247-bb680e5fe0c8"], "uuid"),
            (&["51100", "05021"], "string"),
            (&["NA", "Nan"], "string"),
            (&["+4420"], "string"),
            (&["192.168.100.200"], "string"),
            (&["12E3"], "string"),
            (&["123456789012345678901234567890"], "string"),
            (&[""], "string"),
        ] {
            assert_eq!(inferred(Cell::Text, values), expected, "{values:?}");
        }
    }

    #[test]
    fn json_keeps_its_own_types() {
        for (values, expected) in [
            (&["\"12\"", "null"][..], "string"),
            (&["[]", "[1]", "[2.5]"], "list<decimal>"),
            (&["[1, \"a\"]"], "json"),
            (&["{}", "1"], "json"),
        ] {
            assert_eq!(inferred(Cell::Json, values), expected, "{values:?}");
        }
    }

    #[test]
    fn columns_get_legal_names() {
        assert_eq!(["Unit price (€)", "2024", "Created"].map(field_name), ["Unit_price", "_2024", "Created_"]);
    }
}
