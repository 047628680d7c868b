//! Converts requests from protocol 6 to protocol 5, and responses from protocol 5 to protocol 6.
//!
//! Everything that we use of protocol 5 has a counterpart in protocol 6, so the rest of the code knows only protocol 6.
//! A conversion consumes its message and moves each string and byte buffer, so a large schema or state is never copied.

use protobuf::well_known_types::timestamp::Timestamp;
use protobuf::{EnumOrUnknown, MessageField};

use crate::rpc::pb::{tfplugin5 as v5, tfplugin6 as v6};

/// Converts a message, or a field of one, to its counterpart in the other protocol.
pub(crate) trait Convert<Target> {
    fn convert(self) -> Target;
}

/// Implements [`Convert`] for messages whose fields have the same names in both protocols.
///
/// Each list must name every field of the source message, or this does not compile. So a field that is added to a
/// `.proto` file cannot be dropped here unnoticed.
macro_rules! convert_messages {
    ($($($source:ident)::+ => $target:path { $($field:ident),* })*) => {$(
        impl Convert<$target> for $($source)::+ {
            fn convert(self) -> $target {
                // This pattern compiles only if the list is complete.
                let Self { $($field: _,)* special_fields: _ } = self;
                $target { $($field: self.$field.convert(),)* ..Default::default() }
            }
        }
    )*};
}

// Requests, and what they contain.
convert_messages! {
    v6::DynamicValue => v5::DynamicValue { msgpack, json }
    v6::RawState => v5::RawState { json }
    v6::ClientCapabilities => v5::ClientCapabilities { write_only_attributes_allowed }

    v6::validate_provider_config::Request => v5::prepare_provider_config::Request { config }
    v6::configure_provider::Request => v5::configure::Request { terraform_version, config, client_capabilities }
    v6::validate_resource_config::Request => v5::validate_resource_type_config::Request {
        type_name, config, client_capabilities
    }
    v6::validate_data_resource_config::Request => v5::validate_data_source_config::Request { type_name, config }
    v6::upgrade_resource_state::Request => v5::upgrade_resource_state::Request { type_name, version, raw_state }
    v6::read_resource::Request => v5::read_resource::Request { type_name, current_state, private, current_identity }
    v6::plan_resource_change::Request => v5::plan_resource_change::Request {
        type_name, prior_state, proposed_new_state, config, prior_private, prior_identity
    }
    v6::apply_resource_change::Request => v5::apply_resource_change::Request {
        type_name, prior_state, planned_state, config, planned_private, planned_identity
    }
    v6::import_resource_state::Request => v5::import_resource_state::Request { type_name, id, identity }
    v6::read_data_source::Request => v5::read_data_source::Request { type_name, config }
    v6::call_function::Request => v5::call_function::Request { name, arguments }
    v6::stop_provider::Request => v5::stop::Request {}
    v6::ResourceIdentityData => v5::ResourceIdentityData { identity_data }
    v6::upgrade_resource_identity::Request => v5::upgrade_resource_identity::Request {
        type_name, version, raw_identity
    }
    v6::move_resource_state::Request => v5::move_resource_state::Request {
        source_provider_address, source_type_name, source_schema_version, source_state, target_type_name,
        source_private, source_identity, source_identity_schema_version
    }
    v6::validate_list_resource_config::Request => v5::validate_list_resource_config::Request {
        type_name, config, include_resource_object, limit
    }
    v6::list_resource::Request => v5::list_resource::Request { type_name, config, limit }
    v6::validate_action_config::Request => v5::validate_action_config::Request { action_type, config }
    v6::plan_action::Request => v5::plan_action::Request { action_type, config }
    v6::invoke_action::Request => v5::invoke_action::Request { action_type, config }
    v6::validate_ephemeral_resource_config::Request => v5::validate_ephemeral_resource_config::Request {
        type_name, config
    }
    v6::open_ephemeral_resource::Request => v5::open_ephemeral_resource::Request { type_name, config }
    v6::renew_ephemeral_resource::Request => v5::renew_ephemeral_resource::Request { type_name, private }
    v6::close_ephemeral_resource::Request => v5::close_ephemeral_resource::Request { type_name, private }
}

// Responses, and what they contain.
convert_messages! {
    v5::DynamicValue => v6::DynamicValue { msgpack, json }
    v5::Diagnostic => v6::Diagnostic { severity, summary, detail, attribute }
    v5::AttributePath => v6::AttributePath { steps }
    v5::attribute_path::Step => v6::attribute_path::Step { selector }
    v5::ServerCapabilities => v6::ServerCapabilities { plan_destroy, get_provider_schema_optional, move_resource_state }
    v5::Schema => v6::Schema { version, block }
    v5::schema::Block => v6::schema::Block { attributes, block_types, description, deprecated }
    v5::schema::NestedBlock => v6::schema::NestedBlock { type_name, block, nesting, min_items, max_items }
    v5::schema::Attribute => v6::schema::Attribute {
        name, type_, description, required, optional, computed, sensitive, deprecated, write_only
    }
    v5::Function => v6::Function { parameters, variadic_parameter, return_, summary, description }
    v5::function::Parameter => v6::function::Parameter { name, type_, allow_null_value, description }
    v5::function::Return => v6::function::Return { type_ }
    v5::FunctionError => v6::FunctionError { text, function_argument }
    v5::import_resource_state::ImportedResource => v6::import_resource_state::ImportedResource {
        type_name, state, private, identity
    }

    v5::prepare_provider_config::Response => v6::validate_provider_config::Response { diagnostics }
    v5::configure::Response => v6::configure_provider::Response { diagnostics }
    v5::validate_resource_type_config::Response => v6::validate_resource_config::Response { diagnostics }
    v5::validate_data_source_config::Response => v6::validate_data_resource_config::Response { diagnostics }
    v5::upgrade_resource_state::Response => v6::upgrade_resource_state::Response { upgraded_state, diagnostics }
    v5::read_resource::Response => v6::read_resource::Response { new_state, diagnostics, private, new_identity }
    v5::plan_resource_change::Response => v6::plan_resource_change::Response {
        planned_state, requires_replace, planned_private, diagnostics, legacy_type_system, planned_identity
    }
    v5::apply_resource_change::Response => v6::apply_resource_change::Response {
        new_state, private, diagnostics, legacy_type_system, new_identity
    }
    v5::import_resource_state::Response => v6::import_resource_state::Response { imported_resources, diagnostics }
    v5::read_data_source::Response => v6::read_data_source::Response { state, diagnostics }
    v5::call_function::Response => v6::call_function::Response { result, error }
    v5::stop::Response => v6::stop_provider::Response { Error }
    v5::ResourceIdentityData => v6::ResourceIdentityData { identity_data }
    v5::ResourceIdentitySchema => v6::ResourceIdentitySchema { version, identity_attributes }
    v5::resource_identity_schema::IdentityAttribute => v6::resource_identity_schema::IdentityAttribute {
        name, type_, required_for_import, optional_for_import, description
    }
    v5::upgrade_resource_identity::Response => v6::upgrade_resource_identity::Response {
        upgraded_identity, diagnostics
    }
    v5::move_resource_state::Response => v6::move_resource_state::Response {
        target_state, diagnostics, target_private, target_identity
    }
    v5::validate_list_resource_config::Response => v6::validate_list_resource_config::Response { diagnostics }
    v5::list_resource::Event => v6::list_resource::Event { identity, display_name, diagnostic }
    v5::validate_action_config::Response => v6::validate_action_config::Response { diagnostics }
    v5::plan_action::Response => v6::plan_action::Response { diagnostics }
    v5::invoke_action::Event => v6::invoke_action::Event { type_ }
    v5::invoke_action::event::Progress => v6::invoke_action::event::Progress { message }
    v5::invoke_action::event::Completed => v6::invoke_action::event::Completed { diagnostics }
    v5::validate_ephemeral_resource_config::Response => v6::validate_ephemeral_resource_config::Response { diagnostics }
    v5::open_ephemeral_resource::Response => v6::open_ephemeral_resource::Response {
        diagnostics, renew_at, result, private
    }
    v5::renew_ephemeral_resource::Response => v6::renew_ephemeral_resource::Response { diagnostics, renew_at, private }
    v5::close_ephemeral_resource::Response => v6::close_ephemeral_resource::Response { diagnostics }
}

impl Convert<v6::attribute_path::step::Selector> for v5::attribute_path::step::Selector {
    fn convert(self) -> v6::attribute_path::step::Selector {
        use v6::attribute_path::step::Selector;
        match self {
            Self::AttributeName(name) => Selector::AttributeName(name),
            Self::ElementKeyString(key) => Selector::ElementKeyString(key),
            Self::ElementKeyInt(index) => Selector::ElementKeyInt(index),
        }
    }
}

impl Convert<v6::invoke_action::event::Type> for v5::invoke_action::event::Type {
    fn convert(self) -> v6::invoke_action::event::Type {
        use v6::invoke_action::event::Type;
        match self {
            Self::Progress(progress) => Type::Progress(progress.convert()),
            Self::Completed(completed) => Type::Completed(completed.convert()),
        }
    }
}

/// Implements [`Convert`] for the types that both protocols share.
macro_rules! keep_as_is {
    ($($shared:ty),*) => {$(
        impl Convert<$shared> for $shared {
            fn convert(self) -> $shared {
                self
            }
        }
    )*};
}

keep_as_is!(bool, i64, String, Vec<u8>, Timestamp);

/// An enum's values have the same numbers in both protocols.
impl<Source: protobuf::Enum, Target: protobuf::Enum> Convert<EnumOrUnknown<Target>> for EnumOrUnknown<Source> {
    fn convert(self) -> EnumOrUnknown<Target> {
        EnumOrUnknown::from_i32(self.value())
    }
}

impl<Source: Convert<Target>, Target> Convert<Option<Target>> for Option<Source> {
    fn convert(self) -> Option<Target> {
        self.map(Source::convert)
    }
}

impl<Source: Convert<Target>, Target> Convert<MessageField<Target>> for MessageField<Source> {
    fn convert(self) -> MessageField<Target> {
        self.into_option().convert().into()
    }
}

impl<Source: Convert<Target>, Target> Convert<Vec<Target>> for Vec<Source> {
    fn convert(self) -> Vec<Target> {
        self.into_iter().map(Source::convert).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_state_is_moved_and_not_copied() {
        let state = v5::DynamicValue { msgpack: vec![0xc0; 1000], ..Default::default() };
        let address = state.msgpack.as_ptr();
        let response = v5::read_resource::Response { new_state: Some(state).into(), ..Default::default() };
        let converted: v6::read_resource::Response = response.convert();
        assert_eq!(converted.new_state.msgpack.as_ptr(), address);
    }
}
