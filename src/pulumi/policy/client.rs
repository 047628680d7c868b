//! The client of a policy pack, which implements Pulumi's `Analyzer` service in another process.

use std::collections::HashMap;
use std::path::Path;

use protobuf::well_known_types::empty::Empty;
use protobuf::{EnumOrUnknown, MessageField};
use semver::Version;

use super::settings::{self, Layer, PolicyConfig};
use super::{Level, PackInfo, Policy, Remediation, Violation};
use crate::discovery::parse_version;
use crate::error::{Error, Result};
use crate::formats::check_depth;
use crate::plugin::{Service, Startup};
use crate::provider::{Capabilities, restore_marks};
use crate::pulumi::backend::StackResource;
use crate::pulumi::connection::{Connection, call, optional};
use crate::pulumi::project::Stack;
use crate::pulumi::wire::convert::{
    StructField, decode_struct, encode_config, encode_dependencies, encode_simplified, encode_urns, optional_urn,
};
use crate::resource::Urn;
use crate::rpc::methods::analyzer as methods;
use crate::rpc::pb::analyzer::{self as pb, EnforcementLevel, analyzer_resource_options::CustomTimeouts};
use crate::run::Context;
use crate::secrets::Crossing;
use crate::value::Map;

/// A policy pack that has started.
pub(crate) struct Analyzer(pub(crate) Connection);

impl Analyzer {
    /// Makes the pack's first calls, and returns its version.
    ///
    /// ConfigureStack comes before GetPluginInfo, because newer runtimes do not start the pack until they get it.
    pub(crate) fn initialize(
        &self,
        startup: &Startup<'_>,
        engine_address: &str,
        directory: Option<&Path>,
        stack: &Stack,
    ) -> Result<Option<Version>> {
        let directory = directory.map(|directory| directory.display().to_string());
        let handshake = pb::AnalyzerHandshakeRequest {
            engine_address: engine_address.into(),
            root_directory: directory.clone(),
            program_directory: directory,
            ..Default::default()
        };
        startup.call("Handshake", |cx| optional(call(&self.0, cx, &methods::HANDSHAKE, &handshake)))?;
        let (config, config_secret_keys) = encode_config(&stack.config);
        let request = pb::AnalyzerStackConfigureRequest {
            organization: stack.organization.clone(),
            project: stack.project.clone(),
            stack: stack.name.clone(),
            dry_run: true,
            config,
            config_secret_keys,
            ..Default::default()
        };
        startup.call("ConfigureStack", |cx| optional(call(&self.0, cx, &methods::CONFIGURE_STACK, &request)))?;
        let info = startup.call("GetPluginInfo", |cx| call(&self.0, cx, &methods::GET_PLUGIN_INFO, &Empty::new()))?;
        Ok(parse_version(&info.version))
    }

    /// Asks the pack for its policies, applies the user's configuration to them, and sends the result to the pack.
    pub(crate) fn configure(&self, cx: &Context, user_config: &Map) -> Result<PackInfo> {
        cx.secrets.learn([Crossing::Config(user_config)]);
        let info = call(&self.0, cx, &methods::GET_ANALYZER_INFO, &Empty::new())?;
        let mut policies = info.policies.into_iter().map(decode_policy).collect::<Result<Vec<_>>>()?;
        let mut initial = Layer::new();
        for (name, config) in info.initial_config {
            let level = Some(decode_level(config.enforcement_level));
            initial.insert(name, PolicyConfig { level, settings: decode_struct(&config.properties)? });
        }
        settings::resolve(&mut policies, &initial, user_config)?;
        if info.supports_config {
            call(&self.0, cx, &methods::CONFIGURE, &configure_request(&policies)?)?;
        } else if !user_config.is_empty() {
            return Err(Error::failed("the pack takes no configuration"));
        }
        Ok(PackInfo { name: info.name, version: info.version, policies })
    }

    /// Prepares for calls about these resources, and sends nothing. A violation of one resource may quote the secret of
    /// a later one, so the secrets of all are learned first.
    pub(crate) fn expect(&self, cx: &Context, resources: &[StackResource]) -> Result<()> {
        for StackResource { urn, inputs, outputs, .. } in resources {
            check_depth(inputs)?;
            check_depth(outputs)?;
            let mut crossings = vec![Crossing::Properties(inputs), Crossing::Properties(outputs), Crossing::Urn(urn)];
            if urn.is_provider() {
                crossings.push(Crossing::OtherConfig(inputs));
            }
            cx.secrets.learn(crossings);
        }
        Ok(())
    }

    /// Runs the policies that check the inputs of one resource.
    pub(crate) fn analyze(
        &self,
        cx: &Context,
        resource: &StackResource,
        provider: Option<&StackResource>,
    ) -> Result<Vec<Violation>> {
        let response = call(&self.0, cx, &methods::ANALYZE, &analyze_request(cx, resource, provider)?)?;
        Ok(decode_violations(cx, response, Some(&resource.urn)))
    }

    /// Runs the policies that check the outputs of a whole stack. A pack without AnalyzeStack finds no violations.
    pub(crate) fn analyze_stack(&self, cx: &Context, resources: &[StackResource]) -> Result<Vec<Violation>> {
        let by_urn: HashMap<&Urn, &StackResource> =
            resources.iter().map(|resource| (&resource.urn, resource)).collect();
        let mut request = pb::AnalyzeStackRequest::new();
        for resource in resources {
            let provider = resource.provider.as_ref().and_then(|urn| by_urn.get(urn).copied());
            request.resources.push(encode_stack_resource(cx, resource, provider)?);
        }
        match optional(call(&self.0, cx, &methods::ANALYZE_STACK, &request))? {
            Some(response) => Ok(decode_violations(cx, response, None)),
            None => Ok(Vec::new()),
        }
    }

    /// Asks the policies for better inputs for one resource. A pack without Remediate proposes none.
    pub(crate) fn remediate(
        &self,
        cx: &Context,
        resource: &StackResource,
        provider: Option<&StackResource>,
    ) -> Result<Vec<Remediation>> {
        let request = analyze_request(cx, resource, provider)?;
        let Some(response) = optional(call(&self.0, cx, &methods::REMEDIATE, &request))? else { return Ok(Vec::new()) };
        response.remediations.into_iter().map(|remediation| decode_remediation(cx, remediation, resource)).collect()
    }
}

impl Service for Analyzer {
    fn stop(&self, cx: &Context) -> Result<()> {
        optional(call(&self.0, cx, &methods::CANCEL, &Empty::new())).map(drop)
    }
}

fn encode_level(level: Level) -> EnforcementLevel {
    match level {
        Level::Advisory => EnforcementLevel::ADVISORY,
        Level::Mandatory => EnforcementLevel::MANDATORY,
        Level::Remediate => EnforcementLevel::REMEDIATE,
        Level::Disabled => EnforcementLevel::DISABLED,
    }
}

/// Decodes a level. An unknown one becomes `Mandatory`, so that it is never mistaken for a warning.
fn decode_level(level: EnumOrUnknown<EnforcementLevel>) -> Level {
    match level.enum_value_or(EnforcementLevel::MANDATORY) {
        EnforcementLevel::ADVISORY => Level::Advisory,
        EnforcementLevel::MANDATORY => Level::Mandatory,
        EnforcementLevel::REMEDIATE => Level::Remediate,
        EnforcementLevel::DISABLED => Level::Disabled,
    }
}

fn decode_policy(info: pb::PolicyInfo) -> Result<Policy> {
    let schema = info.config_schema.unwrap_or_default();
    Ok(Policy {
        name: info.name,
        description: info.description,
        level: decode_level(info.enforcement_level),
        config: Map::new(),
        schema: decode_struct(&schema.properties)?,
        required: schema.required,
    })
}

/// Decodes a pack's diagnostics. `default_urn` is the resource of those that do not name one.
fn decode_violations(cx: &Context, response: pb::AnalyzeResponse, default_urn: Option<&Urn>) -> Vec<Violation> {
    let decode = |diagnostic: pb::AnalyzeDiagnostic| Violation {
        // The protocol has no field for a policy that reached no verdict. Python's and Node's SDKs report one as an
        // advisory violation that starts with these words.
        not_judged: diagnostic.message.starts_with(&format!("can't run policy '{}'", diagnostic.policy_name)),
        pack: diagnostic.policy_pack_name,
        policy: diagnostic.policy_name,
        level: decode_level(diagnostic.enforcement_level),
        message: cx.secrets.scrub(&diagnostic.message),
        urn: optional_urn(diagnostic.urn).or_else(|| default_urn.cloned()).map(|urn| mark_secret_name(cx, urn)),
    };
    response.diagnostics.into_iter().map(decode).collect()
}

fn decode_remediation(cx: &Context, remediation: pb::Remediation, resource: &StackResource) -> Result<Remediation> {
    let mut inputs = decode_struct(&remediation.properties)?;
    // A pack returns secrets without their marks, so they are marked again.
    restore_marks(&resource.inputs, &mut inputs);
    cx.secrets.mark_copies(&mut inputs);
    // The pack was never sent the internal keys, so they are put back.
    inputs.extend(resource.inputs.clone().into_iter().filter(|(key, _)| is_internal(key)));
    Ok(Remediation {
        pack: remediation.policy_pack_name,
        policy: remediation.policy_name,
        urn: mark_secret_name(cx, resource.urn.clone()),
        inputs: if remediation.diagnostic.is_empty() {
            Ok(inputs)
        } else {
            Err(cx.secrets.scrub(&remediation.diagnostic))
        },
    })
}

/// Marks a URN's name as secret if it contains a secret.
fn mark_secret_name(cx: &Context, urn: Urn) -> Urn {
    if cx.secrets.is_in(urn.name()) { urn.with_secret_name() } else { urn }
}

fn is_internal(key: &str) -> bool {
    key.starts_with("__")
}

/// Encodes the properties that a pack may see, which excludes the internal ones. Their secrets are masked from now on.
fn encode_properties(cx: &Context, map: &Map) -> Result<StructField> {
    check_depth(map)?;
    cx.secrets.learn([Crossing::Properties(map)]);
    let visible = map.iter().filter(|(key, _)| !is_internal(key)).map(|(key, value)| (key.clone(), value.clone()));
    encode_simplified(visible.collect(), Capabilities { secrets: true, ..Capabilities::default() })
}

fn configure_request(policies: &[Policy]) -> Result<pb::ConfigureAnalyzerRequest> {
    let mut request = pb::ConfigureAnalyzerRequest::new();
    for policy in policies {
        let config = pb::PolicyConfig {
            enforcement_level: encode_level(policy.level).into(),
            properties: encode_simplified(policy.config.clone(), Capabilities::default())?,
            ..Default::default()
        };
        request.policy_config.insert(policy.name.clone(), config);
    }
    Ok(request)
}

fn encode_stack_resource(
    cx: &Context,
    resource: &StackResource,
    provider: Option<&StackResource>,
) -> Result<pb::AnalyzerResource> {
    let property_dependencies =
        encode_dependencies(&resource.dependencies, |each: &mut pb::AnalyzerPropertyDependencies| &mut each.urns);
    Ok(pb::AnalyzerResource {
        type_: resource.urn.type_token().into(),
        name: resource.urn.name().into(),
        urn: resource.urn.as_str().into(),
        properties: encode_properties(cx, &resource.outputs)?,
        options: encode_options(resource),
        provider: encode_provider(cx, provider)?,
        parent: resource.options.parent.as_ref().map_or("", Urn::as_str).into(),
        dependencies: encode_urns(&resource.options.depends_on),
        property_dependencies,
        ..Default::default()
    })
}

fn analyze_request(
    cx: &Context,
    resource: &StackResource,
    provider: Option<&StackResource>,
) -> Result<pb::AnalyzeRequest> {
    Ok(pb::AnalyzeRequest {
        type_: resource.urn.type_token().into(),
        name: resource.urn.name().into(),
        urn: resource.urn.as_str().into(),
        properties: encode_properties(cx, &resource.inputs)?,
        options: encode_options(resource),
        provider: encode_provider(cx, provider)?,
        ..Default::default()
    })
}

fn encode_provider(
    cx: &Context,
    provider: Option<&StackResource>,
) -> Result<MessageField<pb::AnalyzerProviderResource>> {
    let Some(StackResource { urn, inputs, .. }) = provider else { return Ok(MessageField::none()) };
    Ok(MessageField::some(pb::AnalyzerProviderResource {
        type_: urn.type_token().into(),
        name: urn.name().into(),
        urn: urn.as_str().into(),
        properties: encode_properties(cx, inputs)?,
        ..Default::default()
    }))
}

fn encode_options(resource: &StackResource) -> MessageField<pb::AnalyzerResourceOptions> {
    let options = resource.options.clone();
    let seconds = |text: &str| humantime::parse_duration(text).map_or(0.0, |duration| duration.as_secs_f64());
    let timeouts = options.timeouts.map(|timeouts| CustomTimeouts {
        create: seconds(&timeouts.create),
        update: seconds(&timeouts.update),
        delete: seconds(&timeouts.delete),
        ..Default::default()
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
