//! What concerns a store as a whole.

use sheafdb::{Result, Starter, Store};

use crate::call::{Answer, Call, page, value};

pub fn call(store: &Store, call: &mut Call) -> Result<Answer> {
    methods!(call {
        new_id() => value(Ok(store.new_id::<String>())),
        refresh() => value(store.refresh()),
        check(repair: bool) => value(if repair { store.repair() } else { store.check() }),
        search(text: String, sessions: super::search::Sessions) => {
            page(super::search::narrowed(sessions.narrow(store.search(&text)), call)?.fetch())
        },
        stats() => value(store.stats()),
        seed(folder: Option<String>) => {
            value(store.seed(&folder.map_or_else(|| Ok(Starter::bundled()), Starter::from_folder)?))
        },
    })
}
