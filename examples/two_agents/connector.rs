//! A fake chat service and booking system. They redeliver, reorder and time out, and keep a record of what really
//! happened in a file, which outlives the bot.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use serde_json::json;
use sheafdb::Timestamp;
use sheafdb::graph::{Observation, Place};

/// The messages as they are delivered: the second overtakes the first, and two come twice.
const DELIVERIES: [&str; 5] = ["m2", "m1", "m2", "m3", "m1"];
/// These are carried out, but the answer never comes.
const TIMEOUTS: [&str; 2] = ["booked clerk m1", "sent scout m3"];

pub struct Connector(PathBuf);

pub struct TimedOut;

impl Connector {
    pub fn in_directory(directory: &Path) -> Self {
        Self(directory.join("world.txt"))
    }

    /// Everything that has happened outside the store, in order.
    pub fn record(&self) -> Vec<String> {
        fs::read_to_string(&self.0).unwrap_or_default().lines().map(Into::into).collect()
    }

    pub fn note(&self, event: &str) {
        let file = fs::File::options().create(true).append(true).open(&self.0);
        file.and_then(|mut file| writeln!(file, "{event}")).expect("the record can be written");
    }

    /// A minute passes with each start, so that nobody has to wait for the leases of a killed bot to end.
    pub fn start(&self) -> Timestamp {
        self.note("started");
        let starts = self.record().iter().filter(|event| *event == "started").count();
        Timestamp::from_second(1_750_000_000 + 60 * starts as i64).expect("it is in range")
    }

    /// The next delivery that has not been acknowledged.
    pub fn deliver(&self) -> Option<Observation> {
        let id = DELIVERIES.get(self.record().iter().filter(|event| *event == "acknowledged").count())?;
        let place = Place::from("C42").topic("#travel").members(["ada", "bob"]);
        Some(Observation::new("chat", place, "ada", *id, json!({ "text": format!("Book trip {id}") })))
    }

    /// Does something that must not be done twice.
    pub fn perform(&self, action: &str) -> Result<(), TimedOut> {
        self.note(action);
        if TIMEOUTS.contains(&action) { Err(TimedOut) } else { Ok(()) }
    }
}
