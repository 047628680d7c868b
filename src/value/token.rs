//! Tokens.

/// The parts of a Pulumi token, `PACKAGE:MODULE:NAME`.
pub(crate) struct Token<'a> {
    pub(crate) package: &'a str,
    pub(crate) module: &'a str,
    pub(crate) name: &'a str,
}

impl<'a> Token<'a> {
    /// `PACKAGE:NAME` is in the module `index`.
    pub(crate) fn parse(token: &'a str) -> Option<Token<'a>> {
        let (package, rest) = token.split_once(':')?;
        let (module, name) = rest.split_once(':').unwrap_or(("index", rest));
        Some(Token { package, module, name })
    }

    pub(super) fn may_stand_for(&self, real: &Token<'_>) -> bool {
        let is_in_module =
            real.module.strip_prefix(self.module).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
        self.package == real.package && self.name == real.name && is_in_module
    }
}
