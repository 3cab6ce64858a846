//! Small binary values with a checksum, for files that are read without a lock or after a crash.

use borsh::{BorshDeserialize, BorshSerialize};
use xxhash_rust::xxh3::xxh3_64;

const CHECKSUM_BYTES: usize = 8;

/// `value` in a slot of `N` bytes.
pub fn with_checksum<const N: usize>(value: &impl BorshSerialize) -> [u8; N] {
    let mut slot = [0; N];
    let (checksum, content) = slot.split_at_mut(CHECKSUM_BYTES);
    value.serialize(&mut &mut *content).expect("the slot is large enough");
    checksum.copy_from_slice(&xxh3_64(content).to_le_bytes());
    slot
}

/// The value in a slot, unless the slot is empty, torn or damaged.
pub fn verified<T: BorshDeserialize>(slot: &[u8]) -> Option<T> {
    let (checksum, mut content) = slot.split_first_chunk::<CHECKSUM_BYTES>()?;
    (xxh3_64(content).to_le_bytes() == *checksum).then(|| T::deserialize(&mut content).ok())?
}
