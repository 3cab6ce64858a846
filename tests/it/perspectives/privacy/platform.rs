//! A chat service: who can really read each room, what each message really says, and the events that tell of it.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use serde_json::json;
use sheafdb::Timestamp;
use sheafdb::graph::{Observation, Place};

const PEOPLE: usize = 3;
pub const ROOMS: usize = 3;

/// What an event reveals to whoever receives it.
#[derive(Clone)]
pub struct Event {
    pub room: usize,
    pub time: i64,
    pub members: Option<BTreeSet<usize>>,
    pub speaker: Option<usize>,
    /// The post that it concerns, and its text from then on. A deletion has none.
    pub post: Option<(usize, Option<String>)>,
    /// A bare list of the members has none.
    pub observation: Option<Observation>,
}

pub struct Post {
    pub room: usize,
    author: usize,
    id: String,
    /// `None` once it is deleted.
    pub text: Option<String>,
}

#[derive(Default)]
pub struct Platform {
    /// Slack gives edits and deletions ids of their own. Telegram and Discord use the message's.
    has_own_ids: bool,
    time: i64,
    /// For each room and person: whether they can read it, and since when that is so.
    pub seats: BTreeMap<(usize, usize), (bool, i64)>,
    pub posts: Vec<Post>,
    /// What has happened and has not been delivered.
    pub in_flight: Vec<Event>,
}

impl Event {
    pub fn place(&self) -> Place {
        let members = self.members.as_ref().map(|members| members.iter().map(usize::to_string).collect());
        Place { members, ..Place::from(self.room.to_string()).at(self.at()) }
    }

    fn at(&self) -> Timestamp {
        Timestamp::from_second(1_700_000_000 + self.time).unwrap()
    }
}

impl Platform {
    pub fn new(has_own_ids: bool) -> Self {
        let mut platform = Self { has_own_ids, ..Self::default() };
        for room in 0..ROOMS {
            platform.seats.extend((room..PEOPLE).map(|person| ((room, person), (true, 0))));
            platform.state_members(room);
        }
        platform
    }

    pub fn members(&self, room: usize) -> BTreeSet<usize> {
        (0..PEOPLE).filter(|&person| self.seats.get(&(room, person)).is_some_and(|seat| seat.0)).collect()
    }

    /// Someone joins, leaves, posts, edits or deletes.
    pub fn act(&mut self, random: &mut Rng) {
        self.time += 1;
        let (room, person) = (random.usize(..ROOMS), random.usize(..PEOPLE));
        let (members, new_text) = (self.members(room), format!("item {}", self.time));
        let is_theirs = |&index: &usize| {
            let post = &self.posts[index];
            (post.room, post.author) == (room, person) && post.text.is_some()
        };
        let own_post = random.choice(Vec::from_iter((0..self.posts.len()).filter(is_theirs)));
        match (members.contains(&person), random.u8(..10), own_post) {
            (false, 0..4, _) => self.seat(room, person, true, random),
            (false, ..) => {}
            (true, 0..2, _) if members.len() > 1 => self.seat(room, person, false, random),
            (true, 2..4, Some(index)) => self.change(index, Some(new_text)),
            // A link's preview has been added.
            (true, 4, Some(index)) => self.change(index, self.posts[index].text.clone()),
            (true, 5, Some(index)) => self.change(index, None),
            (true, ..) => self.post(room, person, None),
        }
    }

    /// The bot posts. Returns the post's id, which its echo has too.
    pub fn post_reply(&mut self, room: usize, body: &serde_json::Value) -> (String, Event) {
        self.time += 1;
        let members = (self.time % 2 == 0).then(|| self.members(room));
        let (id, event) = (self.time.to_string(), Event { members, ..self.event(room) });
        let echo = Observation::new("chat", event.place(), "bot", &id, body.clone()).at(event.at());
        (id, Event { observation: Some(echo), ..event })
    }

    fn seat(&mut self, room: usize, person: usize, can_read: bool, random: &mut Rng) {
        self.seats.insert((room, person), (can_read, self.time));
        if random.bool() {
            return self.state_members(room);
        }
        let members = self.members(room);
        self.post(room, *members.first().unwrap(), Some(members));
    }

    fn state_members(&mut self, room: usize) {
        self.in_flight.push(Event { members: Some(self.members(room)), ..self.event(room) });
    }

    fn post(&mut self, room: usize, author: usize, members: Option<BTreeSet<usize>>) {
        let (id, text) = (self.time.to_string(), format!("item {}", self.time));
        let post = Some((self.posts.len(), Some(text.clone())));
        let event = Event { members, speaker: Some(author), post, ..self.event(room) };
        let seen = Observation::new("chat", event.place(), author.to_string(), &id, json!({ "text": text }));
        self.in_flight.push(Event { observation: Some(seen.at(event.at())), ..event });
        self.posts.push(Post { room, author, id, text: Some(text) });
    }

    fn change(&mut self, index: usize, text: Option<String>) {
        self.posts[index].text = text.clone();
        let Post { room, author, id, .. } = &self.posts[index];
        let own_id = if self.has_own_ids { self.time.to_string() } else { id.clone() };
        let seen = match &text {
            Some(text) => {
                let body = json!({"text": text, "preview": self.time});
                Observation::new("chat", room.to_string(), author.to_string(), own_id, body).edit_of(id)
            }
            None => {
                Observation { external_id: own_id, ..Observation::deletion("chat", room.to_string(), id) }
            }
        };
        let (speaker, event) = (text.is_some().then_some(*author), self.event(*room));
        let observation = Some(seen.at(event.at()));
        self.in_flight.push(Event { speaker, post: Some((index, text)), observation, ..event });
    }

    fn event(&self, room: usize) -> Event {
        Event { room, time: self.time, members: None, speaker: None, post: None, observation: None }
    }
}
