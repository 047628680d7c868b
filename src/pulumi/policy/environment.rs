//! Passes a stack's configuration to a policy pack in environment variables.
//!
//! Packs look for it in `PULUMI_CONFIG`, but Linux refuses to start a program with a variable of over 128 KiB. What
//! does not fit there goes into `PULUMI_CONFIG_<KEY>` variables, which Python's SDK also reads.

use std::collections::HashMap;

use crate::value::{Map, Value};

/// Linux's limit on one variable, counting its name, the `=`, its value and a final NUL.
const MAX_VARIABLE_BYTES: usize = 128 << 10;
/// Our limit on all `PULUMI_CONFIG_<KEY>` variables together. The whole environment is limited to 1 MiB on macOS, and
/// 2 MiB on Linux.
const MAX_PER_KEY_TOTAL_BYTES: usize = 512 << 10;
const JSON_VARIABLE: &str = "PULUMI_CONFIG";

/// The environment variables that hold a stack's configuration.
#[derive(Debug, Default)]
pub(crate) struct ConfigVariables {
    pub(crate) variables: Vec<(String, String)>,
    /// The keys whose values did not fit in any variable.
    pub(crate) left_out: Vec<String>,
}

impl ConfigVariables {
    /// Divides the configuration among variables. Unknown values are skipped.
    ///
    /// `runtime` is the pack's language, or `None` if the pack is an executable.
    pub(crate) fn new(config: &Map, runtime: Option<&str>) -> ConfigVariables {
        let known = config.iter().filter(|(_, value)| !value.contains_unknown());
        let mut entries: Vec<(&String, String)> = known.map(|(key, value)| (key, value.plain_text())).collect();
        // Smallest first, so that one large value does not push out many small ones.
        entries.sort_by_key(|(_, text)| text.len());

        // Two keys can have the same variable name, and then neither may use it.
        let mut key_counts: HashMap<String, usize> = HashMap::new();
        for key in config.keys() {
            *key_counts.entry(variable_name(key)).or_default() += 1;
        }
        let mut result = ConfigVariables::default();
        let mut json_entries = Map::new();
        let mut json_variable_size = JSON_VARIABLE.len() + "={}\0".len();
        let mut per_key_size = 0;
        for (key, text) in entries {
            let entry_size = json_size(key) + ":,".len() + json_size(&text);
            if json_variable_size + entry_size <= MAX_VARIABLE_BYTES {
                json_variable_size += entry_size;
                json_entries.set(key, text);
                continue;
            }
            let name = variable_name(key);
            let size = name.len() + text.len() + "=\0".len();
            let fits = size <= MAX_VARIABLE_BYTES && per_key_size + size <= MAX_PER_KEY_TOTAL_BYTES;
            let is_name_unique = key_counts[&name] == 1;
            if runtime == Some("python") && fits && is_name_unique && !text.contains('\0') {
                per_key_size += size;
                result.variables.push((name, text));
            } else {
                result.left_out.push(key.clone());
            }
        }
        result.variables.push((JSON_VARIABLE.into(), Value::Map(json_entries).to_string()));
        result
    }
}

/// Returns the variable for one key: `PULUMI_CONFIG_SHOP_DB_HOST` for `shop:db-host`.
///
/// This has to match Python's SDK char for char, so `dbHost` becomes `DBHOST` rather than `DB_HOST`.
fn variable_name(key: &str) -> String {
    let convert = |char: char| if char.is_ascii_alphanumeric() { char.to_ascii_uppercase() } else { '_' };
    format!("{JSON_VARIABLE}_{}", key.chars().map(convert).collect::<String>())
}

/// Returns the length of a string in JSON, with its quotes and escapes.
fn json_size(text: &str) -> usize {
    Value::from(text).json().to_string().len()
}
