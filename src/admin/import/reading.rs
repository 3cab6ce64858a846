//! Goes through the files of an import, and hands each record to the format that recognises it.

use std::collections::HashSet;
use std::io::{self, Read};
use std::rc::Rc;

use super::committer::Committer;
use super::prepare::{Preparer, unreadable};
use super::records::Records;
use super::source::Source;
use super::{ImportEvent, ImportOptions, folder};
use crate::error::{Damage, Error, Result};
use crate::formats::files::sheaf::NextChunk;
use crate::formats::files::{Chat, FORMATS, Format, Held, Import, Node};
use crate::model::{Agent, SessionId};
use crate::repo::Repo;
use crate::repo::catalog::agents::Agents;
use crate::text::Json;

/// How many of the files that hold no chats are named one by one.
const MOST_NAMED: usize = 20;

pub struct Run<'a> {
    source: Source,
    paths: Rc<[String]>,
    chosen: Option<&'static dyn Format>,
    preparer: Preparer<'a>,
    committer: Committer,
    report: &'a mut dyn FnMut(ImportEvent),
    /// The files that a format has read with their folder.
    used: HashSet<String>,
    /// The files that hold no chats, as far as Sheaf can tell.
    passed: Vec<String>,
    bytes_done: u64,
    total_bytes: u64,
}

pub fn run(
    repo: &Repo,
    source: Source,
    options: &ImportOptions,
    report: &mut dyn FnMut(ImportEvent),
    read: impl FnOnce(&mut Run) -> Result<()>,
) -> Result<()> {
    let chosen = options.chosen_format()?;
    let (content_ids, attached, used, passed) = Default::default();
    let preparer = Preparer { repo, user: options.user.as_deref(), content_ids, attached };
    std::thread::scope(|scope| {
        let (paths, total_bytes, committer) =
            (source.paths(), source.total_bytes(), Committer::start(scope, repo));
        let mut run = Run {
            source,
            paths,
            chosen,
            preparer,
            committer,
            report,
            used,
            passed,
            bytes_done: 0,
            total_bytes,
        };
        // What was read before a failure is stored all the same.
        let outcome = read(&mut run);
        outcome.and(run.committer.finish(run.report))
    })
}

impl Run<'_> {
    pub fn read_all(&mut self, main: &mut Source) -> Result<()> {
        std::mem::take(&mut self.source.damage).into_iter().for_each(|damage| self.skip(damage));
        let is_one_file = self.source.is_one_file;
        for format in self.formats().into_iter().filter(|_| !is_one_file) {
            let mut file = File::new(self, format, "", Records::new(main.name_of(""), io::empty()));
            format.read_folder(&mut file)?;
        }
        for path in self.paths.clone().iter() {
            let is_json =
                [".json", ".jsonl", ".ndjson"].iter().any(|end| path.to_ascii_lowercase().ends_with(end));
            if self.used.contains(path) {
                continue;
            }
            match main.open(path).filter(|_| is_one_file || is_json) {
                Some(Ok(mut content)) => self.read_file(path, &mut content, is_one_file)?,
                Some(Err(cause)) if is_one_file => return Err(Error::io(path, cause)),
                Some(Err(cause)) => self.skip(Damage::new(self.source.name_of(path), None, cause)),
                None => self.passed.push(path.clone()),
            }
        }
        self.name_passed_files();
        Ok(())
    }

    /// A file that the user has not named is passed over whole, unless it begins with a chat.
    pub fn read_file(&mut self, path: &str, content: &mut dyn Read, is_named: bool) -> Result<()> {
        let records = Records::new(self.source.name_of(path), content);
        self.preparer.content_ids = Default::default();
        let mut file = File::new(self, FORMATS[0], path, records);
        let mut is_meant = is_named;
        while let Some(record) = file.next_record()? {
            let first = Node::of(record.as_str()).fields();
            let found = file.run.formats().into_iter().find(|format| format.recognises(&first));
            file.first_line = Some(file.records.line);
            let outcome = match found.or(file.run.chosen.filter(|_| is_named)) {
                Some(format) => {
                    (file.format, is_meant) = (format, true);
                    format.read(&first, &mut file)
                }
                None if is_meant => Err(Error::Invalid(
                    r#"not a chat: it has no "messages" array, and is in no other format that Sheaf imports"#
                        .into(),
                )),
                None => {
                    file.run.passed.push(path.into());
                    break;
                }
            };
            file.unless_refused(outcome)?;
        }
        // As a failed export leaves it. A stream may well be empty.
        if file.records.is_empty() && !file.run.paths.is_empty() {
            file.run.skip(Damage::new(&file.records.name, None, "the file is empty"));
        }
        file.run.bytes_done += file.records.bytes_read;
        Ok(())
    }

    fn formats(&self) -> Vec<&'static dyn Format> {
        self.chosen.map_or_else(|| FORMATS.to_vec(), |chosen| vec![chosen])
    }

    fn name_passed_files(&mut self) {
        let mut passed = std::mem::take(&mut self.passed);
        let is_companion = |path: &str| {
            FORMATS.iter().any(|format| format.is_companion(path.rsplit('/').next().unwrap_or_default()))
        };
        passed.retain(|path| !self.preparer.attached.contains(path) && !is_companion(path));
        for path in passed.iter().take(MOST_NAMED) {
            self.skip(Damage::new(self.source.name_of(path), None, "it is in no format that Sheaf imports"));
        }
        if passed.len() > MOST_NAMED {
            let problem =
                format!("{} more files are in no format that Sheaf imports", passed.len() - MOST_NAMED);
            self.skip(Damage::new(self.source.name_of(""), None, problem));
        }
    }

    fn skip(&mut self, damage: Damage) {
        (self.report)(ImportEvent::Skipped(damage));
    }
}

/// One file as a format sees it.
struct File<'r, 'a, 'f> {
    run: &'r mut Run<'a>,
    format: &'static dyn Format,
    path: &'r str,
    records: Records<'f>,
    put_back: Option<Json>,
    /// Where the chat that is being read begins.
    first_line: Option<u64>,
    folder: folder::Files,
    /// A failure of the store, which ends the import.
    has_failed: bool,
}

impl<'r, 'a, 'f> File<'r, 'a, 'f> {
    fn new(run: &'r mut Run<'a>, format: &'static dyn Format, path: &'r str, records: Records<'f>) -> Self {
        Self {
            run,
            format,
            path,
            records,
            put_back: None,
            first_line: None,
            folder: Default::default(),
            has_failed: false,
        }
    }

    /// Bad input costs its own chat alone.
    fn unless_refused(&mut self, outcome: Result<()>) -> Result<()> {
        match outcome {
            Err(
                error @ (Error::Invalid(_)
                | Error::TooLarge { .. }
                | Error::AlreadyExists { .. }
                | Error::Damaged(_)),
            ) if !self.has_failed => {
                self.run.skip(Damage::new(&self.records.name, self.first_line, error));
                Ok(())
            }
            outcome => outcome,
        }
    }

    fn prepare_and_add(&mut self, chat: Chat) -> Result<()> {
        let Run { preparer, source, .. } = &mut *self.run;
        let mut chat = preparer.prepare(chat, source, self.format.name())?;
        chat.origin = (self.records.name.clone(), self.first_line);
        if let Some(problem) = unreadable(&chat.messages) {
            let problem = format!("the chat {} is stored as it is, but {problem}", chat.session.id);
            self.run.skip(Damage::new(&self.records.name, self.first_line, problem));
        }
        self.run.committer.add(chat, self.run.report).inspect_err(|_| self.has_failed = true)
    }
}

impl Import for File<'_, '_, '_> {
    fn next_record(&mut self) -> Result<Option<Json>> {
        if self.put_back.is_some() {
            return Ok(self.put_back.take());
        }
        let before = self.records.bytes_read;
        loop {
            let record = match self.records.next() {
                Ok(Some(record)) => record,
                // One file that cannot be read must not cost the others.
                Err(Error::Io { cause, .. }) if self.run.paths.len() > 1 => {
                    Err(Damage::new(&self.records.name, None, cause))
                }
                end => return end.map(|_| None),
            };
            let (done, total) = (self.run.bytes_done + self.records.bytes_read, self.run.total_bytes);
            // Once in each mebibyte.
            if total > 0 && (self.run.bytes_done + before) >> 20 != done >> 20 {
                (self.run.report)(ImportEvent::Progress { done: done.min(total), total });
            }
            match record {
                Ok(record) => return Ok(Some(record)),
                Err(damage) => self.run.skip(damage),
            }
        }
    }

    fn put_back(&mut self, record: Json) {
        self.put_back = Some(record);
    }

    fn path(&self) -> &str {
        self.path
    }

    fn paths(&self) -> Rc<[String]> {
        self.run.paths.clone()
    }

    fn records_of(&mut self, path: &str) -> Result<Vec<Json>> {
        let Run { source, report, .. } = &mut *self.run;
        let name = source.name_of(path);
        let Some(content) = source.open(path) else { return Ok(Vec::new()) };
        let mut held = Held::default();
        let outcome = content.map_err(|cause| Error::io(&name, cause)).and_then(|content| {
            let mut records = Records::new(name.clone(), content);
            while let Some(record) = records.next()? {
                match record {
                    Ok(record) => held.push(record)?,
                    Err(damage) => report(ImportEvent::Skipped(damage)),
                }
            }
            if records.is_empty() { Err(Error::Invalid("the file is empty".into())) } else { Ok(()) }
        });
        Ok(outcome.map(|()| held.all).unwrap_or_else(|error| {
            report(ImportEvent::Skipped(Damage::new(name, None, error)));
            Vec::new()
        }))
    }

    fn mark_as_read(&mut self, path: &str) {
        self.run.used.insert(path.into());
    }

    fn add(&mut self, chat: Chat) -> Result<()> {
        let outcome = self.prepare_and_add(chat);
        self.unless_refused(outcome)
    }

    fn add_agent(&mut self, agent: Agent) -> Result<()> {
        let agents = Agents::new(self.run.preparer.repo);
        let outcome = agents.get(&agent.id).and_then(|stored| match stored {
            Some(_) => Ok(()),
            None => agents.create(agent).map(|agent| (self.run.report)(ImportEvent::Agent(agent.id))),
        });
        self.unless_refused(outcome)
    }

    fn add_file(&mut self, name: String, next_chunk: NextChunk) -> Result<()> {
        let (repo, mut folder) = (self.run.preparer.repo, std::mem::take(&mut self.folder));
        let outcome =
            folder.add(repo, name, &mut Chunks { next: || next_chunk(self), chunk: Default::default() });
        self.folder = folder;
        outcome
    }

    fn add_folder(&mut self, id: Option<SessionId>) -> Result<()> {
        let (folder, Run { preparer, report, .. }) = (std::mem::take(&mut self.folder), &mut *self.run);
        id.map_or(Ok(()), |id| {
            folder.store(preparer.repo, id, preparer.user).map(|chat| report(ImportEvent::Stored(chat)))
        })
    }
}

/// Reads the chunks that `next` gives as one stream.
struct Chunks<F> {
    next: F,
    chunk: io::Cursor<Vec<u8>>,
}

impl<F: FnMut() -> Result<Option<Vec<u8>>>> Read for Chunks<F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.chunk.position() == self.chunk.get_ref().len() as u64
            && let Some(chunk) = (self.next)().map_err(io::Error::other)?
        {
            self.chunk = io::Cursor::new(chunk);
        }
        self.chunk.read(buffer)
    }
}
