//! A stack's configuration as a policy pack's environment variables.
//!
//! Packs look for it in `PULUMI_CONFIG`, but Linux refuses to start a program with a variable of over 128 KiB. What does
//! not fit there goes into `PULUMI_CONFIG_<KEY>` variables, which Python's SDK also reads.

use std::collections::HashMap;

use crate::value::{Map, Value};

/// The limit on a name, its `=`, its value and a final NUL.
const LONGEST_VARIABLE: usize = 128 << 10;
/// For the variables of single keys together. The whole environment is limited to 1 MiB on macOS, and 2 MiB on Linux.
const MOST_IN_SINGLE_VARIABLES: usize = 512 << 10;
const WHOLE: &str = "PULUMI_CONFIG";

#[derive(Debug, Default)]
pub(crate) struct ConfigVariables {
    pub(crate) variables: Vec<(String, String)>,
    /// The keys that are in no variable.
    pub(crate) left_out: Vec<String>,
}

impl ConfigVariables {
    /// `runtime` is the pack's language, unless it is an executable.
    pub(crate) fn new(config: &Map, runtime: Option<&str>) -> ConfigVariables {
        let known = config.iter().filter(|(_, value)| !value.contains_unknown());
        let mut entries: Vec<(&String, String)> = known.map(|(key, value)| (key, value.plain_text())).collect();
        // Smallest first, so that one large value does not push out many small ones.
        entries.sort_by_key(|(_, text)| text.len());

        let mut keys_by_name: HashMap<String, usize> = HashMap::new();
        for key in config.keys() {
            *keys_by_name.entry(variable_name(key)).or_default() += 1;
        }
        let mut result = ConfigVariables::default();
        let mut whole = Map::new();
        let mut whole_size = WHOLE.len() + "={}\0".len();
        let mut single_size = 0;
        for (key, text) in entries {
            let entry_size = json_size(key) + ":,".len() + json_size(&text);
            if whole_size + entry_size <= LONGEST_VARIABLE {
                whole_size += entry_size;
                whole.set(key, text);
                continue;
            }
            let name = variable_name(key);
            let size = name.len() + text.len() + "=\0".len();
            let fits = size <= LONGEST_VARIABLE && single_size + size <= MOST_IN_SINGLE_VARIABLES;
            if runtime == Some("python") && fits && keys_by_name[&name] == 1 && !text.contains('\0') {
                single_size += size;
                result.variables.push((name, text));
            } else {
                result.left_out.push(key.clone());
            }
        }
        result.variables.push((WHOLE.into(), Value::Map(whole).to_string()));
        result
    }
}

/// `shop:db-host` is `PULUMI_CONFIG_SHOP_DB_HOST`.
fn variable_name(key: &str) -> String {
    let letter = |char: char| if char.is_ascii_alphanumeric() { char.to_ascii_uppercase() } else { '_' };
    format!("{WHOLE}_{}", key.chars().map(letter).collect::<String>())
}

fn json_size(text: &str) -> usize {
    Value::from(text).json().to_string().len()
}
