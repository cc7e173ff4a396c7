//! Walks through documents and lists. Only one object at a time is held as a tree of values.

use std::fmt;

use serde::de::{Deserialize, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use super::item::Item;
use super::value::Trimmed;
use super::{DumpError, HOW, no_object};

/// The most Services and slices, with their ports, annotations and addresses, in one dump.
/// A seed with 110,000 Services has about 1,200,000.
const MAX_ENTRIES: usize = 5_000_000;

/// The most values in one Service or slice. The API server stores none that comes near.
const MAX_VALUES: usize = 500_000;

/// The fields of an object that are read, beside `kind` and `items`.
const FIELDS: [&str; 6] = ["apiVersion", "metadata", "spec", "status", "ports", "endpoints"];

/// What a document, a list or a single object holds.
///
/// A fault doesn't stop the parser. kubectl writes a list's kind after its items, and the kind
/// decides whether they count.
#[derive(Default)]
pub(super) struct List {
    items: Vec<Item>,
    entries: usize,
    fault: Option<DumpError>,
    /// False for null, which is what an empty document holds.
    pub(super) has_content: bool,
}

impl List {
    pub(super) fn into_items(self) -> Result<Vec<Item>, DumpError> {
        self.fault.map_or(Ok(self.items), Err)
    }

    fn of(item: Result<Option<Item>, DumpError>) -> Self {
        let empty = Self { has_content: true, ..Self::default() };
        match item {
            Ok(Some(item)) => Self { entries: item.entries(), items: vec![item], ..empty },
            Ok(None) => empty,
            Err(fault) => Self { fault: Some(fault), ..empty },
        }
    }

    fn append(&mut self, mut other: Self) {
        self.has_content |= other.has_content;
        if self.fault.is_some() {
            return;
        }
        self.fault = other.fault;
        self.entries += other.entries;
        if self.entries > MAX_ENTRIES {
            let what = "objects, ports, annotations and addresses";
            self.fault = Some(DumpError(format!("it has more than {MAX_ENTRIES} {what}")));
        }
        if self.items.is_empty() {
            self.items = other.items;
        } else {
            self.items.append(&mut other.items);
        }
    }

    /// Gives `kind` to the items that have none, as in a typed list from the API server.
    fn implying(self, kind: &str) -> Self {
        if kind.is_empty() || self.fault.is_some() {
            return self;
        }
        let mut typed = Self::of(Ok(None));
        typed.extend(self.items.into_iter().map(|item| Self::of(item.or_kind(kind))));
        typed
    }
}

impl Extend<Self> for List {
    fn extend<I: IntoIterator<Item = Self>>(&mut self, lists: I) {
        lists.into_iter().for_each(|list| self.append(list));
    }
}

impl<'de> Deserialize<'de> for List {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ListVisitor)
    }
}

struct ListVisitor;

impl<'de> Visitor<'de> for ListVisitor {
    type Value = List;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Kubernetes objects: {HOW}")
    }

    fn visit_unit<E: Error>(self) -> Result<List, E> {
        Ok(List::default())
    }

    fn visit_str<E: Error>(self, _: &str) -> Result<List, E> {
        Ok(List::of(Err(no_object())))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<List, A::Error> {
        let mut list = List::of(Ok(None));
        while let Some(item) = items.next_element::<List>()? {
            list.append(if item.has_content { item } else { List::of(Err(no_object())) });
        }
        Ok(list)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<List, A::Error> {
        let mut fields = Map::new();
        let mut room = MAX_VALUES;
        let mut items = None;
        let mut has_routes = false;
        while let Some(key) = entries.next_key::<String>()? {
            if key == "items" {
                items = Some(entries.next_value::<List>()?).filter(|list| list.has_content);
            } else if key == "kind" || FIELDS.contains(&key.as_str()) {
                let value = entries.next_value_seed(Trimmed { room: &mut room })?;
                fields.extend((!value.is_null()).then_some((key, value)));
            } else {
                has_routes |= key == "routes";
                entries.next_value::<IgnoredAny>()?;
            }
        }

        let object = Value::Object(fields);
        let fault = |message: String| Ok(List::of(Err(DumpError(message))));
        match (object["kind"].as_str(), items) {
            (None, _) if has_routes => fault("it is a routes file: pass it with --routes".into()),
            (None, Some(_)) => fault(format!("its list has no kind, so it seems cut short: {HOW}")),
            (Some(kind), Some(items)) if kind.ends_with("List") => {
                Ok(items.implying(&kind[..kind.len() - "List".len()]))
            }
            (None | Some("Service" | "EndpointSlice"), _) if room == 0 => {
                fault(format!("one of its objects has more than {MAX_VALUES} values"))
            }
            (None, None) => Ok(List::of(Ok(Some(Item::Untyped(object.to_string().into()))))),
            (Some(kind), _) => Ok(List::of(Item::of(kind, &object))),
        }
    }
}
