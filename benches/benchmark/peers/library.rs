//! tantivy called in process, at its best: one segment, mapped into memory.

use std::path::Path;

use anyhow::{Result, ensure};
use tantivy::collector::TopDocs;
use tantivy::query::QueryParser;
use tantivy::schema::{IndexRecordOption, STORED, Schema, TextFieldIndexing, TextOptions};
use tantivy::{Index, IndexWriter, Searcher, TantivyDocument, doc};

use crate::api::TOP;
use crate::data::Order;

pub struct Library {
    parser: QueryParser,
    searcher: Searcher,
}

impl Library {
    pub fn build(folder: &Path, orders: &[Order]) -> Result<Self> {
        let mut schema = Schema::builder();
        let words = TextFieldIndexing::default().set_tokenizer("en_stem");
        let words = words.set_index_option(IndexRecordOption::WithFreqsAndPositions);
        let notes = schema.add_text_field("notes", TextOptions::default().set_indexing_options(words));
        let id = schema.add_text_field("id", STORED);
        let index = Index::create_in_dir(folder, schema.build())?;
        let mut writer: IndexWriter = index.writer_with_num_threads(1, 2_000_000_000)?;
        for order in orders {
            writer.add_document(doc!(id => order.id.as_str(), notes => order.notes.as_str()))?;
        }
        writer.commit()?;
        Ok(Self { parser: QueryParser::for_index(&index, vec![notes]), searcher: index.reader()?.searcher() })
    }

    /// Reads each hit's id, as the others do.
    pub fn search(&self, text: &str) -> Result<usize> {
        let hits = self.searcher.search(&self.parser.parse_query(text)?, &TopDocs::with_limit(TOP).order_by_score())?;
        for (_, address) in &hits {
            ensure!(self.searcher.doc::<TantivyDocument>(*address)?.len() == 1);
        }
        Ok(hits.len())
    }
}
