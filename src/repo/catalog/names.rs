//! Names that are unique within a kind, ignoring case.

use crate::backend::{Collection, Folder, Group, Scan, View, name_for};
use crate::error::{Error, Result};
use crate::repo::documents::read;
use crate::repo::{Document, Documents, Locks, Reads};

/// A kind of document that can be found by name.
pub trait Named: Document {
    #[doc(hidden)]
    fn name(&self) -> &str;
}

impl<T: Named, S: Reads> Documents<'_, T, S> {
    /// The one with this name, in any case of letters.
    pub fn by_name(&self, name: &str) -> Result<Option<T>> {
        let collection = self.collection.clone()?;
        for folder in self.scope.read(&[], |view| holders(view, &collection, name))? {
            let found = self.scope.read(std::slice::from_ref(&folder), |view| read::<T>(view, &folder))?;
            // It may have been renamed since it was listed.
            if let Some(found) = found.filter(|found| group(found.name()) == group(name)) {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }
}

/// Upper case first, so that `ß` and `SS` are one name, as are the two forms of sigma.
pub fn group(name: &str) -> Group {
    Group::new("name", &name.to_uppercase().to_lowercase())
}

/// One virtual folder guards all the names of a kind, since an update may choose any.
pub fn guard(collection: &Collection) -> Locks {
    Locks::of(collection.folder(".names"))
}

/// Refuses `name` if the document in another folder has it. The caller holds the guard.
pub fn claim<T: Named>(view: &dyn View, folder: &Folder, name: &str, old: Option<&T>) -> Result<()> {
    name_for(name)?;
    let is_kept = old.is_some_and(|old| group(old.name()) == group(name));
    if is_kept || holders(view, &folder.collection(), name)?.iter().all(|holder| holder == folder) {
        return Ok(());
    }
    Err(Error::exists(T::KIND, name))
}

pub fn holders(view: &dyn View, collection: &Collection, name: &str) -> Result<Vec<Folder>> {
    let rows = view.scan(&Scan::new(collection.clone(), vec![group(name)]))?;
    Ok(rows.iter().map(|row| collection.folder(&row.name)).collect())
}
