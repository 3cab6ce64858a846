//! Verifies what SQL can get wrong behind Sheaf's back: the JSON, and the headers computed from it.

use serde_json::value::RawValue;

use super::PostgresBackend;
use super::statement::sql;
use super::upgrade::outdated;
use crate::backend::config::Access;
use crate::backend::{Backend, Change, CheckMode, Collection, EntryKind, Finding, Folder, Order, View};
use crate::error::{Damage, Error, Result};
use crate::text;

const FOLDERS_PER_COMMIT: usize = 64;

impl PostgresBackend {
    pub(super) fn verify(&self, mode: CheckMode) -> Result<Vec<Finding>> {
        let mut findings = Vec::new();
        for collection in self.collections()? {
            let mut stale = Vec::new();
            for folder in self.folders_of(&collection)? {
                let view = self.view(std::slice::from_ref(&folder))?;
                for entry in view.entries(&folder, "")? {
                    let damage = match self.damage_in(&*view, &folder, &entry.name) {
                        Err(Error::Damaged(damage)) => vec![damage],
                        damage => damage?,
                    };
                    findings.extend(damage.into_iter().map(|damage| Finding::new(damage, None)));
                }
                let computed = self.schema.indexer(&collection).and_then(|of| (of.compute)(&*view, &folder));
                if view.header(&folder)?.as_ref().map(|row| &row.header) != computed.as_ref() {
                    let damage = Damage::new(folder.path(), None, "its header does not match its documents");
                    findings.push(Finding::new(damage, Some("compute it again")));
                    stale.push(folder);
                }
            }
            if mode == CheckMode::Repair {
                self.recompute(&stale)?;
            }
        }
        Ok(findings)
    }

    /// Computes again the headers that another release has computed differently.
    pub(super) fn upgrade_headers(&self) -> Result<()> {
        let pool = self.pools.current()?;
        for row in pool.query(|| sql("SELECT path, header_version FROM sheaf.collections"))? {
            let collection = Collection::new(row.get(0));
            let Some(version) = self.schema.indexer(&collection).map(|of| i64::from(of.version)) else {
                continue;
            };
            if version == row.get::<_, i64>(1) {
                continue;
            }
            if self.access == Access::ReadOnly {
                return Err(outdated());
            }
            self.recompute(&self.folders_of(&collection)?)?;
            let done = "UPDATE sheaf.collections SET header_version = $2 WHERE path = $1";
            pool.query(|| sql(done).text(collection.path()).bind(version))?;
        }
        Ok(())
    }

    fn recompute(&self, folders: &[Folder]) -> Result<()> {
        let touch =
            |some: &[Folder]| self.lock(some)?.commit(some.iter().cloned().map(Change::new).collect());
        folders.chunks(FOLDERS_PER_COMMIT).try_for_each(touch)
    }

    fn folders_of(&self, collection: &Collection) -> Result<Vec<Folder>> {
        Ok(self.view(&[])?.folders(collection)?.iter().map(|name| collection.folder(name)).collect())
    }

    fn damage_in(&self, view: &dyn View, folder: &Folder, entry: &str) -> Result<Vec<Damage>> {
        let (collection, path, mut damage) = (folder.collection(), folder.join(entry), Vec::new());
        let validate = |json: &[u8]| {
            serde_json::from_slice::<&RawValue>(json)
                .and_then(|_| self.schema.validate(&collection, entry, json))
        };
        match self.schema.kind(&collection, entry) {
            EntryKind::Document => {
                let json = text::decode(&view.get(folder, entry)?.unwrap_or_default());
                damage.extend(validate(&json).err().map(|error| Damage::from_json(&path, &error)));
            }
            EntryKind::Log => {
                let mut lines = view.read_log(folder, entry, 1..=u64::MAX, Order::Ascending)?;
                while let Some(line) = lines.next_line()? {
                    let describe = |error| format!("seq {}: {}", line.seq, text::reason(&error));
                    damage.extend(
                        validate(line.json).err().map(|error| Damage::new(&path, None, describe(error))),
                    );
                }
            }
            EntryKind::Blob | EntryKind::Foreign => {}
        }
        Ok(damage)
    }
}
