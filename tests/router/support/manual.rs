//! The pages of the manual, and the examples in them.

use std::path::PathBuf;

pub struct Page {
    pub path: PathBuf,
    /// The text outside the code blocks.
    pub prose: String,
    pub blocks: Vec<Block>,
}

pub struct Block {
    /// The heading that it stands under.
    pub section: String,
    pub language: String,
    pub text: String,
}

impl Page {
    pub fn all() -> Vec<Self> {
        let files = ["docs", "."].into_iter().flat_map(|folder| std::fs::read_dir(folder).unwrap());
        let paths = files.map(|entry| entry.unwrap().path());
        paths.filter(|path| path.extension().is_some_and(|extension| extension == "md")).map(Self::read).collect()
    }

    pub fn read(path: impl Into<PathBuf>) -> Self {
        let mut page = Self { path: path.into(), prose: String::new(), blocks: Vec::new() };
        let text = std::fs::read_to_string(&page.path).unwrap();
        let (mut lines, mut section) = (text.lines(), "");
        while let Some(line) = lines.next() {
            // A block in a list is indented as a whole.
            if let Some((indent, language)) = line.split_once("```").filter(|(indent, _)| indent.trim().is_empty()) {
                let inside = lines.by_ref().take_while(|line| line.trim() != "```");
                let text = inside.map(|line| format!("{}\n", line.strip_prefix(indent).unwrap_or(line))).collect();
                page.blocks.push(Block { section: section.into(), language: language.into(), text });
            } else {
                section = heading(line).unwrap_or(section);
                page.prose.extend([line, "\n"]);
            }
        }
        page
    }

    /// What can follow `#` in a link to this page, as GitHub derives it from the headings.
    pub fn anchors(&self) -> Vec<String> {
        let is_kept = |it: char| it.is_alphanumeric() || "-_".contains(it);
        let anchor = |text: &str| text.to_lowercase().replace(' ', "-").replace(|it| !is_kept(it), "");
        self.prose.lines().filter_map(heading).map(anchor).collect()
    }
}

fn heading(line: &str) -> Option<&str> {
    line.strip_prefix('#')?.trim_start_matches('#').strip_prefix(' ')
}
