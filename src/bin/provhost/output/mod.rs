//! Everything that the command prints.

mod background_writer;
pub mod hints;
pub mod resources;
mod terminal;
mod text;

pub use terminal::{Format, Terminal};
