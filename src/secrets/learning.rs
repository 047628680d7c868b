//! The one place where secrets are learned.
//!
//! To *learn* a secret is to remember it, so that its copies can be masked and marked. That happens when a value
//! crosses between the host and a plugin, in either direction. An adapter only says what is crossing, and this file
//! decides what in it is secret and who has to remember it. Nothing outside `secrets/` can add to a set in another way.

use super::{SecretScope, Secrets};
use crate::props;
use crate::resource::{Resource, Urn};
use crate::value::{Map, Value, token};

/// Something that is sent to a plugin, or has come from one.
#[derive(Clone, Copy)]
pub(crate) enum Crossing<'a> {
    /// Inputs, outputs, arguments or results.
    Properties(&'a Map),
    /// A plugin's configuration. Its secrets are remembered for as long as the plugin, and not only for the run.
    Config(&'a Map),
    /// The configuration of another plugin than the one that it is sent to, as when a policy pack checks a provider.
    OtherConfig(&'a Map),
    /// A URN, whose name may be secret.
    Urn(&'a Urn),
    /// The id of a resource, which may be secret.
    IdOf(&'a Resource),
    /// Secrets that were learned elsewhere, and now reach this plugin or run too.
    Learned(&'a Secrets),
}

impl SecretScope {
    /// Learns the secrets in what is crossing. Returns those of the properties and the URN, which an answer may copy.
    ///
    /// An id is left out of the result, since an answer's copies of it are not secret unless their source is.
    pub(crate) fn learn<'a>(&self, crossings: impl IntoIterator<Item = Crossing<'a>>) -> Secrets {
        let mut maps = Vec::new();
        let mut names = Vec::new();
        for crossing in crossings {
            match crossing {
                Crossing::Properties(map) => maps.push(map),
                Crossing::Config(config) => add_config(self.config(), config),
                Crossing::OtherConfig(config) => {
                    for set in &self.learning {
                        set.add_config(config);
                    }
                }
                Crossing::Urn(urn) if urn.has_secret_name() => names.push(urn.name()),
                Crossing::IdOf(resource) if resource.secret_id => {
                    for set in &self.learning {
                        set.add_text(&resource.id);
                    }
                }
                Crossing::Learned(secrets) => self.remember(secrets),
                Crossing::Urn(_) | Crossing::IdOf(_) => {}
            }
        }
        let found = Secrets::of(maps);
        for name in names {
            found.add_text(name);
        }
        self.remember(&found);
        self.names.lock().extend(found.names());
        found
    }

    fn remember(&self, secrets: &Secrets) {
        for set in &self.learning {
            set.add_all(secrets);
        }
    }
}

/// Adds the secrets of a configuration to a set.
///
/// A secret of a stack's configuration may be JSON text. A dynamic provider parses that itself, and may then print one
/// field alone, so the values inside are added too.
fn add_config(set: &Secrets, config: &Map) {
    set.add_config(config);
    for (key, value) in config {
        if token::split_config_key(key).is_some()
            && value.is_secret()
            && let Some(Ok(parts)) = value.expose().as_str().map(Value::from_json)
        {
            set.add_map(&props! { key: Value::secret(parts) });
        }
    }
}
