//! Times Sheaf beside SQLite, and prints one table. `docs/performance.md` describes the method.

mod corpus;
mod engine;
mod report;
mod sheaf;
mod sqlite;
mod workloads;

use std::path::PathBuf;

use anyhow::Result;
use clap::Parser;

use crate::corpus::Corpus;
use crate::report::Report;
use crate::workloads::{Bench, ROWS, appends};

#[derive(Parser)]
struct Args {
    /// Run only these rows, such as `1,2,save`
    #[arg(long, value_delimiter = ',')]
    only: Vec<String>,
    /// Take the messages from this file of chats, in the import format [default: generated ones]
    #[arg(long)]
    messages: Option<PathBuf>,
    /// Where the stores are made; it should be on the disk to measure
    #[arg(long, default_value = "target")]
    dir: PathBuf,
    /// How often each side runs; the median counts
    #[arg(long, default_value_t = 5)]
    rounds: usize,
    /// Divide every size by this, to check that the suite runs
    #[arg(long, default_value_t = 1)]
    shrink: usize,
    /// Time Sheaf alone, for a profiler
    #[arg(long)]
    alone: bool,
    /// Be one writer of the row with several processes
    #[arg(long, hide = true, num_args = 3)]
    writer: Vec<String>,
}

fn main() -> Result<()> {
    let Args { only, messages, dir, rounds, shrink, alone, writer } = Args::parse();
    let corpus = messages.as_deref().map_or_else(|| Ok(Corpus::generated()), Corpus::read)?;
    let bench = Bench { corpus, messages, dir, rounds, shrink, alone };
    if let [engine, store, index] = &writer[..] {
        return appends::be_writer(&bench, engine, store.as_ref(), index.parse()?);
    }
    std::fs::create_dir_all(&bench.dir)?;
    let mut report = Report::begin(&bench.corpus);
    for row in ROWS.iter().filter(|row| only.is_empty() || only.iter().any(|key| key == row.key)) {
        report.add(row, (row.run)(&bench)?);
    }
    report.end();
    Ok(())
}
