//! The order of the crate's layers, which `docs/architecture.md` describes.
//!
//! This reads the source as text, and needs nothing but the standard library.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

/// From the bottom up. A module may import only from the lines before its own.
const LAYERS: &[&[&str]] = &[
    &["value"],
    &["resource"],
    &["error"],
    &["formats", "mock_clock", "random", "sync", "timings"],
    &["secrets", "schema"],
    &["event", "process", "rpc"],
    &["discovery", "run"],
    &["plugin"],
    &["provider"],
    &["recording", "typed"],
    &["dynamic", "provisioner"],
    &["pulumi", "terraform"],
    &["host"],
    &["state"],
    &["install"],
    &["query", "deployment"],
    &["testing"],
];

/// A module's path, such as `["state", "record", "format"]`.
type Module = Vec<String>;

/// The modules of one crate, without their tests and comments.
struct Sources(BTreeMap<Module, String>);

impl Sources {
    fn read(folder: &str, root_file: &str) -> Sources {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join(folder);
        let mut modules = BTreeMap::new();
        for file in rust_files(&folder) {
            let relative = file.strip_prefix(&folder).unwrap().with_extension("");
            let mut module: Module = relative.iter().map(|name| name.to_str().unwrap().into()).collect();
            if module[0] == "bin" || module.last().unwrap().ends_with("tests") {
                continue;
            }
            if module.last().unwrap() == "mod" || module == [root_file] {
                module.pop();
            }
            let text = fs::read_to_string(&file).unwrap();
            let lines = text.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
            // An indented `use super::` is in an inline module, and so names this very file.
            let is_code = |line: &&str| !line.trim_start().starts_with("//") && !line.starts_with("    use super::");
            let code: Vec<&str> = lines.filter(is_code).collect();
            modules.insert(module, code.join("\n"));
        }
        Sources(modules)
    }

    /// The modules that define what a module uses. What it only exports again does not count.
    fn imports(&self, module: &Module) -> BTreeSet<Module> {
        let code = &self.0[module];
        let mut paths = Vec::new();
        for (is_export, path) in use_statements(code) {
            let name = path.last().unwrap();
            if !is_export || is_used_in_code(code, name) {
                paths.push(path);
            }
        }
        for word in words(code) {
            if (word.starts_with("crate::") || word.starts_with("super::"))
                && !word.ends_with(':')
                && is_used_in_code(code, word)
            {
                paths.push(word.split("::").map(String::from).collect());
            }
        }
        let mut imports: BTreeSet<Module> = paths.iter().filter_map(|path| self.definition(module, path)).collect();
        imports.remove(module);
        imports
    }

    fn absolute(&self, module: &Module, path: &[String]) -> Module {
        let mut absolute = module.clone();
        for segment in path {
            match segment.as_str() {
                "crate" => absolute.clear(),
                "super" => drop(absolute.pop()),
                "self" => {}
                _ => absolute.push(segment.clone()),
            }
        }
        absolute
    }

    /// The module that defines an item, found through any number of exports. `None` if it is another crate's.
    fn definition(&self, module: &Module, path: &[String]) -> Option<Module> {
        let is_ours = ["crate", "super", "self"].contains(&path[0].as_str());
        if !is_ours && !self.0.contains_key(&self.absolute(module, &path[..1])) {
            return None;
        }
        let absolute = self.absolute(module, path);
        let depth = (0..=absolute.len()).rfind(|depth| self.0.contains_key(&absolute[..*depth]))?;
        let owner = absolute[..depth].to_vec();
        let Some(item) = absolute.get(depth) else { return Some(owner) };
        if owner.is_empty() && item == "props" {
            return Some(vec!["value".into()]);
        }
        match use_statements(&self.0[&owner]).into_iter().find(|(_, path)| path.last() == Some(item)) {
            Some((_, source)) => self.definition(&owner, &source),
            None => Some(owner),
        }
    }

    /// Each set of files that import each other in a circle.
    ///
    /// A folder's `mod.rs` often defines a type whose methods are spread over the files below it, so their imports of
    /// it do not count.
    fn circles(&self) -> BTreeSet<BTreeSet<String>> {
        let mut graph = BTreeMap::new();
        for module in self.0.keys() {
            let mut imports = self.imports(module);
            imports.retain(|import| import.is_empty() || !module.starts_with(import));
            graph.insert(module.clone(), imports);
        }
        let reachable: BTreeMap<_, _> = graph.keys().map(|module| (module, reachable_from(&graph, module))).collect();
        let mut circles = BTreeSet::new();
        for (module, reached) in &reachable {
            let circle = reached.iter().filter(|other| reachable[other].contains(*module));
            circles.insert(circle.map(|other| format!("crate::{}", other.join("::"))).collect::<BTreeSet<_>>());
        }
        circles.remove(&BTreeSet::new());
        circles
    }
}

fn rust_files(folder: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            files.extend(rust_files(&path));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            files.push(path);
        }
    }
    files
}

/// Each path that is imported, and whether it is exported again.
fn use_statements(code: &str) -> Vec<(bool, Vec<String>)> {
    let mut paths = Vec::new();
    for statement in code.split(';') {
        let Some((is_export, tree)) = as_use_statement(statement) else { continue };
        let (prefix, names) = tree.split_once('{').unwrap_or(("", tree));
        for name in names.trim_end_matches('}').split(',').map(str::trim).filter(|name| !name.is_empty()) {
            let path = format!("{prefix}{}", name.split(" as ").next().unwrap());
            paths.push((is_export, path.trim_end_matches("::self").split("::").map(String::from).collect()));
        }
    }
    paths
}

/// Whether the text before a semicolon ends in a `use` that exports, and what it names.
fn as_use_statement(statement: &str) -> Option<(bool, &str)> {
    let (before, tree) = statement.rsplit_once("use ")?;
    let visibility = before.rsplit('\n').next().unwrap().trim();
    if visibility.is_empty() || visibility.starts_with("pub") {
        Some((!visibility.is_empty(), tree.trim()))
    } else {
        None
    }
}

/// Whether a name or path occurs outside the `use` statements.
fn is_used_in_code(code: &str, name: &str) -> bool {
    let mut statements = code.split(';').filter(|statement| as_use_statement(statement).is_none());
    let is_name = |word: &str| word.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with(':'));
    statements.any(|statement| words(statement).any(is_name))
}

/// Names, and paths such as `crate::a::B`.
fn words(code: &str) -> impl Iterator<Item = &str> {
    code.split(|char: char| !char.is_alphanumeric() && !"_:$".contains(char))
}

fn reachable_from(graph: &BTreeMap<Module, BTreeSet<Module>>, start: &Module) -> BTreeSet<Module> {
    let mut reached = BTreeSet::new();
    let mut next = vec![start];
    while let Some(module) = next.pop() {
        for import in &graph[module] {
            if reached.insert(import.clone()) {
                next.push(import);
            }
        }
    }
    reached
}

#[test]
fn a_module_imports_only_from_the_layers_below_it() {
    let library = Sources::read("src", "lib");
    let layer = |name: &str| {
        LAYERS.iter().position(|layer| layer.contains(&name)).unwrap_or_else(|| panic!("{name} is in no layer"))
    };
    let mut faults = Vec::new();
    for module in library.0.keys().filter(|module| !module.is_empty()) {
        for import in library.imports(module) {
            if import.is_empty() || (import[0] != module[0] && layer(&import[0]) >= layer(&module[0])) {
                faults.push(format!("{} imports {}", module.join("::"), import.join("::")));
            }
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
    assert!(
        library.imports(&vec!["host".into()]).contains(&vec!["plugin".into(), "loader".into()]),
        "it reads imports"
    );
}

#[test]
fn only_adapters_and_clients_say_what_crosses_to_a_plugin() {
    let library = Sources::read("src", "lib");
    let users = library.0.iter().filter(|(_, code)| is_used_in_code(code, "Crossing")).map(|(module, _)| module);
    let layers: BTreeSet<&str> = users.map(|module| module[0].as_str()).collect();
    assert!(layers.contains("provider"), "it reads the code");
    for layer in ["host", "plugin", "run", "state", "testing"] {
        assert!(!layers.contains(layer), "{layer} announces a secret");
    }
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let circles = [Sources::read("src", "lib").circles(), Sources::read("src/bin/provhost", "main").circles()];
    assert!(circles.iter().all(BTreeSet::is_empty), "in the library, and in the command: {circles:#?}");
}

#[test]
fn a_circle_is_found_through_an_export() {
    let module = |path: &str, code: &str| (path.split_terminator("::").map(String::from).collect(), code.to_owned());
    let sources = Sources(BTreeMap::from([
        module("", ""),
        module("a", "pub use inner::{A, Other};"),
        module("a::inner", "pub struct A(crate::b::B);"),
        module("b", "use crate::a::A;\npub struct B(A);"),
    ]));
    assert_eq!(sources.circles(), [["crate::a::inner".into(), "crate::b".into()].into()].into());
}
