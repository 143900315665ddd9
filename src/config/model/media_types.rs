//! Which media type a file's extension stands for.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::forms::{is_default, or_default};

/// Types as nginx gives them: by the extension of the request's path, or of the path that `try` has found.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct MediaTypes {
    /// Start from the types that come with nginx.
    #[serde(skip_serializing_if = "is_default")]
    pub nginx: bool,
    /// The type for each extension, which is written in lower case and without its dot.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "or_default")]
    pub extensions: IndexMap<String, String>,
}

impl MediaTypes {
    pub fn of_path(&self, path: &str) -> Option<&str> {
        let name = path.rsplit('/').next()?;
        let extension = name.rsplit_once('.').filter(|(stem, _)| !stem.is_empty())?.1.to_ascii_lowercase();
        let built_in = || {
            let at = NGINX.binary_search_by(|(known, _)| known.bytes().cmp(extension.bytes())).ok();
            at.filter(|_| self.nginx).map(|at| NGINX[at].1)
        };
        self.extensions.get(&extension).map(String::as_str).or_else(built_in)
    }
}

/// Gives a charset to the replies of some types, unless their `Content-Type` has parameters already.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Charset {
    /// Such as `utf-8`.
    pub name: String,
    /// Media types, or `*` for all.
    pub types: Vec<String>,
}

impl Charset {
    /// The `Content-Type` with the charset, if it is one that gets it.
    pub fn added_to(&self, content_type: &[u8]) -> Option<Vec<u8>> {
        let is_listed = self.types.iter().any(|it| it == "*" || it.as_bytes().eq_ignore_ascii_case(content_type));
        (is_listed && !content_type.contains(&b';'))
            .then(|| [content_type, b"; charset=", self.name.as_bytes()].concat())
    }
}

/// In the order of the extensions.
#[rustfmt::skip]
const NGINX: &[(&str, &str)] = &[
    ("3gp", "video/3gpp"), ("3gpp", "video/3gpp"), ("7z", "application/x-7z-compressed"),
    ("ai", "application/postscript"), ("asf", "video/x-ms-asf"), ("asx", "video/x-ms-asf"),
    ("atom", "application/atom+xml"), ("avi", "video/x-msvideo"), ("avif", "image/avif"),
    ("bin", "application/octet-stream"), ("bmp", "image/x-ms-bmp"), ("cco", "application/x-cocoa"),
    ("crt", "application/x-x509-ca-cert"), ("css", "text/css"), ("deb", "application/octet-stream"),
    ("der", "application/x-x509-ca-cert"), ("dll", "application/octet-stream"), ("dmg", "application/octet-stream"),
    ("doc", "application/msword"), ("docx", "application/vnd.openxmlformats-officedocument.wordprocessingml.document"),
    ("ear", "application/java-archive"), ("eot", "application/vnd.ms-fontobject"), ("eps", "application/postscript"),
    ("exe", "application/octet-stream"), ("flv", "video/x-flv"), ("gif", "image/gif"),
    ("hqx", "application/mac-binhex40"), ("htc", "text/x-component"), ("htm", "text/html"), ("html", "text/html"),
    ("ico", "image/x-icon"), ("img", "application/octet-stream"), ("iso", "application/octet-stream"),
    ("jad", "text/vnd.sun.j2me.app-descriptor"), ("jar", "application/java-archive"),
    ("jardiff", "application/x-java-archive-diff"), ("jng", "image/x-jng"), ("jnlp", "application/x-java-jnlp-file"),
    ("jpeg", "image/jpeg"), ("jpg", "image/jpeg"), ("js", "application/javascript"), ("json", "application/json"),
    ("kar", "audio/midi"), ("kml", "application/vnd.google-earth.kml+xml"),
    ("kmz", "application/vnd.google-earth.kmz"), ("m3u8", "application/vnd.apple.mpegurl"), ("m4a", "audio/x-m4a"),
    ("m4v", "video/x-m4v"), ("mid", "audio/midi"), ("midi", "audio/midi"), ("mml", "text/mathml"),
    ("mng", "video/x-mng"), ("mov", "video/quicktime"), ("mp3", "audio/mpeg"), ("mp4", "video/mp4"),
    ("mpeg", "video/mpeg"), ("mpg", "video/mpeg"), ("msi", "application/octet-stream"),
    ("msm", "application/octet-stream"), ("msp", "application/octet-stream"),
    ("odg", "application/vnd.oasis.opendocument.graphics"), ("odp", "application/vnd.oasis.opendocument.presentation"),
    ("ods", "application/vnd.oasis.opendocument.spreadsheet"), ("odt", "application/vnd.oasis.opendocument.text"),
    ("ogg", "audio/ogg"), ("pdb", "application/x-pilot"), ("pdf", "application/pdf"),
    ("pem", "application/x-x509-ca-cert"), ("pl", "application/x-perl"), ("pm", "application/x-perl"),
    ("png", "image/png"), ("ppt", "application/vnd.ms-powerpoint"),
    ("pptx", "application/vnd.openxmlformats-officedocument.presentationml.presentation"),
    ("prc", "application/x-pilot"), ("ps", "application/postscript"), ("ra", "audio/x-realaudio"),
    ("rar", "application/x-rar-compressed"), ("rpm", "application/x-redhat-package-manager"),
    ("rss", "application/rss+xml"), ("rtf", "application/rtf"), ("run", "application/x-makeself"),
    ("sea", "application/x-sea"), ("shtml", "text/html"), ("sit", "application/x-stuffit"), ("svg", "image/svg+xml"),
    ("svgz", "image/svg+xml"), ("swf", "application/x-shockwave-flash"), ("tcl", "application/x-tcl"),
    ("tif", "image/tiff"), ("tiff", "image/tiff"), ("tk", "application/x-tcl"), ("ts", "video/mp2t"),
    ("txt", "text/plain"), ("war", "application/java-archive"), ("wasm", "application/wasm"),
    ("wbmp", "image/vnd.wap.wbmp"), ("webm", "video/webm"), ("webp", "image/webp"), ("wml", "text/vnd.wap.wml"),
    ("wmlc", "application/vnd.wap.wmlc"), ("wmv", "video/x-ms-wmv"), ("woff", "font/woff"), ("woff2", "font/woff2"),
    ("xhtml", "application/xhtml+xml"), ("xls", "application/vnd.ms-excel"),
    ("xlsx", "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"), ("xml", "text/xml"),
    ("xpi", "application/x-xpinstall"), ("xspf", "application/xspf+xml"), ("zip", "application/zip"),
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_of_nginxs_extensions_is_found() {
        let types = MediaTypes { nginx: true, ..MediaTypes::default() };
        for (extension, media_type) in NGINX {
            assert_eq!(types.of_path(&format!("/a.{extension}")), Some(*media_type));
        }
    }
}
