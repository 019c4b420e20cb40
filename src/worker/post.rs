//! How an assignment differs from the usual one of its role.

use crate::config::{Grounds, Sight, Specialist};

#[derive(Clone, Copy)]
pub struct Post<'a> {
    /// In place of the role's.
    pub prompt: Option<&'a str>,
    /// It follows the prompt.
    pub guide: &'a str,
    /// The only tools of those that work on the project.
    pub tools: Option<&'a [String]>,
    pub sight: Sight,
    pub temperature: Option<f64>,
    /// No answer can pass before a tool has returned something, so a model that is held to a schema must call one first.
    pub must_look: bool,
    /// The tool that such a model starts with, since it would pick one that it cannot handle.
    pub first_tool: Option<&'a str>,
}

impl Default for Post<'_> {
    fn default() -> Self {
        Self {
            prompt: None,
            guide: "",
            tools: None,
            sight: Sight::Project,
            temperature: None,
            must_look: false,
            first_tool: None,
        }
    }
}

impl<'a> Post<'a> {
    pub fn of(specialist: &'a Specialist) -> Self {
        Self {
            prompt: specialist.prompt.as_deref(),
            guide: if specialist.gate == Grounds::Quotes { include_str!("../../prompts/claims-answer.md") } else { "" },
            tools: Some(&specialist.tools),
            sight: specialist.sight(),
            temperature: specialist.temperature,
            must_look: matches!(specialist.gate, Grounds::Quotes | Grounds::Figures),
            first_tool: specialist.has("sql").then_some("sql"),
        }
    }

    pub fn allows(&self, tool: &str) -> bool {
        self.tools.map_or(self.sight != Sight::Nothing, |tools| tools.iter().any(|own| own == tool))
    }
}
