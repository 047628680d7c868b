//! Presents a provider's schema to a person.
//!
//! | Module | Job |
//! |---|---|
//! | `kinds` | the one table of what a provider can offer, and how each kind's tokens are written |
//! | `fields` | opens an entry's objects to a given depth, the same way for both ecosystems |
//! | `page`, `skeleton` | write those fields as text or JSON, and as YAML to fill in |

pub mod fields;
pub mod kinds;
pub mod page;
pub mod skeleton;
