//! Random members, audiences and lineages, against the rule as it is stated.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use serde_json::json;
use sheafdb::graph::*;

use super::seeds;

const PEOPLE: usize = 4;
const ROOMS: usize = 4;

#[derive(Clone)]
enum Hearers {
    Everyone,
    Actors(BTreeSet<usize>),
    Room(usize),
}

/// A message, or one revision of a memory. Its text is `item <its index>`.
#[derive(Clone)]
struct Item {
    source: Source,
    hearers: Hearers,
    lineage: BTreeSet<usize>,
    released: BTreeSet<usize>,
    exists: bool,
    /// For a memory, the item that is its latest revision.
    latest: usize,
}

struct World {
    scout: Perspective,
    identities: Vec<Identity>,
    /// For each person, whose actor they are linked to.
    actors: Vec<usize>,
    members: BTreeMap<usize, BTreeSet<usize>>,
    items: Vec<Item>,
}

impl World {
    fn hears(&self, person: usize, hearers: &Hearers) -> bool {
        match hearers {
            Hearers::Everyone => true,
            Hearers::Actors(actors) => actors.contains(&self.actors[person]),
            Hearers::Room(room) => {
                self.members[room].iter().any(|&member| self.actors[member] == self.actors[person])
            }
        }
    }

    fn passes(&self, turn: usize, index: usize, binds: bool) -> bool {
        let (item, listeners) = (&self.items[index], &self.members[&turn]);
        let is_heard = |hearers: &Hearers| {
            matches!(hearers, Hearers::Everyone)
                || (!listeners.is_empty() && listeners.iter().all(|&person| self.hears(person, hearers)))
        };
        item.exists
            && (!binds || (is_heard(&item.hearers) && is_heard(&self.items[item.latest].hearers)))
            && item.lineage.iter().all(|&source| self.passes(turn, source, binds))
            && item.released.iter().all(|&source| self.passes(turn, source, false))
    }

    fn may_enter(&self, turn: usize, index: usize) -> bool {
        let Item { source, hearers, exists, .. } = &self.items[index];
        let is_own = matches!((source, hearers), (Source::Message(_), Hearers::Room(room)) if *room == turn);
        (is_own && *exists) || self.passes(turn, index, true)
    }

    fn room(&self, room: usize) -> ConversationId {
        self.scout.conversation_id("chat", &room.to_string())
    }

    fn audience(&self, hearers: &Hearers) -> Audience {
        match hearers {
            Hearers::Everyone => Audience::Everyone,
            Hearers::Actors(actors) => {
                Audience::actors(actors.iter().map(|&actor| &self.identities[actor].actor))
            }
            Hearers::Room(room) => Audience::Conversation(self.room(*room)),
        }
    }

    fn seat(&mut self, room: usize, members: BTreeSet<usize>) {
        let place = Place::from(room.to_string()).members(members.iter().map(usize::to_string));
        self.scout.conversations().upsert("chat", place).unwrap();
        self.members.insert(room, members);
    }

    fn add(&mut self, item: Item, replaces: Option<usize>) {
        let latest = self.items.len();
        self.items.iter_mut().filter(|old| Some(old.latest) == replaces).for_each(|old| old.latest = latest);
        self.items.push(Item { latest, ..item });
    }

    fn change(&mut self, random: &mut Rng) {
        let some =
            |random: &mut Rng| BTreeSet::from_iter((0..random.usize(..4)).map(|_| random.usize(..PEOPLE)));
        let (room, person, text) =
            (random.usize(..ROOMS), random.usize(..PEOPLE), format!("item {}", self.items.len()));
        let hearers = [Hearers::Everyone, Hearers::Actors(some(random)), Hearers::Room(room)]
            [random.usize(..3)]
        .clone();
        let existing: Vec<_> = (0..self.items.len()).filter(|&index| self.items[index].exists).collect();
        let lineage: BTreeSet<_> =
            (0..random.usize(..3)).flat_map(|_| random.choice(&existing).copied()).collect();
        let target = random.choice(&existing).map(|&index| self.items[self.items[index].latest].clone());
        let sources = lineage.iter().map(|&index| self.items[index].source.clone()).collect();
        let new = NewMemory { lineage: sources, ..NewMemory::new(&text, self.audience(&hearers)) };
        let item = |source| Item {
            source,
            hearers: hearers.clone(),
            lineage: lineage.clone(),
            released: [].into(),
            exists: true,
            latest: 0,
        };
        let said = |room: usize| {
            Observation::new("chat", room.to_string(), person.to_string(), &text, json!({ "text": text }))
        };
        let scout = self.scout.clone();

        match (random.u8(..20), target) {
            (0..2, _) => self.seat(room, some(random)),
            (2, _) => {
                self.actors[person] = random.usize(..PEOPLE);
                scout
                    .identities()
                    .link(&self.identities[person].id, &self.identities[self.actors[person]].actor)
                    .unwrap();
            }
            // Speakers who are not among the members are the subject of `real_readers`.
            (3..7, _) if self.members[&room].contains(&person) || self.members[&room].is_empty() => {
                let source = scout.capture(said(room)).unwrap().reference().into();
                self.add(Item { hearers: Hearers::Room(room), lineage: [].into(), ..item(source) }, None);
            }
            (
                7,
                Some(Item { source: Source::Message(message), hearers: Hearers::Room(room), latest, .. }),
            ) => {
                let deletion =
                    Observation { external_id: format!("-{latest}"), body: json!({}).into(), ..said(room) };
                scout.capture(deletion.deletion_of(message.external_id)).unwrap();
                self.items[latest].exists = false;
            }
            (7, Some(Item { source: Source::Memory { id, .. }, latest, .. })) => {
                scout.memories().forget(id).unwrap();
                self.items
                    .iter_mut()
                    .filter(|item| item.latest == latest)
                    .for_each(|item| item.exists = false);
            }
            (8..13, Some(old @ Item { source: Source::Memory { .. }, .. })) => {
                let Source::Memory { id, .. } = &old.source else { unreachable!() };
                // A wider audience is refused, and then nothing has changed.
                let Ok(memory) = scout.memories().revise(id, new) else { return };
                let lineage = &(&old.lineage | &old.released) | &lineage;
                self.add(Item { lineage, ..item((&memory).into()) }, Some(old.latest));
            }
            (13..15, Some(Item { source: Source::Memory { id, .. }, lineage, released, latest, .. })) => {
                let widening =
                    Widening { by: "a".into(), reason: "b".into(), releases_lineage: random.bool() };
                let (lineage, released) = if widening.releases_lineage {
                    ([].into(), &lineage | &released)
                } else {
                    (lineage, released)
                };
                let memory = scout.memories().widen(
                    &scout.memories().get(id).unwrap().unwrap(),
                    new.audience,
                    widening,
                );
                self.add(Item { lineage, released, ..item((&memory.unwrap()).into()) }, Some(latest));
            }
            _ => self.add(item((&scout.memories().remember(new).unwrap()).into()), None),
        }
    }

    /// Returns how many items may enter, and how many exist and may not.
    fn compare(&self, turn: usize) -> [usize; 2] {
        let (context, mut current) = (self.scout.context(self.room(turn)), BTreeSet::new());
        for (index, item) in self.items.iter().enumerate() {
            let may_enter = self.may_enter(turn, index);
            assert_eq!(
                context.recall(item.source.clone()).unwrap().is_some(),
                may_enter,
                "item {index} in room {turn}"
            );
            current.extend((may_enter && item.latest == index).then(|| item.source.clone()));
        }
        let listed = context.memories().fetch().unwrap().whole().unwrap();
        let memories = current.iter().filter(|source| matches!(source, Source::Memory { .. })).cloned();
        assert_eq!(BTreeSet::from_iter(listed.iter().map(Source::from)), memories.collect());
        #[cfg(feature = "search")]
        {
            let hits = context.search("item").limit(1000).fetch().unwrap().whole().unwrap();
            assert_eq!(BTreeSet::from_iter(hits.into_iter().map(|hit| hit.source)), current);
        }
        let kept_out =
            (0..self.items.len()).filter(|&index| self.items[index].exists && !self.may_enter(turn, index));
        [current.len(), kept_out.count()]
    }
}

#[test]
fn context_and_search_admit_exactly_what_the_rule_does() {
    let (count, mut totals) = (seeds().len(), [0, 0]);
    for (seed, store) in seeds() {
        let (scout, mut random) = (store.perspective("scout").unwrap(), Rng::with_seed(seed));
        let identities = (0..PEOPLE)
            .map(|person| scout.identities().upsert("chat", person.to_string()).unwrap())
            .collect();
        let mut world =
            World { scout, identities, actors: (0..PEOPLE).collect(), members: [].into(), items: Vec::new() };
        (0..ROOMS).for_each(|room| world.seat(room, (room..PEOPLE).collect()));
        for _ in 0..12 {
            (0..5).for_each(|_| world.change(&mut random));
            let [entered, kept_out] = world.compare(random.usize(..ROOMS));
            totals = [totals[0] + entered, totals[1] + kept_out];
        }
    }
    println!("entered and kept out: {totals:?}");
    assert!(totals.iter().all(|&total| total > 20 * count), "the rule was hardly tried: {totals:?}");
}
