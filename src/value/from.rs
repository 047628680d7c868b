//! The `From` conversions into a [`Value`].

use super::{Archive, Asset, Map, Number, Output, Reference, Value};

/// Implements `From` for each of the source types, which become that variant of [`Value`].
macro_rules! convert {
    ($variant:ident: $($source:ty),*) => {$(
        impl From<$source> for Value {
            fn from(value: $source) -> Value {
                Value::$variant(value.into())
            }
        }
    )*};
}

convert!(Bool: bool);
convert!(Number: Number, f64, i8, i16, i32, i64, i128, u8, u16, u32, u64, u128, usize);
convert!(String: String, &str, &String);
convert!(Map: Map);
convert!(Asset: Asset);
convert!(Archive: Archive);
convert!(Reference: Reference);
convert!(Output: Output);

impl From<&Value> for Value {
    fn from(value: &Value) -> Value {
        value.clone()
    }
}

impl<T: Into<Value>> FromIterator<T> for Value {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Value {
        Value::List(items.into_iter().map(Into::into).collect())
    }
}

impl<T: Into<Value>> From<Vec<T>> for Value {
    fn from(items: Vec<T>) -> Value {
        Value::from_iter(items)
    }
}

impl<T: Into<Value>, const N: usize> From<[T; N]> for Value {
    fn from(items: [T; N]) -> Value {
        Vec::from(items).into()
    }
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Value {
        value.map_or(Value::Null, Into::into)
    }
}
