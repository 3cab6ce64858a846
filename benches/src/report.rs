//! The tables, in Markdown.

use crate::workloads::Times;

#[derive(Clone, Copy)]
pub enum Target {
    None,
    /// As a multiple of the peer's speed.
    AtLeast(f64),
    /// As a multiple of the other side's cost.
    AtMost(f64),
}

pub fn head(subject: &str, first: &str, second: &str) {
    println!("\n| {subject} | {first} | {second} | Ratio | Target |\n|---|--:|--:|--:|--:|");
}

pub fn row(name: &str, times: &Times, target: Target) {
    let ratio = if let Target::AtMost(_) = target { times.speedup().recip() } else { times.speedup() };
    println!(
        "| {name} | {:.1?} | {:.1?} | {ratio:.2} | {} |",
        times.sheaf,
        times.peer,
        verdict(ratio, target)
    );
}

pub fn geometric_mean(name: &str, ratios: &[f64], target: Target) {
    let mean = ratios.iter().product::<f64>().powf(1.0 / ratios.len() as f64);
    println!("| **{name}** | | | **{mean:.2}** | {} |", verdict(mean, target));
}

pub fn memory_head() {
    println!("\n| Peak memory | Measured | Limit |\n|---|--:|--:|");
}

pub fn memory_row(name: &str, bytes: u64, limit: u64) {
    let size =
        |bytes| if bytes < 1_000_000 { format!("{bytes} B") } else { format!("{} MB", bytes / 1_000_000) };
    println!("| {name} | {} | {}{} |", size(bytes), size(limit), missed(bytes >= limit));
}

fn verdict(ratio: f64, target: Target) -> String {
    match target {
        Target::None => String::new(),
        Target::AtLeast(least) => format!("{least}{}", missed(ratio < least)),
        Target::AtMost(most) => format!("≤ {most}{}", missed(ratio > most)),
    }
}

fn missed(is_missed: bool) -> &'static str {
    if is_missed { ", missed" } else { "" }
}
