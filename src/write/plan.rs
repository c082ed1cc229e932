//! Turns changes to entities into a batch's operations. Nothing here does I/O.

use std::collections::HashMap;

use super::state::{Change, Current};
use crate::layout::{Entry, EntryKind, Layout, owned_rows, pending};
use crate::model::{Entity, Error, ErrorKind, Key, Result};
use crate::store::{Columns, IfMatch, Operation, Row};

/// What an operation is for, and so what its failure means. A batch has them in this order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Request,
    Entity,
    /// Takes a value in the unique index at this position.
    Claim(usize),
    /// Deletes a row that the entity no longer owns.
    Obsolete,
    /// Has no condition.
    Overwrite,
}

#[derive(Debug, Clone)]
pub struct Step {
    pub operation: Operation,
    pub role: Role,
    /// The mutation that it belongs to.
    pub mutation: usize,
}

impl Step {
    pub fn new(role: Role, operation: Operation) -> Self {
        Self { operation, role, mutation: 0 }
    }
}

/// `current` is the row that stands there, even if it has expired.
pub fn steps(layout: &Layout, current: Option<&Current>, change: &Change) -> Result<Vec<Step>> {
    match (change, current) {
        (Change::Put(entity), _) => put(layout, current, entity, entries_to_own(layout, current, entity)?, true),
        (Change::Delete(key), Some(current)) => Ok(delete(layout, current, key)),
        (Change::Hold(_), Some(current)) => {
            let touch = Operation::Merge(Row::new(&current.row.key, Columns::new()), unchanged(current));
            Ok(vec![Step::new(Role::Entity, touch)])
        }
        (_, None) => Ok(Vec::new()),
    }
}

/// Writes the entity with these entries. Rows that it already owns are left alone unless `rewrite` is set.
pub fn put(
    layout: &Layout,
    current: Option<&Current>,
    entity: &Entity,
    entries: Vec<Entry>,
    rewrite: bool,
) -> Result<Vec<Step>> {
    let encoded = layout.encode(entity, entries)?;
    let mut obsolete = current.map(|current| owned_rows(&current.row)).unwrap_or_default();
    let mut steps = vec![Step::new(
        Role::Entity,
        match current {
            Some(current) => Operation::Replace(encoded.row, unchanged(current)),
            None => Operation::Insert(encoded.row),
        },
    )];
    for (entry, row) in encoded.owned {
        let kept = obsolete.iter().position(|key| *key == entry.row_key).map(|at| obsolete.swap_remove(at)).is_some();
        match entry.kind {
            EntryKind::Unique(index) if !kept => steps.push(Step::new(Role::Claim(index), Operation::Insert(row))),
            kind if kept && (!rewrite || kind == EntryKind::Expiry) => {}
            _ => steps.push(Step::new(Role::Overwrite, Operation::Upsert(row))),
        }
    }
    steps.extend(obsolete.into_iter().map(discard));
    let pending = encoded.pending.filter(|_| !current.is_some_and(|current| is_indexed_alike(layout, current, entity)));
    steps.extend(pending.map(|row| Step::new(Role::Overwrite, Operation::Upsert(row))));
    Ok(steps)
}

pub fn delete(layout: &Layout, current: &Current, key: &Key) -> Vec<Step> {
    let entity = Step::new(Role::Entity, Operation::Delete(current.row.key.clone(), unchanged(current)));
    let tombstone = layout.search_since.map(|_| Step::new(Role::Overwrite, Operation::Upsert(pending::tombstone(key))));
    std::iter::once(entity).chain(owned_rows(&current.row).into_iter().map(discard)).chain(tombstone).collect()
}

/// Joins several mutations' steps. A batch can name a row only once, so a unique value that one
/// entity gives up and another takes becomes a plain overwrite.
pub fn join(layout: &Layout, mut steps: Vec<Step>) -> Result<Vec<Step>> {
    steps.sort_by_key(|step| step.role);
    let mut joined: Vec<Step> = Vec::with_capacity(steps.len());
    let mut claims: HashMap<String, usize> = HashMap::new();
    for step in steps {
        let Some(earlier) = claims.get(step.operation.key()).map(|at| &mut joined[*at]) else {
            if let Role::Claim(_) = step.role {
                claims.insert(step.operation.key().to_owned(), joined.len());
            }
            joined.push(step);
            continue;
        };
        match (earlier.role, &earlier.operation) {
            (_, Operation::Insert(row)) if step.role == Role::Obsolete => {
                earlier.operation = Operation::Upsert(row.clone())
            }
            (Role::Claim(index), _) if step.role != Role::Obsolete => {
                let at_fault = if step.role == Role::Overwrite { earlier.mutation } else { step.mutation };
                return Err(taken(layout, index).in_mutation(at_fault));
            }
            _ => {}
        }
    }
    Ok(joined)
}

pub fn taken(layout: &Layout, index: usize) -> Error {
    let name = layout.indexes[index].name();
    ErrorKind::UniqueViolation.because(format!("another entity has the same values in the unique index {name:?}"))
}

/// A value that the entity had before a unique index was declared is left for the build to claim.
/// Otherwise a duplicate could not be changed in any other way.
fn entries_to_own(layout: &Layout, current: Option<&Current>, entity: &Entity) -> Result<Vec<Entry>> {
    let mut entries = layout.entries(entity)?;
    if let Some(Current { row, entity: Ok(before), .. }) = current {
        entries.retain(|entry| match entry.kind {
            EntryKind::Unique(index) if !layout.indexes[index].is_queryable() => {
                owned_rows(row).contains(&entry.row_key)
                    || layout.indexes[index].rows(before).all(|(key, _)| key != entry.row_key)
            }
            _ => true,
        });
    }
    Ok(entries)
}

/// Whether the search index needs no word of this change.
fn is_indexed_alike(layout: &Layout, current: &Current, entity: &Entity) -> bool {
    let (Some(header), Ok(before)) = (&current.header, &current.entity) else { return false };
    let mut indexed = layout.schema.fields.iter().filter(|field| pending::is_indexed(field));
    Some(header.layout_version) >= layout.search_since
        && before.times.expires == entity.times.expires
        && indexed.all(|field| before.fields.get(&field.name) == entity.fields.get(&field.name))
}

fn unchanged(current: &Current) -> IfMatch {
    IfMatch::ETag(current.row.etag.clone())
}

/// The condition on the entity's own row guards this one too.
fn discard(row_key: String) -> Step {
    Step::new(Role::Obsolete, Operation::Delete(row_key, IfMatch::Any))
}
