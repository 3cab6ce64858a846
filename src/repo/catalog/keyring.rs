//! The keys that encrypt credentials: XChaCha20-Poly1305, bound to the id of the config.

use std::fmt;
use std::str::FromStr;

use chacha20poly1305::aead::{Aead, KeyInit, Payload};
use chacha20poly1305::{XChaCha20Poly1305, XNonce};
use data_encoding::{BASE64URL_NOPAD, HEXLOWER, HEXLOWER_PERMISSIVE};
use zeroize::Zeroizing;

use crate::error::{Error, Result};
use crate::model::{Revealed, Secret};

const VARIABLE: &str = "SHEAF_SECRET_KEY";
pub const NONCE_BYTES: usize = 24;

type Key = Zeroizing<[u8; 32]>;

/// Secret keys, parsed from text: each is 64 hex digits, with commas between them. The first encrypts, and any
/// decrypts. None is ever written to the store.
#[derive(Clone, Default)]
pub struct Keyring(Vec<Key>);

impl Keyring {
    /// The text of a new random key.
    pub fn generate_key() -> Revealed {
        let mut key = Key::default();
        getrandom::fill(&mut *key).expect("the operating system has no source of randomness");
        Revealed(Zeroizing::new(HEXLOWER.encode(&*key)))
    }

    pub(crate) fn from_environment() -> Result<Self> {
        Zeroizing::new(std::env::var(VARIABLE).unwrap_or_default()).parse()
    }

    pub(crate) fn seal(&self, clear: &str, config: &str, nonce: [u8; NONCE_BYTES]) -> Result<Secret> {
        let key = self.0.first().ok_or_else(|| {
            Error::Invalid(format!(
                "an API key is never stored in clear, and there is no key to encrypt it with: set {VARIABLE} to \
                 what `sheaf key new` prints, or store a reference such as ${{OPENAI_API_KEY}}"
            ))
        })?;
        let payload = Payload { msg: clear.as_bytes(), aad: config.as_bytes() };
        let encrypted = cipher(key).encrypt(&nonce.into(), payload).expect("a document is short enough");
        let encoded = BASE64URL_NOPAD.encode(&[&nonce[..], &encrypted].concat());
        Ok(format!("{}{}:{encoded}", Secret::SEALED, id_of(key)).into())
    }

    pub(crate) fn open(&self, sealed: &str, config: &str) -> Result<Revealed> {
        let failure = |why: &str| {
            Error::Invalid(format!("the API key of LLM config {config:?} cannot be decrypted: {why}"))
        };
        let key = self.key_for(sealed).ok_or_else(|| failure(&format!("its key is not in {VARIABLE}")))?;
        let decrypt = || {
            let bytes = BASE64URL_NOPAD.decode(sealed.split_once(':')?.1.as_bytes()).ok()?;
            let (nonce, msg) = bytes.split_first_chunk::<NONCE_BYTES>()?;
            let clear = cipher(key).decrypt(&XNonce::from(*nonce), Payload { msg, aad: config.as_bytes() });
            String::from_utf8(clear.ok()?).ok().map(Zeroizing::new)
        };
        decrypt().map(Revealed).ok_or_else(|| failure("it was altered, or encrypted for another config"))
    }

    pub(crate) fn can_seal(&self) -> bool {
        !self.0.is_empty()
    }

    pub(crate) fn has_key_for(&self, sealed: &str) -> bool {
        self.key_for(sealed).is_some()
    }

    /// Whether `sealed` is under the key that encrypts.
    pub(crate) fn is_current(&self, sealed: &str) -> bool {
        self.0.first().is_some_and(|first| sealed.starts_with(&id_of(first)))
    }

    fn key_for(&self, sealed: &str) -> Option<&Key> {
        self.0.iter().find(|key| sealed.starts_with(&id_of(key)))
    }
}

fn cipher(key: &Key) -> XChaCha20Poly1305 {
    XChaCha20Poly1305::new((&**key).into())
}

fn id_of(key: &Key) -> String {
    HEXLOWER.encode(&blake3::derive_key("sheafdb key id", &**key)[..8])
}

impl FromStr for Keyring {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parse = |hex: &str| {
            let mut key = Key::default();
            let is_valid = hex.len() == 2 * key.len()
                && HEXLOWER_PERMISSIVE.decode_mut(hex.as_bytes(), &mut *key).is_ok();
            is_valid.then_some(key).ok_or_else(|| {
                Error::Invalid(format!(
                    "a key in {VARIABLE} must be 64 hex digits, as `sheaf key new` prints"
                ))
            })
        };
        text.split(',')
            .map(str::trim)
            .filter(|hex| !hex.is_empty())
            .map(parse)
            .collect::<Result<_>>()
            .map(Self)
    }
}

impl fmt::Debug for Keyring {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.iter().map(id_of)).finish()
    }
}
