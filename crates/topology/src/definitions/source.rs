//! Tells the kinds of file apart, and hands each to its reader.

use std::io::Cursor as Bytes;
use std::path::{Path, PathBuf};

use super::builder::Builder;
use super::cursor::Cursor;
use super::document::{self, Node};
use super::operator::Operator;
use super::{Definitions, embedded, export, foreign, terraform};
use crate::Error;
use crate::input::{self, Input, NOT_TEXT};
use crate::limits::MAX_FILES;
use crate::text::{quoted, some_of};

const EXTENSIONS: [&str; 3] = [".json", ".yaml", ".yml"];

pub(super) fn read_file(input: Input) -> Result<Definitions, Error> {
    let (mut sources, file) = (Sources::default(), input.name().to_owned());
    sources
        .add(input)?
        .map_or_else(|| sources.finish(&file), Err)
}

/// Reads the files of `folder` in the order of their names, as RabbitMQ's `load_definitions` does.
pub(super) fn read_folder(folder: &Path) -> Result<Definitions, Error> {
    let (mut sources, file) = (Sources::default(), folder.display().to_string());
    let (mut found_any, mut skipped) = (false, Vec::new());
    for path in visible_entries(folder)? {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let has = |extension: &&str| has_extension(&name, extension);
        // A name with no extension is what a key of a mounted ConfigMap often has.
        let is_read = path.is_file() && (EXTENSIONS.iter().any(has) || !name.contains('.'));
        if is_read && sources.add(input::open(&path)?)?.is_none() {
            found_any = true;
        } else {
            skipped.push(name.into_owned());
        }
    }
    if !found_any {
        return Err(foreign::folder_without_topology(&file, &skipped));
    }
    if !skipped.is_empty() {
        sources.builder.warnings.push(format!(
            "Left out of the folder, as they are no files of definitions: {}.",
            some_of(skipped.iter().map(quoted), 5)
        ));
    }
    sources.finish(&file)
}

fn has_extension(name: &str, extension: &str) -> bool {
    let lower = name.to_ascii_lowercase();
    lower.trim_end_matches(".gz").ends_with(extension)
}

/// Kubernetes keeps a second copy of a mounted folder's files under names that start with a dot.
fn visible_entries(folder: &Path) -> Result<Vec<PathBuf>, Error> {
    let file = folder.display().to_string();
    let listed = folder
        .read_dir()
        .and_then(|entries| entries.take(MAX_FILES + 1).collect());
    let entries: Vec<_> = match listed {
        Ok(entries) => entries,
        Err(cause) => return Err(Error::Read { file, cause }),
    };
    if entries.len() > MAX_FILES {
        return Err(Error::invalid(
            file,
            format!("over the limit of {MAX_FILES} files"),
        ));
    }
    let visible = entries
        .iter()
        .filter(|it| !it.file_name().as_encoded_bytes().starts_with(b"."));
    let mut paths = Vec::from_iter(visible.map(|entry| entry.path()));
    paths.sort();
    Ok(paths)
}

#[derive(Default)]
struct Sources {
    builder: Builder,
    operator: Operator,
    /// Where exports were found inside other files.
    embedded: Vec<String>,
}

impl Sources {
    /// Adds the topology in `input`. If it holds none, the result says what it is instead.
    fn add(&mut self, input: Input) -> Result<Option<Error>, Error> {
        let (file, mut cursor) = (input.name().to_owned(), Cursor::new(input));
        cursor.peek()?;
        let start = cursor.ahead().to_vec();
        if start.get(..2).is_some_and(|first| first.contains(&0)) {
            return Err(Error::invalid(file, NOT_TEXT));
        }
        if export::read(&mut cursor, &mut self.builder)? {
            self.builder.end_file(&file);
            return Ok(None);
        }
        let mut found = false;
        if let Some(text) = cursor.rewind().filter(|_| foreign::may_be_document(&start)) {
            let read = document::read_each(&file, text, |document| {
                self.add_document(&file, document)
                    .map(|added| found |= added)
            });
            read.map_err(|error| foreign::blame_template(error, &file, &start))?;
        }
        let other = (!found).then(|| foreign::not_an_export(&file, &start));
        let is_json = matches!(start.first(), Some(b'{' | b'['));
        match other {
            // It is what a failed export leaves, and no other tool's file beside the exports.
            Some(error) if !is_json && has_extension(&file, ".json") => Err(error),
            other => Ok(other),
        }
    }

    fn add_document(&mut self, file: &str, document: Node<'_>) -> Result<bool, Error> {
        let is_list = document.has("apiVersion") && document.has("items");
        let mut items = if is_list {
            document.get("items")
        } else {
            document
        }
        .items()
        .peekable();
        if items.peek().is_some() {
            return items.try_fold(false, |found, item| {
                Ok(self.add_document(file, item)? || found)
            });
        }
        let invalid = |problem| Error::invalid(file, problem);
        if self
            .operator
            .add(document, &mut self.builder)
            .map_err(invalid)?
            || terraform::add(document, &mut self.builder).map_err(invalid)?
        {
            return Ok(true);
        }
        let mut found = false;
        for inner in embedded::find(document) {
            let name = format!("{file}, in {}", inner.path);
            let mut cursor = Cursor::new(Input::new(name, Bytes::new(inner.bytes))?);
            if export::read(&mut cursor, &mut self.builder)? {
                self.embedded.push(inner.path);
                found = true;
            }
        }
        Ok(found)
    }

    fn finish(mut self, file: &str) -> Result<Definitions, Error> {
        if self.embedded.len() > 1 {
            self.builder.warnings.push(format!(
                "Several exports are read as one broker's: {}.",
                some_of(self.embedded.into_iter(), 5)
            ));
        }
        self.builder.finish(file)
    }
}
