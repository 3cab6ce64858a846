//! Carries what a type does not know of a document over into its next version.

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::value::RawValue;

#[derive(Serialize)]
#[serde(untagged)]
pub enum Merged<'a> {
    Verbatim(&'a RawValue),
    Object(IndexMap<String, Merged<'a>>),
    Array(Vec<Merged<'a>>),
}

/// `new`, with whatever `stored` has beyond `known`, which is `stored` as the type read it.
pub fn merge<'a>(stored: &'a RawValue, known: &'a RawValue, new: &'a RawValue) -> Merged<'a> {
    if stored.get() == known.get() {
        return Merged::Verbatim(new);
    }
    if let Some([mut stored, known, new]) = all_as::<IndexMap<String, &RawValue>>([stored, known, new]) {
        let mut fields = IndexMap::new();
        for (key, new) in new {
            let before = stored.get(&key).zip(known.get(&key));
            let value = before.map_or(Merged::Verbatim(new), |(stored, known)| merge(stored, known, new));
            fields.insert(key, value);
        }
        stored.retain(|key, _| !known.contains_key(key) && !fields.contains_key(key));
        fields.extend(stored.into_iter().map(|(key, value)| (key, Merged::Verbatim(value))));
        return Merged::Object(fields);
    }
    match all_as::<Vec<&RawValue>>([stored, known, new]) {
        Some([stored, known, new]) if stored.len() == known.len() => {
            let items = origins(&known, &new).into_iter().zip(new);
            Merged::Array(
                items
                    .map(|(origin, new)| {
                        origin.map_or(Merged::Verbatim(new), |at| merge(stored[at], known[at], new))
                    })
                    .collect(),
            )
        }
        _ => Merged::Verbatim(if known.get() == new.get() { stored } else { new }),
    }
}

/// For each new item, the old one that it is: an equal one, or else the one whose place it took in a list
/// of unchanged length.
fn origins(old: &[&RawValue], new: &[&RawValue]) -> Vec<Option<usize>> {
    let mut unclaimed = std::collections::HashMap::<&str, Vec<usize>>::new();
    old.iter().enumerate().rev().for_each(|(at, item)| unclaimed.entry(item.get()).or_default().push(at));
    let equal: Vec<_> = new.iter().map(|item| unclaimed.get_mut(item.get())?.pop()).collect();
    let is_edited = |at: usize| old.len() == new.len() && unclaimed[old[at].get()].contains(&at);
    equal.into_iter().enumerate().map(|(at, origin)| origin.or(is_edited(at).then_some(at))).collect()
}

fn all_as<'a, T: serde::Deserialize<'a>>(values: [&'a RawValue; 3]) -> Option<[T; 3]> {
    let [a, b, c] = values.map(|value| serde_json::from_str(value.get()).ok());
    Some([a?, b?, c?])
}
