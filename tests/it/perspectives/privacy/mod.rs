//! Properties of what enters a context.

mod platform;
mod real_readers;
mod rule;

use sheafdb::testing::{Throwaway, deterministic};

/// Each seed with an empty store, of which some are on disk.
fn seeds() -> impl ExactSizeIterator<Item = (u64, Throwaway)> {
    (0..std::env::var("SHEAF_SEEDS").map_or(24u32, |count| count.parse().unwrap())).map(|seed| {
        println!("seed {seed}");
        let open = if seed % 4 == 0 { Throwaway::on_disk } else { Throwaway::in_memory };
        (seed.into(), open(deterministic()))
    })
}
