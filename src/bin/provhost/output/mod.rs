//! Everything that the command prints.

mod background_writer;
pub mod bench;
pub mod deployments;
pub mod hints;
pub mod junit_file;
pub mod resources;
mod terminal;
mod text;

pub use terminal::{Format, Terminal};
