//! Says which objects a list or a watch is for.

use std::marker::PhantomData;

use kube::Resource;
use kube::api::{ApiResource, DynamicObject};
use kube::core::Request;

use crate::kube::object::{Key, Object};

/// Which objects of one kind to read. `K` is the type that each is parsed into.
pub(crate) struct Query<K> {
    pub(super) request: Request,
    /// The kind's name in URLs and in RBAC rules.
    pub(super) resource: String,
    pub(super) namespace: Option<String>,
    pub(super) name: Option<String>,
    pub(super) labels: Option<String>,
    pub(super) reader: Reader,
    parsed_as: PhantomData<fn() -> K>,
}

/// Who reads the objects, which decides what a watch's failure may cost.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reader {
    /// The proxy has few watches, and its readiness and the port writer rely on each being open.
    /// So a list counts only once its watch is accepted, and a dead watch is found soon.
    Routes,
    /// The controllers, the hub and the agent may have thousands, some on tenants' servers. A list
    /// counts at once, so that they go on by repeated lists where watches are refused.
    Controllers,
}

/// A [`Query`] of the proxy's routes for an [`Object`], which knows its own kind.
#[derive(Clone, Copy, Default)]
pub(crate) struct Scope<'a> {
    pub(crate) namespace: Option<&'a str>,
    pub(crate) name: Option<&'a str>,
}

impl<K> Query<K> {
    /// The objects of all namespaces.
    pub(crate) fn all(kind: &ApiResource) -> Self {
        let request = Request::new(DynamicObject::url_path(kind, None));
        Self::new(request, &kind.plural, Scope::default())
    }

    /// One object, which need not exist.
    pub(crate) fn one(kind: &ApiResource, namespace: &str, name: &str) -> Self {
        let request = Request::new(DynamicObject::url_path(kind, Some(namespace)));
        Self::new(request, &kind.plural, Scope { namespace: Some(namespace), name: Some(name) })
    }

    /// Narrows the query to the objects that match a label selector.
    pub(crate) fn with_labels(self, selector: &str) -> Self {
        Self { labels: Some(selector.into()), ..self }
    }

    /// The server is asked to end each watch after this long. A quiet watch and a dead one look the
    /// same until then, and resuming costs one small request.
    pub(super) fn watch_seconds(&self) -> u32 {
        match self.reader {
            Reader::Routes => 20,
            Reader::Controllers => 60,
        }
    }

    pub(super) fn field_selector(&self) -> Option<String> {
        self.name.as_ref().map(|name| format!("metadata.name={name}"))
    }

    /// Whether the object has the namespace and the name that were asked for.
    pub(super) fn covers(&self, key: &Key) -> bool {
        let (_, name) = key.parts();
        key.is_in(self.namespace.as_deref()) && self.name.as_ref().is_none_or(|only| only == name)
    }

    fn new(request: Request, resource: &str, scope: Scope) -> Self {
        Self {
            request,
            resource: resource.into(),
            namespace: scope.namespace.map(String::from),
            name: scope.name.map(String::from),
            labels: None,
            reader: Reader::Controllers,
            parsed_as: PhantomData,
        }
    }
}

impl<K: Object> From<Scope<'_>> for Query<K> {
    fn from(scope: Scope) -> Self {
        Self { reader: Reader::Routes, ..Self::new(scope.request::<K>(), K::RESOURCE, scope) }
    }
}

impl Scope<'_> {
    /// Builds requests for the objects of this scope's namespace.
    pub(crate) fn request<K: Object>(self) -> Request {
        Request::new(match self.namespace {
            Some(namespace) => format!("{}/namespaces/{namespace}/{}", K::API, K::RESOURCE),
            None => format!("{}/{}", K::API, K::RESOURCE),
        })
    }
}
