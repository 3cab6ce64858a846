//! The same seeded script on two stores.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use fastrand::Rng;
use sheafdb::testing::{deterministic, difference};
use sheafdb::{Options, Store};

use super::script;

const STEPS: usize = 400;

fn options() -> Options {
    deterministic().trace_bodies(2)
}

#[test]
fn the_file_and_memory_backends_answer_alike_and_hold_the_same_bytes() {
    let seeds = std::env::var("SHEAF_SEEDS").map_or(8, |count| count.parse().unwrap());
    for seed in 0..seeds {
        // Clones of these options share their clock and ids, which so go on after reopening.
        let (directory, on_disk, mut random) =
            (tempfile::tempdir().unwrap(), options(), Rng::with_seed(seed));
        let (mut file, memory) =
            (on_disk.clone().open(&directory).unwrap(), options().open("memory:").unwrap());
        let mut committed = 0;
        for step in 0..STEPS {
            for operation in [script::write, script::read] {
                let expected = operation(&memory, &mut random.clone());
                assert_eq!(operation(&file, &mut random), expected, "seed {seed}, step {step}");
                committed += usize::from(expected.starts_with("Ok"));
            }
            if random.u8(..40) == 0 {
                drop(file);
                file = on_disk.clone().open(&directory).unwrap();
            }
        }
        assert!(committed > STEPS / 3, "seed {seed} had only {committed} commits");
        assert_eq!(difference(&memory, &file).unwrap(), "", "seed {seed}");
        assert_eq!((file.check().unwrap(), memory.check().unwrap()), (vec![], vec![]), "seed {seed}");
    }
}

#[test]
fn a_script_run_twice_writes_the_same_files() {
    let run = |seed| {
        let (directory, mut random) = (tempfile::tempdir().unwrap(), Rng::with_seed(seed));
        let store: Store = options().open(&directory).unwrap();
        (0..STEPS).for_each(|_| _ = script::write(&store, &mut random));
        drop(store);
        files(directory.path())
    };
    let first = run(1);
    assert!(first == run(1) && first != run(2));
}

/// The files outside `.sheaf/`.
fn files(root: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let entries = walkdir::WalkDir::new(root).into_iter().filter_entry(|entry| entry.file_name() != ".sheaf");
    let paths = entries.map(|entry| entry.unwrap().into_path()).filter(|path| path.is_file());
    paths.map(|path| (path.strip_prefix(root).unwrap().into(), std::fs::read(&path).unwrap())).collect()
}
