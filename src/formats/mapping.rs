//! Turns records into entities: which column is which field, and which are the key.

use std::collections::HashMap;
use std::sync::Arc;

use itertools::Itertools;

use super::delimited::Header;
use super::record::{Cell, Place, Record};
use super::source::Source;
use super::spelling::Spelling;
use super::spreadsheet::{EXPIRES_COLUMN, NEVER};
use crate::model::{Error, Fields, Key, Kind, Result, Schema, Timestamp, Value, excerpt, fold_case};

/// What to do with columns that are not simply fields.
#[derive(Debug, Clone, Default, clap::Args)]
pub struct Columns {
    /// The column that holds each entity's id; it may be a field too [default: id]
    #[arg(long, value_name = "NAME")]
    pub id_column: Option<String>,
    /// The column that holds each entity's partition; it may be a field too [default: partition]
    #[arg(long, value_name = "NAME")]
    pub partition_column: Option<String>,
    /// Put a column in a field of another name
    #[arg(long = "rename", value_name = "COLUMN=FIELD", value_parser = renaming)]
    pub renamed: Vec<(String, String)>,
    /// Leave a column out
    #[arg(long = "ignore-column", value_name = "NAME")]
    pub ignored: Vec<String>,
}

fn renaming(text: &str) -> Result<(String, String)> {
    let (column, field) = text.rsplit_once('=').ok_or_else(|| Error::invalid("write it as COLUMN=FIELD"))?;
    Ok((column.to_owned(), field.to_owned()))
}

impl Columns {
    fn is_ignored(&self, column: &str) -> bool {
        self.ignored.iter().any(|ignored| is_same(ignored, column))
    }

    fn field_name<'a>(&'a self, column: &'a str) -> &'a str {
        self.renamed.iter().find(|(from, _)| is_same(from, column)).map_or(column, |(_, field)| field)
    }
}

fn is_same(one: &str, other: &str) -> bool {
    fold_case(one.trim()) == fold_case(other.trim())
}

/// `Order ID`, `order_id` and `OrderID` are one name.
fn letters(name: &str) -> String {
    fold_case(name).chars().filter(|c| c.is_alphanumeric()).collect()
}

/// An entity to write. An empty id asks for a new one.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Draft {
    pub key: Key,
    pub fields: Fields,
    /// `None` leaves it to the collection, and `Some(None)` is never.
    pub expires: Option<Option<Timestamp>>,
}

impl Draft {
    /// What merging the earlier one, and then this, would come to.
    pub fn laid_over(self, mut earlier: Self) -> Self {
        earlier.fields.extend(self.fields);
        Self { expires: self.expires.or(earlier.expires), ..earlier }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
struct Role {
    /// Its position in the schema.
    field: Option<usize>,
    is_id: bool,
    is_partition: bool,
    is_expiry: bool,
    is_ignored: bool,
}

pub struct Mapping {
    schema: Schema,
    columns: Columns,
    spelling: Spelling,
    /// By the column's name, and whether its record has a key apart from its columns.
    roles: HashMap<(Arc<str>, bool), Role>,
}

impl Mapping {
    pub fn new(schema: Schema, columns: Columns, spelling: Spelling) -> Result<Self> {
        for (_, field) in &columns.renamed {
            schema.field(field).map_err(|error| error.at("--rename"))?;
        }
        Ok(Self { schema, columns, spelling, roles: HashMap::new() })
    }

    pub fn is_known(&self, column: &str) -> bool {
        self.find_role(column, false) != Role::default()
    }

    /// Whether a column of a foreign table goes to a decimal field.
    pub fn is_decimal(&self, column: &str) -> bool {
        let field = self.find_role(column, true).field;
        field.is_some_and(|position| self.schema.fields[position].field_type.kind == Kind::Decimal)
    }

    /// Reads the file through to learn how it spells values, and refuses a header that cannot work.
    /// Returns what its owner should be told of how it is read.
    pub fn survey(&mut self, source: &mut Source) -> Result<Vec<String>> {
        let (header, records) = source.records(&|name| self.is_known(name))?;
        if let Some(header) = &header {
            self.check_header(header).map_err(|error| error.at(Place::Line(header.line)))?;
            self.spelling.seen.semicolons = header.delimiter == b';';
        }
        let (mut totals, mut is_empty) = (None, true);
        for record in records {
            let (place, record) = record?;
            let record = record.unwrap_or_default();
            for (name, cell) in &record.cells {
                let role = self.role(name, record.id.is_some());
                let kind = role.field.map(|position| self.schema.fields[position].field_type.kind);
                if let Some(kind) = kind.or((role.is_id || role.is_partition).then_some(Kind::String)) {
                    self.spelling.learn(&place, cell, kind);
                }
            }
            (totals, is_empty) = (record.looks_like_totals().then_some(place), false);
        }
        let totals = totals.map(|place| format!("{place} looks like totals, but is read like any other row"));
        let remarks =
            [header.and_then(|header| header.remark()), totals, is_empty.then(|| "the file has no rows".into())];
        Ok(remarks.into_iter().flatten().chain(self.spelling.assumptions()).collect())
    }

    fn check_header(&mut self, header: &Header) -> Result<()> {
        if !header.named().any(|name| self.is_known(name)) {
            let hint = "if this is not the header, or is split wrongly, pass --header-line or --delimiter";
            return Err(Error::invalid(format!("{}; {hint}", self.unknown(&header.names[0]))));
        }
        let roles = self.roles_of(header.named(), false)?;
        self.check_key_columns(&roles)
    }

    pub fn draft(&mut self, record: &Record) -> Result<Draft> {
        let roles = self.roles_of(record.cells.iter().map(|(name, _)| name), record.id.is_some())?;
        self.check_key_columns(&roles)?;
        let column = |has_role: fn(&Role) -> bool, name: &'static str, apart| {
            let found = roles.iter().zip(&record.cells).find(|(role, _)| has_role(role));
            let apart = Option::map(apart, |cell| (name, cell, None));
            found.map(|(role, (name, cell))| (&**name, cell, role.field)).or(apart)
        };
        let in_column = |name: &str, error: Error| error.at(format_args!("column {}", excerpt(name)));
        let mut draft = Draft::default();
        if let Some((name, cell, field)) = column(|role| role.is_id, "id", record.id.as_ref()) {
            draft.key.id = self.key_part(cell, field).map_err(|error| in_column(name, error))?;
            if draft.key.id.is_empty() {
                return Err(in_column(name, Error::invalid("the id is empty")));
            }
        }
        if let Some((name, cell, field)) = column(|role| role.is_partition, "partition", record.partition.as_ref()) {
            draft.key.partition = self.key_part(cell, field).map_err(|error| in_column(name, error))?;
        }
        if let Some((name, cell, _)) = column(|role| role.is_expiry, "expires", record.expires.as_ref()) {
            draft.expires = self.expiry(cell).map_err(|error| in_column(name, error))?;
        }
        for (role, (name, cell)) in roles.iter().zip(&record.cells) {
            let Some(field) = role.field.map(|position| &self.schema.fields[position]) else { continue };
            let value = self.spelling.read(cell, field.field_type).map_err(|error| in_column(name, error))?;
            match (value.is_null() && field.required, &field.default) {
                (true, None) => return Err(in_column(name, Error::invalid("a value is required"))),
                (true, Some(_)) => {}
                (false, _) => drop(draft.fields.insert(field.name.clone(), value)),
            }
        }
        Ok(draft)
    }

    /// Where the column is also an integer field, `10,248` and `10248.0` give the key that `10248` does.
    fn key_part(&self, cell: &Cell, field: Option<usize>) -> Result<String> {
        let text = self.text(cell)?;
        let number = field.map(|position| self.spelling.read(cell, self.schema.fields[position].field_type));
        Ok(match number.transpose()? {
            Some(number @ (Value::Int32(_) | Value::Int64(_))) if text.contains(|c: char| !c.is_ascii_digit()) => {
                number.to_string()
            }
            _ => text,
        })
    }

    fn text(&self, cell: &Cell) -> Result<String> {
        Ok(match self.spelling.read(cell, Kind::String.into())? {
            Value::String(text) => text,
            _ => String::new(),
        })
    }

    fn expiry(&self, cell: &Cell) -> Result<Option<Option<Timestamp>>> {
        if self.text(cell)? == NEVER {
            return Ok(Some(None));
        }
        Ok(match self.spelling.read(cell, Kind::Timestamp.into())? {
            Value::Timestamp(time) => Some(Some(time)),
            _ => None,
        })
    }

    fn roles_of<'a>(&mut self, names: impl Iterator<Item = &'a Arc<str>>, has_key: bool) -> Result<Vec<Role>> {
        let mut roles: Vec<Role> = Vec::new();
        for name in names {
            let role = self.role(name, has_key);
            if role == Role::default() {
                return Err(self.unknown(name));
            }
            let clashes = |earlier: &Role| *earlier == role || (role.field.is_some() && earlier.field == role.field);
            if !role.is_ignored && roles.iter().any(clashes) {
                return Err(Error::invalid(format!("column {} is given twice", excerpt(name))));
            }
            roles.push(role);
        }
        Ok(roles)
    }

    fn check_key_columns(&self, roles: &[Role]) -> Result<()> {
        let wanted = [
            ("--id-column", &self.columns.id_column, roles.iter().any(|role| role.is_id)),
            ("--partition-column", &self.columns.partition_column, roles.iter().any(|role| role.is_partition)),
        ];
        match wanted.into_iter().find(|(_, name, found)| name.is_some() && !found) {
            Some((flag, Some(name), _)) => {
                Err(Error::invalid(format!("there is no column {} for {flag}", excerpt(name))))
            }
            _ => Ok(()),
        }
    }

    fn unknown(&self, column: &str) -> Error {
        let cause = self.schema.field(column).err().map(|error| error.message).unwrap_or_default();
        Error::invalid(format!("{cause}. Add it to the schema, or pass --rename or --ignore-column"))
    }

    fn role(&mut self, column: &Arc<str>, has_key: bool) -> Role {
        let key = (column.clone(), has_key);
        self.roles.get(&key).copied().unwrap_or_else(|| {
            let role = self.find_role(column, has_key);
            self.roles.insert(key, role);
            role
        })
    }

    fn find_role(&self, column: &str, has_key: bool) -> Role {
        let is_ignored = self.columns.is_ignored(column);
        let name = self.columns.field_name(column);
        let is_key = |chosen: &Option<String>, usual: &str| match chosen {
            Some(chosen) => {
                is_same(chosen, column) || (!letters(chosen).is_empty() && letters(chosen) == letters(column))
            }
            None => !has_key && !is_ignored && is_same(usual, name),
        };
        let is_id = is_key(&self.columns.id_column, "id");
        let is_partition = is_key(&self.columns.partition_column, "partition");
        let is_expiry = !is_ignored && name == EXPIRES_COLUMN;
        let fields = || self.schema.fields.iter();
        // A field `id_` or `expires` is not meant by the columns `id` and `$expires`.
        let is_own = is_expiry || (is_id && is_same(name, "id")) || (is_partition && is_same(name, "partition"));
        let similar = || fields().positions(|field| letters(&field.name) == letters(name)).exactly_one().ok();
        let field = fields().position(|field| is_same(&field.name, name)).or_else(similar);
        Role { field: field.filter(|_| !is_ignored && !is_own), is_id, is_partition, is_expiry, is_ignored }
    }
}
