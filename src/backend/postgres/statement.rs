//! SQL with typed parameters, which is sent without being prepared under a name.

use tokio_postgres::types::{ToSql, Type};

pub struct Statement {
    /// `sheaf.` in it stands for the store's schema.
    pub sql: &'static str,
    pub parameters: Vec<(Box<dyn ToSql + Send + Sync>, Type)>,
}

pub trait Parameter: ToSql + Send + Sync + 'static {
    const TYPE: Type;
}

macro_rules! parameters {
    ($($rust:ty => $sql:ident,)*) => { $(impl Parameter for $rust { const TYPE: Type = Type::$sql; })* };
}

parameters! {
    i32 => INT4,
    i64 => INT8,
    String => TEXT,
    Vec<u8> => BYTEA,
    Vec<f32> => FLOAT4_ARRAY,
    Vec<i32> => INT4_ARRAY,
    Vec<i64> => INT8_ARRAY,
    Vec<Option<i64>> => INT8_ARRAY,
    Vec<String> => TEXT_ARRAY,
    Vec<Vec<u8>> => BYTEA_ARRAY,
}

impl<T: Parameter> Parameter for Option<T> {
    const TYPE: Type = T::TYPE;
}

pub fn sql(sql: &'static str) -> Statement {
    Statement { sql, parameters: Vec::new() }
}

impl Statement {
    pub fn bind<T: Parameter>(mut self, value: T) -> Self {
        self.parameters.push((Box::new(value), T::TYPE));
        self
    }

    pub fn text(self, text: &str) -> Self {
        self.bind(text.to_owned())
    }

    /// Anything past the largest `bigint` means "no limit".
    pub fn number(self, number: u64) -> Self {
        self.bind(i64::try_from(number).unwrap_or(i64::MAX))
    }
}
