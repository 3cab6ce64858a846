//! Full-text search, and vector stores.

use serde::Deserialize;
use sheafdb::search::Search;
use sheafdb::{Chunk, Object, Result, Timestamp, VectorScope, VectorStores, Vectors};

use super::documents;
use crate::call::{Answer, Call, Writer, page, value};

#[derive(Deserialize)]
struct Filter {
    user: Option<String>,
    session: Option<String>,
    since: Option<Timestamp>,
    before: Option<Timestamp>,
    limit: usize,
}

pub fn narrowed<'a, T>(search: Search<'a, T>, call: &mut Call) -> Result<Search<'a, T>> {
    let Filter { user, session, since, before, limit } = call.argument("filter")?;
    let search = session.into_iter().fold(user.into_iter().fold(search, Search::user), Search::session);
    Ok(before.into_iter().fold(since.into_iter().fold(search, Search::since), Search::before).limit(limit))
}

pub fn stores(port: VectorStores, call: &mut Call) -> Result<Answer> {
    documents::read(&port, call).transpose().unwrap_or_else(|| write_stores(port, call))
}

pub fn write_stores<S: Writer>(port: VectorStores<S>, call: &mut Call) -> Result<Answer> {
    methods!(call {
        register(template: String, scope: VectorScope) => S::answer(port.register(template, scope)),
        _ => documents::write(port, call),
    })
}

pub fn vectors(port: Vectors, call: &mut Call) -> Result<Answer> {
    methods!(call {
        count() => value(port.count()),
        search(query: Vec<f32>, limit: usize, filter: Object) => page(port.search(&query, limit, &filter)),
        _ => write_vectors(port, call),
    })
}

pub fn write_vectors<S: Writer>(port: Vectors<S>, call: &mut Call) -> Result<Answer> {
    methods!(call {
        upsert(chunks: Vec<Chunk>) => S::answer(port.upsert(chunks)),
        delete_file(file: String) => S::answer(port.delete_file(&file)),
    })
}
