//! Sheaf's side.

use std::fs::File;
use std::path::Path;

use anyhow::{Result, ensure};
use sheafdb::{Durability, ImportOptions, Json, Message, NewMessage, NewSession, Page, Store};

use crate::engine::{Engine, Kept, Setup, Tally, Turn};

pub struct Sheaf(pub Store);

impl Engine for Sheaf {
    const NAME: &str = "sheaf";

    fn open(directory: &Path, setup: Setup) -> Result<Self> {
        let durability = if setup.buffered { Durability::Buffered } else { Durability::Durable };
        Ok(Self(Store::options().durability(durability).watch(setup.watch).open(directory)?))
    }

    fn share(&self) -> Result<Self> {
        Ok(Self(self.0.clone()))
    }

    fn checkpoint(&mut self) -> Result<()> {
        Ok(self.0.checkpoint()?)
    }

    fn create(&mut self, sessions: &[(String, String)]) -> Result<()> {
        let mut batch = self.0.batch();
        for (id, user) in sessions {
            batch.sessions().create(NewSession::for_user(user).id(id).title("New chat"));
        }
        Ok(batch.commit()?)
    }

    fn rename(&mut self, chat: &str, title: &str) -> Result<()> {
        self.0.sessions().update(chat, |session| session.title = Some(title.into()))?;
        Ok(())
    }

    fn title(&mut self, chat: &str) -> Result<Option<String>> {
        Ok(self.0.sessions().get(chat)?.and_then(|session| session.title))
    }

    fn delete(&mut self, chat: &str) -> Result<()> {
        ensure!(self.0.sessions().delete(chat)?);
        Ok(())
    }

    fn sidebar(&mut self, user: &str, limit: usize) -> Result<Tally> {
        let page = self.0.sessions().headers().user(user).limit(limit).fetch()?;
        Ok(page.iter().map(|header| header.message_count).collect())
    }

    fn append(&mut self, messages: &[(&str, &Json)]) -> Result<()> {
        if let [(chat, body)] = *messages {
            self.0.messages(chat).append(NewMessage::new(body.clone()))?;
            return Ok(());
        }
        let mut batch = self.0.batch();
        for &(chat, body) in messages {
            batch.messages(chat).append(NewMessage::new(body.clone()));
        }
        Ok(batch.commit()?)
    }

    fn turn(&mut self, chat: &str, turn: Turn) -> Result<()> {
        let mut batch = self.0.batch();
        batch.messages(chat).append_all(turn.messages.map(|body| NewMessage::new(body.clone())));
        batch.traces(chat).record(turn.trace);
        batch.working_memory(chat).save(turn.memory);
        Ok(batch.commit()?)
    }

    fn kept(&mut self, chat: &str) -> Result<Kept> {
        let headers = self.0.traces(chat).headers().fetch()?;
        Ok(Kept {
            trace_headers: headers.len(),
            trace_bodies: headers.iter().filter(|header| !header.body_expired).count(),
            memory_turn: self.0.working_memory(chat).get()?.and_then(|memory| memory.turn),
        })
    }

    fn load(&mut self, chat: &str) -> Result<Tally> {
        Ok(tally(&self.0.messages(chat).all()?))
    }

    fn last(&mut self, chat: &str, count: usize) -> Result<Tally> {
        Ok(tally(&self.0.messages(chat).last(count)?))
    }

    fn import(&mut self, file: &Path, user: &str) -> Result<()> {
        Ok(self.0.import(
            "chats",
            File::open(file)?,
            &ImportOptions { user: Some(user.into()), format: None },
            drop,
        )?)
    }
}

fn tally(messages: &Page<Message>) -> Tally {
    messages.iter().map(|message| message.body.as_str().len() as u64).collect()
}
