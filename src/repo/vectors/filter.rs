//! Conditions on a chunk's metadata.

use std::cmp::Ordering;

use crate::error::{Error, Result};
use crate::text::{Json, Object};

/// Every condition must hold.
pub struct Filter(Vec<(String, Condition)>);

enum Condition {
    /// The field is one of these, or with `false` is none of them.
    Among(Vec<Json>, bool),
    Compared(Json, fn(Ordering) -> bool),
}

impl Filter {
    pub fn parse(filter: &Object) -> Result<Self> {
        let mut conditions = Vec::new();
        for (field, value) in filter {
            if field.starts_with('$') {
                return Err(unknown(field));
            }
            let operators =
                value.parse::<Object>().ok().filter(|fields| fields.keys().any(|key| key.starts_with('$')));
            for (operator, operand) in operators.unwrap_or_else(|| [("$eq".into(), value.clone())].into()) {
                conditions.push((field.clone(), Condition::parse(&operator, operand)?));
            }
        }
        Ok(Self(conditions))
    }

    pub fn admits(&self, metadata: Option<&Object>) -> bool {
        self.0.iter().all(|(field, condition)| condition.holds(metadata.and_then(|fields| fields.get(field))))
    }

    /// The fields that must have one value, where equal values have equal text.
    pub fn exact_fields(&self) -> Object {
        let exact = |(field, condition): &(String, Condition)| match condition {
            Condition::Among(values, true) if values.len() == 1 && number(&values[0]).is_none() => {
                Some((field.clone(), values[0].clone()))
            }
            _ => None,
        };
        self.0.iter().filter_map(exact).collect()
    }
}

impl Condition {
    fn parse(operator: &str, operand: Json) -> Result<Self> {
        let needs = |what| Err(Error::Invalid(format!("`{operator}` needs {what}, not {operand}")));
        let accepts = match operator {
            "$eq" | "$ne" => return Ok(Self::Among(vec![operand], operator == "$eq")),
            "$in" | "$nin" if !operand.as_str().starts_with('[') => return needs("an array"),
            "$in" | "$nin" => return Ok(Self::Among(operand.elements().collect(), operator == "$in")),
            "$gt" => Ordering::is_gt,
            "$gte" => Ordering::is_ge,
            "$lt" => Ordering::is_lt,
            "$lte" => Ordering::is_le,
            _ => return Err(unknown(operator)),
        };
        match compare(&operand, &operand) {
            Some(_) => Ok(Self::Compared(operand, accepts)),
            None => needs("a number or a string"),
        }
    }

    fn holds(&self, value: Option<&Json>) -> bool {
        match self {
            Self::Among(values, is_wanted) => {
                value.is_some_and(|value| values.iter().any(|one| is_equal(one, value))) == *is_wanted
            }
            Self::Compared(bound, accepts) => {
                value.and_then(|value| compare(value, bound)).is_some_and(accepts)
            }
        }
    }
}

fn is_equal(a: &Json, b: &Json) -> bool {
    a == b || number(a).zip(number(b)).is_some() && compare(a, b) == Some(Ordering::Equal)
}

/// Numbers compare with numbers, and strings with strings.
fn compare(a: &Json, b: &Json) -> Option<Ordering> {
    match (a.as_str().parse::<i128>(), b.as_str().parse::<i128>()) {
        // Ids are often too long for a float.
        (Ok(a), Ok(b)) => Some(a.cmp(&b)),
        _ if a.as_str().starts_with('"') => Some(a.parse::<String>().ok()?.cmp(&b.parse().ok()?)),
        _ => number(a)?.partial_cmp(&number(b)?),
    }
}

fn number(value: &Json) -> Option<f64> {
    value.as_str().parse().ok()
}

fn unknown(operator: &str) -> Error {
    Error::Invalid(format!(
        "a filter has no operator {operator:?}; a field may have $eq, $ne, $gt, $gte, $lt, $lte, $in and $nin"
    ))
}
