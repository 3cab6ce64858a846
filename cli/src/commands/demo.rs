//! `demo`.

use jiff::SignedDuration;
use serde::Deserialize;
use sheafdb::{Json, NewMessage, Session, Store, Timestamp};

use super::{Context, sessions};
use crate::args::Ls;
use crate::failure::Result;

#[derive(Deserialize)]
struct Sample {
    minutes_ago: i64,
    session: Session,
    messages: Vec<Json>,
}

pub fn demo(context: &mut Context) -> Result {
    let store = context.writer()?;
    add_chats(&store)?;
    let (out, data) = (&mut context.out, context.location.data.display());
    sessions::ls(&store, out, &Ls::default())?;
    out.remark("")?;
    out.remark(format_args!("Each chat is a folder of plain files in {data}. Try:"))?;
    out.remark("  sheaf show demo-trip")?;
    let namespace = sheafdb::backend::name_for(&context.location.namespace)?;
    out.remark(format_args!("  cat {data}/{namespace}/conversations/demo-trip/messages.jsonl"))
}

/// The ids and external ids are fixed, so a second run finds everything there already.
fn add_chats(store: &Store) -> Result {
    let samples: Vec<Sample> =
        serde_json::from_str(include_str!("demo.json")).expect("the samples are valid");
    let (now, mut batch) =
        (Timestamp::from_second(Timestamp::now().as_second()).expect("it is now"), store.batch());
    for Sample { minutes_ago, session, messages } in samples {
        let (id, created_at) = (session.id.clone(), now - SignedDuration::from_mins(minutes_ago));
        batch.sessions().get_or_create(Session { created_at, ..session });
        let messages = messages.into_iter().zip(1..).map(|(body, index)| {
            NewMessage::new(body)
                .external_id(format!("demo-{index}"))
                .at(created_at + SignedDuration::from_secs(9 * index))
        });
        batch.messages(id).append_all(messages);
    }
    Ok(batch.commit()?)
}
