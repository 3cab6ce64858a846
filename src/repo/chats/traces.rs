use std::collections::HashSet;

use jiff::Timestamp;

use super::files::{self, Chat};
use super::redact::{names_credential, redact};
use super::sessions::Sessions;
use crate::backend::{Erasure, Folder, Key, Order, View, name_for};
use crate::error::{Error, Result};
use crate::model::{SessionId, Tokens, Trace, TraceBody, TraceHeader, TraceId};
use crate::repo::logs::{self, ALL, objects};
use crate::repo::tx::Tx;
use crate::repo::{List, Page, Reads, Repo, Scope, Writes, slot};
use crate::text::{self, Json};

/// The calls to models in one conversation. Headers are kept for good, and the newest 50 bodies; see
/// [`Options::trace_bodies`](crate::Options::trace_bodies).
///
/// ```
/// # use sheafdb::*;
/// # use serde_json::json;
/// # let store = Store::memory();
/// # let chat = store.sessions().create(NewSession::new())?;
/// let traces = store.traces(&chat.id);
/// traces.record(Trace::new(json!({"prompt": "Hi"}), json!({"text": "Hello"})).turn("t1").tokens(9, 2))?;
/// assert_eq!(traces.headers().fetch()?[0].turn.as_deref(), Some("t1"));
/// assert_eq!(traces.tokens()?.input, 9);
/// # Ok::<(), Error>(())
/// ```
pub struct Traces<'a, S = Repo>(Chat<'a, S>);

impl<'a, S: Scope> Traces<'a, S> {
    pub(crate) fn traces(scope: &'a S, id: SessionId) -> Self {
        Self(Chat { scope, id })
    }
}

impl<'a, S: Reads> Traces<'a, S> {
    /// The trace with this id, with its body unless that has expired.
    pub fn get(&self, id: impl Into<TraceId>) -> Result<Option<Trace>> {
        let id: TraceId = id.into();
        self.0.read(|view, folder| {
            let Some(header) = logs::find(view, folder, files::TRACES, Key::Id, id.as_str())? else {
                return Ok(None);
            };
            let body = slot::load::<TraceBody>(view, folder, &body_entry(&id)?)?.map(|stored| stored.value);
            let header = TraceHeader { session: self.0.id.clone(), body_expired: body.is_none(), ..header };
            Ok(Some(Trace { header, body }))
        })
    }

    /// Lists the headers, oldest first, without opening a body.
    pub fn headers(&self) -> List<'a, TraceHeader> {
        self.headers_where(|_| true)
    }

    /// Lists the headers of one turn's calls, oldest first.
    pub fn of_turn(&self, turn: &str) -> List<'a, TraceHeader> {
        let turn = turn.to_owned();
        self.headers_where(move |header| header.turn.as_ref() == Some(&turn))
    }

    /// Lists the calls of the turns that descend from `turn`, here and in sub-sessions, by their start.
    pub fn descendants(&self, turn: &str) -> List<'a, TraceHeader> {
        let (root, turn) = (self.0.clone(), turn.to_owned());
        let rank = |header: &TraceHeader| {
            let start = header.started_at.as_microsecond().abs_diff(i64::MIN).to_be_bytes();
            [&start[..], header.session.as_str().as_bytes(), b"\0", &header.seq.to_be_bytes()].concat()
        };
        List::sorted(move || descendants(&root, turn), rank)
    }

    /// The tokens of all calls together. A damaged header is an error, as the sum would be wrong.
    pub fn tokens(&self) -> Result<Tokens> {
        let headers = self.0.read(|view, folder| {
            objects::<TraceHeader>(view, folder, files::TRACES, ALL, Order::Ascending)
        })?;
        headers.map(|header| Ok(header?.tokens)).sum()
    }

    fn headers_where(&self, is_wanted: impl Fn(&TraceHeader) -> bool + 'a) -> List<'a, TraceHeader> {
        let chat = self.0.clone();
        let open = move |first| {
            let (headers, bodies) = chat.read(|view, folder| {
                let bodies =
                    HashSet::<_>::from_iter(files::named_in(view, folder, files::TRACE_BODIES, ".json")?);
                Ok((
                    objects::<TraceHeader>(view, folder, files::TRACES, first..=u64::MAX, Order::Ascending)?,
                    bodies,
                ))
            })?;
            let complete = move |header: TraceHeader| {
                let body_expired = !name_for(header.id.as_str()).is_ok_and(|name| bodies.contains(&name));
                TraceHeader { session: chat.id.clone(), body_expired, ..header }
            };
            Ok(headers
                .filter(move |header| header.as_ref().map_or(true, &is_wanted))
                .map(move |header| header.map(&complete)))
        };
        List::by_seq(open, |header| header.seq)
    }
}

impl<'f, S: Writes<'f>> Traces<'_, S> {
    /// Stores a trace, and lets the oldest body beyond the limit expire. It fails if the id is taken.
    pub fn record(&self, trace: Trace) -> S::Out<TraceHeader> {
        let session = self.0.id.clone();
        self.0.write(|tx, folder| record(tx, folder, trace).map(|header| TraceHeader { session, ..header }))
    }

    /// Erases a trace, and says whether there was one.
    pub fn delete(&self, id: impl Into<TraceId>) -> S::Out<bool> {
        let id: TraceId = id.into();
        self.0.write(move |tx, folder| {
            if tx.find(folder, files::TRACES, Key::Id, id.as_str())?.is_none() {
                return Ok(false);
            }
            logs::retain(tx, folder, files::TRACES, |header: TraceHeader| header.id != id)?;
            tx.remove(folder, &body_entry(&id)?)?;
            tx.erase(folder, Erasure::Entries).map(|()| true)
        })
    }
}

pub fn body_entry(id: &TraceId) -> Result<String> {
    Ok(format!("{}/{}.json", files::TRACE_BODIES, name_for(id.as_str())?))
}

fn record(tx: &mut Tx, folder: &Folder, Trace { mut header, mut body }: Trace) -> Result<TraceHeader> {
    match header.id.assigned() {
        Some(id) if tx.find(folder, files::TRACES, Key::Id, id)?.is_some() => {
            return Err(Error::exists("trace", id));
        }
        Some(_) => {}
        None => header.id = tx.new_id().into(),
    }
    if header.started_at == Timestamp::UNIX_EPOCH {
        header.started_at = tx.now();
    }
    header.metadata.retain(|name, _| !names_credential(name));
    let mut metadata = Json::new(&header.metadata)?;
    let in_body = body
        .iter_mut()
        .flat_map(|body| body.events.iter_mut().chain([&mut body.request, &mut body.response]));
    for json in in_body.chain([&mut metadata]) {
        text::check_depth(json.as_str().as_bytes(), 0).map(|()| redact(json))?;
    }
    header.metadata = metadata.parse()?;
    // What follows from where the line lies is not stored, so that a copied chat is right.
    let header =
        TraceHeader { seq: 0, session: SessionId::default(), body_expired: body.is_none(), ..header };
    let entry = body_entry(&header.id)?;
    body.as_ref().map(|body| slot::store(tx, folder, &entry, None, body)).transpose()?;
    let seq = tx.append_object(folder, files::TRACES, &header)?;
    expire(tx, folder)?;
    Ok(TraceHeader { seq, ..header })
}

fn expire(tx: &mut Tx, folder: &Folder) -> Result<()> {
    let (kept, state) = (tx.repo().settings().trace_bodies as u64, tx.log_state(folder, files::TRACES)?);
    if kept == 0 || state.count <= kept {
        return Ok(());
    }
    // Usually one body is due, and the one before it has gone already. If not, all are looked at.
    if let [due, before] = &bodies_beyond(tx, folder, kept)?[..]
        && tx.size(folder, due)?.is_some()
        && tx.size(folder, before)?.is_none()
    {
        return tx.remove(folder, due);
    }
    let mut bodies: HashSet<_> =
        tx.entries(folder, files::TRACE_BODIES)?.into_iter().map(|entry| entry.name).collect();
    let newest_first = objects::<TraceHeader>(tx, folder, files::TRACES, ALL, Order::Descending)?;
    let mut owned = Vec::new();
    for header in newest_first.filter(|header| !matches!(header, Err(Error::Damaged(_)))) {
        if bodies.is_empty() {
            break;
        }
        owned.extend(body_entry(&header?.id).ok().filter(|entry| bodies.remove(entry)));
    }
    owned.iter().skip(kept as usize).try_for_each(|entry| tx.remove(folder, entry))
}

/// The entries of the two bodies that were recorded before the newest `kept`, newest first.
fn bodies_beyond(view: &dyn View, folder: &Folder, mut kept: u64) -> Result<Vec<String>> {
    let (mut lines, mut entries) =
        (view.read_log(folder, files::TRACES, ALL, Order::Descending)?, Vec::new());
    let no_body = memchr::memmem::Finder::new("body_expired");
    while entries.len() < 2
        && let Ok(Some(line)) = lines.next_line()
    {
        // Parsing every line on the way would cost more than the rest of a turn.
        let header = || slot::parse::<TraceHeader>(line.json).unwrap_or_default();
        match kept {
            _ if no_body.find(line.json).is_some() && header().body_expired => {}
            0 => entries.extend(body_entry(&header().id)),
            _ => kept -= 1,
        }
    }
    Ok(entries)
}

/// Turn ids need only be unique within a session. A `parent_turn` that names none of its own session's turns
/// names one of the parent session's.
fn descendants<S: Reads>(root: &Chat<S>, turn: String) -> Result<Page<TraceHeader>> {
    enum Reach {
        Everything,
        Below(HashSet<String>),
    }
    let (mut found, mut seen) = (Page::default(), HashSet::new());
    let mut chats = vec![(root.id.clone(), Reach::Below(HashSet::from([turn])))];
    while let Some((id, mut reach)) = chats.pop() {
        // A person's edit can make parents circular.
        if !seen.insert(id.clone()) {
            continue;
        }
        let Page { items: mut rest, damage, .. } =
            Traces::traces(root.scope, id.clone()).headers().fetch()?;
        found.damage.extend(damage);
        match &mut reach {
            Reach::Everything => found.items.append(&mut rest),
            Reach::Below(turns) => {
                if id != root.id {
                    rest.iter().flat_map(|header| &header.turn).for_each(|own| _ = turns.remove(own));
                }
                let mut own = if id == root.id { turns.clone() } else { HashSet::new() };
                loop {
                    let is_child = |header: &mut TraceHeader| {
                        header
                            .parent_turn
                            .as_ref()
                            .is_some_and(|parent| turns.contains(parent) || own.contains(parent))
                    };
                    let children: Vec<_> = rest.extract_if(.., is_child).collect();
                    if children.is_empty() {
                        break;
                    }
                    own.extend(children.iter().flat_map(|header| header.turn.clone()));
                    found.items.extend(children);
                }
                *turns = own;
            }
        }
        for child in Sessions::sessions(root.scope).list().children_of(&id).fetch()? {
            let started_in = child.parent.and_then(|parent| parent.turn);
            chats.push(match &reach {
                Reach::Below(turns) if !started_in.is_some_and(|turn| turns.contains(&turn)) => {
                    (child.id, Reach::Below(turns.clone()))
                }
                _ => (child.id, Reach::Everything),
            });
        }
    }
    Ok(found)
}
