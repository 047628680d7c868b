//! Tokens: the names of a provider's resource types and functions, and a stack's configuration keys.
//!
//! | What it names | Pulumi | Terraform |
//! |---|---|---|
//! | A resource type | `aws:s3/bucket:Bucket` | `aws_s3_bucket` |
//! | A function | `aws:index:getRegion` | `provider::aws::arn_parse` |
//! | A data source | | `data.aws_region`, or `aws_region` |
//! | An ephemeral resource, a list or an action | | `ephemeral.random_password`, `list.aws_vpc`, `action.aws_lambda_invoke` |
//! | The provider itself | `pulumi:providers:aws` | |

const PROVIDER_TYPE_PREFIX: &str = "pulumi:providers:";
const DATA_SOURCE_PREFIX: &str = "data.";
const FUNCTION_PREFIX: &str = "provider::";
const EPHEMERAL_PREFIX: &str = "ephemeral.";
const LIST_PREFIX: &str = "list.";
const ACTION_PREFIX: &str = "action.";

/// The parts of a Pulumi token, `PACKAGE:MODULE:NAME`.
pub(crate) struct Token<'a> {
    pub(crate) package: &'a str,
    pub(crate) module: &'a str,
    pub(crate) name: &'a str,
}

impl<'a> Token<'a> {
    /// Splits a Pulumi token, or returns `None` if it has no colon. `PACKAGE:NAME` is in the module `index`.
    pub(crate) fn parse(token: &'a str) -> Option<Token<'a>> {
        let (package, rest) = token.split_once(':')?;
        let (module, name) = rest.split_once(':').unwrap_or(("index", rest));
        Some(Token { package, module, name })
    }

    /// Whether this token is `full` or could be its short form, as `aws:s3:Bucket` is of `aws:s3/bucket:Bucket`.
    pub(super) fn may_stand_for(&self, full: &Token<'_>) -> bool {
        let Some(submodule) = full.module.strip_prefix(self.module) else { return false };
        let is_in_module = submodule.is_empty() || submodule.starts_with('/');
        self.package == full.package && self.name == full.name && is_in_module
    }
}

/// Whether the type of a resource is Pulumi's, and not Terraform's.
pub(crate) fn is_pulumi_type(token: &str) -> bool {
    token.contains(':')
}

/// Returns the package of a Pulumi token: `aws` for `aws:s3:Bucket`, and `pulumi` for `pulumi:providers:aws`.
/// Text with no colon is returned whole.
pub(crate) fn package(token: &str) -> &str {
    before_first(token, ":")
}

/// Returns the last part of a Pulumi token: `Bucket` for `aws:s3:Bucket`, and `aws` for `pulumi:providers:aws`.
pub(crate) fn last_part(token: &str) -> &str {
    token.rsplit_once(':').map_or(token, |(_, name)| name)
}

/// Returns the package whose plugin serves a Pulumi token: `aws` for both `aws:s3:Bucket` and `pulumi:providers:aws`.
pub(crate) fn serving_package(token: &str) -> &str {
    package(provider_package(token).unwrap_or(token))
}

/// Returns the type of a package's provider resource: `pulumi:providers:aws` for `aws`.
pub(crate) fn provider_type(package: &str) -> String {
    format!("{PROVIDER_TYPE_PREFIX}{package}")
}

/// Returns `aws` for `pulumi:providers:aws`, and `None` for a type that is not that of a provider resource.
pub(crate) fn provider_package(token: &str) -> Option<&str> {
    token.strip_prefix(PROVIDER_TYPE_PREFIX)
}

/// Whether this is the type of a provider resource, such as `pulumi:providers:aws`.
pub(crate) fn is_provider_type(token: &str) -> bool {
    provider_package(token).is_some()
}

/// Returns the name of the provider of a Terraform token: `time` for `time_sleep`, `data.time_zone` and
/// `provider::time::rfc3339_parse`. Returns `None` for a Pulumi token.
pub(crate) fn terraform_provider(token: &str) -> Option<&str> {
    if let Some(rest) = token.strip_prefix(FUNCTION_PREFIX) {
        return Some(before_first(rest, "::"));
    }
    if is_pulumi_type(token) {
        return None;
    }
    let prefixes = [DATA_SOURCE_PREFIX, EPHEMERAL_PREFIX, LIST_PREFIX, ACTION_PREFIX];
    Some(before_first(prefixes.iter().find_map(|prefix| token.strip_prefix(prefix)).unwrap_or(token), "_"))
}

/// Returns `random_password` for `ephemeral.random_password`, and `None` for a token without that prefix.
pub(crate) fn terraform_ephemeral(token: &str) -> Option<&str> {
    token.strip_prefix(EPHEMERAL_PREFIX)
}

/// Returns `aws_vpc` for `list.aws_vpc`, and `None` for a token without that prefix.
pub(crate) fn terraform_list(token: &str) -> Option<&str> {
    token.strip_prefix(LIST_PREFIX)
}

/// Returns `aws_lambda_invoke` for `action.aws_lambda_invoke`, and `None` for a token without that prefix.
pub(crate) fn terraform_action(token: &str) -> Option<&str> {
    token.strip_prefix(ACTION_PREFIX)
}

/// Returns `aws_region` for `data.aws_region`, and `None` for a token without that prefix.
pub(crate) fn terraform_data_source(token: &str) -> Option<&str> {
    token.strip_prefix(DATA_SOURCE_PREFIX)
}

/// Whether a token is written in full as a Terraform function, `provider::PROVIDER::NAME`.
pub(crate) fn is_terraform_function(token: &str) -> bool {
    token.starts_with(FUNCTION_PREFIX)
}

/// Returns `arn_parse` for `provider::aws::arn_parse`, and `None` for a token with no `::`.
pub(crate) fn terraform_function(token: &str) -> Option<&str> {
    token.rsplit_once("::").map(|(_, name)| name)
}

/// Splits a stack's configuration key, `NAMESPACE:NAME`. Returns `None` if it has no namespace.
pub(crate) fn split_config_key(key: &str) -> Option<(&str, &str)> {
    key.split_once(':')
}

/// Returns a configuration key with its namespace, which is `project` if the key has none.
pub(crate) fn full_config_key(project: &str, key: &str) -> String {
    match split_config_key(key) {
        Some(_) => key.into(),
        None => format!("{project}:{key}"),
    }
}

fn before_first<'a>(text: &'a str, separator: &str) -> &'a str {
    text.split_once(separator).map_or(text, |(before, _)| before)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_names_its_provider() {
        for token in ["time_sleep", "data.time_zone", "ephemeral.time_key", "provider::time::rfc3339_parse", "time"] {
            assert_eq!(terraform_provider(token), Some("time"), "{token}");
        }
        for token in ["aws:s3/bucket:Bucket", "aws:Bucket", "pulumi:providers:aws"] {
            assert_eq!((terraform_provider(token), serving_package(token)), (None, "aws"), "{token}");
        }
        assert_eq!(package(&provider_type("aws")), "pulumi");
    }
}
