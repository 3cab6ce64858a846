//! The items of a LangGraph store: one document each, in one collection.

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::time::Duration;

use data_encoding::BASE64;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sheafdb::{Damage, InCollection, Item, Json, Lockable, Object, Page, Result, Store, Timestamp};
use xxhash_rust::xxh3::xxh3_128;

use crate::call::{Answer, Call, invalid, value};

const COLLECTION: &str = "langgraph-store";
/// How much of a longer id is kept before a hash of all of it, within the limit on ids.
const ID_START_BYTES: usize = 448;

type Namespace = Vec<String>;

#[derive(Clone, Serialize, Deserialize)]
struct Memory {
    namespace: Namespace,
    key: String,
    updated_at: Timestamp,
    value: Json,
    /// Little-endian 32-bit floats, in Base64.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    embeddings: Vec<String>,
}

#[derive(Serialize)]
struct Found {
    namespace: Namespace,
    key: String,
    value: Json,
    created_at: Timestamp,
    updated_at: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    score: Option<f32>,
}

impl Found {
    fn new(Item { created_at, value: memory, .. }: Item<Memory>, score: Option<f32>) -> Self {
        let Memory { namespace, key, value, updated_at, .. } = memory;
        Self { namespace, key, value, created_at, updated_at, score }
    }
}

#[derive(Deserialize)]
struct Put {
    namespace: Namespace,
    key: String,
    /// `None` deletes the item.
    value: Option<Json>,
    embeddings: Vec<Vec<f32>>,
}

type Filter = serde_json::Map<String, Value>;

pub fn call(store: &Store, call: &mut Call) -> Result<Answer> {
    methods!(call {
        get(namespace: Namespace, key: String) => {
            let item = store.collection::<Memory>(COLLECTION).get(id(&namespace, &key))?;
            value(Ok(item.map(|item| Found::new(item, None))))
        },
        put(puts: Vec<Put>) => value(put(store, puts)),
        search(prefix: Namespace, filter: Filter, query: Option<Vec<f32>>, offset: usize, limit: usize) => {
            let (found, damage) = search(store, &prefix, &filter, query.as_deref())?;
            value(Ok((found.iter().skip(offset).take(limit).collect::<Vec<_>>(), (), damage)))
        },
        namespaces(conditions: Vec<(End, Namespace)>, max_depth: Option<usize>, offset: usize, limit: usize) => {
            let (found, damage) = namespaces(store, &conditions, max_depth.unwrap_or(usize::MAX))?;
            value(Ok((found.iter().skip(offset).take(limit).collect::<Vec<_>>(), (), damage)))
        },
    })
}

/// `users.ada..key`. LangGraph allows neither a period in a label nor an empty label.
fn id(namespace: &[String], key: &str) -> String {
    let id = format!("{}.{key}", id_prefix(namespace));
    if id.len() <= ID_START_BYTES { id } else { format!("{}{:032x}", start_of(&id), xxh3_128(id.as_bytes())) }
}

fn id_prefix(namespace: &[String]) -> String {
    namespace.iter().flat_map(|label| [label, "."]).collect()
}

fn start_of(id: &str) -> &str {
    &id[..id.floor_char_boundary(ID_START_BYTES)]
}

fn below(store: &Store, prefix: &[String]) -> Result<Page<Item<Memory>>> {
    let mut page =
        store.collection::<Memory>(COLLECTION).list().prefix(start_of(&id_prefix(prefix))).fetch()?;
    page.items.retain(|item| item.namespace.starts_with(prefix));
    Ok(page)
}

fn put(store: &Store, puts: Vec<Put>) -> Result<()> {
    let puts: IndexMap<_, _> = puts.into_iter().map(|put| (id(&put.namespace, &put.key), put)).collect();
    let locks: Vec<_> = puts.keys().map(|id| InCollection(COLLECTION, id)).collect();
    store.transaction(&locks.iter().map(|lock| lock as &dyn Lockable).collect::<Vec<_>>(), |tx| {
        let (memories, now) = (tx.collection::<Memory>(COLLECTION), Timestamp::now());
        for (place, (id, put)) in (0..).zip(&puts) {
            let Some(value) = put.value.clone() else {
                memories.delete(id)?;
                continue;
            };
            // A microsecond apart, so that the items of one batch are listed in its order.
            let updated_at = now + Duration::from_micros(place);
            let created_at = memories.get(id)?.map_or(updated_at, |old| old.created_at);
            let encode = |vector: &Vec<f32>| {
                BASE64.encode(&vector.iter().flat_map(|x| x.to_le_bytes()).collect::<Vec<_>>())
            };
            let embeddings = put.embeddings.iter().map(encode).collect();
            let memory = Memory {
                namespace: put.namespace.clone(),
                key: put.key.clone(),
                updated_at,
                value,
                embeddings,
            };
            memories.save(Item { created_at, ..(id, memory).into() })?;
        }
        Ok(())
    })
}

/// Best first, and otherwise oldest first.
fn search(
    store: &Store,
    prefix: &[String],
    filter: &Filter,
    query: Option<&[f32]>,
) -> Result<(Vec<Found>, Vec<Damage>)> {
    let (Page { items, damage, .. }, mut found) = (below(store, prefix)?, Vec::new());
    for item in items {
        let fields: Object =
            if filter.is_empty() { Object::new() } else { item.value.value.parse().unwrap_or_default() };
        let field =
            |name: &String| fields.get(name).and_then(|field| field.parse().ok()).unwrap_or(Value::Null);
        if all(filter.iter().map(|(name, wanted)| matches(&field(name), wanted)))? {
            let score = query.map(|query| best_score(&item, query)).transpose()?.flatten();
            found.push(Found::new(item, score));
        }
    }
    found.sort_by(|a, b| {
        b.score.partial_cmp(&a.score).unwrap_or(Ordering::Equal).then(a.created_at.cmp(&b.created_at))
    });
    Ok((found, damage))
}

fn best_score(memory: &Memory, query: &[f32]) -> Result<Option<f32>> {
    let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| f64::from(*a) * f64::from(*b)).sum::<f64>();
    let score = |text: &String| {
        let bytes = BASE64.decode(text.as_bytes()).unwrap_or_default();
        let vector: Vec<_> = bytes.as_chunks().0.iter().map(|&x| f32::from_le_bytes(x)).collect();
        if vector.len() != query.len() {
            let (key, stored, asked) = (&memory.key, vector.len(), query.len());
            return Err(invalid(format!(
                "item {key:?} was embedded in {stored} dimensions, and the query in {asked}"
            )));
        }
        let cosine = dot(&vector, query) / (dot(&vector, &vector) * dot(query, query)).sqrt();
        Ok(if cosine.is_finite() { cosine as f32 } else { 0.0 })
    };
    Ok(memory.embeddings.iter().map(score).collect::<Result<Vec<_>>>()?.into_iter().reduce(f32::max))
}

fn all(mut conditions: impl Iterator<Item = Result<bool>>) -> Result<bool> {
    conditions.try_fold(true, |all, one| Ok(one? && all))
}

fn matches(value: &Value, wanted: &Value) -> Result<bool> {
    match (value, wanted) {
        (_, Value::Object(operators)) if operators.keys().any(|key| key.starts_with('$')) => {
            all(operators.iter().map(|(operator, operand)| holds(value, operator, operand)))
        }
        (Value::Object(_), Value::Object(fields)) => {
            all(fields.iter().map(|(name, wanted)| matches(&value[name], wanted)))
        }
        (Value::Array(values), Value::Array(wanted)) if values.len() == wanted.len() => {
            all(values.iter().zip(wanted).map(|(value, wanted)| matches(value, wanted)))
        }
        _ => Ok(equal(value, wanted)),
    }
}

fn holds(value: &Value, operator: &str, operand: &Value) -> Result<bool> {
    let quantity = |value: &Value| number(value).or_else(|| value.as_str()?.trim().parse().ok());
    let order = match (quantity(value), quantity(operand)) {
        (Some(a), Some(b)) => a.partial_cmp(&b),
        _ => value.as_str().zip(operand.as_str()).map(|(a, b)| a.cmp(b)),
    };
    Ok(match operator {
        "$eq" => equal(value, operand),
        "$ne" => !equal(value, operand),
        "$gt" => order.is_some_and(Ordering::is_gt),
        "$gte" => order.is_some_and(Ordering::is_ge),
        "$lt" => order.is_some_and(Ordering::is_lt),
        "$lte" => order.is_some_and(Ordering::is_le),
        _ => {
            return Err(invalid(format!(
                "there is no operator {operator:?}; use $eq, $ne, $gt, $gte, $lt or $lte"
            )));
        }
    })
}

fn number(value: &Value) -> Option<f64> {
    value.as_f64().or(value.as_bool().map(f64::from))
}

/// As in Python, where `1 == 1.0 == True`.
fn equal(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Array(a), Value::Array(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| equal(a, b)),
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len() && a.iter().all(|(key, a)| b.get(key).is_some_and(|b| equal(a, b)))
        }
        (Value::Number(a), Value::Number(b)) if !a.is_f64() && !b.is_f64() => a == b,
        _ => a == b || number(a).is_some_and(|a| Some(a) == number(b)),
    }
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum End {
    Prefix,
    Suffix,
}

fn namespaces(
    store: &Store,
    conditions: &[(End, Namespace)],
    max_depth: usize,
) -> Result<(BTreeSet<Namespace>, Vec<Damage>)> {
    let is_met = |namespace: &Namespace, (end, path): &(End, Namespace)| {
        namespace.len().checked_sub(path.len()).is_some_and(|spare| {
            let labels = &namespace[if *end == End::Prefix { 0 } else { spare }..];
            path.iter().zip(labels).all(|(wanted, label)| wanted == "*" || wanted == label)
        })
    };
    let prefix = conditions.iter().find(|(end, _)| *end == End::Prefix).map_or(&[][..], |(_, path)| path);
    let Page { items, damage, .. } =
        below(store, prefix.split(|label| label == "*").next().unwrap_or_default())?;
    let found = items.into_iter().map(|item| item.value.namespace);
    let found = found.filter(|namespace| conditions.iter().all(|condition| is_met(namespace, condition)));
    Ok((found.map(|namespace| namespace.into_iter().take(max_depth).collect()).collect(), damage))
}
