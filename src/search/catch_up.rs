//! Brings an index up to date with its logs. Writers know nothing of it: it asks the backend what has changed.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io;
use std::sync::Arc;
use std::time::Duration;

use tantivy::directory::OwnedBytes;

use super::blocks::Content;
use super::corpus::Corpus;
use super::part::{Digest, Part, PartWriter, SPAN_WEIGHT, Span};
use super::segment_files::SegmentFiles;
use crate::backend::{Cursor, Folder, Line, LogReader, Order, Seqs, View};
use crate::error::{Damage, Error, Result};
use crate::repo::Reads;

/// A part takes lines up to this weight. Erasing a folder costs making its parts again.
const FULL_WEIGHT: u64 = 16 << 20;
/// With this many parts of less than half that, the smallest are made again as one.
const MOST_SMALL_PARTS: usize = 12;
/// A longer log that has grown by just its new lines is taken to be unchanged before them.
const VERIFIED_BYTES: u64 = 4 << 20;

#[derive(Default)]
pub struct Index {
    cursor: Option<Cursor>,
    parts: HashMap<String, Arc<Part>>,
    /// Each folder's spans, by their part and their place in it.
    spans: HashMap<Folder, Vec<(Arc<Part>, usize)>>,
    /// The folders whose spans may be wrong or incomplete.
    doubted: BTreeSet<Folder>,
    /// Parts that could not be read, whose files are yet to be removed.
    broken: Vec<String>,
    unsaved_parts: u64,
}

/// Lines that no part has.
struct Gap {
    folder: Folder,
    seqs: Seqs,
    checked: Option<(u64, u64)>,
}

impl Index {
    /// The parts, which between them cover every commit so far, and the logs that could not be read.
    pub fn catch_up(&mut self, corpus: &Corpus) -> Result<(Vec<Arc<Part>>, Vec<Damage>)> {
        let (backend, mut damage) = (corpus.repo.backend(), Vec::new());
        let changes = backend.changes(self.cursor, Duration::ZERO)?;
        match changes.folders.filter(|_| self.cursor.is_some()) {
            Some(folders) => self.doubted.extend(folders.into_iter().filter(|folder| corpus.covers(folder))),
            None => self.doubted.extend(corpus.folders()?.into_iter().chain(self.spans.keys().cloned())),
        }
        if !self.doubted.is_empty() || self.cursor.replace(changes.cursor).is_none() {
            self.cursor = Some(changes.cursor);
            let files = backend
                .derived_directory(&corpus.chats)
                .map(|directory| SegmentFiles::open(directory, corpus.chats.path()));
            files.iter().for_each(|files| self.follow(files));
            self.discard_small_parts(files.as_ref());
            let (gaps, unreadable) = self.find_gaps(corpus, files.as_ref(), &mut damage)?;
            self.fill(corpus, files.as_ref(), gaps)?;
            self.doubted = unreadable;
        }
        Ok((self.parts.values().cloned().collect(), damage))
    }

    /// Has a part made again that could not be read: it is damaged, or another process has replaced it.
    pub fn give_up(&mut self, name: &str) {
        self.discard(name, None);
        self.broken.push(name.into());
    }

    /// Takes on what other processes have built, and drops what they or an erasure have removed.
    fn follow(&mut self, files: &SegmentFiles) {
        self.broken.drain(..).for_each(|name| files.remove(&name));
        let names = files.names();
        let gone: Vec<_> = self.parts.keys().filter(|name| !names.contains(*name)).cloned().collect();
        gone.iter().for_each(|name| self.discard(name, None));
        let new: Vec<_> = names
            .iter()
            .filter(|name| !self.parts.contains_key(*name))
            .filter_map(|name| files.load(name))
            .collect();
        new.into_iter().for_each(|part| self.insert(part));
    }

    fn discard_small_parts(&mut self, files: Option<&SegmentFiles>) {
        let mut small: Vec<_> = self.parts.values().map(|part| (part.weight(), part.name.clone())).collect();
        small.retain(|(weight, _)| *weight < FULL_WEIGHT / 2);
        if small.len() < MOST_SMALL_PARTS {
            return;
        }
        small.sort_unstable();
        let mut together = 0;
        // A part joins only those that come near its own weight, so a line is indexed again a few times at most.
        for (index, (weight, name)) in small.iter().enumerate() {
            if index >= 2 && *weight > 2 * together {
                break;
            }
            together += weight;
            self.discard(name, files);
        }
    }

    /// Discards the parts that are out of date. Returns what is then missing, and the folders that cannot be read.
    fn find_gaps(
        &mut self,
        corpus: &Corpus,
        files: Option<&SegmentFiles>,
        damage: &mut Vec<Damage>,
    ) -> Result<(Vec<Gap>, BTreeSet<Folder>)> {
        let (mut verified, mut unreadable) = (Vec::new(), BTreeSet::new());
        let (mut left, mut seen): (Vec<_>, HashSet<_>) =
            (self.doubted.iter().cloned().collect(), HashSet::new());
        let stamps = corpus.repo.backend().view(&[])?;
        left.retain(|folder| !self.is_settled(folder, stamps.stamp(folder, corpus.log_of(folder))));
        drop(stamps);
        while let Some(folder) = left.pop() {
            if !seen.insert(folder.clone()) {
                continue;
            }
            let (stale, stamp, last_seq) = match self.verify(corpus, &folder) {
                Err(Error::Io { path, cause }) => {
                    damage.push(Damage::new(path.display().to_string(), None, cause));
                    unreadable.insert(folder);
                    continue;
                }
                verdict => verdict?,
            };
            for part in stale {
                left.extend(part.spans.iter().map(|span| span.folder.clone()));
                self.discard(&part.name, files);
            }
            verified.push((folder, stamp, last_seq));
        }
        verified.sort_unstable();
        let gaps = verified.into_iter().flat_map(|(folder, stamp, last_seq)| {
            let mut gaps = self.gaps_in(&folder, last_seq);
            // So that the next process need not read the log to know that nothing is new.
            if gaps.is_empty() && last_seq > 0 && stamp.is_some() && !self.is_settled(&folder, stamp) {
                gaps.push(last_seq + 1..=last_seq);
            }
            gaps.into_iter().map(move |seqs| Gap {
                folder: folder.clone(),
                seqs,
                checked: stamp.zip(Some(last_seq)),
            })
        });
        Ok((gaps.collect(), unreadable))
    }

    fn is_settled(&self, folder: &Folder, stamp: Option<u64>) -> bool {
        let spans = self.spans_of(folder);
        let checked =
            spans.iter().filter_map(|(_, span)| span.checked).find(|checked| Some(checked.0) == stamp);
        let filled = spans.iter().filter(|(_, span)| span.first <= span.last);
        let end = filled
            .map(|(_, span)| span)
            .try_fold(0, |end, span| (span.first == end + 1).then_some(span.last));
        checked.is_some_and(|(_, last_seq)| end == Some(last_seq))
    }

    /// The parts that disagree with a folder's log, and its stamp and last seq.
    fn verify(&self, corpus: &Corpus, folder: &Folder) -> Result<(Vec<Arc<Part>>, Option<u64>, u64)> {
        let (log, spans) = (corpus.log_of(folder), self.spans_of(folder));
        let (known_bytes, end) = spans
            .iter()
            .fold((0, 0), |(bytes, end), (_, span)| (bytes + span.digest.bytes, span.last.max(end)));
        let (stamp, last_seq, lines) = corpus.repo.read(std::slice::from_ref(folder), |view| {
            let (stamp, last_seq) = (view.stamp(folder, log), view.log_state(folder, log)?.last_seq);
            let has_only_grown = known_bytes > VERIFIED_BYTES
                && last_seq > end
                && view.size(folder, log)?
                    == Some(known_bytes + digest_of(view, folder, log, end + 1..=last_seq)?.bytes);
            let lines =
                (end > 0 && !has_only_grown).then(|| view.read_log(folder, log, 1..=end, Order::Ascending));
            Ok((stamp, last_seq, lines.transpose()?))
        })?;
        let Some(mut lines) = lines else { return Ok((Vec::new(), stamp, last_seq)) };
        let filled: Vec<_> = spans.iter().filter(|(_, span)| span.first <= span.last).collect();
        let mut digests = vec![Digest::default(); filled.len()];
        each_line(&mut *lines, |line| {
            // Of two spans that overlap, only the later gets the lines, so the other's part goes.
            let index = filled.partition_point(|(_, span)| span.first <= line.seq).checked_sub(1);
            index
                .filter(|&index| line.seq <= filled[index].1.last)
                .into_iter()
                .for_each(|index| digests[index].add(line.json));
            Ok(true)
        })?;
        let changed = filled
            .iter()
            .zip(digests)
            .filter(|((_, span), digest)| span.digest != *digest)
            .map(|(span, _)| *span);
        let beyond_the_end = spans.iter().filter(|(_, span)| span.last > last_seq);
        Ok((changed.chain(beyond_the_end).map(|(part, _)| Arc::clone(part)).collect(), stamp, last_seq))
    }

    fn gaps_in(&self, folder: &Folder, last_seq: u64) -> Vec<Seqs> {
        let (mut gaps, mut next) = (Vec::new(), 1);
        for (_, span) in self.spans_of(folder).into_iter().filter(|(_, span)| span.first <= span.last) {
            gaps.extend((span.first > next).then(|| next..=span.first - 1));
            next = next.max(span.last + 1);
        }
        gaps.extend((next <= last_seq).then_some(next..=last_seq));
        gaps
    }

    fn fill(&mut self, corpus: &Corpus, files: Option<&SegmentFiles>, mut gaps: Vec<Gap>) -> Result<()> {
        gaps.reverse();
        while !gaps.is_empty() {
            let draft = files.and_then(|files| Some((files, files.draft()?)));
            let (mut writer, mut weight) = (PartWriter::new().map_err(failure)?, 0);
            while weight < FULL_WEIGHT
                && let Some(gap) = gaps.pop()
            {
                let span = index_lines(corpus, &mut writer, &gap, FULL_WEIGHT - weight)?;
                weight += span.digest.bytes + SPAN_WEIGHT;
                gaps.extend(
                    (span.last < *gap.seqs.end())
                        .then(|| Gap { seqs: span.last + 1..=*gap.seqs.end(), ..gap }),
                );
                writer.spans.push(span);
            }
            let sources: Vec<_> = writer.spans.iter().map(|span| span.folder.clone()).collect();
            let content = OwnedBytes::new(writer.finish().map_err(failure)?);
            let part = match draft.and_then(|(files, draft)| files.save(draft, &sources, &content)) {
                Some(saved) => saved,
                None => {
                    self.unsaved_parts += 1;
                    Part::open(self.unsaved_parts.to_string(), Content::Memory(content)).map_err(failure)?
                }
            };
            self.insert(part);
        }
        Ok(())
    }

    /// In the order of their lines.
    fn spans_of(&self, folder: &Folder) -> Vec<(&Arc<Part>, &Span)> {
        let mut spans: Vec<_> = self
            .spans
            .get(folder)
            .into_iter()
            .flatten()
            .map(|(part, index)| (part, &part.spans[*index]))
            .collect();
        spans.sort_by_key(|(_, span)| (span.first, span.last));
        spans
    }

    fn insert(&mut self, part: Part) {
        let part = Arc::new(part);
        for (index, span) in part.spans.iter().enumerate() {
            self.spans.entry(span.folder.clone()).or_default().push((part.clone(), index));
            self.doubted.insert(span.folder.clone());
        }
        self.parts.insert(part.name.clone(), part);
    }

    fn discard(&mut self, name: &str, files: Option<&SegmentFiles>) {
        let Some(part) = self.parts.remove(name) else { return };
        files.iter().for_each(|files| files.remove(name));
        for Span { folder, .. } in &part.spans {
            let rest =
                self.spans.remove(folder).into_iter().flatten().filter(|(other, _)| other.name != name);
            self.spans.extend(
                Some(rest.collect::<Vec<_>>())
                    .filter(|rest| !rest.is_empty())
                    .map(|rest| (folder.clone(), rest)),
            );
            self.doubted.insert(folder.clone());
        }
    }
}

/// Adds the lines of a gap, or the first `room` bytes of them.
fn index_lines(corpus: &Corpus, writer: &mut PartWriter, gap: &Gap, room: u64) -> Result<Span> {
    let (Gap { folder, seqs, checked }, log) = (gap, corpus.log_of(&gap.folder));
    let (first, last, digest) = (*seqs.start(), *seqs.end(), Digest::default());
    let mut span = Span { folder: folder.clone(), first, last, digest, checked: *checked, doc: writer.docs };
    let mut lines = corpus.repo.read(std::slice::from_ref(folder), |view| {
        view.read_log(folder, log, seqs.clone(), Order::Ascending)
    })?;
    each_line(&mut *lines, |line| {
        span.digest.add(line.json);
        match corpus.read_line(folder, line) {
            Err(Error::Damaged(_)) => {}
            read => {
                read.and_then(|(at, role, text)| writer.add(line.seq, at, &role, &text).map_err(failure))?
            }
        }
        let has_room = span.digest.bytes < room;
        span.last = if has_room { last } else { line.seq };
        Ok(has_room)
    })?;
    Ok(span)
}

fn digest_of(view: &dyn View, folder: &Folder, log: &str, seqs: Seqs) -> Result<Digest> {
    let mut digest = Digest::default();
    each_line(&mut *view.read_log(folder, log, seqs, Order::Ascending)?, |line| {
        digest.add(line.json);
        Ok(true)
    })?;
    Ok(digest)
}

/// Passes each whole line to `visit` while that returns `true`.
fn each_line(lines: &mut dyn LogReader, mut visit: impl FnMut(&Line) -> Result<bool>) -> Result<()> {
    loop {
        match lines.next_line() {
            Err(Error::Damaged(_)) => {}
            Ok(Some(line)) if visit(&line)? => {}
            end => return end.map(drop),
        }
    }
}

pub fn failure(error: tantivy::TantivyError) -> Error {
    Error::io("the search index", io::Error::other(error))
}
