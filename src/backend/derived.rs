//! Files that a layer above derives from folders, such as a search index. Each begins with a list of its
//! sources, so that a backend which erases a folder can remove what may repeat its text.

use xxhash_rust::xxh3::xxh3_64;

use super::Folder;

/// How many bytes tell the length of the list.
pub const PREFIX_BYTES: usize = 4;

/// The list: how many folders, a hash of each, and a checksum.
#[cfg(any(feature = "search", test))]
pub fn list_of<'a>(folders: impl ExactSizeIterator<Item = &'a Folder>) -> Vec<u8> {
    let mut list = (folders.len() as u32).to_le_bytes().to_vec();
    list.extend(folders.flat_map(hash));
    list.extend(xxh3_64(&list).to_le_bytes());
    list
}

/// The length of the list in a file that begins with `prefix`.
pub fn list_bytes(prefix: [u8; PREFIX_BYTES]) -> u64 {
    PREFIX_BYTES as u64 + 8 * (u64::from(u32::from_le_bytes(prefix)) + 1)
}

/// Whether a file with this list is known to hold nothing of `folder`. A damaged list proves nothing.
pub fn excludes(list: &[u8], folder: &Folder) -> bool {
    let intact = list.split_last_chunk().filter(|(rest, checksum)| xxh3_64(rest).to_le_bytes() == **checksum);
    let hashes = intact.and_then(|(rest, _)| rest.get(PREFIX_BYTES..));
    hashes.is_some_and(|hashes| !hashes.as_chunks().0.contains(&hash(folder)))
}

fn hash(folder: &Folder) -> [u8; 8] {
    xxh3_64(folder.path().as_bytes()).to_le_bytes()
}
