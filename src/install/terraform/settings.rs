//! What the CLI configuration and the environment say about installing: the sources, the tokens and the cache.

use std::path::{Path, PathBuf};

use url::Url;

use super::address::{Address, host_url};
use crate::discovery::{CliConfig, Node};
use crate::error::{Error, Result};
use crate::install::http::Token;
use crate::install::job::refusal;
use crate::process::Environment;
use crate::value::suggestion;

/// A way to get providers.
#[derive(Debug, PartialEq)]
pub(super) enum Method {
    /// From the registry in the provider's address.
    Direct,
    NetworkMirror(Url),
    FilesystemMirror(PathBuf),
}

impl Method {
    /// Returns the method for a mirror's URL, which has to be HTTPS. A mirror has no signatures, so only TLS vouches
    /// for what it serves.
    pub(super) fn network_mirror(url: &str) -> Result<Method> {
        match Url::parse(url) {
            Ok(url) if url.scheme() == "https" => Ok(Method::NetworkMirror(url)),
            _ => Err(refusal("the URL of a network mirror has to start with https://")),
        }
    }
}

pub(super) struct Settings<'a> {
    pub(super) config: CliConfig,
    environment: &'a Environment,
    working_dir: &'a Path,
}

impl<'a> Settings<'a> {
    pub(super) fn read(environment: &'a Environment, working_dir: &'a Path) -> Result<Settings<'a>> {
        let config = CliConfig::read(environment, working_dir)?;
        for (path, root) in config.files() {
            refuse_near_misses(root, &["provider_installation"]).map_err(|reason| Error::file(path, reason))?;
        }
        Ok(Settings { config, environment, working_dir })
    }

    /// Returns the methods that may be asked for a provider, in order.
    pub(super) fn methods_for(&self, address: &Address) -> Result<Vec<Method>> {
        let (path, block) = match self.config.all("provider_installation")[..] {
            [] => return Ok(self.implied_methods(address)),
            [only] => only,
            [_, (path, _), ..] => return Err(Error::file(path, "there may be only one provider_installation block")),
        };
        let mut methods = Vec::new();
        for (kind, value) in block.entries() {
            // JSON writes several blocks of one kind as a list.
            let bodies = match value {
                Node::List(bodies) => bodies,
                body => std::slice::from_ref(body),
            };
            for body in bodies {
                methods.extend(self.method(kind, body, address).map_err(|reason| Error::file(path, reason))?);
            }
        }
        if methods.is_empty() {
            return Err(refusal(format_args!("no installation method in {} is for {address}", path.display())));
        }
        Ok(methods)
    }

    /// Reads one block of `provider_installation`. Returns `None` if it is not for this provider.
    fn method(&self, kind: &str, body: &Node, address: &Address) -> Result<Option<Method>, String> {
        if kind == "dev_overrides" {
            return Ok(None);
        }
        refuse_near_misses(body, &["include", "exclude"])?;
        let include = patterns(body, "include")?;
        let is_included = include.is_empty() || include.iter().any(|pattern| address.matches(pattern));
        if !is_included || patterns(body, "exclude")?.iter().any(|pattern| address.matches(pattern)) {
            return Ok(None);
        }
        let setting = |name| body.all(name).first().and_then(|node| node.text());
        let method = match kind {
            "direct" => Method::Direct,
            "filesystem_mirror" => Method::FilesystemMirror(
                self.working_dir.join(setting("path").ok_or("a filesystem_mirror has no path")?),
            ),
            "network_mirror" => Method::network_mirror(setting("url").unwrap_or_default())
                .map_err(|_| "a network_mirror needs a url that starts with https://")?,
            _ => return Err(format!("{kind:?} is none of the methods direct, network_mirror and filesystem_mirror")),
        };
        Ok(Some(method))
    }

    /// Returns the methods to use if there is no `provider_installation` block. A provider that is in one of the usual
    /// directories comes only from there, and any other from its registry.
    fn implied_methods(&self, address: &Address) -> Vec<Method> {
        let home = self.environment.get("HOME").map(Path::new);
        let mut directories = vec![PathBuf::from("terraform.d/plugins")];
        directories.extend(home.map(|home| home.join(".terraform.d/plugins")));
        let data_home = self.environment.get("XDG_DATA_HOME").map(PathBuf::from);
        let data_home = data_home.or(home.map(|home| home.join(".local/share")));
        let system_dirs = self.environment.get("XDG_DATA_DIRS").unwrap_or("/usr/local/share:/usr/share".as_ref());
        for data_dir in data_home.into_iter().chain(std::env::split_paths(system_dirs)) {
            directories.extend([data_dir.join("opentofu/plugins"), data_dir.join("terraform/plugins")]);
        }
        let mut methods = Vec::new();
        for directory in directories {
            let directory = self.working_dir.join(directory);
            if !super::mirror::versions_on_disk(&directory, address).is_empty() {
                methods.push(Method::FilesystemMirror(directory));
            }
        }
        if methods.is_empty() { vec![Method::Direct] } else { methods }
    }

    /// Returns the token for a URL's host and port: from `TF_TOKEN_…`, or else from a `credentials` block.
    pub(super) fn token_for(&self, url: &Url) -> Option<Token> {
        let is_its_host = |host: &str| host_url(host).is_some_and(|other| other.origin() == url.origin());
        for (name, secret) in self.environment.with_prefix("TF_TOKEN_") {
            if is_its_host(&name.replace("__", "-").replace('_', ".")) {
                return Some(Token::bearer(url, secret));
            }
        }
        let blocks = self.config.all("credentials").into_iter().flat_map(|(_, block)| block.entries());
        let (_, block) = blocks.rev().find(|(host, _)| is_its_host(host))?;
        Some(Token::bearer(url, block.all("token").first()?.text()?))
    }

    /// Returns the directory in which several projects share their providers, if one is set.
    pub(super) fn cache_dir(&self) -> Option<PathBuf> {
        if let Some(directory) = self.environment.get("TF_PLUGIN_CACHE_DIR") {
            return Some(self.working_dir.join(directory));
        }
        let written = self.config.all("plugin_cache_dir").first()?.1.text()?;
        let variable = regex::Regex::new(r"\$(?:\{(\w+)\}|(\w+))").expect("the pattern is valid");
        let expanded = variable.replace_all(written, |found: &regex::Captures<'_>| {
            let (_, [name]) = found.extract();
            self.environment.get(name).unwrap_or_default().to_string_lossy()
        });
        if expanded.is_empty() { None } else { Some(self.working_dir.join(&*expanded)) }
    }
}

/// Fails if an object has a key that looks like a misspelling of one of these. Ignoring it could send a request to a
/// registry that the user meant to rule out. Other unknown keys are allowed, since the file is also Terraform's.
fn refuse_near_misses(object: &Node, keys: &[&str]) -> Result<(), String> {
    let known = Vec::from_iter(keys.iter().map(ToString::to_string));
    for (key, _) in object.entries() {
        let hint = suggestion(key, &known);
        if !hint.is_empty() && !keys.contains(&key) {
            return Err(format!("{key:?} is not a setting{hint}"));
        }
    }
    Ok(())
}

/// Returns the patterns in a method's `include` or `exclude`, whichever `key` names.
fn patterns<'a>(method: &'a Node, key: &str) -> Result<Vec<&'a str>, &'static str> {
    const MALFORMED: &str = "include and exclude are lists of patterns like \"HOST/NAMESPACE/*\"";
    let mut patterns = Vec::new();
    for list in method.all(key) {
        let Node::List(items) = list else { return Err(MALFORMED) };
        for item in items {
            let pattern = item.text().ok_or(MALFORMED)?;
            // A star stands for a whole part. A pattern that quietly matched nothing would exclude nothing.
            let is_valid = |part: &str| part == "*" || (!part.is_empty() && !part.contains('*'));
            if !matches!(pattern.split('/').count(), 2 | 3) || !pattern.split('/').all(is_valid) {
                return Err(MALFORMED);
            }
            patterns.push(pattern);
        }
    }
    Ok(patterns)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_settings(config: &str, variables: &[(&str, &str)], check: impl FnOnce(&Settings<'_>)) {
        let home = tempfile::tempdir().unwrap();
        std::fs::write(home.path().join(".terraformrc"), config).unwrap();
        let mut environment = Environment::default();
        environment.set("HOME".into(), home.path().into());
        environment.set("XDG_DATA_DIRS".into(), home.path().into());
        for (name, value) in variables {
            environment.set(name.into(), value.into());
        }
        check(&Settings::read(&environment, home.path()).unwrap());
    }

    #[test]
    fn patterns_choose_the_methods() {
        let config = r#"provider_installation {
            dev_overrides { "a/dev" = "/dev-build" }
            filesystem_mirror { path = "/mirror"  include = ["example.com/*/*"] }
            direct { exclude = ["example.com/a/*", "a/banned"] }
        }"#;
        with_settings(config, &[], |settings| {
            let methods = |address| settings.methods_for(&Address::parse(address).unwrap());
            let mirror = || Method::FilesystemMirror("/mirror".into());
            assert_eq!(methods("example.com/a/x").unwrap(), [mirror()]);
            assert_eq!(methods("example.com/b/x").unwrap(), [mirror(), Method::Direct]);
            assert_eq!(methods("a/x").unwrap(), [Method::Direct]);
            assert!(methods("a/banned").is_err());
        });
        with_settings("", &[], |settings| {
            assert_eq!(settings.methods_for(&Address::parse("x").unwrap()).unwrap(), [Method::Direct]);
        });
    }

    #[test]
    fn a_variable_beats_a_credentials_block() {
        let config = r#"credentials "my-host.example" { token = "file" } credentials "b.example:8" { token = "b" }"#;
        with_settings(config, &[("TF_TOKEN_My__Host_example", "variable")], |settings| {
            let header = |url: &str| {
                let url = url.parse().unwrap();
                settings.token_for(&url)?.authorization_for(&url).map(String::from)
            };
            assert_eq!(header("https://my-host.example/x").unwrap(), "Bearer variable");
            assert_eq!(header("https://b.example:8/x").unwrap(), "Bearer b");
            assert_eq!(header("https://b.example/x"), None);
        });
    }

    #[test]
    fn the_cache_directory_may_have_variables() {
        with_settings(r#"plugin_cache_dir = "$A/${A}x""#, &[("A", "/a")], |settings| {
            assert_eq!(settings.cache_dir().unwrap(), Path::new("/a/ax"));
        });
    }
}
