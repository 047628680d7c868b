//! [`Secret`]: a field of a serde type that is always secret.

use std::fmt;

use super::{MASK, Value};

/// A field of your own serde type that is always secret. It converts into a [`Value::Secret`], and `Debug` and
/// `Display` show it as `[secret]`.
///
/// ```
/// use provhost::{Map, Secret, Value, props};
///
/// #[derive(Debug, serde::Deserialize, serde::Serialize)]
/// struct Login { user: String, password: Secret<String> }
///
/// let inputs = props! { "user": "ada", "password": Value::secret("hunter2") };
/// let login: Login = inputs.to_serde()?;
/// assert_eq!(login.password.expose(), "hunter2");
/// assert_eq!(format!("{login:?}"), r#"Login { user: "ada", password: [secret] }"#);
/// assert_eq!(Map::from_serde(&login)?, inputs);
/// # Ok::<(), provhost::Error>(())
/// ```
///
/// It deserializes from either a secret or a plain value, in any self-describing format. If the content has the wrong
/// type, the error does not quote it.
///
/// # Other serializers
///
/// Only [`Value::from_serde`] and [`Map::from_serde`](super::Map::from_serde) can write it. Any other serializer, such
/// as serde_json's, gets an error, because its text would either show the secret or lose it. Make JSON text for a
/// provider with [`Value::to_json_text`]. To store a secret as plain text, serialize the [`Value`].
///
/// ```
/// let token = provhost::Secret::new("hunter2");
/// assert!(serde_json::to_string(&token).is_err());
/// ```
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Secret<T>(T);

impl<T> Secret<T> {
    /// Marks a value as secret.
    pub const fn new(content: T) -> Secret<T> {
        Secret(content)
    }

    /// Returns the content. Take care not to print or log it.
    pub fn expose(&self) -> &T {
        &self.0
    }

    /// Like [`expose`](Secret::expose), but consumes the secret.
    pub fn into_exposed(self) -> T {
        self.0
    }

    /// Converts the content, and keeps the result secret.
    ///
    /// ```
    /// let header = provhost::Secret::new("hunter2").map(|token| format!("Bearer {token}"));
    /// assert_eq!(provhost::Value::from(header), provhost::Value::secret("Bearer hunter2"));
    /// ```
    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Secret<U> {
        Secret(convert(self.0))
    }
}

impl<T> From<T> for Secret<T> {
    fn from(content: T) -> Secret<T> {
        Secret(content)
    }
}

impl From<&str> for Secret<String> {
    fn from(content: &str) -> Secret<String> {
        Secret(content.into())
    }
}

impl<T: Into<Value>> From<Secret<T>> for Value {
    fn from(secret: Secret<T>) -> Value {
        Value::secret(secret.0)
    }
}

impl<T: Clone + Into<Value>> From<&Secret<T>> for Value {
    fn from(secret: &Secret<T>) -> Value {
        secret.clone().into()
    }
}

impl<T> fmt::Debug for Secret<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(MASK)
    }
}

impl<T> fmt::Display for Secret<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(MASK)
    }
}
