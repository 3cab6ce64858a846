//! Boilerplate that every id, enumeration and builder shares.

/// Declares an id type.
macro_rules! id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        ///
        /// Any non-empty text of up to 512 bytes. The default value is unassigned: the store gives a UUIDv7
        /// to whatever is written with it.
        #[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
        #[cfg_attr(test, derive(schemars::JsonSchema), schemars(inline, description = ""))]
        #[serde(transparent)]
        pub struct $name(Option<Box<str>>);

        impl $name {
            /// The id as text; empty if it is unassigned.
            pub fn as_str(&self) -> &str {
                self.assigned().unwrap_or_default()
            }

            /// Whether the store has yet to give it a value.
            pub fn is_unassigned(&self) -> bool {
                self.0.is_none()
            }

            pub(crate) fn assigned(&self) -> Option<&str> {
                self.0.as_deref()
            }
        }

        impl From<String> for $name {
            fn from(id: String) -> Self {
                Self(Some(id.into()))
            }
        }

        impl From<&str> for $name {
            fn from(id: &str) -> Self {
                Self(Some(id.into()))
            }
        }

        impl From<&String> for $name {
            fn from(id: &String) -> Self {
                id.as_str().into()
            }
        }

        impl From<&$name> for $name {
            fn from(id: &$name) -> Self {
                id.clone()
            }
        }

        impl AsRef<str> for $name {
            fn as_ref(&self) -> &str {
                self.as_str()
            }
        }

        impl PartialEq<&str> for $name {
            fn eq(&self, other: &&str) -> bool {
                self.as_str() == *other
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl std::fmt::Debug for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                std::fmt::Debug::fmt(self.as_str(), f)
            }
        }
    };
}

/// Declares an enumeration that keeps the values it does not know. The first variant is the default.
macro_rules! open_enum {
    ($(#[$doc:meta])* $name:ident { $first:ident = $first_text:literal $(, $variant:ident = $text:literal)* $(,)? }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
        #[cfg_attr(test, derive(schemars::JsonSchema))]
        #[cfg_attr(test, schemars(with = "String", extend("examples" = [$first_text $(, $text)*])))]
        #[non_exhaustive]
        pub enum $name {
            #[doc = concat!("`", $first_text, "`")]
            #[default]
            $first,
            $(#[doc = concat!("`", $text, "`")] $variant,)*
            /// Any other value, kept as it is.
            Other(String),
        }

        impl $name {
            /// The value as it is stored.
            pub fn as_str(&self) -> &str {
                match self {
                    Self::$first => $first_text,
                    $(Self::$variant => $text,)*
                    Self::Other(text) => text,
                }
            }
        }

        impl From<&str> for $name {
            fn from(text: &str) -> Self {
                match text {
                    $first_text => Self::$first,
                    $($text => Self::$variant,)*
                    other => Self::Other(other.into()),
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_str(self.as_str())
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                deserializer.deserialize_str($crate::model::macros::FromText(std::marker::PhantomData))
            }
        }
    };
}

/// Declares builder methods that each set one field, which may be an `Option` of what they take.
macro_rules! setters {
    ($($(#[$doc:meta])* $method:ident: $value:ty => $($field:tt).+;)*) => {
        $(
            $(#[$doc])*
            #[must_use]
            pub fn $method(mut self, $method: impl Into<$value>) -> Self {
                self.$($field).+ = Into::<$value>::into($method).into();
                self
            }
        )*
    };
}

/// Makes a `T` of a string without copying the string first.
pub struct FromText<T>(pub std::marker::PhantomData<T>);

impl<T: for<'a> From<&'a str>> serde::de::Visitor<'_> for FromText<T> {
    type Value = T;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("a string")
    }

    fn visit_str<E>(self, text: &str) -> Result<T, E> {
        Ok(text.into())
    }
}
