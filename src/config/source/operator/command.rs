//! What `argocd-server` makes of the arguments and variables that the resource gives it. A flag beats its variable.

use super::resource::{Server, Variable, given};

const INSECURE: &str = "ARGOCD_SERVER_INSECURE";
const ROOTPATH: &str = "ARGOCD_SERVER_ROOTPATH";
const BASEHREF: &str = "ARGOCD_SERVER_BASEHREF";

pub fn is_insecure(server: &Server) -> bool {
    // A boolean flag takes a value only after `=`, and these are the words that Go reads as true.
    let switch = |argument: &String| match argument.strip_prefix("--insecure")? {
        "" => Some(true),
        rest => rest.strip_prefix('=').map(|value| ["1", "t", "T", "true", "True", "TRUE"].contains(&value)),
    };
    let by_variable = variable(server, INSECURE).is_some_and(|value| value.eq_ignore_ascii_case("true"));
    // The operator puts the flag for `insecure: true` before the extra arguments, and the last one wins.
    server.extra_command_args.iter().rev().find_map(switch).unwrap_or(server.insecure == Some(true) || by_variable)
}

pub fn rootpath(server: &Server) -> &str {
    flag(&server.extra_command_args, "--rootpath").or(variable(server, ROOTPATH)).unwrap_or_default()
}

pub fn basehref(server: &Server) -> &str {
    flag(&server.extra_command_args, "--basehref").or(variable(server, BASEHREF)).unwrap_or_default()
}

/// The variables that matter here, and whose values are in some other object.
pub fn unreadable_variables(server: &Server) -> impl Iterator<Item = &str> {
    let names = server.env.iter().filter(|variable| variable.value_from.is_some()).map(|it| it.name.as_str());
    names.filter(|name| [INSECURE, ROOTPATH, BASEHREF].contains(name))
}

fn variable<'a>(server: &'a Server, name: &str) -> Option<&'a str> {
    server.env.iter().rfind(|variable| variable.name == name).and_then(|Variable { value, .. }| given(value))
}

/// The last value of a flag, written as `--flag=value` or as two arguments.
fn flag<'a>(arguments: &'a [String], name: &str) -> Option<&'a str> {
    let value_at = |(at, argument): (usize, &'a String)| match argument.strip_prefix(name)? {
        "" => arguments.get(at + 1).map(String::as_str),
        rest => rest.strip_prefix(['=', ' ']),
    };
    arguments.iter().enumerate().filter_map(value_at).next_back()
}
