use zeroize::Zeroizing;

use super::keyring::NONCE_BYTES;
use super::names::{self, Named};
use crate::backend::{Collection, Erasure, Folder, Header};
use crate::error::{Error, Result};
use crate::model::{LlmConfig, LlmConfigId, Revealed, Secret, SecretForm};
use crate::repo::chats::redact::has_literal_credential;
use crate::repo::documents::{document, port};
use crate::repo::tx::Tx;
use crate::repo::{Document, Documents, Locks, Reads, Repo};
use crate::text::Json;

/// LLM configs. An API key is encrypted before it reaches any file.
///
/// ```
/// # use sheafdb::*;
/// let keys: Keyring = Keyring::generate_key().as_str().parse()?; // By default, those in SHEAF_SECRET_KEY.
/// let store = Store::options().keyring(keys).open("memory:")?;
/// let configs = store.llm_configs();
/// configs.create(LlmConfig { api_key: Some("sk-123".into()), ..LlmConfig::named("large") })?;
/// configs.create(LlmConfig { alias_of: Some("large".into()), ..LlmConfig::named("default") })?;
///
/// let config = configs.resolve("default")?;
/// assert_eq!(configs.reveal(&config)?.unwrap().as_str(), "sk-123");
/// # Ok::<(), Error>(())
/// ```
pub type LlmConfigs<'a, S = Repo> = Documents<'a, LlmConfig, S>;
port!(llm_configs, LlmConfig, LlmConfigId);

impl Document for LlmConfig {
    document!(LlmConfigId, "LLM config", "llm-configs", "llm-config.json");

    fn guards(_: Option<&Self>, configs: &Collection) -> Result<Locks> {
        Ok(names::guard(configs))
    }

    fn admit(&mut self, old: Option<&Self>, tx: &mut Tx, folder: &Folder) -> Result<()> {
        self.name = self.name().into();
        names::claim(tx, folder, &self.name, old)?;
        for (index, (field, json)) in unencrypted(self)?.into_iter().enumerate() {
            let is_new = old.map(unencrypted).transpose()?.is_none_or(|old| old[index].1 != json);
            if is_new && has_literal_credential(&json) {
                return Err(Error::Invalid(format!(
                    "`{field}` is not encrypted, and holds a credential: move it to `api_key`, or write a \
                     reference such as ${{PROXY_TOKEN}} in its place"
                )));
            }
        }
        let (repo, id, old_key) = (tx.repo(), self.id.as_str(), old.and_then(|old| old.api_key.as_ref()));
        match self.api_key.as_ref().map(Secret::form) {
            Some(SecretForm::Clear("")) => self.api_key = None,
            Some(SecretForm::Clear(Secret::MASK)) => {
                return Err(Error::Invalid(format!(
                    "{} only stands in for an API key; give the key",
                    Secret::MASK
                )));
            }
            Some(SecretForm::Clear(clear)) => {
                self.api_key = Some(repo.keyring()?.seal(clear, id, repo.random::<NONCE_BYTES>())?);
            }
            // One that was copied from another config could never be revealed.
            Some(SecretForm::Sealed(sealed)) if self.api_key.as_ref() != old_key => {
                let keyring = repo.keyring().ok().filter(|keyring| keyring.has_key_for(sealed));
                keyring.map(|keyring| keyring.open(sealed, id)).transpose()?;
            }
            _ => {}
        }
        // A key may be replaced because it has leaked.
        if old_key.is_some() && self.api_key.as_ref() != old_key {
            tx.erase(folder, Erasure::Entries)
        } else {
            Ok(())
        }
    }

    fn index(&self, header: &mut Header) {
        header.groups.push(names::group(self.name()));
    }
}

fn unencrypted(config: &LlmConfig) -> Result<[(&'static str, Json); 3]> {
    Ok([
        ("parameters", Json::new(&config.parameters)?),
        ("metadata", Json::new(&config.metadata)?),
        ("base_url", serde_json::json!({"url": config.base_url}).into()),
    ])
}

impl Named for LlmConfig {
    fn name(&self) -> &str {
        if self.name.is_empty() { self.id.as_str() } else { &self.name }
    }
}

impl<S: Reads> LlmConfigs<'_, S> {
    /// The config that `name` stands for, at the end of any aliases. A cycle is an error.
    pub fn resolve(&self, name: &str) -> Result<LlmConfig> {
        let (mut passed, mut name) = (Vec::new(), name.to_owned());
        loop {
            let config = self.by_name(&name)?.ok_or_else(|| Error::not_found(LlmConfig::KIND, &name))?;
            let is_cycle = passed.contains(&config.name);
            passed.push(config.name.clone());
            name = match config.alias_of {
                _ if is_cycle => return Err(Error::Invalid(format!("the aliases form a cycle: {passed:?}"))),
                Some(target) => target,
                None => return Ok(config),
            };
        }
    }

    /// A config's API key in clear: decrypted, or taken from the environment.
    pub fn reveal(&self, config: &LlmConfig) -> Result<Option<Revealed>> {
        let reveal = |secret: &Secret| match secret.form() {
            SecretForm::Sealed(sealed) => self.scope.repo().keyring()?.open(sealed, config.id.as_str()),
            SecretForm::Clear(clear) => Ok(Revealed(Zeroizing::new(clear.into()))),
            SecretForm::Variable { name, default } => {
                let value = std::env::var(name).ok().or(default.map(Into::into));
                value
                    .map(|value| Revealed(value.into()))
                    .ok_or_else(|| Error::not_found("environment variable", name))
            }
        };
        config.api_key.as_ref().map(reveal).transpose()
    }
}

impl LlmConfigs<'_> {
    /// Encrypts every API key with the keyring's first key, in one commit, and says how many were not under it.
    /// That includes any that a person has typed into a file.
    pub fn rotate_keys(&self) -> Result<usize> {
        let keyring = self.scope.keyring()?;
        let is_due = |secret: &Secret| match secret.form() {
            SecretForm::Sealed(sealed) => !keyring.is_current(sealed),
            form => matches!(form, SecretForm::Clear(_)),
        };
        let (batch, mut due) = (crate::repo::Batch::new(self.scope.clone()), self.list().fetch()?.whole()?);
        due.retain(|config| config.api_key.as_ref().is_some_and(is_due));
        for config in &due {
            let repo = self.scope.clone();
            LlmConfigs::llm_configs(&batch).try_update(&config.id, move |config| {
                if !matches!(config.api_key.as_ref().map(Secret::form), Some(SecretForm::Variable { .. })) {
                    config.api_key =
                        LlmConfigs::llm_configs(&repo).reveal(config)?.map(|clear| clear.as_str().into());
                }
                Ok(())
            });
        }
        batch.commit().map(|()| due.len())
    }
}
