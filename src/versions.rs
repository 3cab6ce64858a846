//! Decides which migrations are due. The documents' and the Postgres schema's go through here alike.

use std::collections::BTreeMap;

use crate::error::{Error, Result};

/// What a ledger records of a migration.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Version {
    pub number: u64,
    pub name: String,
    pub checksum: String,
}

impl Version {
    /// The version of the file `<number>_<name>`, which holds `source`.
    pub fn of(stem: &str, source: &str) -> Result<Self> {
        let (digits, name) = stem.split_once('_').unwrap_or((stem, ""));
        let number = digits.parse::<i64>().ok().filter(|_| digits.bytes().all(|byte| byte.is_ascii_digit()));
        let number = number.ok_or_else(|| {
            Error::Invalid(format!("the migration {stem:?} is not named <number>_<name>, as in 1_add_tags"))
        })?;
        // An editor or a checkout that changes only the line endings has not edited the file.
        let checksum = blake3::hash(source.replace("\r\n", "\n").trim_end().as_bytes()).to_string();
        Ok(Self { number: number as u64, name: name.into(), checksum })
    }
}

impl std::fmt::Display for Version {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}_{}", self.number, self.name)
    }
}

/// One version, as the files and the ledger know it. At least one of them does.
pub struct Step<F, R> {
    pub file: Option<F>,
    pub record: Option<R>,
}

/// Pairs files with records, in numeric order. A file without a record is due, however low its number.
pub fn plan<F, R>(
    files: impl IntoIterator<Item = (Version, F)>,
    ledger: impl IntoIterator<Item = (Version, R)>,
) -> Result<Vec<(Version, Step<F, R>)>> {
    let mut steps = BTreeMap::new();
    for (version, file) in files {
        let step = Step { file: Some(file), record: None };
        if let Some((other, _)) = steps.insert(version.number, (version.clone(), step)) {
            return Err(Error::Invalid(format!(
                "the migrations {other} and {version} share a version; give one of them another"
            )));
        }
    }
    for (recorded, record) in ledger {
        let (version, step) =
            steps.entry(recorded.number).or_insert((recorded.clone(), Step { file: None, record: None }));
        if version.checksum != recorded.checksum {
            return Err(Error::Invalid(format!(
                "the migration {version} was edited after it was applied; undo the edit, and write a new one"
            )));
        }
        step.record = Some(record);
    }
    Ok(steps.into_values().collect())
}
