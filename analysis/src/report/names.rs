//! Matches and shortens the names of kernels, which for C++ run to a thousand characters.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::LazyLock;

use indexmap::IndexSet;
use rayon::prelude::*;
use regex::Regex;

/// The longest that a short name is, but for a mark that tells twins apart.
const MOST_CHARACTERS: usize = 64;
/// A name that is long even without its template arguments keeps this much of its start.
const HEAD_CHARACTERS: usize = 28;
/// Twins get this mark and a digest of their whole names: a few digits of it, or else all.
const TWIN_MARK: &str = " ~";
const DIGITS_OF_DIGEST: [usize; 2] = [4, 16];
const UNNAMED_NAMESPACE: &str = "(anonymous namespace)::";
/// What compilers write around a lambda, which says nothing about a kernel.
const EMPTY_WORDS: [&str; 4] = ["lambda", "operator", "const", "void"];

static NAMESPACE: LazyLock<Regex> = LazyLock::new(|| Regex::new("[A-Za-z0-9_]+::").expect("it is well formed"));

/// Returns `name` without the suffix, such as `.kd`, that only some profilers append for the kernel's descriptor.
pub fn without_suffix(name: &str) -> &str {
    let name = name.trim();
    [" [clone .kd]", " (.kd)", ".kd"].iter().find_map(|suffix| name.strip_suffix(suffix)).unwrap_or(name)
}

/// The function's name alone: no return type, namespace, template arguments or parameters.
pub(crate) fn bare(name: &str) -> String {
    let signature = signature(name);
    let function = signature.split('<').next().unwrap_or_default();
    match function.rsplit("::").next() {
        Some(bare) if !bare.is_empty() => bare.into(),
        _ => name.into(),
    }
}

/// With its namespaces and template arguments, but no return type or parameters.
fn signature(name: &str) -> String {
    let name = without_suffix(name).replace(UNNAMED_NAMESPACE, "");
    let name = name.strip_prefix("void ").unwrap_or(&name);
    let mut depth = 0_usize;
    for (position, character) in name.char_indices() {
        match character {
            '<' => depth += 1,
            '>' => depth = depth.saturating_sub(1),
            '(' if depth == 0 && position > 0 => return name[..position].into(),
            _ => {}
        }
    }
    name.into()
}

/// Maps each name to a short form. The forms differ wherever the names do.
pub fn shorten<'a>(names: impl Iterator<Item = &'a str>) -> HashMap<String, String> {
    let names: IndexSet<&str> = names.collect();
    let parts: Vec<Parts> = Vec::from_iter(&names).par_iter().map(|name| Parts::of(name)).collect();
    let mut families: HashMap<&str, Family> = HashMap::new();
    for parts in &parts {
        let family = families.entry(&parts.head).or_default();
        family.size += 1;
        for word in &parts.words {
            *family.having.entry(word).or_default() += 1;
        }
    }
    let mut short: Vec<String> = parts.iter().map(|parts| parts.short(&families[&*parts.head])).collect();

    // Overloads, and twins in different namespaces, are told apart by what was left out.
    for position in twins(&short) {
        let whole = without_void(names[position]);
        if whole.chars().count() <= MOST_CHARACTERS {
            short[position] = whole.into();
        }
    }
    let unmarked = short.clone();
    for digits in DIGITS_OF_DIGEST {
        for position in twins(&short) {
            short[position] = [&unmarked[position], TWIN_MARK, &digest(names[position])[..digits]].concat();
        }
    }
    names.into_iter().map(Into::into).zip(short).collect()
}

/// Returns those of `names` that `pattern` selects: as a regular expression, as a whole name, or as a short form. The
/// names have no suffix in the answer. A pattern that is none of these is an error.
pub(crate) fn select<'a>(pattern: &str, names: &IndexSet<&'a str>) -> Result<HashSet<&'a str>, regex::Error> {
    let (shown, short) = (without_suffix(pattern), shorten(names.iter().map(|name| without_suffix(name))));
    let such_that = |is_wanted: &dyn Fn(&str) -> bool| {
        HashSet::from_iter(names.iter().filter(|name| is_wanted(name)).map(|name| without_suffix(name)))
    };
    let mut selected = such_that(&|name| shown == without_suffix(name) || shown == short[without_suffix(name)]);
    // A comparison shortens names among those of both its sides, and may so have chosen other words.
    if selected.is_empty() {
        selected = such_that(&|name| may_be_short_for(shown, name));
    }
    match Regex::new(pattern) {
        Ok(regex) => selected.extend(such_that(&|name| regex.is_match(name))),
        Err(cause) if selected.is_empty() => return Err(cause),
        Err(_) => {}
    }
    Ok(selected)
}

/// Says whether `name` would be shortened to `shown` beside some other names.
fn may_be_short_for(shown: &str, name: &str) -> bool {
    if let Some((_, digits)) = shown.rsplit_once(TWIN_MARK) {
        return DIGITS_OF_DIGEST.contains(&digits.len()) && digest(without_suffix(name)).starts_with(digits);
    }
    let Parts { tidy, head, words } = Parts::of(name);
    let rest = shown.strip_prefix(&head).and_then(|rest| rest.trim_start_matches('<').strip_prefix(".."));
    let has_words = |rest: &str| rest.trim_end_matches(['.', '>']).split_whitespace().all(|word| words.contains(word));
    shown == tidy
        || shown == without_void(name)
        || (tidy.chars().count() > MOST_CHARACTERS && rest.is_some_and(has_words))
}

fn without_void(name: &str) -> &str {
    let name = without_suffix(name);
    name.strip_prefix("void ").unwrap_or(name)
}

fn digest(name: &str) -> String {
    let mut hasher = DefaultHasher::new();
    name.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}

/// The positions of the texts that are not the only ones of their kind.
fn twins(texts: &[String]) -> Vec<usize> {
    let (mut seen, mut repeated) = (HashSet::new(), HashSet::new());
    for text in texts {
        if !seen.insert(text) {
            repeated.insert(text);
        }
    }
    (0..texts.len()).filter(|position| repeated.contains(&texts[*position])).collect()
}

struct Parts {
    /// The signature without namespaces.
    tidy: String,
    /// The start of that, which is always shown.
    head: String,
    /// The words after the head, in order.
    words: IndexSet<String>,
}

/// The names that have one head.
#[derive(Default)]
struct Family<'a> {
    size: usize,
    /// How many of them have each word.
    having: HashMap<&'a str, usize>,
}

impl Parts {
    fn of(name: &str) -> Self {
        let tidy = NAMESPACE.replace_all(&signature(name), "").into_owned();
        let function = tidy.split('<').next().unwrap_or_default();
        // Generated kernels have their parameters in the name itself, between underscores.
        let is_generated = function.chars().count() > MOST_CHARACTERS - HEAD_CHARACTERS / 2;
        let head: String =
            if is_generated { function.chars().take(HEAD_CHARACTERS).collect() } else { function.into() };
        let is_in_word =
            |character: char| character.is_alphanumeric() || character == '#' || (character == '_' && !is_generated);
        let words = tidy[head.len()..]
            .split(|character| !is_in_word(character))
            .filter(|word| !word.is_empty() && !EMPTY_WORDS.contains(word));
        Self { words: words.map(Into::into).collect(), head, tidy }
    }

    /// Its head, and as many as fit of the words that the fewest of its family have.
    fn short(&self, family: &Family) -> String {
        if self.tidy.chars().count() <= MOST_CHARACTERS {
            return self.tidy.clone();
        }
        let mut by_rarity: Vec<usize> = (0..self.words.len()).collect();
        by_rarity.retain(|word| family.size == 1 || family.having[&*self.words[*word]] < family.size);
        by_rarity.sort_by_key(|word| family.having[&*self.words[*word]]);
        let mut room = MOST_CHARACTERS.saturating_sub(self.head.chars().count() + "<....>".len());
        let mut chosen = Vec::new();
        for word in by_rarity {
            if let Some(left) = room.checked_sub(self.words[word].chars().count() + 1) {
                room = left;
                chosen.push(word);
            }
        }
        chosen.sort_unstable();
        let words = chosen.into_iter().map(|word| &*self.words[word]).collect::<Vec<_>>().join(" ");
        let dots = if words.is_empty() { "" } else { ".." };
        if self.tidy[self.head.len()..].starts_with('<') {
            format!("{}<..{words}{dots}>", self.head)
        } else {
            format!("{}..{words}", self.head)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn short(names: &[&str]) -> Vec<String> {
        let short = shorten(names.iter().copied());
        names.iter().map(|name| short[*name].clone()).collect()
    }

    #[test]
    fn a_bare_name_is_the_same_from_every_profiler() {
        for name in
            ["gemm", "gemm.kd", "void a::(anonymous namespace)::gemm<b::c<4>, (T)1>(int) [clone .kd]", "gemm(int)"]
        {
            assert_eq!(bare(name), "gemm", "{name}");
        }
    }

    #[test]
    fn a_long_name_keeps_what_sets_it_apart() {
        let name = |functor| {
            format!(
                "void at::each<4, at::Wrapper<at::Inner<at::{functor}<float>>>, std::array<char*, 3ul>, Traits<Long>>(int)"
            )
        };
        assert_eq!(short(&[&name("Add"), &name("Fill")]), ["each<..Add..>", "each<..Fill..>"]);
        let generated = |tile| format!("Cijk_Ailk_Bljk_HHS_BH_Bias_SAV_{}{tile}_WS64", "AFC1_".repeat(40));
        let expected = ["Cijk_Ailk_Bljk_HHS_BH_Bias_S..MT64x64", "Cijk_Ailk_Bljk_HHS_BH_Bias_S..MT32x64"];
        assert_eq!(short(&[&generated("MT64x64"), &generated("MT32x64")]), expected);
    }

    #[test]
    fn a_short_name_selects_its_kernel_and_no_other() {
        let padding = "Padding, ".repeat(9);
        let long = ["A, B", "B, A", "C, A"].map(|words| format!("void at::each<{padding}{words}>(int)"));
        let generated =
            ["MT64", "MT32"].map(|tile| format!("batched_matrix_multiplication_{}{tile}", "on_".repeat(20)));
        let others = ["void a::k<{lambda(int)#1}>(int)", "f(char*)", "f(int)", "void g<a::b>(int)"];
        let all: Vec<&str> = long.iter().chain(&generated).map(String::as_str).chain(others).collect();
        for (name, shown) in all.iter().zip(short(&all)) {
            assert_eq!(select(&shown, &all.iter().copied().collect()).unwrap(), [*name].into(), "{shown}");
            // One side of a comparison may have that kernel alone.
            assert_eq!(select(&shown, &[*name].into()).unwrap(), [*name].into(), "{shown}");
        }
        let names = ["gemm", "gemm_v2.kd", "copy"].into();
        assert_eq!(select("gemm", &names).unwrap(), ["gemm", "gemm_v2"].into());
        assert!(select("gemm(", &names).is_err());
    }

    #[test]
    fn short_names_are_distinct_whatever_the_names_differ_in() {
        assert_eq!(
            short(&["void k<1>(int)", "k(float)", "k(int)", "a::f", "b::f"]),
            ["k<1>", "k(float)", "k(int)", "a::f", "b::f"]
        );
        let padding = "é".repeat(200);
        let hard = [format!("k<A, B, {padding}>"), format!("k<B, A, {padding}>"), padding, "(".into(), "<>".into()];
        let short = short(&hard.each_ref().map(String::as_str));
        assert!(twins(&short).is_empty() && short.iter().all(|name| name.chars().count() <= 70), "{short:?}");
    }
}
