//! Fills the registers that a plan leaves free, by counting the most wanted groups in more than one pass.
//!
//! A group is known here by its rank: 0 is the most wanted. A pass is a list of groups.

/// The sampler waits for its plan, so only this many groups are repeated.
const MAX_REPEATED: usize = 32;
/// For this many groups, another is moved out of the way if need be.
const MAX_PREFERRED: usize = 4;

/// Each group gets a second pass before any gets a third, since the second removes the most error.
pub fn fill(passes: &mut [Vec<usize>], groups: usize, fits: &dyn Fn(&[usize]) -> bool) {
    // Passes only get fuller, so each group tries each pass once.
    let mut untried = vec![0..passes.len(); groups.min(MAX_REPEATED)];
    while untried.iter().any(|positions| !positions.is_empty()) {
        for (group, positions) in untried.iter_mut().enumerate() {
            positions.any(|position| repeat(passes, group, position, fits));
        }
    }
}

/// Returns whether `group` was added to the pass at `position`.
fn repeat(passes: &mut [Vec<usize>], group: usize, position: usize, fits: &dyn Fn(&[usize]) -> bool) -> bool {
    if passes[position].contains(&group) {
        return false;
    }
    let filled = [&passes[position][..], &[group]].concat();
    if fits(&filled) {
        passes[position] = filled;
        return true;
    }
    // The free registers may be in the pass that has the group already.
    let Some(home) = passes.iter().position(|pass| group < MAX_PREFERRED && pass.contains(&group)) else {
        return false;
    };
    for &moved in filled.iter().filter(|other| **other > group) {
        let left: Vec<usize> = filled.iter().copied().filter(|other| *other != moved).collect();
        let joined = [&passes[home][..], &[moved]].concat();
        if fits(&joined) && fits(&left) {
            passes[position] = left;
            passes[home] = joined;
            return true;
        }
    }
    false
}
