//! Brings one stored object to the state that a controller wants. All controllers write here.
//!
//! The controller gives a pure function from the stored object to a [`Plan`]. Every update carries
//! the `resourceVersion` that the plan was made from, so it never overwrites an unseen change.

use std::fmt::{self, Debug};
use std::sync::Arc;

use kube::api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions};
use kube::{Api, Client};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::cache::Kind;
use super::client::{RequestError, send};
use super::conditions::Cause;
use super::lean::Lean;
use crate::api::Reason;

/// How often [`Writer::apply`] reads and writes before it gives up on conflicts.
const ATTEMPTS: usize = 4;

/// Reads and writes the object of one name.
pub(crate) struct Writer<'a, K> {
    api: Api<Lean<K>>,
    kind: String,
    name: &'a str,
    field_manager: Option<&'a str>,
    after_dry_run: Option<&'a AfterDryRun<'a, K>>,
}

/// Changes the object that is to be written, given what the API server would store for it.
pub(crate) type AfterDryRun<'a, K> = dyn Fn(&mut K, &K) + Sync + 'a;

/// What to do about an object.
#[derive(Debug, PartialEq)]
pub(crate) enum Plan<K> {
    /// The stored object is right as it is.
    Keep(Arc<K>),
    Create(K),
    Update(K),
}

/// The object as it is stored after a plan was carried out.
pub(crate) struct Applied<K> {
    pub(crate) object: Arc<K>,
    /// `None` if nothing had to be written.
    pub(crate) written_by: Option<Verb>,
    /// The object before an update, if [`Writer::apply`] has read it.
    pub(crate) replaced: Option<Arc<K>>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum ApplyError {
    /// The controller's function has made no plan, as for an object that is somebody else's.
    #[error(transparent)]
    Refused(#[from] Cause),
    #[error(transparent)]
    Failed(#[from] WriteError),
}

/// One of a [`Writer`]'s requests failed.
#[derive(Debug, thiserror::Error)]
#[error("cannot {verb} the {kind} {name}: {source}")]
pub(crate) struct WriteError {
    verb: Verb,
    kind: String,
    name: String,
    pub(crate) source: RequestError,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Verb {
    Read,
    Create,
    Update,
    UpdateStatus,
    Patch,
    Delete,
}

impl<'a, K: Kind> Writer<'a, K> {
    pub(crate) fn namespaced(client: &Client, namespace: &str, name: &'a str) -> Self {
        Self::new(Api::namespaced(client.clone(), namespace), &K::kind(&()), name)
    }

    /// The stored object, unless it is being deleted.
    pub(crate) async fn read_live(&self) -> Result<Option<Arc<K>>, WriteError> {
        Ok(self.read().await?.filter(|stored| stored.meta().deletion_timestamp.is_none()))
    }
}

impl<'a, K: Clone + Debug + Serialize + DeserializeOwned> Writer<'a, K> {
    pub(crate) fn new(api: Api<Lean<K>>, kind: &str, name: &'a str) -> Self {
        Self { api, kind: kind.into(), name, field_manager: None, after_dry_run: None }
    }

    pub(crate) fn with_field_manager(self, name: &'a str) -> Self {
        Self { field_manager: Some(name), ..self }
    }

    /// Tries each creation and update as a dry run first, and shows the result to `amend`.
    pub(crate) fn with_dry_run(self, amend: &'a AfterDryRun<'a, K>) -> Self {
        Self { after_dry_run: Some(amend), ..self }
    }

    /// Reads the object, plans and writes. It starts over if another writer came in between.
    pub(crate) async fn apply(
        &self,
        plan: impl Fn(Option<Arc<K>>) -> Result<Plan<K>, Cause>,
    ) -> Result<Applied<K>, ApplyError> {
        self.apply_if(plan, || async { Ok(()) }).await
    }

    /// Like [`Self::apply`], but asks `may_write` between each read and its write.
    pub(crate) async fn apply_if<F: Future<Output = Result<(), Cause>>>(
        &self,
        plan: impl Fn(Option<Arc<K>>) -> Result<Plan<K>, Cause>,
        may_write: impl Fn() -> F,
    ) -> Result<Applied<K>, ApplyError> {
        let mut attempt = 1;
        loop {
            let stored = self.read().await?;
            let plan = plan(stored.clone())?;
            let replaced = stored.filter(|_| matches!(plan, Plan::Update(_)));
            if !matches!(plan, Plan::Keep(_)) {
                may_write().await?;
            }
            match self.carry_out(plan).await {
                Err(error) if error.source.is_conflict() && attempt < ATTEMPTS => attempt += 1,
                outcome => return Ok(Applied { replaced, ..outcome? }),
            }
        }
    }

    pub(crate) async fn read(&self) -> Result<Option<Arc<K>>, WriteError> {
        let found = self.request(Verb::Read, self.api.get_opt(self.name)).await?;
        Ok(found.map(|Lean(object)| Arc::new(object)))
    }

    /// The second half of [`Self::apply`], for a caller that has planned from its cache.
    pub(crate) async fn carry_out(&self, plan: Plan<K>) -> Result<Applied<K>, WriteError> {
        let (verb, object) = match plan {
            Plan::Keep(object) => return Ok(Applied { object, written_by: None, replaced: None }),
            Plan::Create(object) => (Verb::Create, object),
            Plan::Update(object) => (Verb::Update, object),
        };
        let mut object = Lean(object);
        let field_manager = self.field_manager.map(String::from);
        let params = PostParams { dry_run: false, field_manager };
        if let Some(amend) = self.after_dry_run {
            let dry_run = PostParams { dry_run: true, ..params.clone() };
            let would_be_stored = self.store(verb, &dry_run, &object).await?;
            amend(&mut object.0, &would_be_stored);
        }
        let stored = self.store(verb, &params, &object).await?;
        Ok(Applied { object: Arc::new(stored), written_by: Some(verb), replaced: None })
    }

    pub(crate) async fn update_status(&self, object: K) -> Result<Arc<K>, WriteError> {
        let params = PostParams::default();
        let object = Lean(object);
        let request = self.api.replace_status(self.name, &params, &object);
        let Lean(stored) = self.request(Verb::UpdateStatus, request).await?;
        Ok(Arc::new(stored))
    }

    /// Sends a merge patch. It needs no permission to read the object.
    pub(crate) async fn patch(&self, patch: impl Serialize + Debug) -> Result<(), WriteError> {
        let params = PatchParams::default();
        let patch = Patch::Merge(patch);
        self.request(Verb::Patch, self.api.patch_metadata(self.name, &params, &patch)).await?;
        Ok(())
    }

    /// Deletes the object if it meets `preconditions`. One that is already gone is no error.
    pub(crate) async fn delete(&self, preconditions: Preconditions) -> Result<(), WriteError> {
        let params = DeleteParams::background().preconditions(preconditions);
        self.request(Verb::Delete, self.api.delete_opt(self.name, &params)).await?;
        Ok(())
    }

    async fn store(
        &self,
        verb: Verb,
        params: &PostParams,
        object: &Lean<K>,
    ) -> Result<K, WriteError> {
        let Lean(stored) = if verb == Verb::Create {
            self.request(verb, self.api.create(params, object)).await?
        } else {
            self.request(verb, self.api.replace(self.name, params, object)).await?
        };
        Ok(stored)
    }

    async fn request<T>(
        &self,
        verb: Verb,
        request: impl Future<Output = kube::Result<T>>,
    ) -> Result<T, WriteError> {
        let failed =
            |source| WriteError { verb, kind: self.kind.clone(), name: self.name.into(), source };
        send(request).await.map_err(failed)
    }
}

impl From<WriteError> for Cause {
    fn from(error: WriteError) -> Self {
        let reason = match error.source.code() {
            Some(404 | 409) => Reason::Stale,
            _ => Reason::WriteFailed,
        };
        Self::new(reason, error.to_string())
    }
}

impl fmt::Display for Verb {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Read => "read",
            Self::Create => "create",
            Self::Update => "update",
            Self::UpdateStatus => "update the status of",
            Self::Patch => "patch",
            Self::Delete => "delete",
        })
    }
}

#[cfg(test)]
mod tests {
    use http::Method;
    use k8s_openapi::api::core::v1::ConfigMap;
    use serde_json::json;

    use super::*;
    use crate::kube::fake_api::{FakeApi, Reply};

    fn stored(version: &str) -> Reply {
        Reply::ok(json!({ "metadata": { "name": "a", "resourceVersion": version } }))
    }

    async fn update(api: &FakeApi) -> Result<Applied<ConfigMap>, ApplyError> {
        let plan = |stored: Option<Arc<ConfigMap>>| Ok(Plan::Update((*stored.unwrap()).clone()));
        Writer::namespaced(&api.client, "ns", "a").apply(plan).await
    }

    #[tokio::test(start_paused = true)]
    async fn a_conflict_leads_to_a_new_plan_from_the_new_version() {
        let api = FakeApi::scripted([stored("1"), Reply::error(409), stored("2"), stored("3")]);
        assert_eq!(update(&api).await.unwrap().written_by, Some(Verb::Update));
        assert_eq!(api.requests()[3].body["metadata"]["resourceVersion"], "2");
    }

    #[tokio::test(start_paused = true)]
    async fn endless_conflicts_end_in_an_error() {
        let api = FakeApi::new(|request| match request.method {
            Method::GET => stored("1"),
            _ => Reply::error(409),
        });
        let error = update(&api).await.err().unwrap();
        assert_eq!(error.to_string(), "cannot update the ConfigMap a: Conflict");
        assert_eq!(api.requests().len(), 2 * ATTEMPTS);
    }

    #[tokio::test(start_paused = true)]
    async fn a_write_without_an_answer_fails_at_its_deadline() {
        let api = FakeApi::scripted([stored("1"), Reply::Never]);
        let Err(ApplyError::Failed(error)) = update(&api).await else {
            panic!("it has not failed")
        };
        assert_eq!(Cause::from(error).reason, Reason::WriteFailed);
    }
}
