//! A session of the OpenAI Agents SDK: one chat, with a message for each item.

use sheafdb::{Error, Json, NewMessage, Result, Session, Store};

use super::or_empty;
use crate::call::{Answer, Call, bodies, value};

pub fn call(store: &Store, call: &mut Call) -> Result<Answer> {
    let id: String = call.argument("session_id")?;
    methods!(call {
        items(limit: Option<usize>) => {
            let messages = store.messages(&id);
            let page = or_empty(limit.map_or_else(|| messages.all(), |limit| messages.last(limit)))?;
            bodies(page.iter().map(|message| &message.body), &page.damage)
        },
        add(items: Vec<Json>, session: Session) => value(add(store, Session { id: id.into(), ..session }, &items)),
        replace(items: Vec<Json>, session: Session) => {
            let mut batch = store.batch();
            batch.sessions().get_or_create(Session { id: id.as_str().into(), ..session });
            batch.messages(&id).retract(..);
            batch.messages(&id).append_all(items.into_iter().map(NewMessage::new));
            value(batch.commit())
        },
        last() => {
            let last = or_empty(store.messages(&id).last(1))?;
            value(Ok(last.first().map(|message| (message.seq, &message.body))))
        },
        pop(only_seq: Option<u64>) => pop(store, &id, only_seq),
        clear() => value(store.sessions().delete(id)),
    })
}

fn add(store: &Store, session: Session, items: &[Json]) -> Result<()> {
    let (id, messages) = (session.id.clone(), || items.iter().cloned().map(NewMessage::new));
    match store.messages(&id).append_all(messages()) {
        Err(Error::NotFound { .. }) => {
            let mut batch = store.batch();
            batch.sessions().get_or_create(session);
            batch.messages(&id).append_all(messages());
            batch.commit()
        }
        appended => appended.map(drop),
    }
}

fn pop(store: &Store, id: &str, only_seq: Option<u64>) -> Result<Answer> {
    let id = sheafdb::SessionId::from(id);
    let last = store.transaction(&[&id], |tx| {
        let mut last = or_empty(tx.messages(&id).last(1))?;
        last.items.retain(|message| only_seq.is_none_or(|seq| seq == message.seq));
        last.iter().try_for_each(|message| tx.messages(&id).retract(message.seq..=message.seq))?;
        Ok(last)
    })?;
    bodies(last.iter().map(|message| &message.body), &last.damage)
}
