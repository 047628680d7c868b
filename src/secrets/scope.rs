//! Which secrets a text is masked with, and how long they are remembered.
//!
//! | Text | Is masked with the host's keys, and |
//! |---|---|
//! | A call's error, warnings and output | the secrets of its run, that run's ancestors, and its provider's configuration |
//! | A process's output | all that it was sent or has answered, and the secrets of the live runs |
//! | Text of unknown origin | every secret that is still remembered |
//!
//! A run and a process each own their set, and the host only has weak references, so a set is dropped with its owner.
//! One job's secret must not mask another job's errors: if it is an ordinary word, readers could guess it from where
//! `[secret]` appears.

use std::borrow::Cow;
use std::collections::{HashSet, VecDeque};
use std::ops::Range;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Secrets;
use super::decoding::merge;
use super::marking::mark_where;
use crate::value::{MASK, Map};

/// How long a plugin's secrets are kept after it has ended. The engine server may still be handling its last messages.
const MAX_MESSAGE_DELAY: Duration = Duration::from_secs(1);

/// The sets of secrets that a host has at the moment.
#[derive(Default)]
pub(crate) struct LiveSecrets {
    /// The host's encryption keys and passphrases.
    pub(super) keys: Arc<Secrets>,
    runs: WeakSets,
    processes: WeakSets,
    /// The secrets of the processes that ended within [`MAX_MESSAGE_DELAY`], oldest first.
    ended: Mutex<VecDeque<(Instant, Arc<Secrets>)>>,
}

/// Weak references to sets of secrets that others own.
#[derive(Default)]
struct WeakSets(Mutex<Vec<Weak<Secrets>>>);

impl WeakSets {
    fn add(&self) -> Arc<Secrets> {
        let secrets = Arc::default();
        let mut sets = self.0.lock();
        sets.retain(|set| set.strong_count() > 0);
        sets.push(Arc::downgrade(&secrets));
        secrets
    }

    fn live(&self) -> Vec<Arc<Secrets>> {
        self.0.lock().iter().filter_map(Weak::upgrade).collect()
    }
}

impl LiveSecrets {
    /// The set of a new run.
    pub(crate) fn begin_run(&self) -> Arc<Secrets> {
        drop(self.recently_ended());
        self.runs.add()
    }

    pub(crate) fn begin_process(self: &Arc<Self>) -> ProcessSecrets {
        let sent = Some(self.processes.add());
        ProcessSecrets { live: self.clone(), config: self.processes.add(), sent: Mutex::new(sent) }
    }

    /// The scope for the host's own messages about a run, which has these sets.
    pub(crate) fn of_run(&self, sets: &[Arc<Secrets>]) -> SecretScope {
        self.masking_with(sets.to_vec())
    }

    /// The scope for text of unknown origin.
    pub(crate) fn of_all(&self) -> SecretScope {
        self.masking_with([self.runs.live(), self.processes.live()].concat())
    }

    /// The scope for a message to the engine server, which does not say what process it is from.
    pub(crate) fn of_engine(&self) -> SecretScope {
        let mut scope = self.of_all();
        scope.masking.extend(self.recently_ended().iter().map(|(_, secrets)| secrets.clone()));
        scope
    }

    /// Locks `ended`, and first removes the entries that have expired.
    fn recently_ended(&self) -> parking_lot::MutexGuard<'_, VecDeque<(Instant, Arc<Secrets>)>> {
        let mut ended = self.ended.lock();
        while ended.front().is_some_and(|(time, _)| time.elapsed() > MAX_MESSAGE_DELAY) {
            ended.pop_front();
        }
        ended
    }

    /// A scope that masks with these sets and the host's keys, and learns nothing.
    fn masking_with(&self, mut sets: Vec<Arc<Secrets>>) -> SecretScope {
        sets.push(self.keys.clone());
        SecretScope { masking: sets, learning: Vec::new(), config: Arc::default(), runs: None, names: Arc::default() }
    }
}

/// The secrets of one plugin.
pub(crate) struct ProcessSecrets {
    live: Arc<LiveSecrets>,
    config: Arc<Secrets>,
    /// Every secret that the plugin was sent or has returned. It is kept for as long as the plugin can print.
    sent: Mutex<Option<Arc<Secrets>>>,
}

impl ProcessSecrets {
    /// The scope for a call. `run` has the secrets of the call's run, and then those of its ancestors.
    pub(crate) fn of_call(&self, run: &[Arc<Secrets>]) -> SecretScope {
        let mut learning = run[..1].to_vec();
        learning.extend(self.sent.lock().clone());
        let masking = [run, &[self.config.clone(), self.live.keys.clone()]].concat();
        SecretScope { masking, learning, config: self.config.clone(), runs: None, names: Arc::default() }
    }

    /// The scope for the plugin's output, and for the calls that belong to no run, such as its handshake.
    pub(crate) fn of_output(&self) -> SecretScope {
        let learning = Vec::from_iter(self.sent.lock().clone());
        let masking = [&learning[..], &[self.config.clone(), self.live.keys.clone()]].concat();
        // A program or a component also gets secrets from its run's monitor, which are not sent in any call.
        SecretScope {
            masking,
            learning,
            config: self.config.clone(),
            runs: Some(self.live.clone()),
            names: Arc::default(),
        }
    }

    /// Stops remembering the secrets that the plugin is sent. This is for a plugin that has ended, or that runs in this
    /// process and so has no output of its own.
    pub(crate) fn forget_sent(&self) {
        let Some(sent) = self.sent.lock().take() else { return };
        let kept = Secrets::default();
        kept.add_all(&sent);
        kept.add_all(&self.config);
        let mut ended = self.live.recently_ended();
        if !kept.is_empty() {
            ended.push_back((Instant::now(), Arc::new(kept)));
        }
    }
}

/// The secrets that one call or stream of text is masked with, and where it notes new ones.
#[derive(Clone)]
pub(crate) struct SecretScope {
    /// The sets that text is masked with.
    masking: Vec<Arc<Secrets>>,
    /// The sets that a new secret is added to.
    pub(super) learning: Vec<Arc<Secrets>>,
    /// The secrets of the provider's configuration.
    config: Arc<Secrets>,
    /// Set if it also masks with the secrets of whichever runs are live at the time.
    runs: Option<Arc<LiveSecrets>>,
    /// The names of the properties whose secrets were learned in this very scope.
    pub(super) names: Arc<Mutex<HashSet<String>>>,
}

impl SecretScope {
    /// The scope for a call that this process serves as a plugin. A plugin does not know its host's runs, so each call
    /// has a set of its own.
    pub(crate) fn of_served_call(config: Arc<Secrets>) -> SecretScope {
        let call = Arc::<Secrets>::default();
        SecretScope {
            masking: vec![call.clone(), config.clone()],
            learning: vec![call],
            config,
            runs: None,
            names: Arc::default(),
        }
    }

    /// A scope that adds what it learns to each of these sets, and masks with them.
    pub(crate) fn of_sets(sets: Vec<Arc<Secrets>>) -> SecretScope {
        SecretScope { masking: sets.clone(), learning: sets, config: Arc::default(), runs: None, names: Arc::default() }
    }

    pub(crate) fn config(&self) -> &Secrets {
        &self.config
    }

    /// The names of the properties that have held secrets in this call.
    pub(crate) fn names(&self) -> HashSet<String> {
        self.names.lock().clone()
    }

    /// Whether a text holds a whole secret, or an encoding of one.
    pub(crate) fn is_in(&self, text: &str) -> bool {
        self.masking.iter().any(|set| set.is_in(text))
    }

    /// Marks each value that [holds](SecretScope::is_in) a secret.
    pub(crate) fn mark_copies(&self, map: &mut Map) {
        for set in &self.masking {
            set.mark_copies(map);
        }
    }

    /// Marks each value that [shows](SecretScope::is_shown_by) a secret. This is for values that go into a log.
    pub(crate) fn mark_fragments(&self, map: &mut Map) {
        mark_where(map, &|text| self.is_shown_by(text));
    }

    /// Whether a text would be masked, or is a secret that is too short for that.
    ///
    /// A short word or number that is only a part of a secret does not count. If a secret's JSON has the user `shop`,
    /// for example, a log can still have the names and ids that contain `shop`.
    pub(crate) fn is_shown_by(&self, text: &str) -> bool {
        const DISTINCTIVE_LEN: usize = 8;
        let is_whole = |part: &str| self.masking.iter().any(|set| set.has_whole(part));
        let counts = |range: Range<usize>| {
            let Some(part) = text.get(range) else { return true };
            let is_plain =
                part.bytes().all(|byte| byte.is_ascii_lowercase()) || part.bytes().all(|byte| byte.is_ascii_digit());
            !is_plain || part.len() >= DISTINCTIVE_LEN || is_whole(part)
        };
        let fragments = self.fragments_in(text.as_bytes());
        if fragments.is_empty() { self.is_in(text) } else { fragments.into_iter().any(counts) }
    }

    /// Replaces whatever a text shows of a secret with `[secret]`.
    pub(crate) fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let found = self.fragments_in(text.as_bytes());
        if found.is_empty() {
            return Cow::Borrowed(text);
        }
        let whole_chars =
            |range: Range<usize>| text.floor_char_boundary(range.start)..text.ceil_char_boundary(range.end);
        let mut masked = String::new();
        let mut copied = 0;
        for range in merge(found.into_iter().map(whole_chars).collect(), |_| false) {
            masked.push_str(&text[copied..range.start]);
            masked.push_str(MASK);
            copied = range.end;
        }
        masked.push_str(&text[copied..]);
        Cow::Owned(masked)
    }

    /// Makes a plugin's text fit to show: no secrets, and no terminal controls but newline and tab.
    pub(crate) fn scrub(&self, text: &str) -> String {
        let masked = self.mask(text);
        match without_controls(&masked) {
            Cow::Borrowed(_) => masked.into_owned(),
            // Taking out an escape can join the halves of a secret.
            Cow::Owned(plain) => self.mask(&plain).into_owned(),
        }
    }

    /// Returns the position at which to split an unfinished line, so that each part can still be masked by itself.
    pub(crate) fn place_to_cut(&self, line: &[u8]) -> usize {
        /// The bytes at the end that stay in the second part. They are enough to recognize a secret later that has only
        /// begun to arrive, however it is encoded.
        const HELD_BACK: usize = 512;
        let cut = line.len().saturating_sub(HELD_BACK);
        let found = merge(self.fragments_in(line), |_| false);
        match found.into_iter().find(|range| range.contains(&cut)) {
            Some(range) if range.len() <= 2 * HELD_BACK => range.start,
            Some(range) => range.start.midpoint(range.end),
            None => cut,
        }
    }

    fn fragments_in(&self, text: &[u8]) -> Vec<Range<usize>> {
        let runs = self.runs.as_ref().map(|live| live.runs.live()).unwrap_or_default();
        self.masking.iter().chain(&runs).flat_map(|set| set.fragments_in(text)).collect()
    }
}

/// Takes out the terminal controls, other than newline and tab.
pub(crate) fn without_controls(text: &str) -> Cow<'_, str> {
    let is_unsafe = |char: char| char.is_control() && !matches!(char, '\n' | '\t');
    if !text.contains(is_unsafe) {
        return Cow::Borrowed(text);
    }
    // Strip the text between newlines and tabs piece by piece. `strip_str` would drop tabs, and swallow the lines after
    // an unfinished escape.
    let mut plain = String::new();
    // A lone carriage return starts a line afresh, as in a progress bar.
    for part in text.replace("\r\n", "\n").replace('\r', "\n").split_inclusive(['\n', '\t']) {
        let body = part.trim_end_matches(['\n', '\t']);
        plain.extend(strip_ansi_escapes::strip_str(body).chars().filter(|&char| !is_unsafe(char)));
        plain.push_str(&part[body.len()..]);
    }
    Cow::Owned(plain)
}
