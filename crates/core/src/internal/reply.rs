//! What the gateway needs of a reply, beyond its public methods.

use crate::{File, Reply};

/// Who has written a reply's words.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Authorship {
    is_fixed: bool,
    has_fixed_labels: bool,
}

/// Marks a reply as the gateway's own words, with nothing in it from a model, a hook or a person.
pub fn fixed(mut reply: Reply) -> Reply {
    reply.authorship.is_fixed = true;
    reply
}

pub fn is_fixed(reply: &Reply) -> bool {
    reply.authorship.is_fixed
}

/// Marks its buttons' labels as the gateway's own words.
pub fn with_fixed_labels(mut reply: Reply) -> Reply {
    reply.authorship.has_fixed_labels = true;
    reply
}

/// Its buttons' labels, unless they are the gateway's own.
pub fn chosen_labels(reply: &mut Reply) -> Vec<&mut String> {
    let is_chosen = !reply.authorship.has_fixed_labels;
    reply
        .buttons
        .iter_mut()
        .filter(|_| is_chosen)
        .map(|button| &mut button.label)
        .collect()
}

/// Edits all that a chat reads of a reply: its text, its buttons' labels and its files' names.
pub fn edit_texts(mut reply: Reply, edit: impl Fn(&str) -> Option<String>) -> Reply {
    let labels = reply.buttons.iter_mut().map(|button| &mut button.label);
    for text in std::iter::once(&mut reply.text).chain(labels) {
        if let Some(edited) = edit(text) {
            *text = edited;
        }
    }
    for file in &mut reply.files {
        if let Some(name) = edit(&file.given_name) {
            *file = renamed(file, &name);
        }
    }
    reply
}

/// A file's name as its sender wrote it.
pub fn given_name(file: &File) -> &str {
    &file.given_name
}

pub fn with_files(mut reply: Reply, files: Vec<File>) -> Reply {
    reply.files = files;
    reply
}

pub fn renamed(file: &File, name: &str) -> File {
    File::named(name, file.content.clone())
}
