//! Makes a case that fails as small as it can be while it still fails. It makes no call itself.

use super::generator::{FuzzCase, Generator};
use super::scalars::plain_secret;
use crate::testing::planning::shape::{keys, nodes};
use crate::value::PropertyPath;
use crate::{Map, Value};

/// What came of trying a smaller case.
pub(super) enum Attempt {
    /// It fails the same check.
    Fails,
    Passes,
    /// No more cases are to be tried.
    GiveUp,
}

/// One way to make a case smaller.
enum Reduction {
    /// Keep only the inputs that are required or held, and this one.
    KeepOnly(Option<String>),
    DropUpdate,
    /// Make the updated inputs those of the create.
    MergeUpdate,
    MakeKnown(PropertyPath),
    Remove(PropertyPath),
    Replace(PropertyPath, Value),
}

/// Returns the smallest case found that still fails. Every case that is tried fits the schema, and keeps what is held.
pub(super) fn shrink(
    generator: &Generator,
    mut case: FuzzCase,
    mut attempt: impl FnMut(&FuzzCase) -> Attempt,
) -> FuzzCase {
    let mut tried = vec![case.clone()];
    'smaller: loop {
        for reduction in reductions(generator, &case) {
            let Some(candidate) = reduce(generator, &case, &reduction) else { continue };
            if tried.contains(&candidate) {
                continue;
            }
            tried.push(candidate.clone());
            match attempt(&candidate) {
                Attempt::Fails => {
                    case = candidate;
                    continue 'smaller;
                }
                Attempt::Passes => {}
                Attempt::GiveUp => return case,
            }
        }
        return case;
    }
}

/// Returns the reductions to try, with the largest first. Each one that succeeds may cost a crash or a timeout.
fn reductions(generator: &Generator, case: &FuzzCase) -> Vec<Reduction> {
    let mut reductions = vec![Reduction::DropUpdate, Reduction::MergeUpdate, Reduction::KeepOnly(None)];
    reductions.extend(case.unknown.iter().cloned().map(Reduction::MakeKnown));
    reductions.extend(case.inputs.keys().map(|key| Reduction::KeepOnly(Some(key.clone()))));
    let mut nodes = nodes(&case.inputs);
    nodes.sort_by_key(|node| node.path.steps().len());
    reductions.extend(nodes.iter().map(|node| Reduction::Remove(node.path.clone())));
    for node in nodes {
        let in_example = node.path.get(&generator.example);
        // A scenario needs an environment variable for each of the user's secrets, and none for one that is made up.
        if node.is_marked && node.value.as_str().is_some() {
            let made_up = plain_secret(keys(&node.path).next_back().unwrap_or_default());
            reductions.push(Reduction::Replace(node.path, Value::secret(made_up)));
        } else if !node.is_marked && in_example.as_ref() != Some(node.value) {
            let simpler = simpler_values(node.value, in_example);
            reductions.extend(simpler.into_iter().map(|value| Reduction::Replace(node.path.clone(), value)));
        }
    }
    reductions
}

/// Returns what could take a scalar's place. The example's own value is best, since it shows what does not matter.
fn simpler_values(value: &Value, in_example: Option<Value>) -> Vec<Value> {
    let mut simpler = Vec::new();
    if !matches!(value, Value::Map(_) | Value::List(_)) {
        simpler.extend(in_example.into_iter().filter(|value| !value.contains_secret()));
    }
    match value {
        Value::String(text) if text != "fuzz" => {
            simpler.push("fuzz".into());
            if text.len() > 16 {
                simpler.push(text[..text.floor_char_boundary(text.len() / 2)].into());
            }
        }
        Value::Number(_) if value.as_i64() != Some(1) => simpler.push(1.into()),
        _ => {}
    }
    simpler
}

/// Returns the case after a reduction, unless that would not fit the schema or would change what is held.
fn reduce(generator: &Generator, case: &FuzzCase, reduction: &Reduction) -> Option<FuzzCase> {
    let mut reduced = case.clone();
    match reduction {
        Reduction::KeepOnly(kept) => {
            for key in case.inputs.keys().filter(|key| Some(*key) != kept.as_ref()) {
                if let Some(smaller) = without(generator, &reduced.inputs, &PropertyPath::key(key)) {
                    reduced.inputs = smaller;
                }
            }
        }
        Reduction::DropUpdate => reduced.update = Map::new(),
        Reduction::MergeUpdate => {
            reduced.inputs = case.updated_inputs();
            reduced.update = Map::new();
        }
        Reduction::MakeKnown(path) => reduced.unknown.retain(|unknown| unknown != path),
        Reduction::Remove(path) => reduced.inputs = without(generator, &case.inputs, path)?,
        Reduction::Replace(path, value) => path.set(&mut reduced.inputs, value.clone()).ok()?,
    }
    // Removing an item moves the later ones, so an unknown's path may now lead elsewhere.
    let FuzzCase { inputs, unknown, .. } = &mut reduced;
    unknown.retain(|path| path.get(inputs).is_some() && generator.holds.allow_unknown(inputs, path));
    let is_allowed = generator.holds.allow(&reduced.inputs) && generator.holds.allow(&reduced.updated_inputs());
    if is_allowed { Some(reduced) } else { None }
}

fn without(generator: &Generator, inputs: &Map, path: &PropertyPath) -> Option<Map> {
    let mut smaller = inputs.clone();
    path.remove(&mut smaller)?;
    if generator.can_remove(inputs, path) && generator.holds.allow(&smaller) { Some(smaller) } else { None }
}
