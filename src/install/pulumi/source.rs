//! Decides which servers have a Pulumi plugin, and what its URLs are there. Nothing here sends a request.

use regex::Regex;
use semver::Version;
use url::Url;

use crate::discovery::{Kind, terraform_platform};
use crate::error::Result;
use crate::install::http::{Token, below, is_http};
use crate::install::job::refusal;
use crate::process::Environment;

const OVERRIDES_VARIABLE: &str = "PULUMI_PLUGIN_DOWNLOAD_URL_OVERRIDES";
const GITHUB_API: &str = "api.github.com";
const DEFAULT_SERVER: &str = "github://api.github.com/pulumi";
const FALLBACK_SERVER: &str = "https://get.pulumi.com/releases/plugins";

/// A plugin's kind and name.
#[derive(Clone, Copy)]
pub(super) struct Plugin<'a> {
    pub(super) kind: Kind,
    pub(super) name: &'a str,
}

impl Plugin<'_> {
    /// Returns a name such as `resource-random-v4.16.0`.
    pub(super) fn directory_name(self, version: &Version) -> String {
        format!("{}-{}-v{version}", self.kind.pulumi_name(), self.name)
    }

    pub(super) fn archive_name(self, version: &Version) -> String {
        format!("pulumi-{}-{}.tar.gz", self.directory_name(version), platform())
    }
}

/// Returns Pulumi's name for this system, such as `linux-amd64`.
pub(super) fn platform() -> String {
    terraform_platform().replace('_', "-")
}

/// A server that has a plugin's archives.
#[derive(Debug)]
pub(super) enum Source {
    GitHub {
        api: Url,
        owner: String,
        repository: String,
    },
    GitLab {
        api: Url,
        project: String,
    },
    /// A URL, which may have placeholders such as `${VERSION}`.
    Plain(String),
}

impl Source {
    /// Returns the sources to try, in order.
    pub(super) fn all(plugin: Plugin<'_>, server: Option<&str>, environment: &Environment) -> Result<Vec<Source>> {
        let overrides = environment.get(OVERRIDES_VARIABLE).unwrap_or_default().to_string_lossy();
        let source = Source::parse(server.unwrap_or(DEFAULT_SERVER), plugin)?;
        if let Some(other) = overridden(&source.base(), &overrides)? {
            return Ok(vec![Source::parse(&other, plugin)?]);
        }
        if server.is_some() {
            return Ok(vec![source]);
        }
        let fallback = overridden(FALLBACK_SERVER, &overrides)?;
        Ok(vec![source, Source::parse(fallback.as_deref().unwrap_or(FALLBACK_SERVER), plugin)?])
    }

    fn parse(server: &str, plugin: Plugin<'_>) -> Result<Source> {
        let malformed = || {
            refusal("its server is none of https://…, http://…, github://HOST/OWNER[/REPOSITORY] and gitlab://HOST/ID")
        };
        let (scheme, rest) = server.split_once("://").ok_or_else(malformed)?;
        let parts: Vec<_> = rest.trim_end_matches('/').split('/').collect();
        let api = || Url::parse(&format!("https://{}", parts[0])).map_err(|_| malformed());
        match (scheme, &parts[1..]) {
            ("http" | "https", _) => Ok(Source::Plain(server.into())),
            ("github", &[owner]) => {
                Ok(Source::GitHub { api: api()?, owner: owner.into(), repository: format!("pulumi-{}", plugin.name) })
            }
            ("github", &[owner, repository]) => {
                Ok(Source::GitHub { api: api()?, owner: owner.into(), repository: repository.into() })
            }
            ("gitlab", &[project]) => Ok(Source::GitLab { api: api()?, project: project.into() }),
            _ => Err(malformed()),
        }
    }

    /// Returns the text that overrides are matched against.
    fn base(&self) -> String {
        match self {
            Source::GitHub { api, owner, repository } => format!("github://{}/{owner}/{repository}", api.authority()),
            Source::GitLab { api, project } => format!("gitlab://{}/{project}", api.authority()),
            Source::Plain(url) => url.clone(),
        }
    }

    /// Returns the URL that describes the latest release, which a plain server lacks.
    pub(super) fn latest_release_url(&self) -> Option<Url> {
        match self {
            Source::GitHub { .. } => self.releases_url(&["latest"]),
            _ => self.releases_url(&["permalink", "latest"]),
        }
    }

    /// Returns the URL at which GitHub lists a release's archives.
    pub(super) fn assets_url(&self, version: &Version) -> Option<Url> {
        let Source::GitHub { .. } = self else { return None };
        self.releases_url(&["tags", &format!("v{version}")])
    }

    /// Returns an archive's URL, if that is known without asking.
    pub(super) fn archive_url(&self, plugin: Plugin<'_>, version: &Version) -> Result<Option<Url>> {
        let archive = plugin.archive_name(version);
        let tag = format!("v{version}");
        let text = match self {
            // A download from github.com does not count against the API's rate limit.
            Source::GitHub { api, owner, repository } if api.authority() == GITHUB_API => {
                format!("https://github.com/{owner}/{repository}/releases/download/{tag}/{archive}")
            }
            Source::GitHub { .. } => return Ok(None),
            Source::GitLab { .. } => return Ok(self.releases_url(&[&tag, "downloads", &archive])),
            Source::Plain(server) => {
                let platform = platform();
                let (os, arch) = platform.split_once('-').unwrap_or_default();
                let server = server.replace("${NAME}", plugin.name).replace("${VERSION}", &version.to_string());
                let server = server.replace("${OS}", os).replace("${ARCH}", arch);
                format!("{}/{}", server.trim_end_matches('/'), archive.replace('+', "%2B"))
            }
        };
        match Url::parse(&text) {
            Ok(url) if is_http(&url) => Ok(Some(url)),
            _ => Err(refusal("its server is not a valid URL")),
        }
    }

    fn releases_url(&self, rest: &[&str]) -> Option<Url> {
        let releases = match self {
            Source::GitHub { api, owner, repository } => below(api, ["repos", owner, repository, "releases"]),
            Source::GitLab { api, project } => below(api, ["api", "v4", "projects", project, "releases"]),
            Source::Plain(_) => return None,
        };
        Some(below(&releases, rest.iter().copied()))
    }

    /// Returns the token for this kind of server.
    ///
    /// The token is for the host that the environment names, and not for this source's. A package chooses its own
    /// server, and could otherwise collect the token of everyone who installs it.
    pub(super) fn token(&self, environment: &Environment) -> Option<Token> {
        let (token_variable, host_variable, default_host) = match self {
            Source::GitHub { .. } => ("GITHUB_TOKEN", "GITHUB_API_URL", GITHUB_API),
            Source::GitLab { .. } => ("GITLAB_TOKEN", "GITLAB_HOST", "gitlab.com"),
            Source::Plain(_) => return None,
        };
        let host = environment.get(host_variable).unwrap_or(default_host.as_ref()).to_str()?;
        let server = Url::parse(&format!("https://{}", host.trim_start_matches("https://"))).ok()?;
        Some(Token::bearer(&server, environment.get(token_variable)?.to_str()?))
    }
}

/// Applies the first of the `REGEX=URL` pairs that matches `base`.
fn overridden(base: &str, overrides: &str) -> Result<Option<String>> {
    let malformed = || refusal(format_args!("{OVERRIDES_VARIABLE} is not a list like REGEX=URL,REGEX=URL"));
    let mut pairs = Vec::new();
    for pair in overrides.split_terminator(',') {
        match pair.split('=').collect::<Vec<_>>()[..] {
            [pattern, url] if !pattern.is_empty() && !url.is_empty() => {
                pairs.push((Regex::new(pattern).map_err(|_| malformed())?, url));
            }
            _ => return Err(malformed()),
        }
    }
    for (pattern, url) in pairs {
        let Some(groups) = pattern.captures(base) else { continue };
        let mut url = url.to_owned();
        // From the last group down, so that `$1` is not taken for the start of `$10`. Other placeholders stay.
        for (index, name) in Vec::from_iter(pattern.capture_names().enumerate()).into_iter().rev() {
            let text = groups.get(index).map_or("", |group| group.as_str());
            url = url.replace(&format!("${index}"), text);
            if let Some(name) = name {
                url = url.replace(&format!("${{{name}}}"), text);
            }
        }
        return Ok(Some(url));
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use super::*;

    const PLUGIN: Plugin<'_> = Plugin { kind: Kind::Provider, name: "x" };

    /// Returns every URL that could be asked for, with `ARCHIVE` for the archive's name.
    fn urls(server: Option<&str>, overrides: &str) -> Result<Vec<String>> {
        let mut environment = Environment::default();
        environment.set(OVERRIDES_VARIABLE.into(), overrides.into());
        let version = Version::new(1, 2, 3);
        let archive = format!("pulumi-resource-x-v1.2.3-{}.tar.gz", platform());
        let mut urls = Vec::new();
        for source in Source::all(PLUGIN, server, &environment)? {
            let all = [source.latest_release_url(), source.archive_url(PLUGIN, &version)?, source.assets_url(&version)];
            urls.extend(all.iter().flatten().map(|url| url.as_str().replace(&archive, "ARCHIVE")));
        }
        Ok(urls)
    }

    #[test]
    fn the_urls_of_each_kind_of_server() {
        assert_eq!(
            urls(None, "").unwrap(),
            [
                "https://api.github.com/repos/pulumi/pulumi-x/releases/latest",
                "https://github.com/pulumi/pulumi-x/releases/download/v1.2.3/ARCHIVE",
                "https://api.github.com/repos/pulumi/pulumi-x/releases/tags/v1.2.3",
                "https://get.pulumi.com/releases/plugins/ARCHIVE",
            ]
        );
        assert_eq!(
            urls(Some("gitlab://example.com/7"), "").unwrap(),
            [
                "https://example.com/api/v4/projects/7/releases/permalink/latest",
                "https://example.com/api/v4/projects/7/releases/v1.2.3/downloads/ARCHIVE",
            ]
        );
        let plain = urls(Some("http://example.com/${NAME}/${VERSION}/"), "").unwrap();
        assert_eq!(plain, ["http://example.com/x/1.2.3/ARCHIVE"]);
        for server in ["example.com", "git://example.com/a", "github://example.com", "gitlab://example.com/a/b"] {
            assert!(urls(Some(server), "").is_err(), "{server}");
        }
    }

    #[test]
    fn the_first_override_that_matches_replaces_every_source() {
        let overrides =
            "^gitlab=https://no.example,^github://[^/]+/(?P<org>[^/]+)/(.+)=https://a.example/${org}/$2/${NAME}";
        assert_eq!(urls(None, overrides).unwrap(), ["https://a.example/pulumi/pulumi-x/x/ARCHIVE"]);
        for malformed in ["a", "=b", "a=b=c", "(=b"] {
            assert!(urls(None, malformed).is_err(), "{malformed}");
        }
    }

    #[test]
    fn by_default_a_token_is_for_the_public_service_alone() {
        let mut environment = Environment::default();
        environment.set("GITHUB_TOKEN".into(), "t".into());
        let token = Source::parse("github://example.com/a", PLUGIN).unwrap().token(&environment).unwrap();
        assert!(token.authorization_for(&"https://api.github.com/a".parse().unwrap()).is_some());
        assert!(token.authorization_for(&"https://example.com/a".parse().unwrap()).is_none());
    }
}
