//! A store remembers which of its sections are kept elsewhere. Without their routes a handle would find them empty,
//! write a second copy, and leave them out of backups.

use serde::{Deserialize, Serialize};

use super::sections::Section;
use crate::backend::{Collection, EntryKind, Folder};
use crate::error::{Error, Result};
use crate::repo::layout::{Kind, is};
use crate::repo::{Locks, Reads, Repo, Writes, slot};

const COLLECTION: &str = "routes";
const ROUTE: &str = "route.json";

pub const KIND: Kind =
    Kind { collection: COLLECTION, indexer: None, entries: &[(ROUTE, EntryKind::Document, is::<Route>)] };

#[derive(Serialize, Deserialize)]
struct Route {
    /// For people to read. It is never a URL, which may hold a password.
    location: String,
}

/// One serves all namespaces.
pub fn collection() -> Collection {
    Collection::new(&format!("default/{COLLECTION}"))
}

/// The sections that are known to be kept elsewhere.
pub fn remembered(repo: &Repo) -> Result<Vec<Section>> {
    Ok(repo
        .read(&[], |view| view.folders(&collection()))?
        .iter()
        .filter_map(|name| name.parse().ok())
        .collect())
}

pub fn missing(repo: &Repo, section: Section) -> Error {
    let location = location_of(repo, section).unwrap_or_else(|| "another location".into());
    Error::Invalid(format!(
        "this store keeps its {section} in {location}; open it with that route (--route {section}=…), or run \
         `sheaf unroute {section}` if it no longer does"
    ))
}

pub fn remember(repo: &Repo, section: Section, location: String) -> Result<()> {
    if location_of(repo, section).as_ref() == Some(&location) {
        return Ok(());
    }
    let folder = folder_of(section);
    repo.write(Ok(Locks::of(folder.clone())), |tx| {
        tx.create_folder(&folder).and_then(|()| slot::store(tx, &folder, ROUTE, None, &Route { location }))
    })
}

pub fn forget(repo: &Repo, section: Section) -> Result<()> {
    let folder = folder_of(section);
    repo.write(Ok(Locks::of(folder.clone())), |tx| tx.remove_folder(&folder))
}

fn location_of(repo: &Repo, section: Section) -> Option<String> {
    let folder = folder_of(section);
    let stored = repo.read(std::slice::from_ref(&folder), |view| slot::load::<Route>(view, &folder, ROUTE));
    stored.ok().flatten().map(|stored| stored.value.location)
}

fn folder_of(section: Section) -> Folder {
    collection().folder(&section.to_string())
}
