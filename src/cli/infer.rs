//! `tabledex infer`. It needs no server.

use std::path::PathBuf;

use anyhow::{Context, Result};

use super::arguments::file_name;
use super::output;
use crate::formats::{Inference, Layout, Source, Spelling, schema_to_toml};
use crate::model::Schema;

#[derive(clap::Args)]
pub struct Args {
    /// CSV, TSV, JSON or JSON Lines; or - for standard input
    file: PathBuf,
    /// The collection's name [default: the file's]
    #[arg(long, required_if_eq("file", "-"))]
    name: Option<String>,
    #[command(flatten, next_help_heading = "Reading the file")]
    layout: Layout,
    #[command(flatten)]
    spelling: Spelling,
}

pub fn run(args: &Args) -> Result<()> {
    let schema = infer(args).with_context(|| file_name(&args.file))?;
    output::line(schema_to_toml(&schema)?)
}

fn infer(args: &Args) -> Result<Schema> {
    let mut inference = Inference::new(args.spelling.clone());
    let (header, records) = Source::open(&args.file, &args.layout)?.records(&|_| false)?;
    header.iter().filter_map(|header| header.remark()).for_each(output::remark);
    header.iter().flat_map(|header| header.named()).for_each(|column| inference.add_column(column));
    for record in records {
        match record? {
            (place, Ok(record)) => inference.add(&place, &record),
            (place, Err(error)) => output::remark(format_args!("{place}: {error}")),
        }
    }
    inference.remarks().for_each(output::remark);
    let stem = args.file.file_stem().unwrap_or_default().to_string_lossy();
    Ok(inference.schema(args.name.as_deref().unwrap_or(&stem))?)
}
