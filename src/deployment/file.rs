//! Reads a deployment from a YAML file.
//!
//! This checks only the file's shape. It notes the line of each name that an entry mentions, so that the
//! [graph](super::graph) can say where a bad reference or a cycle is.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use super::declaration::{DataSpec, Declared, Deployment, Place, ProviderSpec, ResourceSpec};
use super::graph::RESERVED_NAMES;
use crate::discovery::{Kind, Location, PluginSpec};
use crate::error::Result;
use crate::formats::references::{self, Part, TO_JSON};
use crate::formats::text::read_text_or_pipe;
use crate::formats::{Document, Node, error_at_line};
use crate::props;
use crate::resource::Urn;
use crate::state::Options;
use crate::state::plugin_settings::{SettingsParser, base_directory};
use crate::state::steps::Step;
use crate::value::{Map, PathStep, PropertyPath, Value};

const MAX_FILE_BYTES: u64 = 64 << 20;

/// The keys of `options`. They are `import`, `moved_from` and the public fields of [`Options`].
const OPTION_KEYS: &str = "import moved_from protect retain_on_delete create_before_destroy delete_before_replace \
                           ignore_changes replace_on_changes secret_outputs timeouts autonaming deleted_with";

/// Reading a file.
impl Deployment {
    /// Reads a deployment from a YAML file or a pipe. Blocks until a pipe's writer closes it.
    ///
    /// # Errors
    ///
    /// Fails if the file cannot be read or is larger than 64 MiB, and as [`from_yaml`](Self::from_yaml) does.
    pub fn open(path: impl AsRef<Path>) -> Result<Deployment> {
        let text = read_text_or_pipe(path.as_ref(), MAX_FILE_BYTES)?;
        Deployment::from_yaml(path, &text)
    }

    /// Parses a deployment as if `text` were the content of the file `name`, which need not exist.
    ///
    /// Its plugins run in that file's directory, and its relative paths start from there. For `/dev/stdin` or a shell's
    /// `<(command)`, that is the current directory.
    ///
    /// ```
    /// use provhost::deployment::Deployment;
    ///
    /// let text = "resources:\n  note: {type: fs:index:File, inputs: {path: note, content: '${banner.id}'}}";
    /// let deployment = Deployment::from_yaml("site.yaml", text)?;
    /// let error = deployment.validate(&provhost::Host::from_env()?).unwrap_err();
    /// assert_eq!(error.to_string(), r#"site.yaml: line 2: note: ${banner.id}: nothing is declared as "banner""#);
    /// # Ok::<(), provhost::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Returns [`Error::File`](crate::Error::File), with the line, for a mistake in the file's shape. Its references
    /// are checked later, by [`validate`](Self::validate) or a plan.
    pub fn from_yaml(name: impl AsRef<Path>, text: &str) -> Result<Deployment> {
        let path = name.as_ref();
        let directory = base_directory(path)?;
        let document = Document::parse_yaml(path, text, "a deployment")?;
        let root = document.root();
        root.require_version_1()?;
        root.allow_only_keys("version providers resources data outputs")?;

        let declared = ["resources", "data"].into_iter().filter_map(|key| root.value[key].as_map()).flat_map(Map::keys);
        let names = declared.map(String::as_str).chain(RESERVED_NAMES).collect();
        let mut parser = Parser { file: path.into(), directory: &directory, names, mentions: Vec::new() };
        let mut deployment = Deployment::new().working_dir(&directory);
        deployment.providers = parser.parse_section(&root, "providers", |parser, name, node| {
            let provider = parser.parse_provider(name, node)?;
            Ok(Ok(ProviderSpec { config: provider.config_with(provider.config.clone()), plugin: provider.spec }))
        })?;
        deployment.resources =
            parser.parse_section(&root, "resources", |parser, _, node| parser.parse_resource(node))?;
        deployment.data = parser.parse_section(&root, "data", |parser, _, node| parser.parse_data(node))?;
        deployment.outputs = parser.parse_section(&root, "outputs", |parser, _, node| parser.parse_template(node))?;
        infer_ecosystems(&mut deployment)?;
        Ok(deployment)
    }
}

struct Parser<'a> {
    file: Arc<Path>,
    directory: &'a Path,
    /// The names that a reference may start with.
    names: HashSet<&'a str>,
    /// The references and names in the entry that is being parsed, each with its line.
    mentions: Vec<(String, usize)>,
}

impl SettingsParser for Parser<'_> {
    fn directory(&self) -> &Path {
        self.directory
    }

    /// Notes the line of each reference, and refuses a mistyped `fn::toJSON`.
    fn check_references(&mut self, node: &Node<'_>) -> Result<()> {
        match node.value {
            Value::List(_) => {
                for item in node.items()? {
                    self.check_references(&item)?;
                }
            }
            Value::Map(map) => {
                for (key, entry) in node.entries()? {
                    if key.starts_with("fn::") && key.eq_ignore_ascii_case(TO_JSON) && (key != TO_JSON || map.len() > 1)
                    {
                        return Err(
                            entry.error(format_args!("write {{{TO_JSON}: VALUE}}, with no other key beside it"))
                        );
                    }
                    let earlier = self.mentions.len();
                    self.check_references(&entry)?;
                    if key == "fn::secret" {
                        self.require_known_names(&self.mentions[earlier..])?;
                    }
                }
            }
            Value::String(text) => {
                for part in references::split(text).map_err(|error| node.error(error))? {
                    if let Part::Reference(reference) = part {
                        self.mentions.push((reference.into(), node.line()));
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }
}

impl Parser<'_> {
    /// Parses each entry of a top-level map, and returns them in the file's order. `parse` gets its name and its value.
    fn parse_section<T>(
        &mut self,
        root: &Node<'_>,
        key: &str,
        parse: impl Fn(&mut Self, &str, &Node<'_>) -> Result<T>,
    ) -> Result<Vec<Declared<T>>> {
        let mut entries = root.read(key, Node::entries_or_empty)?.unwrap_or_default();
        entries.sort_by_key(|(_, node)| node.line());
        let mut declared = Vec::new();
        for (name, node) in entries {
            let spec = parse(self, name, &node)?;
            let mentions = std::mem::take(&mut self.mentions);
            let place = Place { file: self.file.clone(), line: node.line(), mentions };
            declared.push(Declared { name: name.into(), spec, place: Some(place) });
        }
        Ok(declared)
    }

    fn parse_resource(&mut self, node: &Node<'_>) -> Result<ResourceSpec> {
        node.allow_only_keys("type provider inputs depends_on options provisioners")?;
        let type_node = node.get("type").ok_or_else(|| node.expected("a resource with a type"))?;
        let type_token = type_node.text()?;
        if Urn::from(type_token).type_token() != type_token {
            return Err(type_node.expected("a resource's type, such as fs:index:File or random_pet"));
        }
        let mut resource = ResourceSpec::new(type_token, Map::new());
        resource.inputs = self.parse_map(node, "inputs")?;
        resource.provider = node.read("provider", |name| self.parse_mention(name))?;
        resource.depends_on = node.read_items("depends_on", |name| self.parse_mention(name))?;
        resource.steps = node.read_items("provisioners", |item| self.parse_step(item))?;
        if let Some(options) = node.get("options") {
            resource.options = parse_options(&options)?;
            resource.import = options.read("import", |id| self.parse_id(id))?;
            resource.moved_from = options.read("moved_from", |name| self.parse_mention(name))?;
        }
        Ok(resource)
    }

    fn parse_data(&mut self, node: &Node<'_>) -> Result<DataSpec> {
        node.allow_only_keys("token provider inputs depends_on")?;
        let token = node.get("token").ok_or_else(|| node.expected("data with a token"))?;
        let mut data = DataSpec::new(token.text()?, Map::new());
        data.inputs = self.parse_map(node, "inputs")?;
        data.provider = node.read("provider", |name| self.parse_mention(name))?;
        data.depends_on = node.read_items("depends_on", |name| self.parse_mention(name))?;
        Ok(data)
    }

    fn parse_step(&mut self, node: &Node<'_>) -> Result<Step> {
        let settings = self.parse_attached_provisioner(node)?;
        let step = Step::new(settings.spec, settings.inputs).map_err(|error| node.error(error))?;
        Ok(step.connection(settings.connection).when(settings.when).on_failure(settings.on_failure))
    }

    /// Parses a value that may hold references and `fn::secret` marks.
    fn parse_template(&mut self, node: &Node<'_>) -> Result<Value> {
        self.check_references(node)?;
        Ok(node.value.clone().with_secret_marks())
    }

    /// Checks what the references inside a secret start with. The graph's error would quote a bad one, but it may be part
    /// of a password that happens to contain `${`.
    fn require_known_names(&self, references: &[(String, usize)]) -> Result<()> {
        for (reference, line) in references {
            let path = reference.parse::<PropertyPath>().unwrap_or_default();
            if !matches!(path.steps().first(), Some(PathStep::Key(name)) if self.names.contains(name.as_str())) {
                let reason = "a ${…} in this secret names nothing that is declared; write $${ for those characters";
                return Err(error_at_line(&self.file, *line, reason));
            }
        }
        Ok(())
    }

    /// Parses the id or identity to import. A number is refused, since YAML may have changed how it is spelled.
    fn parse_id(&mut self, node: &Node<'_>) -> Result<Value> {
        let id = self.parse_template(node)?;
        match id.expose().as_str() {
            Some(text) if !text.is_empty() => Ok(id),
            None if id.expose().as_map().is_some() => Ok(id),
            _ => Err(node.expected("the resource's id as text; put quotes around a number")),
        }
    }

    /// Parses the name of another entry, and notes its line.
    fn parse_mention(&mut self, node: &Node<'_>) -> Result<String> {
        let name = node.optional_text()?.ok_or_else(|| node.expected("a name"))?;
        self.mentions.push((name.into(), node.line()));
        Ok(name.into())
    }
}

/// Parses a resource's `options`, apart from `import` and `moved_from`.
fn parse_options(node: &Node<'_>) -> Result<Options> {
    node.allow_only_keys(OPTION_KEYS)?;
    let mut fields = Map::new();
    for (key, entry) in node.entries()? {
        if !matches!(key, "import" | "moved_from") {
            // Reading each option alone first gives its error the right line.
            props! { key: entry.value.clone() }.to_serde::<Options>().map_err(|error| entry.error(error))?;
            fields.set(key, entry.value.clone());
        }
    }
    let options: Options = fields.to_serde().map_err(|error| node.error(error))?;
    options.validate().map_err(|error| node.error(error))?;
    Ok(options)
}

/// Decides the ecosystem of each provider that has only a bare name, such as `random`. That name does not say whether it
/// is Pulumi's or Terraform's, but the tokens that use the provider do.
fn infer_ecosystems(deployment: &mut Deployment) -> Result<()> {
    let resources = deployment.resources.iter().map(|each| (&each.spec.type_token, &each.spec.provider));
    let data = deployment.data.iter().map(|each| (&each.spec.token, &each.spec.provider));
    let mut kinds_by_name: HashMap<String, Vec<Kind>> = HashMap::new();
    for (token, provider) in resources.chain(data) {
        if let Ok(implied) = PluginSpec::for_token(token)
            && provider.as_ref().is_none_or(|name| *name == implied.name)
        {
            kinds_by_name.entry(implied.name).or_default().push(implied.kind);
        }
    }
    for provider in &mut deployment.providers {
        let (Ok(ProviderSpec { plugin, .. }), Some(kinds)) = (&mut provider.spec, kinds_by_name.get(&provider.name))
        else {
            continue;
        };
        if plugin.location != Location::Search || plugin.kind != Kind::Provider || plugin.name != provider.name {
            continue;
        }
        if kinds.iter().any(|kind| *kind != kinds[0]) {
            let reason = "both Pulumi's and Terraform's types would use it; give it another name, and set its plugin";
            return Err(provider.error(None, reason));
        }
        plugin.kind = kinds[0];
    }
    Ok(())
}
