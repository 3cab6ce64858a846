use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use zeroize::Zeroizing;

use crate::text::Object;

id! {
    /// The id of an LLM config.
    LlmConfigId
}

open_enum! {
    /// Whose API a config speaks.
    Provider { Unknown = "unknown", OpenAi = "openai", Anthropic = "anthropic", Google = "google", Ollama = "ollama" }
}

/// How to reach a model.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct LlmConfig {
    /// Its id.
    pub id: LlmConfigId,
    /// Its name, which no other config has in any case of letters. By default its id.
    pub name: String,
    /// Whose API it speaks.
    pub provider: Provider,
    /// The model.
    pub model: Option<String>,
    /// Where the API is.
    pub base_url: Option<String>,
    /// The credential. It is the only field that is encrypted.
    pub api_key: Option<Secret>,
    /// Temperature and the like.
    pub parameters: Object,
    /// The name of the config that this one stands for.
    pub alias_of: Option<String>,
    /// When it was made. The store fills in a default.
    #[cfg_attr(test, schemars(with = "crate::schemas::Time"))]
    pub created_at: Timestamp,
    /// The application's own fields.
    pub metadata: Object,
}

impl LlmConfig {
    /// A config with this name and nothing else.
    pub fn named(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }
}

/// A credential, made from text: the secret itself, or `${VAR}` or `${VAR:default}` to take it from the
/// environment. The store encrypts the first kind and keeps the others as they are written.
///
/// Neither `Debug` nor serializing shows a secret; only `reveal` on the LLM configs does.
#[derive(Clone, PartialEq, Eq)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(with = "String"))]
pub struct Secret(Zeroizing<String>);

pub(crate) enum SecretForm<'a> {
    Clear(&'a str),
    Variable {
        name: &'a str,
        default: Option<&'a str>,
    },
    /// What follows [`Secret::SEALED`].
    Sealed(&'a str),
}

impl Secret {
    pub(crate) const SEALED: &str = "sealed:v1:";
    /// What is serialized in place of a secret in clear.
    pub(crate) const MASK: &str = "[hidden]";

    pub(crate) fn form(&self) -> SecretForm<'_> {
        if let Some(sealed) = self.0.strip_prefix(Self::SEALED) {
            return SecretForm::Sealed(sealed);
        }
        let inside = self.0.strip_prefix("${").and_then(|rest| rest.strip_suffix('}')).unwrap_or_default();
        let (name, default) =
            inside.split_once(':').map_or((inside, None), |(name, default)| (name, Some(default)));
        let is_name =
            !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        if is_name { SecretForm::Variable { name, default } } else { SecretForm::Clear(&self.0) }
    }
}

impl<T: Into<String>> From<T> for Secret {
    fn from(text: T) -> Self {
        Self(Zeroizing::new(text.into()))
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Self::MASK)
    }
}

impl Serialize for Secret {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(if let SecretForm::Clear(_) = self.form() { Self::MASK } else { &self.0 })
    }
}

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // The parser's own complaint would repeat the value.
        let text = String::deserialize(deserializer)
            .map_err(|_| serde::de::Error::custom("a secret must be a string"));
        text.map(Self::from)
    }
}

/// A secret in clear, which is wiped from memory when dropped.
pub struct Revealed(pub(crate) Zeroizing<String>);

impl Revealed {
    /// The secret.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Revealed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Secret::MASK)
    }
}
