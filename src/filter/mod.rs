//! The filter language: parse, type, evaluate. Logic is two-valued, so `not` is plain negation.

mod compare;
mod example;
mod parse;
mod tokens;

pub use compare::{comparable, compare};

use crate::model::{Entity, Fields, Property, Result, Schema, Value};

/// A filter as the caller sent it. It is typed anew against each version of the schema.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct FilterText {
    pub text: String,
    pub parameters: Fields,
}

impl FilterText {
    #[cfg(test)]
    pub fn new(text: &str) -> Self {
        Self { text: text.to_owned(), parameters: Fields::new() }
    }

    /// Blank text matches everything.
    pub fn compile(&self, schema: &Schema) -> Result<Filter> {
        parse::parse(self, schema).map_err(|error| error.at("filter"))
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum Filter {
    All(Vec<Filter>),
    Any(Vec<Filter>),
    Not(Box<Filter>),
    Test(Property, Test),
}

/// Operands have the property's type, and are already [`comparable`].
#[derive(Debug, Clone, PartialEq)]
pub enum Test {
    /// Equals one of these, which may include null.
    In(Vec<Value>),
    /// Never true of null.
    Compare(Comparison, Value),
    StartsWith(String),
    /// A list has this element.
    Contains(Value),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Comparison {
    Less,
    AtMost,
    AtLeast,
    Greater,
}

impl Filter {
    pub const EVERYTHING: Self = Self::All(Vec::new());

    pub fn and(self, other: Self) -> Self {
        let conjuncts = |filter: Self| match filter {
            Self::All(parts) => parts,
            single => vec![single],
        };
        Self::All(conjuncts(self).into_iter().chain(conjuncts(other)).collect())
    }

    pub fn matches(&self, entity: &Entity) -> bool {
        match self {
            Self::All(parts) => parts.iter().all(|part| part.matches(entity)),
            Self::Any(parts) => parts.iter().any(|part| part.matches(entity)),
            Self::Not(inner) => !inner.matches(entity),
            Self::Test(property, test) => test.passes(&comparable(property, &entity.value(&property.name))),
        }
    }

    /// Every property that it tests, with repeats.
    pub fn properties(&self) -> Vec<&Property> {
        match self {
            Self::All(parts) | Self::Any(parts) => parts.iter().flat_map(Self::properties).collect(),
            Self::Not(inner) => inner.properties(),
            Self::Test(property, _) => vec![property],
        }
    }
}

impl Test {
    fn passes(&self, value: &Value) -> bool {
        match self {
            Self::In(operands) => operands.iter().any(|operand| compare(value, operand).is_eq()),
            Self::Compare(..) if value.is_null() => false,
            Self::Compare(Comparison::Less, operand) => compare(value, operand).is_lt(),
            Self::Compare(Comparison::AtMost, operand) => compare(value, operand).is_le(),
            Self::Compare(Comparison::AtLeast, operand) => compare(value, operand).is_ge(),
            Self::Compare(Comparison::Greater, operand) => compare(value, operand).is_gt(),
            Self::StartsWith(prefix) => matches!(value, Value::String(text) if text.starts_with(prefix)),
            Self::Contains(operand) => value.elements().iter().any(|element| compare(element, operand).is_eq()),
        }
    }
}

#[cfg(test)]
mod tests;
