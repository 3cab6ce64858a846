//! What the saver needs to serialize and load a list of messages one message at a time.

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyDict, PyFloat, PyInt, PyList, PyString};
use rmpv::ValueRef;

use super::msgpack::{self, MODEL, Shape};

/// The items of a packed list, if all are LangChain's own messages.
#[pyfunction]
pub fn split_messages(packed: &[u8]) -> Option<Vec<&[u8]>> {
    let is_message = |item: &&[u8]| match msgpack::read(item) {
        Some(ValueRef::Ext(MODEL, payload)) => {
            msgpack::model(payload).is_some_and(|(module, ..)| module.starts_with("langchain_core.messages."))
        }
        _ => false,
    };
    msgpack::list(packed).filter(|items| items.iter().all(is_message))
}

#[pyfunction]
pub fn join_list(items: Vec<PyBackedBytes>) -> Vec<u8> {
    let mut packed = Vec::new();
    msgpack::write_length(Shape::List, items.len(), &mut packed);
    packed.reserve_exact(items.iter().map(|item| item.len()).sum());
    items.iter().for_each(|item| packed.extend_from_slice(item));
    packed
}

/// Whether two values are sure to be serialized alike. `==` would take `1` for `True`, and ignore the order of keys.
#[pyfunction]
pub fn is_same(one: &Bound<PyAny>, other: &Bound<PyAny>) -> bool {
    if one.is(other) {
        true
    } else if !one.get_type().is(other.get_type()) {
        false
    } else if let (Ok(one), Ok(other)) = (one.cast_exact::<PyDict>(), other.cast_exact::<PyDict>()) {
        let mut pairs = one.iter().zip(other);
        one.len() == other.len() && pairs.all(|(a, b)| is_same(&a.0, &b.0) && is_same(&a.1, &b.1))
    } else if let (Ok(one), Ok(other)) = (one.cast_exact::<PyList>(), other.cast_exact::<PyList>()) {
        one.len() == other.len() && one.iter().zip(other).all(|(a, b)| is_same(&a, &b))
    } else if let (Ok(one), Ok(other)) = (one.cast_exact::<PyFloat>(), other.cast_exact::<PyFloat>()) {
        one.value().to_bits() == other.value().to_bits()
    } else {
        let is_scalar = one.is_exact_instance_of::<PyString>() || one.is_exact_instance_of::<PyInt>();
        is_scalar && one.eq(other).unwrap_or(false)
    }
}
