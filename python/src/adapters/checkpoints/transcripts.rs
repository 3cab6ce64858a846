//! LangGraph's transcripts: append-only lists of messages that fork, which checkpoints point into.

use std::collections::HashMap;

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use sheafdb::{Error, Result};

use super::encoder::Encoder;
use super::record::TranscriptPart;
use super::values::{Serialized, Value};
use crate::call::invalid;

/// Entries in one record of a rewritten log.
const ENTRIES_PER_PART: usize = 64;

/// A `_TranscriptWrite`, whose documentation has the rules that are checked here.
#[derive(FromPyObject)]
pub struct Write {
    pub transcript_id: String,
    base: i64,
    pub head: i64,
    /// The seq, the message's id and the value of each.
    entries: Vec<(i64, Option<String>, Serialized<PyBackedBytes>)>,
    parent_transcript_id: Option<String>,
    fork_seq: Option<i64>,
}

impl Write {
    fn refusal(&self, problem: &str) -> Error {
        invalid(format!("transcript {}: {problem}", self.transcript_id))
    }

    fn require(&self, rule: bool, problem: &str) -> Result<()> {
        if rule { Ok(()) } else { Err(self.refusal(problem)) }
    }

    fn conflict(&self) -> Error {
        Error::Conflict(format!("transcript {} has other entries after {}", self.transcript_id, self.base))
    }
}

#[derive(Default)]
pub struct Transcripts(HashMap<String, TranscriptPart>);

impl TranscriptPart {
    /// How many entries are its parent's.
    fn shared(&self) -> usize {
        self.fork.as_ref().map_or(0, |(_, shared)| *shared)
    }

    fn last_seq(&self) -> usize {
        self.shared() + self.entries.len()
    }
}

impl Transcripts {
    pub fn apply(&mut self, part: TranscriptPart) {
        match self.0.get_mut(&part.id) {
            Some(transcript) => transcript.entries.extend(part.entries),
            None => drop(self.0.insert(part.id.clone(), part)),
        }
    }

    /// A transcript and those that it forks from, each with how many of its own entries are up to `head`.
    fn lineage(&self, id: &str, head: usize) -> impl Iterator<Item = (&TranscriptPart, usize)> {
        let parent = |(child, head): &(&TranscriptPart, usize)| {
            let (parent, shared) = child.fork.as_ref()?;
            Some((self.0.get(parent)?, *head.min(shared)))
        };
        let lineage = std::iter::successors(self.0.get(id).map(|own| (own, head)), parent).take(self.0.len());
        lineage.map(|(transcript, head)| {
            (transcript, head.min(transcript.last_seq()).saturating_sub(transcript.shared()))
        })
    }

    /// The entries up to `head`, and whether the transcript has later ones of its own.
    pub fn read(&self, id: &str, head: usize) -> Result<(Vec<&(String, Value)>, bool)> {
        let lineage: Vec<_> = self.lineage(id, head).collect();
        let entries: Vec<_> =
            lineage.iter().rev().flat_map(|(transcript, own)| &transcript.entries[..*own]).collect();
        if entries.len() != head {
            return Err(invalid(format!("transcript {id} has {} entries, not {head}", entries.len())));
        }
        Ok((entries, lineage.first().is_some_and(|(transcript, own)| transcript.entries.len() > *own)))
    }

    /// All that these pointers reach.
    pub fn reached_by(&self, pointers: impl Iterator<Item = (String, usize)>) -> Vec<TranscriptPart> {
        let mut reached = indexmap::IndexMap::new();
        for (id, head) in pointers {
            for (transcript, own) in self.lineage(&id, head) {
                let (_, most) = reached.entry(&transcript.id).or_insert((transcript, 0));
                *most = own.max(*most);
            }
        }
        let parts = |(TranscriptPart { id, fork, entries }, own): (&TranscriptPart, usize)| {
            let chunks = entries[..own].chunks(ENTRIES_PER_PART).chain((own == 0).then_some(&[][..]));
            chunks
                .map(|chunk| TranscriptPart { id: id.clone(), fork: fork.clone(), entries: chunk.into() })
                .collect::<Vec<_>>()
        };
        reached.into_values().flat_map(parts).collect()
    }

    /// Checks a write of a checkpoint that is stored already, and points at `stored`.
    pub fn check_replay(&self, write: &Write, stored: Option<(String, usize)>) -> Result<()> {
        write.require(
            stored == Some((write.transcript_id.clone(), write.head as usize)),
            "a replay changes its pointer",
        )?;
        let transcript = self.0.get(&write.transcript_id);
        for (seq, message_id, _) in &write.entries {
            let entry =
                transcript.and_then(|own| own.entries.get((*seq as usize).checked_sub(own.shared() + 1)?));
            if entry.map(|(stored, _)| stored) != message_id.as_ref() {
                return Err(write.conflict());
            }
        }
        Ok(())
    }

    /// Checks a write of a new checkpoint, whose parent has `heads`, and returns what it adds.
    pub fn admit(
        &self,
        write: &Write,
        is_new_version: bool,
        heads: &HashMap<String, usize>,
        encoder: &Encoder,
    ) -> Result<Option<TranscriptPart>> {
        let count = |seq: i64| usize::try_from(seq).map_err(|_| write.refusal("a seq is negative"));
        let (id, base, head) = (&write.transcript_id, count(write.base)?, count(write.head)?);
        let (parent, fork_seq) = (write.parent_transcript_id.clone(), write.fork_seq.map(count).transpose()?);
        write.require(
            parent.is_some() == fork_seq.is_some(),
            "parent_transcript_id and fork_seq go together",
        )?;
        let (fork, stored) = (parent.zip(fork_seq), self.0.get(id));
        write.require(
            fork.is_none() || stored.is_none_or(|stored| stored.fork == fork),
            "it forks elsewhere",
        )?;
        let seqs = write.entries.iter().map(|(seq, ..)| *seq);
        write.require(
            base <= head && seqs.eq(write.base + 1..=write.head),
            "its entries must run from base + 1 to head",
        )?;
        if !is_new_version {
            let is_stored = base == head && stored.is_some_and(|stored| head <= stored.last_seq());
            return write
                .require(is_stored, "a pointer on an unchanged channel must name stored entries")
                .map(|()| None);
        }
        match (stored, &fork) {
            (Some(stored), _) => {
                write.require(
                    heads.get(id) == Some(&base),
                    "its base is not the head of the parent checkpoint",
                )?;
                if base == head {
                    return Ok(None);
                } else if base != stored.last_seq() {
                    return Err(write.conflict());
                }
            }
            (None, Some((parent, shared))) => {
                let is_held = heads.get(parent).is_some_and(|head| head >= shared);
                write
                    .require(is_held, "the parent checkpoint does not hold the entries that it forks from")?;
                write.require(base == *shared, "the base of a fork must be its fork_seq")?;
            }
            (None, None) => write.require(base == 0, "the base of a new transcript must be 0")?,
        }
        let entry = |(_, message_id, value): &(_, Option<String>, _)| {
            let message_id = message_id.clone().filter(|id| !id.is_empty());
            Ok((
                message_id.ok_or_else(|| write.refusal("an entry needs a message_id"))?,
                encoder.encode("", value)?,
            ))
        };
        let entries = write.entries.iter().map(entry).collect::<Result<_>>()?;
        Ok(Some(TranscriptPart { id: id.clone(), fork: fork.filter(|_| stored.is_none()), entries }))
    }
}
