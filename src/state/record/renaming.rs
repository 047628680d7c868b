//! Gives a record another name in its store.
//!
//! A store cannot change two entries at once. If both names could be opened after a crash, deleting one record would
//! destroy the resource of the other. So the old entry is first marked, which stops it from being opened. Then the new
//! entry is written, and then the old one is removed.

use super::Records;
use super::format;
use crate::error::{Error, Result};
use crate::state::store::Entry;

impl Records<'_> {
    /// Gives a record another name. No provider is called, and the resource keeps its URN.
    ///
    /// If this is interrupted, the record can be opened under at most one of the names. Call it again with the same
    /// names to finish, or with `from` as both names to keep the old one.
    ///
    /// # Errors
    ///
    /// - [`Error::NoRecord`] if there is no record `from`, as is so once a rename has finished.
    /// - [`Error::RecordExists`] if `to` is another record.
    /// - [`Error::File`] if a rename to a third name was interrupted, or if one that is to be undone has already
    ///   written the new record.
    /// - The errors of [`open`](Records::open), and those of the store's writes.
    pub fn rename(&self, from: &str, to: &str) -> Result<()> {
        let _old_lock = self.lock(from)?;
        let _new_lock = if from == to { None } else { self.lock(to)? };
        let store = self.store();
        let mut vault = self.vault.clone();
        let old = store.load(from)?.ok_or_else(|| Error::NoRecord { path: from.into() })?;
        let (state, marked_for) = format::read_with_new_name(&old.text, from.as_ref(), &self.base, &mut vault)?;
        let is_copied_to = |name: &str| match self.load(name) {
            Err(Error::NoRecord { .. }) => Ok(false),
            copy => copy.map(|copy| copy == state),
        };
        let unmarked = format::write(&state, &self.base, &mut vault)?;

        match marked_for.as_deref() {
            None if from == to => return Ok(()),
            // An earlier attempt wrote the new entry, so only its last step is left.
            Some(name) if name == to && is_copied_to(to)? => return store.remove(from, &old.revision),
            // The caller is undoing an interrupted rename, and the new name holds no copy of the record.
            Some(name) if from == to && !is_copied_to(name)? => {
                return store.save(from, &unmarked, Some(&old.revision)).map(drop);
            }
            Some(name) if name != to => return Err(format::unfinished_rename_error(from.as_ref(), name)),
            // This is a first attempt, or it repeats one that left no copy under the new name.
            _ => {}
        }
        if store.load(to)?.is_some() {
            return Err(Error::RecordExists { path: to.into() });
        }
        let marked = format::write_with_new_name(&state, to, &self.base, &mut vault)?;
        let revision = store.save(from, &marked, Some(&old.revision))?;
        store.save(to, &unmarked, None)?;
        store.remove(from, &revision)
    }

    /// Finishes each interrupted rename of a record whose name starts with `prefix`. Returns whether there was one.
    pub(crate) fn finish_renames(&self, prefix: &str) -> Result<bool> {
        let mut has_renamed = false;
        for Entry { name, text, .. } in self.store().load_all(prefix)? {
            let (_, new_name) = format::read_with_new_name(&text, name.as_ref(), &self.base, &mut self.vault.clone())?;
            if let Some(new_name) = new_name {
                self.rename(&name, &new_name)?;
                has_renamed = true;
            }
        }
        Ok(has_renamed)
    }
}
