//! A store remembers which of its sections are kept elsewhere. Without their routes a handle would find them empty,
//! write a second copy, and leave them out of backups.

use std::collections::BTreeMap;

use super::sections::Section;
use crate::backend::{Collection, EntryKind, Folder, View};
use crate::error::{Error, Result};
use crate::repo::layout::{Kind, is};
use crate::repo::{Locks, Reads, Repo, Writes, slot};

const COLLECTION: &str = "routes";
const ROUTES: &str = "routes.json";

pub const KIND: Kind =
    Kind { collection: COLLECTION, indexer: None, entries: &[(ROUTES, EntryKind::Document, is::<Routes>)] };

/// For each section's name, its location as people should read it. That is never a URL, which may hold a password.
type Routes = BTreeMap<String, String>;

/// One serves all namespaces.
pub fn collection() -> Collection {
    Collection::new(&format!("default/{COLLECTION}"))
}

/// The sections that are known to be kept elsewhere. It fails if one of them is not `routed`.
pub fn remembered(repo: &Repo, routed: impl Fn(Section) -> bool) -> Result<Vec<Section>> {
    let routes = repo.read(&[folder()], load)?;
    let check = |section: Section| match routed(section) {
        true => Ok(section),
        false => Err(Error::Invalid(format!(
            "this store keeps its {section} in {}; open it with that route (--route {section}=…), or run \
             `sheaf unroute {section}` if it no longer does",
            routes[&section.to_string()]
        ))),
    };
    Section::all().filter(|section| routes.contains_key(&section.to_string())).map(check).collect()
}

/// Notes where a section is kept, or with `None` that the store keeps it itself.
pub fn set(repo: &Repo, section: Section, location: Option<String>) -> Result<()> {
    let name = section.to_string();
    if repo.read(&[folder()], load)?.get(&name) == location.as_ref() {
        return Ok(());
    }
    repo.write(Ok(Locks::of(folder())), |tx| {
        let mut routes = load(tx)?;
        routes.remove(&name);
        routes.extend(location.clone().map(|location| (name.clone(), location)));
        tx.create_folder(&folder()).and_then(|()| slot::store(tx, &folder(), ROUTES, None, &routes))
    })
}

fn load(view: &dyn View) -> Result<Routes> {
    Ok(slot::load(view, &folder(), ROUTES)?.map(|stored| stored.value).unwrap_or_default())
}

fn folder() -> Folder {
    collection().folder("sections")
}
