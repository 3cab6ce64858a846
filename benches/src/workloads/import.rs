//! A file of chats, from its bytes to a sidebar.

use std::fs::File;
use std::io::{BufWriter, Write};

use anyhow::Result;

use super::appends::settle;
use super::{Bench, Round, USER, timed};
use crate::engine::{Engine, Setup};

const MESSAGES: usize = 200;

pub fn import<E: Engine>(bench: &Bench) -> Result<impl Round> {
    let (file, chats) = (tempfile::NamedTempFile::new_in(&bench.dir)?, bench.size(500));
    write_chats(bench, file.as_file(), chats)?;
    Ok(move || {
        let mut store = bench.store::<E>(Setup::default(), 0, 1)?;
        timed(chats, || {
            store.engine.import(file.path(), USER)?;
            settle(&mut store.engine, chats, chats * MESSAGES)
        })
    })
}

pub fn write_chats(bench: &Bench, file: &File, chats: usize) -> Result<()> {
    let mut out = BufWriter::new(file);
    for chat in 0..chats {
        let bodies: Vec<_> =
            (0..MESSAGES).map(|at| bench.corpus.body(chat * MESSAGES + at).as_str()).collect();
        writeln!(out, r#"{{"messages":[{}]}}"#, bodies.join(","))?;
    }
    out.into_inner().map_err(|error| error.into_error())?.sync_all()?;
    Ok(())
}
