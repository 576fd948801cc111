//! Helps to read a payload field by field, so that one unexpected field does not make all of it
//! unreadable.

use serde_json::Value;

/// The items of a JSON array. Any other value has none.
///
/// ```
/// use lanegate_adapter::items;
///
/// let message = serde_json::json!({ "files": ["a.png", "b.png"] });
/// assert_eq!(items(&message["files"]).count(), 2);
/// assert_eq!(items(&message["links"]).count(), 0);
/// ```
pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
