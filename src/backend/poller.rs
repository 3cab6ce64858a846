//! A change feed for a backend that has to ask. All followers of one handle share the asking.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::feed::Feed;
use super::{Changes, Cursor, Folder};
use crate::error::Result;
use crate::sync;

const INTERVAL: Duration = Duration::from_millis(40);

/// `P` is how far the asking has come.
#[derive(Default)]
pub struct Poller<P> {
    pub feed: Feed,
    /// With the time at which the last question was put.
    place: Mutex<(P, Option<Instant>)>,
}

impl<P> Poller<P> {
    /// `ask` moves the place on, and returns the folders changed on the way, or `None` if it cannot tell.
    pub fn changes(
        &self,
        after: Option<Cursor>,
        wait: Duration,
        ask: impl Fn(&mut P) -> Result<Option<Vec<Folder>>>,
    ) -> Result<Changes> {
        let began = Instant::now();
        loop {
            self.catch_up(began, &ask)?;
            let position = after.map_or_else(|| self.feed.end(), |cursor| cursor.0[0]);
            let ((end, folders), left) = (self.feed.since(position), wait.saturating_sub(began.elapsed()));
            if after.is_none() || end != position || left.is_zero() {
                return Ok(Changes { cursor: Cursor([end, 0, 0]), folders });
            }
            self.feed.wait(position, left.min(INTERVAL));
        }
    }

    fn catch_up(&self, began: Instant, ask: impl Fn(&mut P) -> Result<Option<Vec<Folder>>>) -> Result<()> {
        let (place, asked) = &mut *sync::lock(&self.place);
        if asked.is_some_and(|asked| asked > began && asked.elapsed() < INTERVAL) {
            return Ok(());
        }
        let now = Instant::now();
        match ask(place)? {
            Some(folders) => self.feed.publish(folders),
            None => self.feed.lose_track(),
        }
        *asked = Some(now);
        Ok(())
    }
}
