//! A clock and ids that count.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use jiff::Timestamp;

use crate::admin::loader;
use crate::backend::{Backend, EntryKind, Order};
use crate::repo::logs::{ALL, objects, readable};
use crate::{Object, Options, Result, Store, sync, text};

/// 2025-01-01, in seconds.
const START: i64 = 1_735_689_600;
const ID_PREFIX: &str = "id-";
/// The fields in which Sheaf records when something happened.
const TIMES: &[&str] = &["at", "created_at", "changed_at", "started_at", "ended_at", "finished_at", "as_of"];

/// The last id and the last second that have been used.
struct Counters {
    id: AtomicI64,
    second: AtomicI64,
}

/// Options under which the same script writes the same bytes. The clock starts in 2025 and gains a second with
/// each commit, ids count from `id-000001`, and the randomness and the secret key are fixed, and so no secret.
///
/// In a store that holds anything, such as a fixture, the clock and the ids go on from there.
pub fn deterministic() -> Options {
    let counters = Arc::new(Counters { id: 0.into(), second: START.into() });
    let (for_clock, for_ids) = (counters.clone(), counters.clone());
    let stream = Mutex::new(blake3::Hasher::new().finalize_xof());
    Store::options()
        .clock(move || {
            Timestamp::from_second(for_clock.second.fetch_add(1, Relaxed) + 1).unwrap_or(Timestamp::MAX)
        })
        .ids(move || format!("{ID_PREFIX}{:06}", for_ids.id.fetch_add(1, Relaxed) + 1))
        .catch_up(move |backend| counters.catch_up(backend))
        .randomness(move |bytes| sync::lock(&stream).fill(bytes))
        .keyring("0".repeat(64).parse().expect("it is a key"))
}

impl Counters {
    /// A fixture may be damaged on purpose.
    fn catch_up(&self, backend: &dyn Backend) -> Result<()> {
        for folder in loader::folders(backend)? {
            self.pass_ids(folder.name());
            let view = backend.view(std::slice::from_ref(&folder))?;
            for entry in view.entries(&folder, "")? {
                match backend.schema().kind(&folder.collection(), &entry.name) {
                    EntryKind::Log => readable(objects(&*view, &folder, &entry.name, ALL, Order::Ascending)?)
                        .try_for_each(|line| line.map(|fields| self.pass(&fields)))?,
                    EntryKind::Document => {
                        let json = view.get(&folder, &entry.name).ok().flatten().unwrap_or_default();
                        self.pass(&text::parse_document(String::new, &json).unwrap_or_default());
                    }
                    EntryKind::Blob | EntryKind::Foreign => {}
                }
            }
        }
        Ok(())
    }

    fn pass(&self, fields: &Object) {
        fields.values().for_each(|value| self.pass_ids(value.as_str()));
        for time in TIMES.iter().filter_map(|name| fields.get(*name)?.parse::<Timestamp>().ok()) {
            self.second.fetch_max(time.as_second(), Relaxed);
        }
    }

    fn pass_ids(&self, text: &str) {
        for rest in text.split(ID_PREFIX).skip(1) {
            let number = rest
                .split(|next: char| !next.is_ascii_alphanumeric())
                .next()
                .filter(|digits| digits.len() == 6);
            self.id.fetch_max(number.and_then(|digits| digits.parse().ok()).unwrap_or(0), Relaxed);
        }
    }
}
