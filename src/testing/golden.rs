//! Compares stores file by file.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::Read;
use std::path::Path;

use similar::TextDiff;

use crate::admin::loader;
use crate::{Access, Error, Result, Store};

const ACCEPT: &str = "SHEAF_ACCEPT";

/// The bytes of every file in every namespace, by path, on any backend.
pub fn contents(store: &Store) -> Result<BTreeMap<String, Vec<u8>>> {
    let mut files = BTreeMap::new();
    for folder in loader::folders(store.backend())? {
        let view = store.backend().view(std::slice::from_ref(&folder))?;
        for entry in view.entries(&folder, "")? {
            let (path, mut bytes) = (folder.join(&entry.name), Vec::new());
            let read = view.open(&folder, &entry.name)?.map(|mut content| content.read_to_end(&mut bytes));
            read.transpose().map_err(|cause| Error::io(&path, cause))?;
            files.insert(path, bytes);
        }
    }
    Ok(files)
}

/// A unified diff from one store to another, which is empty if their files are the same.
pub fn difference(expected: &Store, actual: &Store) -> Result<String> {
    let (expected, actual) = (contents(expected)?, contents(actual)?);
    let paths: BTreeSet<_> = expected.keys().chain(actual.keys()).collect();
    let describe = |path: &String| {
        let [(old_name, old), (new_name, new)] =
            [("expected", &expected), ("actual", &actual)].map(|(side, files)| {
                let Some(bytes) = files.get(path) else { return ("/dev/null".into(), String::new()) };
                let binary = |_| format!("{} bytes with the hash {}\n", bytes.len(), blake3::hash(bytes));
                (format!("{side}/{path}"), str::from_utf8(bytes).map_or_else(binary, String::from))
            });
        format!("--- {old_name}\n+++ {new_name}\n{}", TextDiff::from_lines(&old, &new).unified_diff())
    };
    Ok(paths.into_iter().filter(|&path| expected.get(path) != actual.get(path)).map(describe).collect())
}

/// Panics with a diff unless `store` holds exactly what the store in the folder `golden` does. With
/// `SHEAF_ACCEPT=1` in the environment, it makes the folder match instead.
#[track_caller]
pub fn assert_golden(store: &Store, golden: impl AsRef<Path>) {
    let golden = golden.as_ref();
    if std::env::var_os(ACCEPT).is_some_and(|value| value == "1") {
        accept(store, golden).unwrap_or_else(|error| panic!("cannot write {}: {error}", golden.display()));
    }
    let compared =
        Store::options().access(Access::ReadOnly).open(golden).and_then(|golden| difference(&golden, store));
    let problem = compared.unwrap_or_else(|error| format!("{error}\n"));
    assert!(
        problem.is_empty(),
        "the store is not as in {}:\n{problem}Run with {ACCEPT}=1 to accept it.",
        golden.display()
    );
}

fn accept(store: &Store, golden: &Path) -> Result<()> {
    if fs::read_dir(golden).is_ok_and(|mut entries| entries.next().is_some())
        && !golden.join("sheaf.json").exists()
    {
        return Err(Error::Invalid("it holds files and is not a store".into()));
    }
    let target = Store::open(golden)?;
    for folder in loader::folders(target.backend())? {
        let removal = crate::backend::Change { remove: true, ..crate::backend::Change::new(folder.clone()) };
        target.backend().lock(&[folder])?.commit(vec![removal])?;
    }
    let (from, to) = (store.backend(), target.backend());
    loader::load_all(from, to)?;
    drop(target);
    fs::remove_dir_all(golden.join(".sheaf")).map_err(|cause| Error::io(golden, cause))
}
