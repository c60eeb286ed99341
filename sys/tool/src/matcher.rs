//! A pattern as a table of states. rocpmc compiles it, so that a library with no dependencies has the same grammar.

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Matcher {
    /// A text starts in the first.
    pub states: Vec<State>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct State {
    /// Whether a text that ends here has a match.
    pub accepts: bool,
    /// The state that each byte leads to.
    pub next: [u16; 256],
}

impl Matcher {
    pub fn matches(&self, text: &[u8]) -> bool {
        let step = |state: &State, byte: &u8| self.states.get(usize::from(state.next[usize::from(*byte)]));
        self.states.first().and_then(|first| text.iter().try_fold(first, step)).is_some_and(|last| last.accepts)
    }
}

impl State {
    pub(crate) fn to_text(&self) -> String {
        format!("{} {}", self.accepts, self.next.map(|next| next.to_string()).join(" "))
    }

    pub(crate) fn parse(text: &str) -> Option<Self> {
        let (accepts, next) = text.split_once(' ')?;
        let next: Vec<u16> = next.split(' ').map(|next| next.parse().ok()).collect::<Option<_>>()?;
        Some(Self { accepts: accepts.parse().ok()?, next: next.try_into().ok()? })
    }
}
