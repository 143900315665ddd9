//! Writing any bytes into a command that a person pastes into a shell.
//!
//! The result is printable ASCII alone, so that neither the terminal nor the shell's line editor can act on it.

/// One argument with exactly these bytes, which must not end in a line feed or hold a zero.
pub fn word(bytes: &[u8]) -> String {
    let is_bare = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_./:".contains(byte);
    if !bytes.is_empty() && bytes.iter().all(is_bare) {
        String::from_utf8_lossy(bytes).into()
    } else if is_plain(bytes) {
        format!("'{}'", String::from_utf8_lossy(bytes).replace('\'', r"'\''"))
    } else {
        format!("\"$({})\"", printf(bytes))
    }
}

/// Whether single quotes are enough. In fish, a backslash can end them early.
pub fn is_plain(bytes: &[u8]) -> bool {
    bytes.iter().all(|byte| matches!(byte, b' '..=b'~') && *byte != b'\\')
}

/// A command that writes exactly these bytes.
pub fn printf(bytes: &[u8]) -> String {
    let mut format = String::new();
    for (at, byte) in bytes.iter().enumerate() {
        // A leading dash would be an option, and bash expands `!` within a substitution in double quotes.
        let is_special = b"'\\!".contains(byte) || (at == 0 && *byte == b'-');
        match byte {
            b'\n' => format.push_str(r"\n"),
            b'%' => format.push_str("%%"),
            b' '..=b'~' if !is_special => format.push(char::from(*byte)),
            _ => format.push_str(&format!("\\{byte:03o}")),
        }
    }
    format!("printf '{format}'")
}
