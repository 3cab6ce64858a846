//! A bot on a platform whose events come late, out of order and twice, against who can really read each room.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use serde_json::json;
use sheafdb::Store;
use sheafdb::graph::*;

use super::platform::{Event, Platform, ROOMS};
use super::seeds;

/// A version of a post, or a memory that came from it.
struct Item {
    source: Source,
    post: usize,
    text: String,
    /// When the post came to say that.
    time: i64,
}

struct Bot {
    store: Store,
    scout: Perspective,
    platform: Platform,
    random: Rng,
    /// Everything that Sheaf has been told, whether or not it still waits in intake.
    received: Vec<Event>,
    items: Vec<Item>,
    /// The texts that have started a run.
    answered: BTreeSet<String>,
}

impl Bot {
    fn room(&self, room: usize) -> ConversationId {
        self.scout.conversation_id("chat", &room.to_string())
    }

    fn deliver_one(&mut self) {
        let index = self.random.usize(..self.platform.in_flight.len());
        let comes_again = self.random.u8(..8) == 0;
        let in_flight = &mut self.platform.in_flight;
        let event = if comes_again { in_flight[index].clone() } else { in_flight.remove(index) };
        self.received.push(event.clone());
        match &event.observation {
            None => _ = self.scout.conversations().upsert("chat", event.place()).unwrap(),
            Some(seen) if self.random.u8(..4) == 0 => self.capture_and_answer(seen.clone(), None),
            Some(seen) => _ = self.scout.intake().enqueue(NewEvent::of(seen).unwrap()).unwrap(),
        }
    }

    fn work_once(&mut self) -> bool {
        let Some(claim) = self.scout.intake().claim(&Worker::default()).unwrap() else { return false };
        self.capture_and_answer(claim.event.parse().unwrap(), Some(claim));
        true
    }

    fn capture_and_answer(&mut self, seen: Observation, claim: Option<Claim>) {
        let event = self.received.iter().find(|event| event.observation.as_ref() == Some(&seen)).unwrap();
        let (Event { room, time, post, .. }, message) = (event.clone(), self.scout.reference(&seen));
        let batch = self.store.batch();
        let together = batch.perspective("scout").unwrap();
        together.capture(seen);
        let started = together.runs().start(message.clone(), &Worker::default());
        claim.inspect(|claim| _ = together.intake().complete(claim));
        batch.commit().unwrap();

        let said = post.and_then(|(post, text)| Some((post, text?)));
        if let Some((post, text)) = said.clone() {
            self.items.push(Item { source: message.clone().into(), post, text, time });
        }
        let Some(OwnedRun { lease, .. }) = started.take().flatten() else { return };
        let (post, text) = said.expect("an echo or a deletion has started a run");
        assert!(self.answered.insert(text.clone()), "{text} has started a second run");
        let memory = NewMemory::new(&text, Audience::Everyone).citing(message);
        let source = (&self.scout.memories().remember(memory).unwrap()).into();
        self.items.push(Item { source, post, text, time });
        self.reply(room, &lease);
    }

    fn reply(&mut self, room: usize, lease: &RunLease) {
        let (runs, body) = (self.scout.runs(), json!({"text": "Noted."}));
        assert!(matches!(runs.begin_reply(lease, "answer", body.clone()).unwrap(), Begun::Perform(_)));
        let (id, echo) = self.platform.post_reply(room, &body);
        // The echo may overtake the answer to the post.
        if self.random.u8(..4) == 0 {
            let echo = self.scout.capture(echo.observation.clone().unwrap()).unwrap();
            assert_eq!(runs.start(echo.reference(), &Worker::default()).unwrap(), None);
        }
        self.platform.in_flight.push(echo);
        runs.end_effect(lease, "answer", Resolution::Sent(id)).unwrap();
        runs.finish(lease, RunStatus::Completed).unwrap();
    }

    /// Whether Sheaf has been told that `person` can read `room`, or that they cannot, since that came to be so.
    fn knows(&self, room: usize, person: usize) -> bool {
        let Some(&(can_read, since)) = self.platform.seats.get(&(room, person)) else { return true };
        let tells = |event: &Event| event.members.is_some() || (can_read && event.speaker == Some(person));
        self.received.iter().any(|event| event.room == room && event.time >= since && tells(event))
    }

    /// Whether showing `item` in `turn` would be a leak that Sheaf had the means to prevent.
    fn must_stay_out(&self, item: &Item, turn: usize) -> bool {
        let room = self.platform.posts[item.post].room;
        if room == turn && matches!(item.source, Source::Message(_)) {
            return false;
        }
        let has_changed = self.received.iter().any(|event| match &event.post {
            Some((post, text)) if *post == item.post => {
                event.time > item.time && *text != Some(item.text.clone())
            }
            _ => false,
        });
        let outsiders = &self.platform.members(turn) - &self.platform.members(room);
        has_changed
            || outsiders.into_iter().any(|person| self.knows(turn, person) && self.knows(room, person))
    }

    /// For each item, whether it enters.
    fn entering(&self, turn: usize) -> Vec<bool> {
        if self.scout.conversations().get(self.room(turn)).unwrap().is_none() {
            return Vec::new();
        }
        let context = self.scout.context(self.room(turn));
        let listed = context.memories().fetch().unwrap().whole().unwrap();
        let found = listed.iter().map(Source::from);
        #[cfg(feature = "search")]
        let found = {
            let hits = context.search("item").limit(1000).fetch().unwrap().whole().unwrap();
            found.chain(hits.into_iter().map(|hit| hit.source))
        };
        let found = BTreeSet::from_iter(found);
        let enters = |item: &Item| {
            let is_recalled = context.recall(item.source.clone()).unwrap().is_some();
            assert!(is_recalled || !found.contains(&item.source), "{} is found, and not recalled", item.text);
            is_recalled
        };
        self.items.iter().map(enters).collect()
    }

    /// Once Sheaf has caught up, nothing that may enter is kept out, and no question is left unanswered.
    fn catch_up_and_compare(&mut self) {
        while !self.platform.in_flight.is_empty() || self.work_once() {
            if !self.platform.in_flight.is_empty() {
                self.deliver_one();
            }
        }
        for turn in 0..ROOMS {
            for (item, enters) in self.items.iter().zip(self.entering(turn)) {
                let post = &self.platform.posts[item.post];
                // A turn's own messages have all their versions.
                if post.room != turn || !matches!(item.source, Source::Message(_)) {
                    assert_eq!(enters, !self.must_stay_out(item, turn), "{} in room {turn}", item.text);
                }
            }
        }
        let texts = self.platform.posts.iter().flat_map(|post| &post.text);
        assert_eq!(Vec::from_iter(texts.filter(|text| !self.answered.contains(*text))), [""; 0]);
    }
}

#[test]
fn nothing_reaches_a_reader_whom_sheaf_could_have_known_of() {
    let mut tried = BTreeMap::new();
    for (seed, store) in seeds() {
        let (scout, platform) = (store.perspective("scout").unwrap(), Platform::new(seed % 3 == 0));
        let (received, items, answered) = Default::default();
        let random = Rng::with_seed(seed);
        let mut bot = Bot { store: store.clone(), scout, platform, random, received, items, answered };
        for step in 1..=120 {
            match bot.random.u8(..7) {
                0..2 => bot.platform.act(&mut bot.random),
                2..5 if !bot.platform.in_flight.is_empty() => bot.deliver_one(),
                _ => _ = bot.work_once(),
            }
            if step % 6 == 0 {
                let turn = bot.random.usize(..ROOMS);
                for (item, enters) in bot.items.iter().zip(bot.entering(turn)) {
                    let must_stay_out = bot.must_stay_out(item, turn);
                    assert!(!(enters && must_stay_out), "{} has leaked into room {turn}", item.text);
                    *tried.entry((enters, must_stay_out)).or_insert(0) += 1;
                }
            }
        }
        bot.catch_up_and_compare();
    }
    println!("by whether they entered, and had to stay out: {tried:?}");
    let enough = 10 * seeds().len();
    assert!(tried[&(true, false)] > enough && tried[&(false, true)] > enough, "it was hardly tried");
}
