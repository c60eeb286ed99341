//! Numbers and names as people read them.

use std::borrow::Cow;

/// Says whether `text` has only ASCII characters that print. The fold has no branch, so it takes many bytes at a time.
pub(crate) fn is_plain(text: &str) -> bool {
    text.bytes().fold(true, |is_plain, byte| is_plain & matches!(byte, b' '..=b'~'))
}

/// `text` with control characters spelled out, so that it cannot drive a terminal or break a line.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_unsafe = |character: char| {
        character.is_control()
            || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
    };
    // Nearly all text is plain ASCII, which is much faster to tell.
    if is_plain(text) || !text.contains(is_unsafe) {
        return text.into();
    }
    let spelled =
        |character: char| if is_unsafe(character) { character.escape_default().to_string() } else { character.into() };
    text.chars().map(spelled).collect::<String>().into()
}

/// Such as `1 pass` or `2 passes`.
pub fn count(number: usize, noun: &str) -> String {
    let ending = match number {
        1 => "",
        _ if noun.ends_with('s') || noun.ends_with("ch") => "es",
        _ => "s",
    };
    format!("{number} {noun}{ending}")
}

pub fn joined(items: impl IntoIterator<Item = impl ToString>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

/// The architecture, marked if its GPU is simulated.
pub fn arch_label(arch: &str, mock: bool) -> String {
    if mock { format!("{arch} (mock)") } else { arch.into() }
}

pub fn or_dash(value: Option<f64>, show: fn(f64) -> String) -> String {
    value.map_or_else(|| "-".into(), show)
}

/// Three digits with an SI prefix, such as `1.25 GB/s`.
pub fn quantity(number: f64, unit: &str) -> String {
    if unit == "%" {
        return format!("{number:.1}%");
    }
    let prefixes = ["", "k", "M", "G", "T", "P", "E"];
    // 999.5 would round up to four digits.
    let steps = (1..prefixes.len()).take_while(|step| number.abs() >= 999.5 * 1e3_f64.powi(*step as i32 - 1)).count();
    let scaled = number / 1e3_f64.powi(steps as i32);
    let digits = match scaled.abs() {
        small if small != 0.0 && small < 0.01 => format!("{scaled:.2e}"),
        whole if whole >= 99.95 || (steps == 0 && whole.fract() == 0.0) => format!("{scaled:.0}"),
        tens if tens >= 9.995 => format!("{scaled:.1}"),
        _ => format!("{scaled:.2}"),
    };
    format!("{digits} {}{}", prefixes[steps], if unit.starts_with("1/") { &unit[1..] } else { unit }).trim_end().into()
}

/// Four digits or more, with an SI prefix from a million up.
pub fn number(value: f64) -> String {
    let mut text = String::with_capacity(8);
    add_number(value, &mut text);
    text
}

/// Adds [`number`] to `text`. The digits come from an integer, since `format!` rounds floats many times slower.
pub(crate) fn add_number(value: f64, text: &mut String) {
    const POWERS: [f64; 8] = [1.0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7];
    if value == 0.0 {
        return text.push('0');
    } else if !(1e-4..1e19).contains(&value.abs()) {
        return text.push_str(&format!("{value:.2e}"));
    } else if value < 0.0 {
        text.push('-');
    }
    let prefixes = [(1e15, "P"), (1e12, "T"), (1e9, "G"), (1e6, "M")];
    let (scale, prefix) = prefixes.into_iter().find(|(scale, _)| value.abs() >= *scale).unwrap_or((1.0, ""));
    let size = value.abs() / scale;
    let mut decimals = POWERS.iter().position(|power| size * power >= 1e3).unwrap_or(POWERS.len() - 1);
    let mut digits = (size * POWERS[decimals]).round_ties_even() as u64;
    while decimals > 0 && digits.is_multiple_of(10) {
        (digits, decimals) = (digits / 10, decimals - 1);
    }
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(digits);
    let (whole, fraction) = digits.split_at(digits.len().saturating_sub(decimals));
    text.push_str(if whole.is_empty() { "0" } else { whole });
    if decimals > 0 {
        text.push('.');
        text.extend(std::iter::repeat_n('0', decimals - fraction.len()));
        text.push_str(fraction);
    }
    text.push_str(prefix);
}

pub fn time(seconds: f64) -> String {
    let units = [(1.0, "s"), (1e-3, "ms"), (1e-6, "us")];
    let (scale, unit) = units.into_iter().find(|(scale, _)| seconds >= *scale).unwrap_or((1e-9, "ns"));
    format!("{} {unit}", number(seconds / scale))
}

pub fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_keep_four_digits_and_small_ones_are_not_zero() {
        let shown = [0.0, 100.0, 35.0799, 22630.4, 1.6384e12, -0.012346, 3e-9].map(number);
        assert_eq!(shown, ["0", "100", "35.08", "22630", "1.638T", "-0.01235", "3.00e-9"]);
    }

    #[test]
    fn quantities_have_three_digits() {
        let cases = [
            (0.0, "B", "0 B"),
            (12.0, "", "12"),
            (999.6, "", "1.00 k"),
            (1.254e9, "B/s", "1.25 GB/s"),
            (-45_600.0, "1/s", "-45.6 k/s"),
            (0.0004, "", "4.00e-4"),
            (99.96, "%", "100.0%"),
        ];
        for (number, unit, expected) in cases {
            assert_eq!(quantity(number, unit), expected);
        }
    }
}
