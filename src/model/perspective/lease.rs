use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

/// Someone who takes intake items and runs, and on what terms.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Worker {
    /// What listings call it.
    pub name: String,
    /// How long a lease lasts from when it is taken or renewed; by default 30 seconds.
    pub lease_ms: u64,
    /// How often an item is tried before it is a dead letter; by default 5 times. A lease that expires counts.
    pub max_attempts: u32,
    /// The wait after an item's first failure, which doubles with each; by default a second.
    pub backoff_ms: u64,
    /// The longest such wait; by default 5 minutes.
    pub max_backoff_ms: u64,
}

impl Default for Worker {
    fn default() -> Self {
        Self {
            name: "worker".into(),
            lease_ms: 30_000,
            max_attempts: 5,
            backoff_ms: 1000,
            max_backoff_ms: 300_000,
        }
    }
}

impl Worker {
    /// A worker with the default terms.
    pub fn named(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    /// Sets how long its leases last.
    #[must_use]
    pub fn lease(self, lease: Duration) -> Self {
        Self { lease_ms: lease.as_millis().try_into().unwrap_or(u64::MAX), ..self }
    }

    pub(crate) fn take_lease(&self, token: u64, now: Timestamp) -> Lease {
        Lease {
            owner: self.name.clone(),
            token,
            taken_at: now,
            renewed_at: None,
            expires_at: after(now, self.lease_ms),
        }
    }

    pub(crate) fn renew_lease(&self, lease: Lease, now: Timestamp) -> Lease {
        Lease { renewed_at: Some(now), expires_at: after(now, self.lease_ms), ..lease }
    }

    /// When the longest lease or back-off that it could begin at `start` would end.
    pub(crate) fn after_longest_wait(&self, start: Timestamp) -> Timestamp {
        after(start, self.lease_ms.max(self.max_backoff_ms))
    }

    pub(crate) fn retry_time(&self, attempts: u32, now: Timestamp) -> Timestamp {
        let wait_ms = self.backoff_ms.saturating_mul(2u64.saturating_pow(attempts.saturating_sub(1)));
        after(now, wait_ms.min(self.max_backoff_ms))
    }
}

fn after(now: Timestamp, wait_ms: u64) -> Timestamp {
    now.checked_add(SignedDuration::from_millis(wait_ms.try_into().unwrap_or(i64::MAX)))
        .unwrap_or(Timestamp::MAX)
}

/// Whether a wait from `start` to `end` goes on. It is over too if the clock has been set back by more than its length,
/// so that it never lasts more than twice as long as was meant.
pub(super) fn still_lasts(start: Timestamp, end: Timestamp, now: Timestamp) -> bool {
    now < end && start.duration_since(now) <= end.duration_since(start)
}

/// The right to work on something, for a time by the backend's clock.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Lease {
    /// The worker's name.
    pub owner: String,
    /// The fencing token, which is higher for each new holder.
    pub token: u64,
    /// When it was taken.
    #[cfg_attr(test, schemars(with = "crate::schemas::Time"))]
    pub taken_at: Timestamp,
    /// When it was last renewed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, schemars(with = "Option<crate::schemas::Time>"))]
    pub renewed_at: Option<Timestamp>,
    /// When it ends, unless it is renewed.
    #[cfg_attr(test, schemars(with = "crate::schemas::Time"))]
    pub expires_at: Timestamp,
}

impl Lease {
    pub(crate) fn is_live(&self, now: Timestamp) -> bool {
        still_lasts(self.renewed_at.unwrap_or(self.taken_at), self.expires_at, now)
    }

    /// Whether this stored lease is the one that a worker holds, and still runs. Tokens start again when a folder
    /// is deleted and made anew, so they alone do not tell.
    pub(crate) fn is_held_as(&self, held: &Self, now: Timestamp) -> bool {
        self.is_live(now)
            && (self.token, self.taken_at, &self.owner) == (held.token, held.taken_at, &held.owner)
    }
}
