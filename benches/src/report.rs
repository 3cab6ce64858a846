//! The table, in Markdown.

use std::time::Duration;

use crate::corpus::Corpus;
use crate::workloads::{Row, Times};

/// The numbered rows, over which the geometric mean is taken.
const HEADLINE_ROWS: usize = 9;

pub struct Report {
    headline_ratios: Vec<f64>,
}

impl Report {
    pub fn begin(corpus: &Corpus) -> Self {
        println!("SQLite {}; messages of {} bytes on average.\n", rusqlite::version(), corpus.mean_bytes());
        println!("| Row | Workload | Sheaf | Peer | Ratio | Target |\n|---|---|--:|--:|--:|--:|");
        Self { headline_ratios: Vec::new() }
    }

    pub fn add(&mut self, row: &Row, Times { sheaf, peer }: Times) {
        let ratio = peer.div_duration_f64(sheaf);
        self.headline_ratios.extend(row.key.parse::<u8>().is_ok().then_some(ratio));
        let target = match row.target {
            Some(target) if ratio < target => format!("{target} (missed)"),
            target => target.map(|target| target.to_string()).unwrap_or_default(),
        };
        println!("| {} | {} | {} | {} | {ratio:.2} | {target} |", row.key, row.name, time(sheaf), time(peer));
    }

    pub fn end(self) {
        if self.headline_ratios.len() == HEADLINE_ROWS {
            let mean = self.headline_ratios.iter().product::<f64>().powf(1.0 / HEADLINE_ROWS as f64);
            println!("| | geometric mean of 1 to {HEADLINE_ROWS} | | | {mean:.2} | 2 |");
        }
    }
}

fn time(time: Duration) -> String {
    format!("{time:.1?}")
}
