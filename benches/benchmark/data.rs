//! Generated orders. An order depends only on its number, so every side gets the same ones.

use std::sync::LazyLock;

use itertools::Itertools;
use rand::distr::weighted::WeightedIndex;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tabledex::proto::value::Kind;
use tabledex::proto::{Field, Mutation, MutationKind, Schema, Value, Values};

pub const ORDERS_PER_CUSTOMER: usize = 10;
/// The entity's own row and one for each index.
pub const ROWS_PER_ORDER: usize = 3;
const VOCABULARY: usize = 50_000;
const WORDS_PER_ORDER: usize = 40;

/// By Zipf's law, as in real text.
static FREQUENCIES: LazyLock<WeightedIndex<f64>> =
    LazyLock::new(|| WeightedIndex::new((1..=VOCABULARY).map(|rank| 1.0 / rank as f64)).expect("they are positive"));
/// No stemmer changes these words, and none is a stop word, so every engine indexes the same terms.
static WORDS: LazyLock<Vec<String>> = LazyLock::new(|| {
    let syllables = "bdfgkmprvz".chars().cartesian_product("aiou".chars()).map(|(a, b)| format!("{a}{b}"));
    let words = [(); 3].iter().map(|()| syllables.clone()).multi_cartesian_product();
    words.take(VOCABULARY).map(|syllables| syllables.concat() + "k").collect()
});

pub struct Order {
    pub id: String,
    pub customer: String,
    pub reference: String,
    pub amount: i64,
    pub price: f64,
    pub notes: String,
}

impl Order {
    /// One of `total`, which sets how many customers share them.
    pub fn new(number: usize, total: usize) -> Self {
        let mut random = ChaCha8Rng::seed_from_u64(number as u64);
        Self {
            id: id(number),
            customer: customer(number, total),
            reference: format!("R{:016x}", random.random::<u64>()),
            amount: random.random_range(1..1_000_000),
            price: random.random_range(1.0..1_000.0),
            notes: (0..WORDS_PER_ORDER).map(|_| &WORDS[random.sample(&*FREQUENCIES)]).join(" "),
        }
    }

    pub fn all(total: usize) -> impl Iterator<Item = Self> + Send + 'static {
        (0..total).map(move |number| Self::new(number, total))
    }

    pub fn fields(&self) -> Values {
        Values::from([
            ("customer".into(), text(&self.customer)),
            ("reference".into(), text(&self.reference)),
            ("amount".into(), integer(self.amount)),
            ("price".into(), Value { kind: Some(Kind::DoubleValue(self.price)) }),
            ("notes".into(), text(&self.notes)),
        ])
    }

    pub fn upsert(&self) -> Mutation {
        upsert(&self.id, self.fields())
    }
}

pub fn id(number: usize) -> String {
    format!("N{number:08}")
}

/// A customer's orders lie far apart, as they would after years of trade.
pub fn customer(number: usize, total: usize) -> String {
    format!("C{:07}", number % (total / ORDERS_PER_CUSTOMER))
}

pub fn text(text: &str) -> Value {
    Value { kind: Some(Kind::StringValue(text.to_owned())) }
}

pub fn integer(number: i64) -> Value {
    Value { kind: Some(Kind::Int64Value(number)) }
}

/// As `tabledex import` sends it.
pub fn upsert(id: &str, fields: Values) -> Mutation {
    Mutation { kind: MutationKind::Replace.into(), id: id.to_owned(), fields, upsert: true, ..Mutation::default() }
}

pub fn field(name: &str, field_type: &str) -> Field {
    Field { name: name.into(), r#type: field_type.into(), ..Field::default() }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Notes {
    Plain,
    Searched,
}

pub fn schema(name: &str, notes: Notes) -> Schema {
    let fields = vec![
        Field { index: true, ..field("customer", "string") },
        Field { index: true, ..field("reference", "string") },
        field("amount", "int64"),
        field("price", "double"),
        Field { search: notes == Notes::Searched, ..field("notes", "string") },
    ];
    Schema { name: name.into(), fields, ..Schema::default() }
}
