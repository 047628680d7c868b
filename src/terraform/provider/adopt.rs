//! Takes over a resource from Terraform's own state, which needs no support for importing from its provider.

use super::TerraformProvider;
use super::private_data::{PrivateData, StoredIdentity};
use crate::error::Result;
use crate::provider::{ImportRequest, StoredObject, restore_marks};
use crate::resource::Resource;
use crate::run::Context;
use crate::secrets::Crossing;
use crate::terraform::wire::msgpack::DynamicTypes;
use crate::value::Map;

impl TerraformProvider {
    /// Upgrades and reads a stored object, and infers its inputs unless some are given. Returns `None` if it is gone.
    pub(super) fn adopt(
        &self,
        cx: &Context,
        request: &ImportRequest,
        object: &StoredObject,
    ) -> Result<Option<Resource>> {
        self.require_configured()?;
        let schema = self.resource_schema(cx, &request.urn, None)?;
        // An older Terraform did not list the paths that the schema makes sensitive, and a failed upgrade may quote them.
        cx.secrets.learn([Crossing::Properties(&schema.outputs(&object.attributes.clone().into(), &Map::new()))]);
        // The dynamic values have their types with them already, as the provider wants them.
        let mut data = PrivateData::new(object.schema_version, &object.private, &DynamicTypes::new());
        data.identity =
            object.identity.as_ref().and_then(|(version, identity)| StoredIdentity::new(*version, identity));
        let stored = Resource {
            private: data.to_bytes(),
            ..Resource::new(&request.urn, &request.id, object.attributes.clone())
        };
        let prior = self.upgrade(cx, &schema, &stored)?;
        let mut marked = prior.value.as_map().cloned().unwrap_or_default();
        object.mark_sensitive(&mut marked);
        cx.secrets.learn([Crossing::Properties(&marked)]);

        let Some(state) = self.read_state(cx, &schema, prior)? else { return Ok(None) };
        let mut resource = schema.resource(&request.urn, &state, &marked);
        // The read may have filled in a sensitive path that was null.
        object.mark_sensitive(&mut resource.outputs);
        if request.inputs.is_empty() {
            self.infer_inputs(cx, &schema, &state, &mut resource)?;
        } else {
            restore_marks(&request.inputs, &mut resource.outputs);
        }
        Ok(Some(resource))
    }
}
