//! Where each request keeps its property maps and its resource, so that the adapter can treat all requests alike.

use super::requests::*;
use super::{CallRequest, ConstructRequest, PlanRequest};
use crate::resource::{Resource, Urn};
use crate::value::Map;

/// A request to a provider, of any kind.
pub(crate) trait Request: Clone {
    /// Every map that may hold a secret, an unknown or a reference.
    fn maps(&self) -> impl Iterator<Item = &Map>;

    fn maps_mut(&mut self) -> impl Iterator<Item = &mut Map>;

    /// A map that goes with the request and may hold secrets, but is not fitted to the provider's capabilities.
    fn companion(&self) -> Option<&Map> {
        None
    }

    /// The existing resource that the request is about.
    fn resource(&self) -> Option<&Resource> {
        None
    }

    /// The URN of the resource that the request is about, whether or not that exists.
    fn urn(&self) -> Option<&Urn> {
        self.resource().map(|resource| &resource.urn)
    }
}

impl Request for ConfigureRequest {
    fn maps(&self) -> impl Iterator<Item = &Map> {
        [&self.config].into_iter()
    }

    fn maps_mut(&mut self) -> impl Iterator<Item = &mut Map> {
        [&mut self.config].into_iter()
    }
}

impl Request for CheckRequest {
    fn maps(&self) -> impl Iterator<Item = &Map> {
        [&self.olds, &self.news].into_iter()
    }

    fn maps_mut(&mut self) -> impl Iterator<Item = &mut Map> {
        [&mut self.olds, &mut self.news].into_iter()
    }

    fn urn(&self) -> Option<&Urn> {
        Some(&self.urn)
    }
}

impl Request for DiffRequest {
    fn maps(&self) -> impl Iterator<Item = &Map> {
        [&self.resource.inputs, &self.resource.outputs, &self.news].into_iter()
    }

    fn maps_mut(&mut self) -> impl Iterator<Item = &mut Map> {
        [&mut self.resource.inputs, &mut self.resource.outputs, &mut self.news].into_iter()
    }

    fn resource(&self) -> Option<&Resource> {
        Some(&self.resource)
    }
}

impl Request for CreateRequest {
    fn maps(&self) -> impl Iterator<Item = &Map> {
        [&self.inputs].into_iter()
    }

    fn maps_mut(&mut self) -> impl Iterator<Item = &mut Map> {
        [&mut self.inputs].into_iter()
    }

    fn urn(&self) -> Option<&Urn> {
        Some(&self.urn)
    }
}

/// The request of a read is the resource itself.
impl Request for Resource {
    fn maps(&self) -> impl Iterator<Item = &Map> {
        [&self.inputs, &self.outputs].into_iter()
    }

    fn maps_mut(&mut self) -> impl Iterator<Item = &mut Map> {
        [&mut self.inputs, &mut self.outputs].into_iter()
    }

    fn resource(&self) -> Option<&Resource> {
        Some(self)
    }
}

impl Request for ListRequest {
    fn maps(&self) -> impl Iterator<Item = &Map> {
        [&self.query].into_iter()
    }

    fn maps_mut(&mut self) -> impl Iterator<Item = &mut Map> {
        [&mut self.query].into_iter()
    }
}

impl Request for UpdateRequest {
    fn maps(&self) -> impl Iterator<Item = &Map> {
        [&self.resource.inputs, &self.resource.outputs, &self.news].into_iter()
    }

    fn maps_mut(&mut self) -> impl Iterator<Item = &mut Map> {
        [&mut self.resource.inputs, &mut self.resource.outputs, &mut self.news].into_iter()
    }

    fn resource(&self) -> Option<&Resource> {
        Some(&self.resource)
    }
}

impl Request for DeleteRequest {
    fn maps(&self) -> impl Iterator<Item = &Map> {
        [&self.resource.inputs, &self.resource.outputs].into_iter()
    }

    fn maps_mut(&mut self) -> impl Iterator<Item = &mut Map> {
        [&mut self.resource.inputs, &mut self.resource.outputs].into_iter()
    }

    fn resource(&self) -> Option<&Resource> {
        Some(&self.resource)
    }
}

impl Request for MoveRequest {
    fn maps(&self) -> impl Iterator<Item = &Map> {
        self.source.maps().chain([&self.inputs])
    }

    fn maps_mut(&mut self) -> impl Iterator<Item = &mut Map> {
        self.source.maps_mut().chain([&mut self.inputs])
    }

    fn resource(&self) -> Option<&Resource> {
        Some(&self.source)
    }

    fn urn(&self) -> Option<&Urn> {
        Some(&self.urn)
    }
}

impl Request for ImportRequest {
    fn maps(&self) -> impl Iterator<Item = &Map> {
        [&self.inputs].into_iter().chain(&self.identity)
    }

    fn maps_mut(&mut self) -> impl Iterator<Item = &mut Map> {
        [&mut self.inputs].into_iter().chain(&mut self.identity)
    }

    fn urn(&self) -> Option<&Urn> {
        Some(&self.urn)
    }

    fn companion(&self) -> Option<&Map> {
        Some(&self.later_inputs)
    }
}

impl Request for InvokeRequest {
    fn maps(&self) -> impl Iterator<Item = &Map> {
        [&self.args].into_iter()
    }

    fn maps_mut(&mut self) -> impl Iterator<Item = &mut Map> {
        [&mut self.args].into_iter()
    }
}

impl Request for CallRequest {
    fn maps(&self) -> impl Iterator<Item = &Map> {
        [&self.args].into_iter()
    }

    fn maps_mut(&mut self) -> impl Iterator<Item = &mut Map> {
        [&mut self.args].into_iter()
    }

    fn companion(&self) -> Option<&Map> {
        Some(&self.deployment.config)
    }
}

impl Request for ConstructRequest {
    fn maps(&self) -> impl Iterator<Item = &Map> {
        [&self.inputs].into_iter()
    }

    fn maps_mut(&mut self) -> impl Iterator<Item = &mut Map> {
        [&mut self.inputs].into_iter()
    }

    fn companion(&self) -> Option<&Map> {
        Some(&self.deployment.config)
    }
}

impl Request for PlanRequest {
    fn maps(&self) -> impl Iterator<Item = &Map> {
        self.resource.iter().flat_map(Request::maps).chain(&self.inputs)
    }

    fn maps_mut(&mut self) -> impl Iterator<Item = &mut Map> {
        self.resource.iter_mut().flat_map(Request::maps_mut).chain(&mut self.inputs)
    }

    fn resource(&self) -> Option<&Resource> {
        self.resource.as_ref()
    }

    fn urn(&self) -> Option<&Urn> {
        Some(&self.urn)
    }
}
