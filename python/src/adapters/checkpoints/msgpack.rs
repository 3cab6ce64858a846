//! Finding one's way in MessagePack, which is what LangGraph's serializer writes.

use rmpv::ValueRef;
use rmpv::decode::read_value_ref;

/// The extension that holds `[module, class, fields, MODEL_METHOD]` for a Pydantic model, such as a message.
pub const MODEL: i8 = 5;
pub const MODEL_METHOD: &str = "model_validate_json";
/// The extension that wraps a snapshot of a delta channel.
pub const SNAPSHOT: i8 = 7;

/// The value, if `packed` is exactly one.
pub fn read(mut packed: &[u8]) -> Option<ValueRef<'_>> {
    read_value_ref(&mut packed).ok().filter(|_| packed.is_empty())
}

pub fn write(value: &ValueRef, out: &mut Vec<u8>) {
    rmpv::encode::write_value_ref(out, value).expect("a Vec takes any bytes");
}

pub fn write_length(shape: Shape, length: usize, out: &mut Vec<u8>) {
    let write = if shape == Shape::List { rmp::encode::write_array_len } else { rmp::encode::write_map_len };
    write(out, length as u32).expect("a Vec takes any bytes");
}

pub fn text(packed: &[u8]) -> Option<&str> {
    rmp::decode::read_str_from_slice(packed).ok().map(|(text, _)| text)
}

#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    List,
    Dict,
}

/// The items of a list or a dict. An item of a dict is a key and its value.
pub fn split(packed: &[u8]) -> Option<(Shape, Vec<&[u8]>)> {
    let (mut list, mut dict) = (packed, packed);
    let (shape, length, mut rest) = match rmp::decode::read_array_len(&mut list) {
        Ok(length) => (Shape::List, length, list),
        Err(_) => (Shape::Dict, rmp::decode::read_map_len(&mut dict).ok()?, dict),
    };
    let next = |_| {
        let start = rest;
        rest = first_and_rest(rest)?.1;
        if shape == Shape::Dict {
            rest = first_and_rest(rest)?.1;
        }
        Some(&start[..start.len() - rest.len()])
    };
    let items = (0..length).map(next).collect::<Option<_>>()?;
    rest.is_empty().then_some((shape, items))
}

pub fn first_and_rest(packed: &[u8]) -> Option<(&[u8], &[u8])> {
    let mut rest = packed;
    read_value_ref(&mut rest).ok()?;
    Some(packed.split_at(packed.len() - rest.len()))
}

pub fn list(packed: &[u8]) -> Option<Vec<&[u8]>> {
    split(packed).filter(|(shape, _)| *shape == Shape::List).map(|(_, items)| items)
}

/// The fields of a dict whose keys are all text.
pub fn fields(packed: &[u8]) -> Option<Vec<(&str, &[u8])>> {
    let (_, items) = split(packed).filter(|(shape, _)| *shape == Shape::Dict)?;
    items.into_iter().map(|item| Some((text(item)?, first_and_rest(item)?.1))).collect()
}

/// The module, the class and the packed fields in the payload of a [`MODEL`].
pub fn model(payload: &[u8]) -> Option<(&str, &str, &[u8])> {
    let [module, class, fields, method] = list(payload)?[..] else { return None };
    (text(method)? == MODEL_METHOD).then_some((text(module)?, text(class)?, fields))
}
