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
use crate::pulumi::{Analyzer, LanguageRuntime};
use crate::recording::RawProvider;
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

/// What the loader hands out with a plugin.
#[derive(Clone)]
pub(crate) struct Handout {
    service: AnyService,
    /// Only the process of a shared provider uses this. A spare can become one.
    setup: Arc<Setup>,
}

/// Wraps a service that has just started, for its supervisor.
pub(super) fn launched<S: HostedService>(info: PluginInfo, service: S) -> Launched<Handout> {
    let service = Arc::new(service);
    let typed = Handout { service: S::wrap(Arc::downgrade(&service)), setup: Arc::default() };
    Launched { info, typed, service }
}

/// Converts the loader's answer to a plugin with the service `S`. Fails if the plugin offers another service, as when a
/// replay asks for a raw provider and gets one that runs in this process.
pub(super) fn typed<S: HostedService>(granted: Granted<Handout>) -> Result<Loaded<S>> {
    match S::unwrap(granted.service.service) {
        Some(service) => Ok(Loaded::new(granted.plugin, service)),
        None => {
            Err(Error::Invalid(format!("{} is not the kind of plugin that this needs", granted.plugin.info().name)))
        }
    }
}

/// Like [`typed`], for the process of a shared provider.
pub(super) fn pooled(granted: Granted<Handout>) -> Result<(Loaded<provider::Adapter>, Arc<Setup>, Reservation)> {
    let (setup, reservation) = (granted.service.setup.clone(), granted.reservation.clone());
    Ok((typed(granted)?, setup, reservation))
}
