//! A policy pack in another process.

use std::collections::HashMap;
use std::path::Path;

use protobuf::well_known_types::empty::Empty;
use protobuf::{EnumOrUnknown, MessageField};
use semver::Version;

use super::settings::{self, Layer};
use super::{Level, PackInfo, Policy, Remediation, Violation};
use crate::discovery::parse_version;
use crate::error::{Error, Result};
use crate::formats::check_depth;
use crate::plugin::{Service, Startup};
use crate::provider::{Capabilities, lower, restore_marks};
use crate::pulumi::backend::StackResource;
use crate::pulumi::connection::Connection;
use crate::pulumi::connection::{call, optional};
use crate::pulumi::project::Stack;
use crate::pulumi::wire::convert::{
    decode_struct, encode_config, encode_dependencies, encode_struct, encode_urns, optional_urn,
};
use crate::resource::Urn;
use crate::rpc::methods::analyzer as methods;
use crate::rpc::pb::analyzer::{self as pb, EnforcementLevel, analyzer_resource_options::CustomTimeouts};
use crate::run::Context;
use crate::value::Map;

const LEVELS: [(EnforcementLevel, Level); 4] = [
    (EnforcementLevel::ADVISORY, Level::Advisory),
    (EnforcementLevel::MANDATORY, Level::Mandatory),
    (EnforcementLevel::REMEDIATE, Level::Remediate),
    (EnforcementLevel::DISABLED, Level::Disabled),
];

pub(crate) struct Analyzer(pub(crate) Connection);

impl Analyzer {
    /// Newer runtimes do not start a pack until they are told of its stack, so that comes before the version.
    pub(crate) fn greet(
        &self,
        startup: &Startup<'_>,
        engine_address: &str,
        folder: Option<&Path>,
        stack: &Stack,
    ) -> Result<Option<Version>> {
        let folder = folder.map(|folder| folder.display().to_string());
        let handshake = pb::AnalyzerHandshakeRequest {
            engine_address: engine_address.into(),
            root_directory: folder.clone(),
            program_directory: folder,
            ..Default::default()
        };
        startup.call("Handshake", |cx| optional(call(&self.0, cx, &methods::HANDSHAKE, &handshake)))?;
        let (Stack { organization, project, name: stack, .. }, (config, config_secret_keys)) =
            (stack.clone(), encode_config(&stack.config));
        let request = pb::AnalyzerStackConfigureRequest {
            organization,
            project,
            stack,
            dry_run: true,
            config,
            config_secret_keys,
            ..Default::default()
        };
        startup.call("ConfigureStack", |cx| optional(call(&self.0, cx, &methods::CONFIGURE_STACK, &request)))?;
        let info = startup.call("GetPluginInfo", |cx| call(&self.0, cx, &methods::GET_PLUGIN_INFO, &Empty::new()))?;
        Ok(parse_version(&info.version))
    }

    /// Asks the pack what it has, and tells it every policy's level and settings.
    pub(crate) fn configure(&self, cx: &Context, given: &Map) -> Result<PackInfo> {
        cx.secrets.config().learn(given);
        let info = call(&self.0, cx, &methods::GET_ANALYZER_INFO, &Empty::new())?;
        let mut policies = info.policies.into_iter().map(policy).collect::<Result<Vec<_>>>()?;
        let initial = info.initial_config.into_iter().map(|(name, config)| {
            Ok((name, (Some(level(config.enforcement_level)), decode_struct(&config.properties)?)))
        });
        settings::settle(&mut policies, &initial.collect::<Result<Layer>>()?, given)?;
        if info.supports_config {
            let config = |policy: &Policy| {
                let wire = LEVELS.iter().find(|(_, ours)| *ours == policy.level).map(|(wire, _)| *wire);
                let mut settings = policy.config.clone();
                lower(&mut settings, Capabilities::default());
                let (enforcement_level, properties) = (wire.unwrap_or_default().into(), encode_struct(&settings)?);
                Ok((policy.name.clone(), pb::PolicyConfig { enforcement_level, properties, ..Default::default() }))
            };
            let policy_config = policies.iter().map(config).collect::<Result<_>>()?;
            call(
                &self.0,
                cx,
                &methods::CONFIGURE,
                &pb::ConfigureAnalyzerRequest { policy_config, ..Default::default() },
            )?;
        } else if !given.is_empty() {
            return Err(Error::failed("the pack takes no configuration"));
        }
        Ok(PackInfo { name: info.name, version: info.version, policies })
    }

    pub(crate) fn analyze(
        &self,
        cx: &Context,
        resource: &StackResource,
        provider: Option<&StackResource>,
    ) -> Result<Vec<Violation>> {
        let response = call(&self.0, cx, &methods::ANALYZE, &request(cx, resource, provider)?)?;
        Ok(violations(cx, response, Some(&resource.urn)))
    }

    pub(crate) fn analyze_stack(&self, cx: &Context, all: &[StackResource]) -> Result<Vec<Violation>> {
        let by_urn: HashMap<&Urn, &StackResource> = all.iter().map(|each| (&each.urn, each)).collect();
        let message = |resource: &StackResource| {
            let provider = resource.provider.as_ref().and_then(|urn| by_urn.get(urn).copied());
            Ok(pb::AnalyzerResource {
                type_: resource.urn.type_token().into(),
                name: resource.urn.name().into(),
                urn: resource.urn.as_str().into(),
                properties: properties(cx, &resource.outputs)?,
                options: options(resource),
                provider: provider_resource(cx, provider)?,
                parent: resource.options.parent.as_ref().map_or("", Urn::as_str).into(),
                dependencies: encode_urns(&resource.options.depends_on),
                property_dependencies: encode_dependencies(
                    &resource.dependencies,
                    |each: &mut pb::AnalyzerPropertyDependencies| &mut each.urns,
                ),
                ..Default::default()
            })
        };
        let request = pb::AnalyzeStackRequest {
            resources: all.iter().map(message).collect::<Result<_>>()?,
            ..Default::default()
        };
        Ok(optional(call(&self.0, cx, &methods::ANALYZE_STACK, &request))?
            .map_or_else(Vec::new, |response| violations(cx, response, None)))
    }

    pub(crate) fn remediate(
        &self,
        cx: &Context,
        resource: &StackResource,
        provider: Option<&StackResource>,
    ) -> Result<Vec<Remediation>> {
        let response = optional(call(&self.0, cx, &methods::REMEDIATE, &request(cx, resource, provider)?))?;
        let remediation = |each: pb::Remediation| {
            let mut inputs = decode_struct(&each.properties)?;
            // Packs hand back unwrapped whatever secret they know of, and never saw the internal keys.
            restore_marks(&resource.inputs, &mut inputs);
            cx.secrets.mark_copies(&mut inputs);
            inputs.extend(resource.inputs.clone().into_iter().filter(|(key, _)| is_internal(key)));
            let inputs = if each.diagnostic.is_empty() { Ok(inputs) } else { Err(cx.secrets.scrub(&each.diagnostic)) };
            Ok(Remediation {
                pack: each.policy_pack_name,
                policy: each.policy_name,
                urn: marked(cx, resource.urn.clone()),
                inputs,
            })
        };
        response.into_iter().flat_map(|response| response.remediations).map(remediation).collect()
    }
}

impl Service for Analyzer {
    fn stop(&self, cx: &Context) -> Result<()> {
        optional(call(&self.0, cx, &methods::CANCEL, &Empty::new())).map(drop)
    }
}

/// A level that we do not know must not pass for a mere warning.
fn level(wire: EnumOrUnknown<EnforcementLevel>) -> Level {
    LEVELS.iter().find(|(known, _)| wire.enum_value() == Ok(*known)).map_or(Level::Mandatory, |(_, ours)| *ours)
}

fn policy(info: pb::PolicyInfo) -> Result<Policy> {
    let schema = info.config_schema.unwrap_or_default();
    Ok(Policy {
        name: info.name,
        description: info.description,
        level: level(info.enforcement_level),
        config: Map::new(),
        schema: decode_struct(&schema.properties)?,
        required: schema.required,
    })
}

fn violations(cx: &Context, response: pb::AnalyzeResponse, about: Option<&Urn>) -> Vec<Violation> {
    let violation = |each: pb::AnalyzeDiagnostic| Violation {
        // The protocol has no field for it. Python's and Node's SDKs say so in an advisory with these words.
        not_judged: each.message.starts_with(&format!("can't run policy '{}'", each.policy_name)),
        pack: each.policy_pack_name,
        policy: each.policy_name,
        level: level(each.enforcement_level),
        message: cx.secrets.scrub(&each.message),
        urn: optional_urn(each.urn).or_else(|| about.cloned()).map(|urn| marked(cx, urn)),
    };
    response.diagnostics.into_iter().map(violation).collect()
}

fn marked(cx: &Context, urn: Urn) -> Urn {
    if cx.secrets.is_in(urn.name()) { urn.with_secret_name() } else { urn }
}

fn is_internal(key: &str) -> bool {
    key.starts_with("__")
}

fn properties(cx: &Context, map: &Map) -> Result<Option<Vec<u8>>> {
    check_depth(map)?;
    cx.secrets.learn(map);
    let mut shown: Map =
        map.iter().filter(|(key, _)| !is_internal(key)).map(|(key, value)| (key.clone(), value.clone())).collect();
    lower(&mut shown, Capabilities { secrets: true, ..Capabilities::default() });
    encode_struct(&shown)
}

fn request(cx: &Context, resource: &StackResource, provider: Option<&StackResource>) -> Result<pb::AnalyzeRequest> {
    Ok(pb::AnalyzeRequest {
        type_: resource.urn.type_token().into(),
        name: resource.urn.name().into(),
        urn: resource.urn.as_str().into(),
        properties: properties(cx, &resource.inputs)?,
        options: options(resource),
        provider: provider_resource(cx, provider)?,
        ..Default::default()
    })
}

fn provider_resource(
    cx: &Context,
    provider: Option<&StackResource>,
) -> Result<MessageField<pb::AnalyzerProviderResource>> {
    let Some(StackResource { urn, inputs, .. }) = provider else { return Ok(MessageField::none()) };
    Ok(MessageField::some(pb::AnalyzerProviderResource {
        type_: urn.type_token().into(),
        name: urn.name().into(),
        urn: urn.as_str().into(),
        properties: properties(cx, inputs)?,
        ..Default::default()
    }))
}

fn options(resource: &StackResource) -> MessageField<pb::AnalyzerResourceOptions> {
    let options = resource.options.clone();
    let timeouts = options.timeouts.map(|texts| {
        let [create, update, delete] = [texts.create, texts.update, texts.delete]
            .map(|text| humantime::parse_duration(&text).map_or(0.0, |time| time.as_secs_f64()));
        CustomTimeouts { create, update, delete, ..Default::default() }
    });
    MessageField::some(pb::AnalyzerResourceOptions {
        protect: options.protect.unwrap_or_default(),
        ignore_changes: options.ignore_changes,
        delete_before_replace: options.delete_before_replace.unwrap_or_default(),
        delete_before_replace_defined: options.delete_before_replace.is_some(),
        additional_secret_outputs: options.additional_secret_outputs,
        custom_timeouts: timeouts.into(),
        parent: options.parent.as_ref().map_or("", Urn::as_str).into(),
        ..Default::default()
    })
}
