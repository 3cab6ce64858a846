//! Whole turns of an agent, spread over several chats. Most of them make a trace body expire.

use anyhow::{Result, ensure};
use sheafdb::{Json, Trace, WorkingMemory};

use super::appends::settle;
use super::{Bench, Round, timed};
use crate::engine::{Engine, Kept, Setup, TRACE_BODIES, Turn};

const CHATS: usize = 32;
const TURNS_PER_CHAT: usize = 125;
const TRACE_BYTES: usize = 16 << 10;
const MEMORY_BYTES: usize = 4 << 10;
/// How many different traces and snapshots there are. It is coprime to `CHATS`, so each turn changes its chat's.
const VARIANTS: usize = 61;

pub fn turns<E: Engine>(bench: &Bench) -> Result<impl Round> {
    let variant = |index| {
        let request = Json::new(&bodies_within(bench, index * 67, TRACE_BYTES))?;
        Ok((Trace::new(request, "stop").tokens(4000, 200), bodies_within(bench, index * 71, MEMORY_BYTES)))
    };
    let variants = (0..VARIANTS).map(variant).collect::<Result<Vec<_>>>()?;
    let per_chat = bench.size(TURNS_PER_CHAT);
    Ok(move || {
        let (mut store, count) = (bench.store::<E>(Setup::default(), CHATS, 1)?, per_chat * CHATS);
        let time = timed(count, || {
            for index in 0..count {
                let ((trace, entries), name) =
                    (variants[index % VARIANTS].clone(), (index / CHATS).to_string());
                let turn = Turn {
                    messages: std::array::from_fn(|offset| bench.corpus.body(4 * index + offset)),
                    trace: trace.turn(&name),
                    memory: WorkingMemory { turn: Some(name), entries, ..WorkingMemory::default() },
                };
                store.engine.turn(&store.chats[index % CHATS], turn)?;
            }
            settle(&mut store.engine, CHATS, 4 * count)
        })?;
        let expected = Kept {
            trace_headers: per_chat,
            trace_bodies: per_chat.min(TRACE_BODIES),
            memory_turn: Some((per_chat - 1).to_string()),
        };
        for chat in &store.chats {
            let kept = store.engine.kept(chat)?;
            ensure!(kept == expected, "a chat has {kept:?}");
        }
        Ok(time)
    })
}

/// Bodies from `first` on that nearly fill `room` bytes.
fn bodies_within(bench: &Bench, first: usize, mut room: usize) -> Vec<Json> {
    let fits = |body: &&Json| room.checked_sub(body.as_str().len()).map(|left| room = left).is_some();
    (first..first + 200).map(|index| bench.corpus.body(index)).filter(fits).cloned().collect()
}
