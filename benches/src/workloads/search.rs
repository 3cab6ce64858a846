//! Full-text search beside FTS5, and exact vector search beside sqlite-vec.

use anyhow::{Result, ensure};
use rusqlite::params;
use serde_json::json;
use sheafdb::{Chunk, Json, Object, VectorScope, VectorTemplate};

use super::{Bench, Times, timed};
use crate::corpus::{prose, word};
use crate::engine::{Engine, Setup};
use crate::sheaf::Sheaf;
use crate::sqlite::Sqlite;

const HITS: usize = 20;
const DIMENSIONS: usize = 384;
const NEIGHBOURS: usize = 10;

pub fn text(bench: &Bench) -> Result<Times> {
    let mut sheaf = bench.store::<Sheaf>(Setup::default(), bench.size(5000), 1)?;
    let mut peer = bench.store::<Sqlite>(Setup::default(), 0, 1)?;
    peer.engine.connection.execute_batch("CREATE VIRTUAL TABLE texts USING fts5(text, chat UNINDEXED)")?;
    let mut random = fastrand::Rng::with_seed(2);
    for chats in sheaf.chats.chunks(50) {
        let said: Vec<_> =
            (0..chats.len() * 200).map(|at| (&*chats[at / 200], prose(&mut random, 5..60))).collect();
        let bodies: Vec<_> =
            said.iter().map(|(_, text)| Json::from(json!({"role": "user", "content": text}))).collect();
        sheaf.engine.append(&said.iter().map(|(chat, _)| *chat).zip(&bodies).collect::<Vec<_>>())?;
        peer.engine.write(|tx| {
            let mut insert = tx.prepare_cached("INSERT INTO texts VALUES (?, ?)")?;
            Ok(said.iter().try_for_each(|(chat, text)| insert.execute([text, *chat]).map(drop))?)
        })?;
    }
    peer.engine.connection.execute_batch("INSERT INTO texts (texts) VALUES ('optimize')")?;

    // Words as people ask for them: the commonest hundred are left out, as they are FTS5's worst case.
    let mut asked = || word((100.0 * 500f64.powf(random.f64())) as u64);
    let queries: Vec<_> =
        (0..200).map(|at| if at % 2 == 0 { asked() } else { format!("{} {}", asked(), asked()) }).collect();
    let in_sheaf = |query: &String| Ok(sheaf.engine.0.search(query).limit(HITS).fetch()?.len());
    let in_peer = |query: &String| {
        let mut select = peer.engine.connection.prepare_cached(
            "SELECT chat, text, snippet(texts, 0, '[', ']', '…', 24) FROM texts(?) ORDER BY rank LIMIT ?",
        )?;
        let rows = select.query_map(params![query, HITS as i64], |row| row.try_into())?;
        Ok(rows.collect::<Result<Vec<(String, String, String)>, _>>()?.len())
    };
    agreeing(bench, &queries, in_sheaf, in_peer)
}

pub fn vectors(bench: &Bench) -> Result<Times> {
    register_sqlite_vec()?;
    let sheaf = bench.store::<Sheaf>(Setup::default(), 0, 1)?;
    let mut peer = bench.store::<Sqlite>(Setup::default(), 0, 1)?;
    peer.engine.connection.execute_batch(&format!(
        "CREATE VIRTUAL TABLE chunks USING vec0(embedding float[{DIMENSIONS}] distance_metric=cosine)"
    ))?;
    let store = &sheaf.engine.0;
    store.vector_templates().save(VectorTemplate::new("notes", DIMENSIONS as _))?;
    let notes = store.vectors(store.vector_stores().register("notes", VectorScope::Global)?.id);

    let mut random = fastrand::Rng::with_seed(3);
    let mut embedding = || (0..DIMENSIONS).map(|_| random.f32() - 0.5).collect::<Vec<_>>();
    let bytes = |embedding: &[f32]| embedding.iter().flat_map(|x| x.to_ne_bytes()).collect::<Vec<_>>();
    for file in 0..bench.size(100) {
        let chunk = |at| (file * 1000 + at, embedding());
        let chunks: Vec<_> = (0..1000).map(chunk).collect();
        peer.engine.write(|tx| {
            let mut insert = tx.prepare_cached("INSERT INTO chunks (rowid, embedding) VALUES (?, ?)")?;
            Ok(chunks
                .iter()
                .try_for_each(|(id, x)| insert.execute(params![*id as i64, bytes(x)]).map(drop))?)
        })?;
        notes.upsert(chunks.into_iter().map(|(id, embedding)| Chunk {
            id: id.to_string(),
            file: file.to_string(),
            embedding,
            ..Chunk::default()
        }))?;
    }

    let queries: Vec<_> = (0..20).map(|_| embedding()).collect();
    let in_sheaf = |query: &Vec<f32>| {
        let hits = notes.search(query, NEIGHBOURS, &Object::new())?;
        hits.iter().map(|hit| Ok(hit.chunk.id.parse()?)).collect::<Result<Vec<i64>>>()
    };
    let in_peer = |query: &Vec<f32>| {
        let mut select = (peer.engine.connection)
            .prepare_cached("SELECT rowid FROM chunks WHERE embedding MATCH ? AND k = ? ORDER BY distance")?;
        let rows = select.query_map(params![bytes(query), NEIGHBOURS as i64], |row| row.get(0))?;
        Ok(rows.collect::<Result<Vec<i64>, _>>()?)
    };
    agreeing(bench, &queries, in_sheaf, in_peer)
}

/// Times two ways to answer the queries, after a first pass that builds indexes and shows that they agree.
fn agreeing<Q, A: PartialEq + std::fmt::Debug>(
    bench: &Bench,
    queries: &[Q],
    sheaf: impl Fn(&Q) -> Result<A>,
    peer: impl Fn(&Q) -> Result<A>,
) -> Result<Times> {
    for query in queries {
        let (ours, theirs) = (sheaf(query)?, peer(query)?);
        ensure!(ours == theirs, "Sheaf answers {ours:?}, and its peer {theirs:?}");
    }
    let all = |answer: &dyn Fn(&Q) -> Result<A>| {
        timed(queries.len(), || queries.iter().try_for_each(|query| answer(query).map(drop)))
    };
    bench.compare(|| all(&sheaf), || all(&peer))
}

#[expect(unsafe_code, reason = "SQLite loads extensions through its C interface alone")]
fn register_sqlite_vec() -> Result<()> {
    use rusqlite::auto_extension::{RawAutoExtension, register_auto_extension};
    // SAFETY: the crate declares the entry point without its arguments; in C it has an extension's signature.
    unsafe {
        let entry = std::mem::transmute::<*const (), RawAutoExtension>(sqlite_vec::sqlite3_vec_init as _);
        Ok(register_auto_extension(entry)?)
    }
}
