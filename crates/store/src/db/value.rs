//! The values that statements take and rows give, on either back end.

use std::sync::Arc;

use lanegate_core::InboxId;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde::de::value::StrDeserializer;

use crate::{Result, StoreError};

/// A parameter or a cell. A null keeps its type, because PostgreSQL needs each parameter's type.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Value {
    Bool(Option<bool>),
    Number(Option<i64>),
    Text(Option<String>),
    Bytes(Option<Vec<u8>>),
    /// A statement reads this and the next through [`Dialect::list`](super::Dialect::list).
    Numbers(Vec<i64>),
    Texts(Vec<String>),
}

/// A column that holds JSON.
pub(crate) struct Json<T>(pub(crate) T);

/// A column that holds the serde name of an enum's variant.
pub(crate) struct Word<T>(pub(crate) T);

/// A type that can be passed to a statement.
pub(crate) trait Param {
    const NULL: Value;
    fn value(&self) -> Value;
}

macro_rules! params_as {
    ($($kind:ty => $variant:ident($convert:expr)),* $(,)?) => {$(
        impl Param for $kind {
            const NULL: Value = Value::$variant(None);

            fn value(&self) -> Value {
                Value::$variant(Some($convert(self)))
            }
        }
    )*};
}

params_as! {
    bool => Bool(bool::clone),
    i64 => Number(i64::clone),
    u32 => Number(|number: &u32| i64::from(*number)),
    u16 => Number(|number: &u16| i64::from(*number)),
    str => Text(str::to_owned),
    String => Text(String::clone),
    Arc<str> => Text(Arc::to_string),
    Vec<u8> => Bytes(Vec::clone),
}

impl Param for Vec<i64> {
    const NULL: Value = Value::Numbers(Vec::new());

    fn value(&self) -> Value {
        Value::Numbers(self.clone())
    }
}

impl Param for Vec<InboxId> {
    const NULL: Value = Value::Numbers(Vec::new());

    fn value(&self) -> Value {
        Value::Numbers(self.iter().map(|id| id.get()).collect())
    }
}

impl Param for Vec<String> {
    const NULL: Value = Value::Texts(Vec::new());

    fn value(&self) -> Value {
        Value::Texts(self.clone())
    }
}

impl<T: Param + ?Sized> Param for &T {
    const NULL: Value = T::NULL;

    fn value(&self) -> Value {
        T::value(self)
    }
}

impl<T: Param> Param for Option<T> {
    const NULL: Value = T::NULL;

    fn value(&self) -> Value {
        self.as_ref().map_or(T::NULL, T::value)
    }
}

impl<T: Serialize> Param for Json<T> {
    const NULL: Value = Value::Text(None);

    fn value(&self) -> Value {
        // The maps in our types have only strings for keys, so serializing cannot fail.
        Value::Text(serde_json::to_string(&self.0).ok())
    }
}

/// All the parameters of a statement: `()`, an array of one, a tuple, or a list of values.
pub(crate) trait Params {
    fn values(self) -> Vec<Value>;
}

impl Params for Vec<Value> {
    fn values(self) -> Vec<Value> {
        self
    }
}

impl Params for () {
    fn values(self) -> Vec<Value> {
        Vec::new()
    }
}

impl<T: Param> Params for [T; 1] {
    fn values(self) -> Vec<Value> {
        self.iter().map(T::value).collect()
    }
}

/// A type that can be read from a cell.
pub(crate) trait Column: Sized {
    fn of(value: Value) -> Result<Self>;
}

fn unexpected<T>(wanted: &str) -> Result<T> {
    Err(StoreError::Failed(format!(
        "a column does not hold {wanted}"
    )))
}

impl Column for Value {
    fn of(value: Value) -> Result<Self> {
        Ok(value)
    }
}

impl Column for bool {
    fn of(value: Value) -> Result<Self> {
        if let Value::Bool(Some(flag)) = value {
            Ok(flag)
        } else {
            Ok(i64::of(value)? != 0)
        }
    }
}

impl Column for i64 {
    fn of(value: Value) -> Result<Self> {
        if let Value::Number(Some(number)) = value {
            Ok(number)
        } else {
            unexpected("a number")
        }
    }
}

impl Column for u32 {
    fn of(value: Value) -> Result<Self> {
        i64::of(value)?
            .try_into()
            .or_else(|_| unexpected("a count"))
    }
}

impl Column for u16 {
    fn of(value: Value) -> Result<Self> {
        i64::of(value)?
            .try_into()
            .or_else(|_| unexpected("a status"))
    }
}

impl Column for String {
    fn of(value: Value) -> Result<Self> {
        if let Value::Text(Some(text)) = value {
            Ok(text)
        } else {
            unexpected("text")
        }
    }
}

impl Column for Vec<u8> {
    fn of(value: Value) -> Result<Self> {
        if let Value::Bytes(Some(bytes)) = value {
            Ok(bytes)
        } else {
            unexpected("bytes")
        }
    }
}

impl<T: Column> Column for Option<T> {
    fn of(value: Value) -> Result<Self> {
        match value {
            Value::Bool(None) | Value::Number(None) | Value::Text(None) | Value::Bytes(None) => {
                Ok(None)
            }
            value => T::of(value).map(Some),
        }
    }
}

impl<T: DeserializeOwned> Column for Json<T> {
    fn of(value: Value) -> Result<Self> {
        serde_json::from_str(&String::of(value)?)
            .map(Self)
            .or_else(|error| unexpected(&format!("its JSON: {error}")))
    }
}

impl<T: DeserializeOwned> Column for Word<T> {
    fn of(value: Value) -> Result<Self> {
        let word = String::of(value)?;
        T::deserialize(StrDeserializer::<serde::de::value::Error>::new(&word))
            .map(Self)
            .or_else(|error| unexpected(&format!("a known word: {error}")))
    }
}

/// A whole row, as a tuple.
pub(crate) trait Columns: Sized {
    fn of(row: &super::Row) -> Result<Self>;
}

/// Implements [`Params`] and [`Columns`] for every tuple of two or more items.
macro_rules! tuples {
    ($last:ident) => {};
    ($first:ident $($rest:ident)+) => {
        #[expect(non_snake_case, reason = "the values take the names of their types")]
        impl<$first: Param, $($rest: Param),+> Params for ($first, $($rest),+) {
            fn values(self) -> Vec<Value> {
                let ($first, $($rest),+) = self;
                vec![$first.value(), $($rest.value()),+]
            }
        }

        impl<$first: Column, $($rest: Column),+> Columns for ($first, $($rest),+) {
            fn of(row: &super::Row) -> Result<Self> {
                let mut column = 0;
                let mut next_column = || {
                    column += 1;
                    column
                };
                Ok((row.get(0)?, $(row.get::<$rest>(next_column())?),+))
            }
        }

        tuples!($($rest)+);
    };
}

tuples!(A B C D E F G H I J K L M N O);
