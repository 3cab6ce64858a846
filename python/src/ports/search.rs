//! Full-text search, and vector stores.

use serde::Deserialize;
use sheafdb::search::{Hit, Search};
use sheafdb::{Chunk, Object, Result, Timestamp, VectorScope, VectorStores, Vectors};

use super::documents;
use crate::call::{Answer, Call, Writer, page, value};

#[derive(Deserialize)]
struct Filter {
    user: Option<String>,
    session: Option<String>,
    since: Option<Timestamp>,
    before: Option<Timestamp>,
    role: Option<String>,
    #[serde(default)]
    one_per_chat: bool,
    limit: usize,
    after: Option<String>,
}

/// The sidebar's filters.
#[derive(Deserialize)]
pub struct Sessions {
    agent: Option<String>,
    tag: Option<String>,
    archived: Option<bool>,
    top_level: bool,
}

pub fn narrowed<'a, T>(search: Search<'a, T>, call: &mut Call) -> Result<Search<'a, T>> {
    let Filter { user, session, since, before, role, one_per_chat, limit, after } =
        call.argument("filter")?;
    let search = session.into_iter().fold(user.into_iter().fold(search, Search::user), Search::session);
    let search = before.into_iter().fold(since.into_iter().fold(search, Search::since), Search::before);
    let search = role.as_deref().into_iter().fold(search, Search::role);
    let search = if one_per_chat { search.one_per_chat() } else { search };
    Ok(search.limit(limit).after(after.as_deref().map(str::parse).transpose()?))
}

impl Sessions {
    pub fn narrow<'a>(self, search: Search<'a, Hit>) -> Search<'a, Hit> {
        let search = self.agent.as_deref().into_iter().fold(search, Search::agent);
        let search = self.tag.as_deref().into_iter().fold(search, Search::tag);
        let search = self.archived.into_iter().fold(search, Search::archived);
        if self.top_level { search.top_level() } else { search }
    }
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
