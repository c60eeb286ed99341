//! Finds parts of block-style YAML by indentation alone, so that a reader can cut out what it does not need.
//!
//! Parsing YAML is most of a cold start. A caller whose cut text does not parse must parse the whole instead: that
//! has the anchors which a part may lack, and the right line numbers for an error.

use std::ops::Range;

#[derive(Clone, Copy)]
pub(super) struct Line<'a> {
    /// The line's offset in the file.
    pub start: usize,
    pub indent: usize,
    pub words: &'a str,
}

/// Goes through the lines that are neither blank nor comments.
pub(super) fn lines(content: &str) -> impl Iterator<Item = Line<'_>> {
    let mut end = 0;
    memchr::memchr_iter(b'\n', content.as_bytes()).chain([content.len()]).filter_map(move |line_end| {
        let (start, line) = (end, &content[end..line_end]);
        end = line_end + 1;
        let words = line.trim_ascii_start();
        if words.is_empty() || words.starts_with('#') {
            return None;
        }
        Some(Line { start, indent: line.len() - words.len(), words })
    })
}

/// The items of the first list that follows a line of `heading` alone.
pub(crate) fn items(content: &str, heading: &str) -> Option<Vec<Range<usize>>> {
    let mut lines = lines(content);
    lines.find(|line| line.words.trim_ascii_end() == heading)?;
    let (mut starts, mut list_indent, mut list_end) = (Vec::new(), None, content.len());
    for Line { start, indent, words } in lines {
        let list_indent = *list_indent.get_or_insert(indent);
        if indent == list_indent && words.starts_with('-') {
            starts.push(start);
        } else if indent <= list_indent {
            list_end = start;
            break;
        }
    }
    if starts.is_empty() {
        return None;
    }
    starts.push(list_end);
    Some(starts.windows(2).map(|pair| pair[0]..pair[1]).collect())
}

/// `content` without those of its [`items`] that `keep` refuses. One always stays, so that it is still a list.
pub(crate) fn retain_items(content: &str, heading: &str, keep: impl Fn(&str) -> bool) -> String {
    let mut items = items(content, heading).unwrap_or_default();
    let all = items.len();
    items.retain(|item| !keep(&content[item.clone()]));
    let (mut kept, mut from) = (String::with_capacity(content.len()), 0);
    for refused in items.iter().skip(usize::from(items.len() == all)) {
        kept += &content[from..refused.start];
        from = refused.end;
    }
    kept + &content[from..]
}

/// `content` without each line that is `heading` alone, and without what is indented below those.
pub(crate) fn without(content: &str, heading: &str) -> String {
    let (mut kept, mut from) = (String::with_capacity(content.len()), 0);
    let mut lines = lines(content).peekable();
    while let Some(Line { start, indent, .. }) = lines.find(|line| line.words.trim_ascii_end() == heading) {
        kept += &content[from..start];
        while lines.next_if(|line| line.indent > indent).is_some() {}
        from = lines.peek().map_or(content.len(), |line| line.start);
    }
    kept + &content[from..]
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = "top:\n  list:\n  - a\n# why\n  - b:\n    - c\n  map:\n    x: 1\n\n    y: 2\n  last: 3\n";

    #[test]
    fn an_item_goes_with_all_that_is_below_it() {
        let kept = retain_items(TEXT, "list:", |item| !item.contains('b'));
        assert_eq!(kept, TEXT.replace("  - b:\n    - c\n", ""));
        assert_eq!(retain_items(TEXT, "list:", |_| false), kept);
        assert_eq!(retain_items(TEXT, "map:", |_| false), TEXT);
    }

    #[test]
    fn a_map_ends_where_its_indentation_does() {
        assert_eq!(without(TEXT, "map:"), TEXT.replace("  map:\n    x: 1\n\n    y: 2\n", ""));
    }
}
