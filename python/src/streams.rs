//! Bytes that stream between Python and a store.

use std::io::{self, Read};
use std::sync::Mutex;

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyBytes;
use sheafdb::Error;

use crate::errors::detached;
use crate::handles::lock;

/// A Python file that is open for binary reading, or a function that counts tokens.
#[derive(FromPyObject)]
pub struct Source(Py<PyAny>);

impl Source {
    pub fn call(&self, argument: &str) -> sheafdb::Result<u64> {
        let count = Python::attach(|py| self.0.bind(py).call1((argument,))?.extract());
        count.map_err(|error| Error::io("the token counter", io::Error::other(error)))
    }
}

impl Read for Source {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let chunk = Python::attach(|py| -> PyResult<PyBackedBytes> {
            Ok(self.0.bind(py).call_method1("read", (buffer.len(),))?.extract()?)
        });
        let chunk = chunk.map_err(io::Error::other)?;
        let room = buffer.get_mut(..chunk.len());
        room.ok_or_else(|| io::Error::other("read() returned more than was asked for"))?
            .copy_from_slice(&chunk);
        Ok(chunk.len())
    }
}

/// Content that is read from a store.
#[pyclass(frozen, module = "sheafdb._native")]
pub struct Reader(pub Mutex<Box<dyn Read + Send>>);

#[pymethods]
impl Reader {
    fn read<'py>(&self, py: Python<'py>, size: u64) -> PyResult<Bound<'py, PyBytes>> {
        let mut bytes = Vec::new();
        detached(py, || {
            lock(&self.0)
                .by_ref()
                .take(size)
                .read_to_end(&mut bytes)
                .map_err(|cause| Error::io("content", cause))
        })?;
        Ok(PyBytes::new(py, &bytes))
    }
}
