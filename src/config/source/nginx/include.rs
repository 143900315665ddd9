//! `include`, which puts the directives of other files in its own place.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::report::Report;
use super::syntax::{self, Directive, MAX_DEPTH};
use crate::config::error::{ConfigError, Place};
use crate::config::file::Files;
use crate::config::source::budget::Budget;

/// Where the nginx images keep their configuration.
const IMAGE_FOLDER: &str = "/etc/nginx";
/// Charged for each look at the disk, so that a few small files that include each other many times over soon end.
const LOOKUP_COST: usize = 16 << 10;

/// The folder that relative paths start from. In nginx that is the one of nginx.conf, whichever file has the path.
pub fn base_folder(file: &Path) -> PathBuf {
    match file.parent().filter(|_| file.is_file()) {
        Some(folder) if ["conf.d", "templates"].iter().any(|name| folder.ends_with(name)) => {
            folder.parent().unwrap_or(folder).into()
        }
        Some(folder) => folder.into(),
        None => IMAGE_FOLDER.into(),
    }
}

/// A `types` block whose one entry stands for all of nginx's own mime.types.
pub fn built_in_types(place: &Place) -> Directive {
    let block = |name: &str, inside| Directive {
        name: name.into(),
        args: Vec::new(),
        block: Some(inside),
        place: place.clone(),
        kind: None,
    };
    block("types", vec![block("", Vec::new())])
}

pub fn is_built_in_types(entry: &Directive) -> bool {
    entry.name.is_empty() && entry.block.is_some()
}

pub struct Includes<'a> {
    /// `None` for a text that has no place on a disk.
    files: Option<&'a mut Files>,
    base: &'a Path,
    budget: &'a mut Budget,
    report: &'a mut Report,
    texts: HashMap<PathBuf, Rc<str>>,
    /// The files that are being included, outermost first.
    open: Vec<PathBuf>,
}

impl<'a> Includes<'a> {
    pub fn new(files: Option<&'a mut Files>, base: &'a Path, budget: &'a mut Budget, report: &'a mut Report) -> Self {
        Self { files, base, budget, report, texts: HashMap::new(), open: Vec::new() }
    }

    /// A file that cannot be read is reported and left out. An error that is returned ends the load.
    pub fn expand(&mut self, block: Vec<Directive>, depth: usize) -> Result<Vec<Directive>, ConfigError> {
        let mut expanded = Vec::with_capacity(block.len());
        for mut directive in block {
            if depth > MAX_DEPTH {
                return Err(directive.error("blocks and includes nest too deeply"));
            }
            if directive.name == "include" && directive.block.is_none() {
                self.budget.charge(LOOKUP_COST, &directive.place)?;
                if let Some(built_in) = self.built_in(&directive) {
                    expanded.extend(built_in);
                    continue;
                }
                let paths = self.paths(&directive);
                for path in self.report.keep(paths).unwrap_or_default() {
                    expanded.extend(self.include(&directive, path, depth)?);
                }
            } else {
                directive.block = directive.block.map(|inner| self.expand(inner, depth + 1)).transpose()?;
                expanded.push(directive);
            }
        }
        Ok(expanded)
    }

    /// What stands for one of the files that come with nginx, unless the file is there.
    fn built_in(&self, directive: &Directive) -> Option<Vec<Directive>> {
        let [written] = directive.args.as_slice() else { return None };
        let path = self.base.join(written);
        match path.file_name()?.to_str()? {
            _ if self.files.is_some() && path.is_file() => None,
            "mime.types" => Some(vec![built_in_types(&directive.place)]),
            // They hold only settings of modules that the router lacks.
            "fastcgi_params" | "fastcgi.conf" | "scgi_params" | "uwsgi_params" => Some(Vec::new()),
            _ => None,
        }
    }

    fn paths(&mut self, directive: &Directive) -> Result<Vec<PathBuf>, ConfigError> {
        let written = directive.value("one file or pattern", |word| Some(word.to_owned()))?;
        let files = self.files.as_mut().ok_or_else(|| directive.error("there are no other files to read"))?;
        if !written.contains(['*', '?', '[']) {
            // The dot keeps a file named `-` from meaning standard input.
            let base = if self.base.as_os_str().is_empty() { Path::new(".") } else { self.base };
            return Ok(vec![base.join(written)]);
        }
        // To nginx two stars mean no more than one.
        let mut pattern: Vec<char> = written.chars().collect();
        pattern.dedup_by(|next, last| (*last, *next) == ('*', '*'));
        let base = glob::Pattern::escape(&self.base.to_string_lossy());
        let pattern = Path::new(&base).join(String::from_iter(pattern)).to_string_lossy().into_owned();
        let paths = files.list(&pattern).map_err(|cause| directive.error(format!("{pattern}: {cause}")))?;
        if paths.is_empty() {
            self.report.warn(directive, format!("no file matches {pattern}"));
        }
        Ok(paths)
    }

    fn include(&mut self, directive: &Directive, path: PathBuf, depth: usize) -> Result<Vec<Directive>, ConfigError> {
        let identity = path.canonicalize().unwrap_or_else(|_| path.clone());
        if let Some(start) = self.open.iter().position(|open| *open == identity) {
            let names: Vec<String> = self.open[start..].iter().chain([&identity]).map(|it| Files::name(it)).collect();
            return Err(directive.error(format!("a file includes itself: {}", names.join(" includes "))));
        }
        let text = self.read(directive, &path, &identity);
        let Some(text) = self.report.keep(text) else { return Ok(Vec::new()) };
        self.budget.charge(LOOKUP_COST + text.len(), &directive.place)?;
        let block = syntax::parse(&Place::new(&Files::name(&path)), &text, self.budget)?;
        self.open.push(identity);
        let expanded = self.expand(block, depth + 1);
        self.open.pop();
        expanded
    }

    /// Each file is read once, and makes room in the budget once.
    fn read(&mut self, directive: &Directive, path: &Path, identity: &Path) -> Result<Rc<str>, ConfigError> {
        if let Some(text) = self.texts.get(identity) {
            return Ok(text.clone());
        }
        // Reading a pipe or a device might never end.
        let is_special = path.metadata().is_ok_and(|found| !found.is_file());
        let files = self.files.as_mut().filter(|_| !is_special);
        let files = files.ok_or_else(|| directive.error(format!("{} is not a file", path.display())))?;
        let text: Rc<str> = files.read_text(path).map_err(|cause| directive.error(cause))?.into();
        self.budget.add_file(&text);
        self.texts.insert(identity.into(), text.clone());
        Ok(text)
    }
}
