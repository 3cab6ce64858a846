//! The files of a run's effects.

use crate::backend::{Folder, View, name_for};
use crate::error::{Damage, Result};
use crate::model::perspective::{Effect, EffectKind, Run};
use crate::repo::chats::files::named_in;
use crate::repo::logs::readable;
use crate::repo::slot::{self, Stored};
use crate::repo::tx::Tx;

pub const FILES: &str = "effects/*.json";
const DIRECTORY: &str = "effects";

/// An effect whose file is lost must not look as if it had never been begun.
pub fn load(view: &dyn View, folder: &Folder, run: &Run, key: &str) -> Result<Option<Stored<Effect>>> {
    let entry = entry(&name_for(key)?);
    match slot::load(view, folder, &entry)? {
        None if run.unsettled.contains(key) || run.happened.contains(key) => {
            Err(Damage::new(folder.join(&entry), None, "the file is missing").into())
        }
        stored => Ok(stored),
    }
}

pub fn store(tx: &mut Tx, folder: &Folder, old: Option<&Stored<Effect>>, effect: &Effect) -> Result<()> {
    slot::store(tx, folder, &entry(&name_for(&effect.key)?), old, effect)
}

pub fn all(view: &dyn View, folder: &Folder) -> Result<Vec<Result<Effect>>> {
    let load = |name: &String| slot::load(view, folder, &entry(name)).transpose();
    Ok(named_in(view, folder, DIRECTORY, ".json")?
        .iter()
        .filter_map(load)
        .map(|stored| Ok(stored?.value))
        .collect())
}

/// Those that were begun and have no outcome.
pub fn unsettled(view: &dyn View, folder: &Folder, run: &Run) -> Vec<Result<Effect>> {
    let stored = run.unsettled.iter().filter_map(|key| load(view, folder, run, key).transpose());
    stored.map(|stored| Ok(stored?.value)).collect()
}

/// The replies of `runs` that may or may not have been sent.
pub fn unsettled_replies(view: &dyn View, runs: &[(Folder, Run)]) -> Result<Vec<Effect>> {
    let effects = runs.iter().flat_map(|(folder, run)| unsettled(view, folder, run));
    readable(effects)
        .filter(|effect| !matches!(effect, Ok(effect) if effect.kind != EffectKind::Reply))
        .collect()
}

fn entry(name: &str) -> String {
    format!("{DIRECTORY}/{name}.json")
}
