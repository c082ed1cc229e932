//! From text to words, for entities and for search boxes alike. Nothing here does I/O.

mod analyzer;
mod endings;
mod fold;
mod highlight;
mod markup;
mod split;
mod syntax;
mod variants;

pub use analyzer::{Analyzer, Role, Word, folded_words};
pub use highlight::highlight;
pub use markup::plain_text;
pub use syntax::{Clause, Pattern, Reading, parse};
pub use variants::Variants;
