//! The threads that were used last, so that a step reads only the end of its log.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use sheafdb::Result;

use super::thread::{Ids, Thread};

/// Bytes of log. In memory they take about three times as much.
const BUDGET_BYTES: usize = 64 << 20;
/// What even an empty thread counts for.
const LEAST_BYTES: usize = 16 << 10;

pub struct Slot {
    pub thread: Mutex<Thread>,
    pub log_bytes: AtomicUsize,
}

#[derive(Default)]
pub struct Cache {
    process: u32,
    uses: u64,
    /// Each with its last use.
    slots: HashMap<String, (u64, Arc<Slot>)>,
}

impl Cache {
    pub fn slot(&mut self, thread: &str) -> Result<Arc<Slot>> {
        // After a fork, a slot may be locked by a thread that does not exist here.
        if self.process != std::process::id() {
            *self = Self { process: std::process::id(), ..Self::default() };
        }
        self.uses += 1;
        if let Some((last_use, slot)) = self.slots.get_mut(thread) {
            *last_use = self.uses;
            return Ok(slot.clone());
        }
        let slot = Arc::new(Slot { thread: Mutex::new(Thread::new(Ids::of(thread)?)), log_bytes: 0.into() });
        self.make_room();
        self.slots.insert(thread.into(), (self.uses, slot.clone()));
        Ok(slot)
    }

    /// Frees half at a time, so that sorting is rare.
    fn make_room(&mut self) {
        let cost = |slot: &Slot| slot.log_bytes.load(Ordering::Relaxed).max(LEAST_BYTES);
        if self.slots.values().map(|(_, slot)| cost(slot)).sum::<usize>() <= BUDGET_BYTES {
            return;
        }
        let (mut slots, mut total): (Vec<_>, _) = (self.slots.drain().collect(), 0);
        slots.sort_unstable_by_key(|(_, (last_use, _))| std::cmp::Reverse(*last_use));
        self.slots.extend(slots.into_iter().take_while(|(_, (_, slot))| {
            let has_room = total < BUDGET_BYTES / 2;
            total += cost(slot);
            has_room
        }));
    }
}
