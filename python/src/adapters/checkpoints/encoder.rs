//! Turns what the serializer wrote into readable JSON that repeats as little as it can of earlier values.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;

use data_encoding::BASE64;
use jiter::JsonValue;
use rmpv::ValueRef;
use sheafdb::{Json, Result};

use super::msgpack::{self, MODEL, Shape};
use super::values::{self as tags, MSGPACK, TAGS, Value, Values};
use crate::call::invalid;

/// Leaves room for a record's own levels within the store's limit.
const MOST_DEPTH: usize = sheafdb::limits::JSON_DEPTH - 12;
/// A shorter run of items is repeated, since referring to it would save nothing.
const LEAST_RUN_BYTES: usize = 64;

/// Channels, each with the seq of the record that holds its value.
pub type Places = indexmap::IndexMap<String, u64>;

/// A list or a dict that goes by a channel's name, at any depth, may become an edit of that channel's value. So
/// a subgraph's input, a `Send` and a node's write do not repeat the messages either.
pub struct Encoder<'a> {
    values: &'a Values,
    /// Where to look for such a value, best first.
    bases: Vec<&'a Places>,
}

impl<'a> Encoder<'a> {
    pub fn new(values: &'a Values, bases: Vec<&'a Places>) -> Self {
        Self { values, bases }
    }

    /// Makes no edits, so that the value stands by itself.
    pub fn whole(values: &'a Values) -> Self {
        Self::new(values, Vec::new())
    }

    pub fn encode(&self, name: &str, (format, bytes): &(String, impl AsRef<[u8]>)) -> Result<Value> {
        refuse_pickle(format)?;
        let bytes = bytes.as_ref();
        let json = match &**format {
            "null" if bytes.is_empty() => Some(JsonValue::Null),
            MSGPACK => self.unpack(name, bytes, 0).filter(|json| *json != JsonValue::Null),
            _ => None,
        };
        text_of(&json.unwrap_or_else(|| {
            tagged(tags::SERIALIZED, list([JsonValue::Str(format.into()), base64(bytes)]))
        }))
        .map(Value::from)
    }

    pub fn unpack<'p>(&self, name: &'p str, packed: &'p [u8], depth: usize) -> Option<JsonValue<'p>> {
        if depth > MOST_DEPTH {
            return None;
        }
        if let Some((shape, items)) = msgpack::split(packed) {
            if let Some((seq, runs)) = self.shared(name, shape, &items) {
                return self.edit((seq, name), shape, &items, runs, depth + 3);
            }
            if shape == Shape::Dict && is_plain(&items) {
                return self.object(None, packed, depth);
            }
            let depth = depth + if shape == Shape::List { 1 } else { 2 };
            let items =
                list(items.iter().map(|item| self.item(shape, item, depth)).collect::<Option<Vec<_>>>()?);
            return Some(if shape == Shape::List { items } else { tagged(tags::DICT, items) });
        }
        Some(match msgpack::read(packed)? {
            ValueRef::Nil => JsonValue::Null,
            ValueRef::Boolean(value) => JsonValue::Bool(value),
            ValueRef::Integer(value) => match value.as_i64() {
                Some(value) => JsonValue::Int(value),
                None => JsonValue::BigInt(value.as_u64()?.into()),
            },
            ValueRef::F64(value) if value.is_finite() => JsonValue::Float(value),
            ValueRef::F64(value) => tagged(tags::FLOAT, JsonValue::Str(value.to_string().into())),
            ValueRef::String(text) => JsonValue::Str(text.into_str()?.into()),
            ValueRef::Binary(bytes) => tagged(tags::BYTES, base64(bytes)),
            ValueRef::Ext(code, payload) => self.extension(code, name, payload, depth)?,
            ValueRef::F32(_) | ValueRef::Array(_) | ValueRef::Map(_) => return None,
        })
    }

    fn extension<'p>(
        &self,
        code: i8,
        name: &'p str,
        payload: &'p [u8],
        depth: usize,
    ) -> Option<JsonValue<'p>> {
        // Bytes of another kind may happen to parse, and would not come back the same.
        let mut again = Vec::new();
        msgpack::read(payload).inspect(|value| msgpack::write(value, &mut again));
        if again != payload || payload.is_empty() {
            return Some(tagged(tags::EXT_BYTES, list([JsonValue::Int(code.into()), base64(payload)])));
        }
        let has_plain = |fields| {
            msgpack::split(fields).is_some_and(|(shape, items)| shape == Shape::Dict && is_plain(&items))
        };
        match msgpack::model(payload)
            .filter(|(module, _, fields)| code == MODEL && !module.contains(':') && has_plain(fields))
        {
            Some((module, class, fields)) => self.object(Some(format!("{module}:{class}")), fields, depth),
            None => Some(tagged(
                tags::EXT,
                list([JsonValue::Int(code.into()), self.unpack(name, payload, depth + 2)?]),
            )),
        }
    }

    fn object<'p>(&self, model: Option<String>, packed: &'p [u8], depth: usize) -> Option<JsonValue<'p>> {
        let model = model.map(|model| Some((tags::MODEL_TAG.into(), JsonValue::Str(model.into()))));
        let fields = msgpack::fields(packed)?.into_iter();
        let fields = fields.map(|(name, value)| Some((name.into(), self.unpack(name, value, depth + 1)?)));
        Some(JsonValue::Object(model.into_iter().chain(fields).collect::<Option<Vec<_>>>()?.into()))
    }

    fn item<'p>(&self, shape: Shape, item: &'p [u8], depth: usize) -> Option<JsonValue<'p>> {
        if shape == Shape::List {
            return self.unpack("", item, depth);
        }
        let (key, value) = msgpack::first_and_rest(item)?;
        let name = msgpack::text(key).unwrap_or_default();
        Some(list([self.unpack("", key, depth + 1)?, self.unpack(name, value, depth + 1)?]))
    }

    /// The first value of this name that has some of the items, and the runs of them.
    fn shared(&self, name: &str, shape: Shape, items: &[&[u8]]) -> Option<(u64, Vec<Run>)> {
        let mut seqs: Vec<_> = self.bases.iter().filter_map(|places| places.get(name)).collect();
        seqs.dedup();
        seqs.into_iter().filter(|_| !items.is_empty()).find_map(|&seq| {
            let runs = runs(&self.values.items(seq, name, shape)?, items);
            (!runs.is_empty()).then_some((seq, runs))
        })
    }

    fn edit<'p>(
        &self,
        (seq, name): (u64, &'p str),
        shape: Shape,
        items: &[&'p [u8]],
        runs: Vec<Run>,
        depth: usize,
    ) -> Option<JsonValue<'p>> {
        let (mut parts, mut done) = (Vec::new(), 0);
        for Run { at, of_base } in runs.into_iter().chain([Run { at: items.len(), of_base: 0..0 }]) {
            for item in &items[done..at] {
                parts.push(tagged("add", self.item(shape, item, depth)?));
            }
            let bounds = [of_base.start, of_base.end].map(|bound| JsonValue::Int(bound as i64));
            parts.extend((!of_base.is_empty()).then(|| tagged("keep", list(bounds))));
            done = at + of_base.len();
        }
        let base = list([JsonValue::Int(seq as i64), JsonValue::Str(name.into())]);
        let shape = if shape == Shape::List { "list" } else { "dict" };
        Some(JsonValue::Object(vec![(tags::EDIT.into(), base), (shape.into(), list(parts))].into()))
    }
}

/// Items of the base that stand in the new value from `at` on.
struct Run {
    at: usize,
    of_base: Range<usize>,
}

fn runs(base: &[Cow<[u8]>], items: &[&[u8]]) -> Vec<Run> {
    let common = |start: usize, at: usize| {
        base[start..].iter().zip(&items[at..]).take_while(|(a, b)| ***a == ***b).count()
    };
    let (mut runs, mut at, mut expected, mut index) = (Vec::new(), 0, 0, None);
    // Once the base is used up, the rest is new. So an append hashes nothing.
    while at < items.len() && expected < base.len() {
        let (mut start, mut length) = (expected, common(expected, at));
        if length == 0 {
            let index: &HashMap<_, _> = index.get_or_insert_with(|| {
                base.iter().enumerate().rev().map(|(place, item)| (&**item, place)).collect()
            });
            (start, length) = index.get(items[at]).map_or((start, 0), |&start| (start, common(start, at)));
        }
        if items[at..at + length].iter().map(|item| item.len()).sum::<usize>() >= LEAST_RUN_BYTES {
            runs.push(Run { at, of_base: start..start + length });
            // A run from the end of the base uses it up only if nothing was passed over.
            expected = if start == expected { start + length } else { (start + length) % base.len() };
        }
        at += length.max(1);
    }
    runs
}

fn is_plain(dict: &[&[u8]]) -> bool {
    dict.iter().all(|item| msgpack::text(item).is_some_and(|key| !TAGS.contains(&key)))
}

/// Loading a pickle runs code, and anyone may edit a store's files.
pub fn refuse_pickle(format: &str) -> Result<()> {
    if format.starts_with("pickle") {
        return Err(invalid(
            "Sheaf neither stores nor loads pickles; keep this value as a dict, a dataclass or a model",
        ));
    }
    Ok(())
}

pub fn text_of(json: &JsonValue) -> Result<Json> {
    String::from_utf8(json.to_json()).map_err(invalid)?.parse()
}

pub fn tagged<'p>(tag: &'p str, value: JsonValue<'p>) -> JsonValue<'p> {
    JsonValue::Object(vec![(tag.into(), value)].into())
}

pub fn list<'p>(items: impl Into<Vec<JsonValue<'p>>>) -> JsonValue<'p> {
    JsonValue::Array(items.into().into())
}

fn base64(bytes: &[u8]) -> JsonValue<'static> {
    JsonValue::Str(BASE64.encode(bytes).into())
}
