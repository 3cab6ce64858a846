//! Times Sheaf beside SQLite, and prints the tables. `docs/performance.md` describes the method.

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
use crate::report::Target;
use crate::workloads::{Bench, ROWS, appends, growth, postgres};

#[derive(Parser)]
struct Args {
    /// Run only these rows, such as `1,2,save`; `growth` and `postgres` are the further tables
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
    /// Also time Sheaf beside plain SQL in the database at this URL, in schemas that are dropped afterwards
    #[arg(long)]
    postgres: Option<String>,
    /// Do one task of the growth table in this new process
    #[arg(long, hide = true, num_args = 2)]
    child: Vec<String>,
    /// Be one writer of the row with several processes
    #[arg(long, hide = true, num_args = 3)]
    writer: Vec<String>,
}

fn main() -> Result<()> {
    let Args { only, messages, dir, rounds, shrink, alone, postgres, child, writer } = Args::parse();
    let corpus = messages.as_deref().map_or_else(|| Ok(Corpus::generated()), Corpus::read)?;
    let mut bench = Bench { corpus, messages, dir, rounds, shrink, alone };
    if let [engine, store, index] = &writer[..] {
        return appends::be_writer(&bench, engine, store.as_ref(), index.parse()?);
    }
    if let [task, store] = &child[..] {
        return growth::be_child(&bench, task, store.as_ref());
    }
    std::fs::create_dir_all(&bench.dir)?;
    let scratch = tempfile::tempdir_in(&bench.dir)?;
    bench.dir = scratch.path().into();
    let is_wanted = |key: &str| only.is_empty() || only.iter().any(|wanted| wanted == key);
    println!("SQLite {}; messages of {} bytes on average.", rusqlite::version(), bench.corpus.mean_bytes());
    report::head("Workload", "Sheaf", "SQLite");
    let mut numbered = Vec::new();
    for row in ROWS.iter().filter(|row| is_wanted(row.key)) {
        let times = (row.run)(&bench)?;
        report::row(&format!("`{}` {}", row.key, row.name), &times, row.target);
        numbered.extend(row.key.parse::<u8>().is_ok().then(|| times.speedup()));
        if row.key == "9" && numbered.len() == 9 {
            report::geometric_mean("geometric mean of 1 to 9", &numbered, Target::AtLeast(2.0));
        }
    }
    if is_wanted("growth") {
        growth::growth(&bench)?;
    }
    postgres.filter(|_| is_wanted("postgres")).map_or(Ok(()), |url| postgres::postgres(&bench, &url))
}
