//! Stored values, and how their JSON becomes again what the serializer wrote.
//!
//! What JSON has no form for is an object whose first key is one of the [`TAGS`].

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::OnceLock;

use data_encoding::BASE64;
use jiter::JsonValue;
use rmpv::ValueRef;
use serde::{Deserialize, Serialize};
use sheafdb::{Json, Object};

use super::msgpack::{self, MODEL, MODEL_METHOD, Shape};

/// `{"$bytes": base64}`
pub const BYTES: &str = "$bytes";
/// `{"$float": "NaN"}`
pub const FLOAT: &str = "$float";
/// `{"$dict": [[key, value], …]}`, if a key is not text or is a tag.
pub const DICT: &str = "$dict";
/// `{"$model": "module:Class", field: value, …}`
pub const MODEL_TAG: &str = "$model";
/// `{"$ext": [code, value]}`, for another of the serializer's types.
pub const EXT: &str = "$ext";
/// `{"$ext_bytes": [code, base64]}`, if its payload is not MessagePack.
pub const EXT_BYTES: &str = "$ext_bytes";
/// An [`Edit`].
pub const EDIT: &str = "$edit";
/// `{"$serialized": [type, base64]}`, for a whole value that is not MessagePack, or is nested too deep.
pub const SERIALIZED: &str = "$serialized";
/// `{"$transcript": [id, head]}`, a channel's pointer into a transcript.
pub const TRANSCRIPT: &str = "$transcript";
pub const TAGS: [&str; 9] = [BYTES, FLOAT, DICT, MODEL_TAG, EXT, EXT_BYTES, EDIT, SERIALIZED, TRANSCRIPT];

/// The serializer's name for MessagePack.
pub const MSGPACK: &str = "msgpack";
/// More than the serializer allows, so only a damaged log gets there.
const MOST_DEPTH: usize = 300;

/// The serializer's name for a format, and bytes in it.
pub type Serialized<B = Vec<u8>> = (String, B);

/// A channel's value, by the seq of the record that holds it.
pub type Place = (u64, String);

/// A list or a dict that is made of runs of an earlier one's items, and new items.
#[derive(Deserialize)]
struct Edit {
    #[serde(rename = "$edit")]
    base: Place,
    list: Option<Vec<Part>>,
    dict: Option<Vec<Part>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Part {
    Keep(usize, usize),
    Add(Value),
}

impl Part {
    fn len(&self) -> usize {
        if let Self::Keep(from, to) = self { to.saturating_sub(*from) } else { 1 }
    }
}

/// A value as it is stored. It is packed when it is first needed.
#[derive(Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Value {
    pub json: Json,
    #[serde(skip)]
    packed: OnceLock<Box<[u8]>>,
}

impl From<Json> for Value {
    fn from(json: Json) -> Self {
        Self { json, packed: OnceLock::new() }
    }
}

impl Value {
    /// The transcript and the head that it points at, if it is a pointer.
    pub fn pointer(&self) -> Option<(String, usize)> {
        self.tagged(TRANSCRIPT)
    }

    fn tagged<T: serde::de::DeserializeOwned>(&self, tag: &str) -> Option<T> {
        let rest = self.json.as_str().strip_prefix('{')?.trim_start().strip_prefix('"')?.strip_prefix(tag)?;
        rest.starts_with('"').then(|| self.json.parse::<HashMap<String, T>>().ok()?.remove(tag))?
    }
}

/// What a list or a dict is made of, and the value that its runs are from.
type Parts = (Shape, Option<Place>, Vec<Part>);

/// A channel's value, which later ones may be edits of.
struct Base {
    value: Value,
    parts: OnceLock<Option<Parts>>,
}

impl Base {
    fn parts(&self) -> Option<&Parts> {
        let split = || {
            // A delta channel's snapshots are edits of each other too.
            let snapshot =
                self.value.tagged::<(i8, Json)>(EXT).filter(|(code, _)| *code == msgpack::SNAPSHOT);
            let json = snapshot.as_ref().map_or(&self.value.json, |(_, json)| json);
            if let Ok(items) = json.parse::<Vec<Value>>() {
                return Some((Shape::List, None, items.into_iter().map(Part::Add).collect()));
            }
            let fields: Object = json.parse().ok()?;
            if fields.contains_key(EDIT) {
                let Edit { base, list, dict } = json.parse().ok()?;
                return Some((
                    if list.is_some() { Shape::List } else { Shape::Dict },
                    Some(base),
                    list.or(dict)?,
                ));
            }
            let item = |(key, value): (&String, _)| {
                (!TAGS.contains(&&**key))
                    .then(|| Json::new(&(key, value)).ok().map(|item| Part::Add(item.into())))?
            };
            Some((Shape::Dict, None, fields.iter().map(item).collect::<Option<_>>()?))
        };
        self.parts.get_or_init(split).as_ref()
    }
}

/// The values of a thread's channels. Whatever returns `None` here has met damage, or is not what was asked for.
#[derive(Default)]
pub struct Values(HashMap<u64, HashMap<String, Base>>);

impl Values {
    pub fn insert(&mut self, seq: u64, channel: String, value: Value) {
        self.0.entry(seq).or_default().insert(channel, Base { value, parts: OnceLock::new() });
    }

    pub fn get(&self, seq: u64, channel: &str) -> Option<&Value> {
        self.base(seq, channel).map(|base| &base.value)
    }

    fn base(&self, seq: u64, channel: &str) -> Option<&Base> {
        self.0.get(&seq)?.get(channel)
    }

    /// What to hand the serializer. A pointer has the type [`TRANSCRIPT`], and is JSON.
    pub fn serialized(&self, value: &Value) -> Option<Serialized> {
        if value.json.is_null() {
            Some(("null".into(), Vec::new()))
        } else if let Some(pointer) = value.pointer() {
            Some((TRANSCRIPT.into(), serde_json::to_vec(&pointer).ok()?))
        } else if let Some((format, text)) = value.tagged::<(String, String)>(SERIALIZED) {
            Some((format, BASE64.decode(text.as_bytes()).ok()?))
        } else {
            Some((MSGPACK.into(), self.packed(value)?.into_owned()))
        }
    }

    pub fn packed<'a>(&self, value: &'a Value) -> Option<Cow<'a, [u8]>> {
        self.packed_at(value, 0)
    }

    /// The packed items of a channel's value, if it has this shape.
    pub fn items(&self, seq: u64, channel: &str, shape: Shape) -> Option<Vec<Cow<'_, [u8]>>> {
        let (_, _, parts) = self.base(seq, channel)?.parts().filter(|(found, ..)| *found == shape)?;
        self.run(seq, channel, 0..parts.iter().map(Part::len).fold(0, usize::saturating_add), 0)
    }

    fn packed_at<'a>(&self, value: &'a Value, depth: usize) -> Option<Cow<'a, [u8]>> {
        if let Some(packed) = value.packed.get() {
            return Some(Cow::Borrowed(packed));
        }
        let (json, mut packed) = (value.json.as_str(), Vec::new());
        self.pack(&JsonValue::parse(json.as_bytes(), false).ok()?, depth, &mut packed)?;
        // To keep what edits expand to would take memory that grows with the square of the thread.
        let is_expanded = packed.len() > 2 * json.len();
        Some(if is_expanded {
            packed.into()
        } else {
            Cow::Borrowed(value.packed.get_or_init(|| packed.into()))
        })
    }

    /// Follows edits back to where each item was added. A loop, since the chain is as long as the thread.
    fn run<'a>(
        &'a self,
        seq: u64,
        channel: &str,
        range: Range<usize>,
        depth: usize,
    ) -> Option<Vec<Cow<'a, [u8]>>> {
        enum Step<'a> {
            Run(u64, &'a Base, Range<usize>),
            Item(Shape, &'a Value),
        }
        let (length, mut items) = (range.len(), Vec::new());
        let mut steps = vec![Step::Run(seq, self.base(seq, channel)?, range)];
        while let Some(step) = steps.pop() {
            let (seq, base, wanted) = match step {
                Step::Run(seq, base, wanted) => (seq, base, wanted),
                Step::Item(shape, item) => {
                    items.push(as_item(shape, self.packed_at(item, depth + 1)?));
                    continue;
                }
            };
            let ((shape, earlier, parts), first_new, mut at) = (base.parts()?, steps.len(), 0usize);
            for part in parts {
                let (from, to) =
                    (wanted.start.saturating_sub(at), wanted.end.saturating_sub(at).min(part.len()));
                at = at.checked_add(part.len())?;
                match part {
                    _ if from >= to => {}
                    Part::Add(item) => steps.push(Step::Item(*shape, item)),
                    Part::Keep(start, _) => {
                        let (seq, channel) = earlier.as_ref().filter(|(earlier, _)| *earlier < seq)?;
                        steps.push(Step::Run(*seq, self.base(*seq, channel)?, start + from..start + to));
                    }
                }
            }
            steps[first_new..].reverse();
        }
        (items.len() == length).then_some(items)
    }

    fn pack(&self, json: &JsonValue, depth: usize, out: &mut Vec<u8>) -> Option<()> {
        let scalar = match json {
            _ if depth > MOST_DEPTH => return None,
            JsonValue::Null => ValueRef::Nil,
            JsonValue::Bool(value) => ValueRef::Boolean(*value),
            JsonValue::Int(value) => (*value).into(),
            JsonValue::BigInt(value) => u64::try_from(value).ok()?.into(),
            JsonValue::Float(value) => (*value).into(),
            JsonValue::Str(text) => (&**text).into(),
            JsonValue::Array(items) => {
                msgpack::write_length(Shape::List, items.len(), out);
                return items.iter().try_for_each(|item| self.pack(item, depth + 1, out));
            }
            JsonValue::Object(fields) => return self.pack_object(fields, depth + 1, out),
        };
        msgpack::write(&scalar, out);
        Some(())
    }

    fn pack_object(&self, fields: &[(Cow<str>, JsonValue)], depth: usize, out: &mut Vec<u8>) -> Option<()> {
        let Some(((tag, tagged), rest)) = fields.split_first().filter(|((key, _), _)| TAGS.contains(&&**key))
        else {
            msgpack::write_length(Shape::Dict, fields.len(), out);
            return fields.iter().try_for_each(|(key, value)| {
                msgpack::write(&(&**key).into(), out);
                self.pack(value, depth, out)
            });
        };
        let (decode, mut payload) = (|text: &str| BASE64.decode(text.as_bytes()).ok(), Vec::new());
        match (&**tag, tagged, array(tagged).unwrap_or_default()) {
            (BYTES, JsonValue::Str(text), _) => msgpack::write(&ValueRef::Binary(&decode(text)?), out),
            (FLOAT, JsonValue::Str(text), _) => msgpack::write(&ValueRef::F64(text.parse().ok()?), out),
            (DICT, _, pairs) => {
                msgpack::write_length(Shape::Dict, pairs.len(), out);
                pairs.iter().try_for_each(|pair| self.pack_item(Shape::Dict, pair, depth, out))?;
            }
            (MODEL_TAG, JsonValue::Str(name), _) => {
                let (module, class) = name.split_once(':')?;
                msgpack::write_length(Shape::List, 4, &mut payload);
                [module, class].into_iter().for_each(|name| msgpack::write(&name.into(), &mut payload));
                self.pack_object(rest, depth, &mut payload)?;
                msgpack::write(&MODEL_METHOD.into(), &mut payload);
                msgpack::write(&ValueRef::Ext(MODEL, &payload), out);
            }
            (EXT, _, [JsonValue::Int(code), value]) => {
                self.pack(value, depth, &mut payload)?;
                msgpack::write(&ValueRef::Ext(i8::try_from(*code).ok()?, &payload), out);
            }
            (EXT_BYTES, _, [JsonValue::Int(code), JsonValue::Str(text)]) => {
                msgpack::write(&ValueRef::Ext(i8::try_from(*code).ok()?, &decode(text)?), out);
            }
            (EDIT, _, [JsonValue::Int(seq), JsonValue::Str(channel)]) => {
                let [(shape, parts)] = rest else { return None };
                let shape = if shape == "list" { Shape::List } else { Shape::Dict };
                self.pack_edit((*seq as u64, channel), shape, array(parts)?, depth, out)?;
            }
            _ => return None,
        }
        Some(())
    }

    fn pack_edit(
        &self,
        base: (u64, &str),
        shape: Shape,
        parts: &[JsonValue],
        depth: usize,
        out: &mut Vec<u8>,
    ) -> Option<()> {
        let mut items = Vec::new();
        for part in parts {
            let JsonValue::Object(part) = part else { return None };
            let (action, operand) = part.first()?;
            match (&**action, array(operand)) {
                ("keep", Some(&[JsonValue::Int(from), JsonValue::Int(to)])) => {
                    items.extend(self.run(base.0, base.1, from as usize..to as usize, depth)?);
                }
                ("add", _) => {
                    let mut item = Vec::new();
                    self.pack_item(shape, operand, depth, &mut item)?;
                    items.push(item.into());
                }
                _ => return None,
            }
        }
        msgpack::write_length(shape, items.len(), out);
        out.reserve(items.iter().map(|item| item.len()).sum());
        items.iter().for_each(|item| out.extend_from_slice(item));
        Some(())
    }

    fn pack_item(&self, shape: Shape, item: &JsonValue, depth: usize, out: &mut Vec<u8>) -> Option<()> {
        match (shape, array(item)) {
            (Shape::List, _) => self.pack(item, depth, out),
            (Shape::Dict, Some([key, value])) => self.pack(key, depth, out).and(self.pack(value, depth, out)),
            (Shape::Dict, _) => None,
        }
    }
}

/// An item of a dict is stored as a list of two, whose length takes one byte.
fn as_item(shape: Shape, packed: Cow<[u8]>) -> Cow<[u8]> {
    match (shape, packed) {
        (Shape::List, packed) => packed,
        (Shape::Dict, Cow::Borrowed(pair)) => pair[1..].into(),
        (Shape::Dict, Cow::Owned(pair)) => pair[1..].to_vec().into(),
    }
}

pub fn array<'a, 'j>(json: &'a JsonValue<'j>) -> Option<&'a [JsonValue<'j>]> {
    if let JsonValue::Array(items) = json { Some(items) } else { None }
}
