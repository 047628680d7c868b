//! The kinds of service that a host's plugins offer, and the conversions between their own types and [`AnyService`].
//!
//! One loader holds plugins of every kind, so it hands out an [`AnyService`]. That is matched once, when the plugin is
//! granted. From then on the type of a [`Loaded`] says what calls it takes.

use std::sync::{Arc, Weak};

use super::pool::setup::Setup;
use crate::discovery::PluginInfo;
use crate::error::{Error, Result};
use crate::plugin::{Granted, Launched, Loaded, Reservation, Service};
use crate::provider;
use crate::pulumi::{Analyzer, LanguageRuntime, RawProvider};
use crate::terraform::HostedProvisioner;

/// A service that the loader can hand out.
pub(crate) trait HostedService: Service + Sized {
    fn wrap(service: Weak<Self>) -> AnyService;
    fn unwrap(service: AnyService) -> Option<Weak<Self>>;
}

/// Defines [`AnyService`] with one variant for each service, and implements [`HostedService`] for each.
macro_rules! services {
    ($($variant:ident($service:ty),)*) => {
        #[derive(Clone)]
        pub(crate) enum AnyService {
            $($variant(Weak<$service>),)*
            /// The process of a shared provider.
            Pooled(Weak<provider::Adapter>, Arc<Setup>),
        }

        $(impl HostedService for $service {
            fn wrap(service: Weak<Self>) -> AnyService {
                AnyService::$variant(service)
            }

            fn unwrap(service: AnyService) -> Option<Weak<Self>> {
                if let AnyService::$variant(service) = service { Some(service) } else { None }
            }
        })*
    };
}

services! {
    Provider(provider::Adapter),
    RawProvider(RawProvider),
    Provisioner(HostedProvisioner),
    LanguageRuntime(LanguageRuntime),
    Analyzer(Analyzer),
}

/// Wraps a service that has just started, for its supervisor.
pub(super) fn launched<S: HostedService>(info: PluginInfo, service: S) -> Launched<AnyService> {
    let service = Arc::new(service);
    Launched { info, typed: S::wrap(Arc::downgrade(&service)), service }
}

/// Converts the loader's answer to a plugin with the service `S`. Fails if the plugin offers another service, as when a
/// replay asks for a raw provider and gets one that runs in this process.
pub(super) fn typed<S: HostedService>(granted: Granted<AnyService>) -> Result<Loaded<S>> {
    match S::unwrap(granted.service) {
        Some(service) => Ok(Loaded::new(granted.plugin, service)),
        None => Err(wrong_service(granted.plugin.info())),
    }
}

/// Prepares a provider that has just started for the runs that will share it.
pub(super) fn for_pool(mut launched: Launched<AnyService>) -> Launched<AnyService> {
    if let AnyService::Provider(adapter) = launched.typed {
        launched.typed = AnyService::Pooled(adapter, Arc::default());
    }
    launched
}

/// Like [`typed`], for the process of a shared provider.
pub(super) fn pooled(granted: Granted<AnyService>) -> Result<(Loaded<provider::Adapter>, Arc<Setup>, Reservation)> {
    match granted.service {
        AnyService::Pooled(adapter, setup) => Ok((Loaded::new(granted.plugin, adapter), setup, granted.reservation)),
        _ => Err(wrong_service(granted.plugin.info())),
    }
}

fn wrong_service(plugin: &PluginInfo) -> Error {
    Error::Invalid(format!("{} is not the kind of plugin that this needs", plugin.name))
}
