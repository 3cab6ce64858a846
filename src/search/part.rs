//! A part of the index: one tantivy segment that never changes, with the spans of logs that it was made from.
//!
//! Nothing is deleted from a part, and parts are not merged. One that is out of date is thrown away and its spans
//! are read again, so the only way into the index is from the store.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock, OnceLock};

use borsh::{BorshDeserialize, BorshSerialize};
use jiff::Timestamp;
use tantivy::columnar::ColumnValues;
use tantivy::directory::{Directory, RamDirectory};
use tantivy::schema::{FAST, Field, IndexRecordOption, Schema, TextFieldIndexing, TextOptions};
use tantivy::tokenizer::TokenizerManager;
use tantivy::{
    DocId, Index, IndexSettings, ReloadPolicy, Searcher, SingleSegmentIndexWriter, TantivyDocument,
    TantivyError,
};

use super::blocks::{Content, Packed};
use super::words::Words;
use crate::backend::Folder;
use crate::model::Role;

pub const TEXT: Field = Field::from_field_id(0);
const SEQ: Field = Field::from_field_id(1);
const AT: Field = Field::from_field_id(2);
const ROLE: Field = Field::from_field_id(3);
/// It only sets the size that the writer's table starts with.
const WRITER_BUDGET_BYTES: usize = 1 << 20;
const LENGTH_BYTES: usize = 8;

static SCHEMA: LazyLock<Schema> = LazyLock::new(|| {
    let words = TextFieldIndexing::default().set_index_option(IndexRecordOption::WithFreqsAndPositions);
    let mut schema = Schema::builder();
    schema.add_text_field("text", TextOptions::default().set_indexing_options(words));
    schema.add_u64_field("seq", FAST);
    schema.add_i64_field("at", FAST);
    schema.add_u64_field("role", FAST);
    schema.build()
});

/// The lines `first..=last` of one folder's log. It may be empty, and then only vouches for a stamp.
#[derive(Debug, Clone, BorshSerialize, BorshDeserialize)]
pub struct Span {
    pub folder: Folder,
    pub first: u64,
    pub last: u64,
    pub digest: Digest,
    /// The log's stamp and last seq at a time when all of its spans were known to be right.
    pub checked: Option<(u64, u64)>,
    /// Its first document in the part.
    pub doc: DocId,
}

/// What some lines come to.
#[derive(Debug, Clone, Copy, Default, PartialEq, BorshSerialize, BorshDeserialize)]
pub struct Digest {
    hash: u64,
    pub bytes: u64,
}

impl Digest {
    pub fn add(&mut self, line: &[u8]) {
        self.hash = xxhash_rust::xxh3::xxh3_64_with_seed(line, self.hash);
        self.bytes += line.len() as u64 + 1;
    }
}

#[derive(BorshSerialize, BorshDeserialize)]
struct Manifest {
    files: BTreeMap<String, Range<usize>>,
    spans: Vec<Span>,
}

pub struct Part {
    pub name: String,
    pub spans: Vec<Span>,
    pub searcher: Searcher,
    columns: OnceLock<Columns>,
}

pub struct Columns {
    pub seq: Arc<dyn ColumnValues<u64>>,
    pub at_microseconds: Arc<dyn ColumnValues<i64>>,
    pub role: Arc<dyn ColumnValues<u64>>,
}

/// Roles that Sheaf does not know share a number.
pub fn role_number(role: &Role) -> u64 {
    let known = [Role::User, Role::Assistant, Role::System, Role::Tool];
    known.iter().position(|known| known == role).unwrap_or(known.len()) as u64
}

impl Part {
    pub fn open(name: String, content: Content) -> tantivy::Result<Self> {
        let length_at = content.len().saturating_sub(LENGTH_BYTES);
        let manifest_at: usize = borsh::from_slice(&content.read(length_at..content.len())?)?;
        let Manifest { files, spans } = borsh::from_slice(&content.read(manifest_at..length_at)?)?;
        let reader = Index::open(Packed { content, files })?
            .reader_builder()
            .reload_policy(ReloadPolicy::Manual)
            .try_into()?;
        Ok(Self { name, spans, searcher: reader.searcher(), columns: OnceLock::new() })
    }

    /// About how much work it is to make it again.
    pub fn weight(&self) -> u64 {
        self.spans.iter().map(|span| span.digest.bytes + SPAN_WEIGHT).sum()
    }

    /// The index of the span that a document is in.
    pub fn span_of(&self, doc: DocId) -> usize {
        self.spans.partition_point(|span| span.doc <= doc) - 1
    }

    pub fn columns(&self) -> tantivy::Result<&Columns> {
        if let Some(columns) = self.columns.get() {
            return Ok(columns);
        }
        let fields = self.searcher.segment_reader(0).fast_fields();
        let (seq, at, role) = (fields.u64("seq")?, fields.i64("at")?, fields.u64("role")?);
        Ok(self.columns.get_or_init(|| Columns {
            seq: seq.first_or_default_col(0),
            at_microseconds: at.first_or_default_col(0),
            role: role.first_or_default_col(0),
        }))
    }
}

/// Opening a log costs about as much as indexing this many bytes.
pub const SPAN_WEIGHT: u64 = 512;

/// A part that is being made, in memory.
pub struct PartWriter {
    directory: RamDirectory,
    writer: SingleSegmentIndexWriter,
    pub spans: Vec<Span>,
    pub docs: DocId,
}

impl PartWriter {
    pub fn new() -> tantivy::Result<Self> {
        let (directory, tokenizers) = (RamDirectory::create(), TokenizerManager::new());
        // Tantivy looks this name up for every field, even one of numbers.
        tokenizers.register("default", Words::default());
        // Nothing is stored, so no thread is needed to compress it.
        let settings =
            IndexSettings { docstore_compress_dedicated_thread: false, ..IndexSettings::default() };
        let builder = Index::builder().schema(SCHEMA.clone()).settings(settings).tokenizers(tokenizers);
        let writer = builder.single_segment_index_writer(directory.clone(), WRITER_BUDGET_BYTES)?;
        Ok(Self { directory, writer, spans: Vec::new(), docs: 0 })
    }

    pub fn add(&mut self, seq: u64, at: Timestamp, role: &Role, text: &str) -> tantivy::Result<()> {
        let mut document = TantivyDocument::with_capacity(text.len() + 32);
        document.add_text(TEXT, text);
        document.add_u64(SEQ, seq);
        document.add_i64(AT, at.as_microsecond());
        document.add_u64(ROLE, role_number(role));
        self.docs += 1;
        self.writer.add_document(document)
    }

    /// Tantivy's files one after another, then the manifest, then where that begins.
    pub fn finish(self) -> tantivy::Result<Vec<u8>> {
        let (index, mut bytes, mut files) = (self.writer.finalize()?, Vec::new(), BTreeMap::new());
        for path in index.directory().list_managed_files().into_iter().chain([PathBuf::from("meta.json")]) {
            if self.directory.exists(&path)? && !files.contains_key(&*path.to_string_lossy()) {
                let start = bytes.len();
                bytes.extend(self.directory.atomic_read(&path)?);
                files.insert(path.to_string_lossy().into_owned(), start..bytes.len());
            }
        }
        let manifest_at = bytes.len();
        borsh::to_writer(&mut bytes, &(Manifest { files, spans: self.spans }, manifest_at))
            .map_err(TantivyError::from)?;
        Ok(bytes)
    }
}
