//! Characters that look like a space, but that YAML does not take for one. They come along with text that is copied from a web page.

fn name(character: char) -> Option<&'static str> {
    match character {
        '\u{a0}' | '\u{2007}' | '\u{202f}' => Some("a no-break space"),
        '\u{200b}' | '\u{2060}' => Some("a zero-width space"),
        _ if character.is_whitespace() && !character.is_ascii() => Some("a Unicode space"),
        _ => None,
    }
}

/// Names such a character, if one stands in the indentation of this text, or next to the colon of its key.
pub fn misplaced(text: &str) -> Option<String> {
    let start = text.trim_start_matches([' ', '-']);
    let (key, value) = start.split_once(':').unwrap_or((start, ""));
    let suspects = [start.chars().next(), key.chars().next_back(), value.chars().next()];
    let (character, name) = suspects.into_iter().flatten().find_map(|it| Some((it, name(it)?)))?;
    Some(format!("{name} (U+{:04X}), which YAML does not take for a space", u32::from(character)))
}

/// The end of an error message about `line`. A parser notices the damage on that line, or on one next to it. Comments and
/// empty lines may lie between the two.
pub fn hint(text: &str, line: u64) -> String {
    let is_content = |text: &str| !text.trim_ascii().is_empty() && !text.trim_ascii().starts_with('#');
    let lines = (1u64..).zip(text.lines()).filter(|(_, text)| is_content(text));
    let before = lines.clone().take_while(|(number, _)| *number < line).last();
    let mut nearby = before.into_iter().chain(lines.skip_while(|(number, _)| *number < line).take(2));
    nearby.find_map(|(number, text)| Some(format!("; line {number} has {}", misplaced(text)?))).unwrap_or_default()
}
