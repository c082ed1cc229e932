//! The key ranges that one index, or the entities' own rows, offer for tests that must all hold.

use itertools::Itertools;

use super::branch::{Branch, encode_bound};
use crate::filter::{Comparison, Filter, Test};
use crate::layout::{IndexLayout, Layout, Part, keys};
use crate::model::{Key, Kind, Property, Value};
use crate::store::KeyRange;

pub const MOST_BRANCHES: usize = 1_000;

/// A way to read a superset of the matches.
#[derive(Debug, Clone)]
pub struct Access {
    pub branches: Vec<Branch>,
    pub merit: Merit,
    /// Nearly every row read will match.
    pub tight: bool,
}

/// Greater is better, and the fields are in order of weight.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Merit {
    /// Each range holds one entity at most.
    pub unique: bool,
    pub equalities: usize,
    pub narrowed: bool,
    pub ordered: bool,
    pub ranged: bool,
}

/// Filters that must all hold, and the order wanted.
pub struct Demand<'a> {
    pub layout: &'a Layout,
    pub conjuncts: Vec<&'a Filter>,
    pub order: &'a [Part],
}

impl Demand<'_> {
    pub fn by_index(&self, index: &IndexLayout) -> Access {
        let bounds = self.bounds(&index.parts);
        let depth = bounds.depth;
        let limits = index.parts.get(depth).map(|part| self.value_ranges(part)).unwrap_or_default();
        let branch = |bound: Vec<Value>| {
            let prefix = encode_bound(&index.parts, &bound);
            let values = limits.iter().map(|limit| under(&prefix, limit)).fold(KeyRange::prefix(&prefix), intersect);
            let shard = self.only_value("partition").and_then(|partition| self.shard_of(partition, &Value::Null));
            Branch { index: Some(index.clone()), rows: index.range(&values), bound, shard }
        };
        let has_null = bounds.choices.iter().flatten().any(Value::is_null);
        let merit = Merit {
            unique: index.unique && depth == index.parts.len() && !has_null,
            equalities: depth,
            narrowed: depth > 0 || !limits.is_empty(),
            ordered: self.is_ordered_by(&[index.parts.clone(), key_parts().to_vec()].concat(), depth),
            ranged: !limits.is_empty(),
        };
        let tight = self.tests_only(&index.parts[..index.parts.len().min(depth + 1)]);
        Access { branches: bounds.choices.into_iter().map(branch).collect(), merit, tight }
    }

    pub fn by_key(&self) -> Access {
        let parts = key_parts();
        let Bounds { choices, depth } = self.bounds(&parts);
        let limits =
            if depth == 1 { self.tests(&parts[1].property).filter_map(id_range).collect() } else { Vec::new() };
        // Having no partition is the common case, so it narrows little.
        let is_loose = depth > 0 && choices.iter().any(|bound| bound[0].is_null());
        let branch = |bound: Vec<Value>| {
            let text = |position: usize| {
                bound.get(position).filter(|value| !value.is_null()).map(Value::to_string).unwrap_or_default()
            };
            let key = Key::new(text(0), text(1));
            let start = keys::entity_row(&key);
            let whole = match depth {
                _ if !keys::fits(&key) => KeyRange::new("", ""),
                0 => KeyRange::prefix(&start),
                1 if key.partition.is_empty() => KeyRange::new(&start, format!("{start}{}", keys::PARTITIONED)),
                1 => KeyRange::prefix(&start),
                _ => KeyRange::new(&start, KeyRange::after(&start)),
            };
            let rows = limits.iter().map(|limit| under(&start, limit)).fold(whole, intersect);
            let shard =
                bound.first().and_then(|partition| self.shard_of(partition, bound.get(1).unwrap_or(&Value::Null)));
            Branch { index: None, bound, rows, shard }
        };
        let merit = Merit {
            unique: depth == 2,
            equalities: depth - usize::from(is_loose),
            narrowed: depth > usize::from(is_loose) || !limits.is_empty(),
            ordered: self.is_ordered_by(&parts, depth),
            ranged: !limits.is_empty(),
        };
        let tight = self.tests_only(if depth == 0 { &[] } else { &parts });
        Access { branches: choices.into_iter().map(branch).collect(), merit, tight }
    }

    /// The values that the property must be among, or for a list must contain one of.
    pub fn equalities(&self, property: &Property) -> Option<&[Value]> {
        let values = self.tests(property).filter_map(|test| match test {
            Test::In(values) => Some(values.as_slice()),
            Test::Contains(value) => Some(std::slice::from_ref(value)),
            _ => None,
        });
        values.min_by_key(|values| values.len())
    }

    /// Every combination of values for as many leading parts as are tested for equality.
    fn bounds(&self, parts: &[Part]) -> Bounds {
        let mut bounds = Bounds { choices: vec![Vec::new()], depth: 0 };
        for part in parts {
            let Some(values) = self.equalities(&part.property) else { break };
            let values = values.iter().unique_by(|value| part.encode(value)).collect_vec();
            if bounds.choices.len() * values.len() > MOST_BRANCHES {
                break;
            }
            let extend = |(bound, value): (&Vec<Value>, &&Value)| bound.iter().chain([*value]).cloned().collect();
            bounds = Bounds {
                choices: bounds.choices.iter().cartesian_product(&values).map(extend).collect(),
                depth: bounds.depth + 1,
            };
        }
        bounds
    }

    /// The ranges of encoded values that the part must lie in.
    fn value_ranges(&self, part: &Part) -> Vec<KeyRange> {
        // Each beyond or short of one value, in the part's own direction.
        let side = |value: &Value, above: bool, inclusive: bool| {
            let encoded = part.encode(value);
            let forwards = above != part.descending;
            let edge = if forwards == inclusive { Some(encoded) } else { KeyRange::past(&encoded) };
            match edge {
                Some(start) if forwards => KeyRange { start, end: None },
                None if forwards => KeyRange::new("", ""),
                end => KeyRange { start: String::new(), end },
            }
        };
        let not_null = || side(&Value::Null, true, false);
        let mut ranges = Vec::new();
        for test in self.tests(&part.property) {
            match test {
                Test::Compare(comparison, value) => {
                    let above = matches!(comparison, Comparison::Greater | Comparison::AtLeast);
                    let inclusive = matches!(comparison, Comparison::AtMost | Comparison::AtLeast);
                    ranges.extend([side(value, above, inclusive), not_null()]);
                }
                Test::StartsWith(prefix) => ranges.push(KeyRange::prefix(&part.encode_prefix(prefix))),
                Test::In(_) | Test::Contains(_) => {}
            }
        }
        // An empty list is indexed as null, yet is not null.
        let is_set = Filter::Not(Box::new(Filter::Test(part.property.clone(), Test::In(vec![Value::Null]))));
        if !part.property.field_type.list && self.conjuncts.contains(&&is_set) {
            ranges.push(not_null());
        }
        ranges
    }

    /// Whether matches that share the first `depth` parts come in the order wanted.
    fn is_ordered_by(&self, parts: &[Part], depth: usize) -> bool {
        let varies = |part: &&Part| {
            part.property.field_type.list
                || (self.only_value(&part.property.name).is_none()
                    && parts[..depth].iter().all(|bound| bound.property != part.property))
        };
        let mut given = parts[depth..].iter().filter(|part| varies(part) || !self.is_current(&part.property));
        self.order.iter().filter(varies).all(|wanted| given.next() == Some(wanted))
    }

    /// False of an index that is being replaced because its field now compares another way.
    fn is_current(&self, property: &Property) -> bool {
        self.layout.schema.property(&property.name).is_ok_and(|current| current == *property)
    }

    fn tests_only(&self, parts: &[Part]) -> bool {
        self.conjuncts.iter().all(|conjunct| matches!(conjunct, Filter::Test(property, _) if parts.iter().any(|part| part.property == *property)))
    }

    fn tests<'a>(&'a self, property: &Property) -> impl Iterator<Item = &'a Test> {
        self.conjuncts.iter().filter_map(move |conjunct| match conjunct {
            Filter::Test(tested, test) if tested == property => Some(test),
            _ => None,
        })
    }

    fn only_value(&self, name: &str) -> Option<&Value> {
        self.conjuncts.iter().find_map(|conjunct| match conjunct {
            Filter::Test(property, Test::In(values)) if property.name == name && values.len() == 1 => values.first(),
            _ => None,
        })
    }

    fn shard_of(&self, partition: &Value, id: &Value) -> Option<String> {
        match (partition, id) {
            (Value::String(text), _) | (_, Value::String(text)) => Some(self.layout.shard_by(text)),
            _ => None,
        }
    }
}

struct Bounds {
    choices: Vec<Vec<Value>>,
    depth: usize,
}

fn key_parts() -> [Part; 2] {
    let property = |name: &str| Property { name: name.to_owned(), field_type: Kind::String.into(), ignore_case: false };
    ["partition", "id"].map(|name| Part { property: property(name), descending: false })
}

/// An id ends the key, so it has no terminator. One too long to be an id narrows nothing.
fn id_range(test: &Test) -> Option<KeyRange> {
    let (Test::Compare(_, Value::String(text)) | Test::StartsWith(text)) = test else { return None };
    let id = Some(keys::encode_text(text)).filter(|id| id.len() <= 128)?;
    Some(match test {
        Test::Compare(Comparison::Less, _) => KeyRange::new("", id),
        Test::Compare(Comparison::AtMost, _) => KeyRange::new("", KeyRange::after(&id)),
        Test::Compare(Comparison::AtLeast, _) => KeyRange { start: id, end: None },
        Test::Compare(Comparison::Greater, _) => KeyRange { start: KeyRange::after(&id), end: None },
        _ => KeyRange::prefix(&id),
    })
}

fn under(prefix: &str, range: &KeyRange) -> KeyRange {
    KeyRange { start: format!("{prefix}{}", range.start), end: range.end.as_ref().map(|end| format!("{prefix}{end}")) }
}

fn intersect(a: KeyRange, b: KeyRange) -> KeyRange {
    KeyRange { start: a.start.max(b.start), end: a.end.into_iter().chain(b.end).min() }
}
