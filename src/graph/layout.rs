//! What lies where in a perspective.

use super::intake::queue::{self, Event, Queue};
pub use super::perspective::PERSPECTIVES;
use super::{conversations, deletions, edits, effect_files, members, memories, runs};
use crate::backend::EntryKind::{Blob, Document, Log};
use crate::model::perspective::*;
use crate::repo::Document as _;
use crate::repo::chats::amendments::Entry;
use crate::repo::chats::files;
use crate::repo::chats::line::StoredLine;
use crate::repo::layout::{File, Kind, anything, document, is, kind};

const DELETIONS: File = (deletions::DELETIONS, Log, is::<deletions::Deletion>);

pub const KINDS: &[Kind] = &[
    Kind {
        collection: Conversation::COLLECTION,
        indexer: Some(conversations::INDEXER),
        entries: &[
            (files::MESSAGES, Log, |json| StoredLine::from_json(json).map(drop)),
            document::<Conversation>(),
            (members::MEMBERS, Document, is::<Members>),
            ("participants/*.json", Document, is::<Participation>),
            (files::AMENDMENTS, Log, is::<Entry>),
            DELETIONS,
            (edits::EDITS, Log, is::<edits::Edit>),
            ("blobs/*", Blob, anything),
        ],
    },
    Kind {
        collection: Queue::COLLECTION,
        indexer: Some(queue::INDEXER),
        entries: &[
            document::<Queue>(),
            (queue::EVENTS, Log, is::<Event>),
            ("dead/*.json", Document, is::<Attempt>),
        ],
    },
    Kind { collection: deletions::ERASED, indexer: None, entries: &[DELETIONS] },
    kind!(Run, (runs::STEPS, Log, is::<Step>), (effect_files::FILES, Document, is::<Effect>)),
    kind!(Identity),
    kind!(Actor),
    kind!(Connector),
    Kind {
        collection: memories::COLLECTION,
        indexer: Some(memories::INDEXER),
        entries: &[(memories::REVISIONS, Log, is::<Memory>)],
    },
];
