//! Finds and reads the kubeconfig of this process.
//!
//! kube's own functions for files are not used, because they read a file of any size and panic on
//! UTF-16 that was cut short.

use std::env;
use std::fs::File;
use std::path::{MAIN_SEPARATOR, Path, PathBuf};

use kube::Config;
use kube::config::{Kubeconfig, KubeconfigError};
use seedgate_core::config::file;
use seedgate_tunnel::proxy_url;

/// Room for the certificates of some thousands of clusters.
const MAX_SIZE: usize = 32 << 20;

/// Why there is no configuration for a client.
#[derive(Debug, thiserror::Error)]
pub(super) enum LoadError {
    #[error("{}: {source}", path.display())]
    Read { path: PathBuf, source: std::io::Error },
    #[error("{}: {source}", path.display())]
    Decode { path: PathBuf, source: file::BadFile },
    #[error("{}", describe(.0))]
    Invalid(#[from] KubeconfigError),
    /// No kubeconfig was named, and the default one can't be read.
    #[error(transparent)]
    NoDefault(KubeconfigError),
    #[error(transparent)]
    InCluster(#[from] kube::config::InClusterError),
}

/// Takes the first that is present of `path`, `KUBECONFIG`, the pod's account and `~/.kube/config`.
///
/// `context` replaces the kubeconfig's current one.
pub(super) fn load(path: Option<&Path>, context: Option<&str>) -> Result<Config, LoadError> {
    let paths = named_paths(path);
    if paths.is_empty() {
        return load_default(context);
    }
    let mut merged = Kubeconfig::default();
    for path in paths {
        merged = merged.merge(read(&path)?)?;
    }
    select(merged, context)
}

fn select(mut kubeconfig: Kubeconfig, context: Option<&str>) -> Result<Config, LoadError> {
    kubeconfig.current_context = context.map(Into::into).or(kubeconfig.current_context);
    Ok(Config::try_from(kubeconfig)?)
}

fn named_paths(path: Option<&Path>) -> Vec<PathBuf> {
    if let Some(path) = path
        && !path.as_os_str().is_empty()
    {
        return vec![path.into()];
    }
    let list = env::var_os("KUBECONFIG").unwrap_or_default();
    env::split_paths(&list).filter(|path| !path.as_os_str().is_empty()).collect()
}

fn load_default(context: Option<&str>) -> Result<Config, LoadError> {
    if context.is_none() && env::var_os("KUBERNETES_SERVICE_HOST").is_some() {
        return Ok(Config::incluster()?);
    }
    let home = env::home_dir().ok_or(LoadError::NoDefault(KubeconfigError::FindPath))?;
    match read(&home.join(".kube/config")) {
        Ok(kubeconfig) => select(kubeconfig, context),
        Err(LoadError::Read { path, source }) if !path.is_file() => {
            Err(LoadError::NoDefault(KubeconfigError::ReadConfig(source, path)))
        }
        Err(error) => Err(error),
    }
}

fn read(path: &Path) -> Result<Kubeconfig, LoadError> {
    let bytes = File::open(path)
        .and_then(|opened| file::read(opened, MAX_SIZE))
        .map_err(|source| LoadError::Read { path: path.into(), source })?;
    let text =
        file::decode(&bytes).map_err(|source| LoadError::Decode { path: path.into(), source })?;
    let mut kubeconfig = Kubeconfig::from_yaml(&text)?;
    for cluster in kubeconfig.clusters.iter_mut().flat_map(|named| &mut named.cluster) {
        let url = cluster.proxy_url.as_deref().filter(|url| !url.is_empty());
        cluster.proxy_url = url.map(proxy_url::normalize);
    }
    // The folder of a pipe, such as /dev/fd, has nothing to do with its content.
    if path.is_file()
        && let Some(folder) = path.parent()
    {
        resolve_paths(&mut kubeconfig, folder);
    }
    Ok(kubeconfig)
}

/// Makes the relative paths in a kubeconfig start at its `folder`, as kubectl does.
fn resolve_paths(kubeconfig: &mut Kubeconfig, folder: &Path) {
    let resolve = |field: &mut Option<String>| {
        if let Some(path) = field
            && let Some(resolved) = folder.join(&*path).to_str()
        {
            *path = resolved.into();
        }
    };
    for cluster in kubeconfig.clusters.iter_mut().flat_map(|named| &mut named.cluster) {
        resolve(&mut cluster.certificate_authority);
    }
    for user in kubeconfig.auth_infos.iter_mut().flat_map(|named| &mut named.auth_info) {
        resolve(&mut user.client_certificate);
        resolve(&mut user.client_key);
        resolve(&mut user.token_file);
        // A bare name, such as `aws`, is looked up in PATH.
        if let Some(exec) = &mut user.exec
            && exec.command.as_ref().is_some_and(|command| command.contains(MAIN_SEPARATOR))
        {
            resolve(&mut exec.command);
        }
    }
}

fn describe(error: &KubeconfigError) -> String {
    match error {
        // The parser would quote the lines around the error, and these may hold a token.
        KubeconfigError::Parse(error) => format!("it is malformed: {}", error.without_snippet()),
        KubeconfigError::ParseNoProxy(cause) => format!("NO_PROXY is malformed: {cause}"),
        error => error.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn relative_paths_start_at_the_folder_of_the_kubeconfig() {
        let text = "
clusters: [{name: c, cluster: {certificate-authority: ca.pem}}]
users:
- {name: files, user: {client-certificate: tls/crt, client-key: /etc/key, tokenFile: token}}
- {name: script, user: {exec: {command: bin/login}}}
- {name: program, user: {exec: {command: aws}}}
";
        let mut kubeconfig = Kubeconfig::from_yaml(text).unwrap();
        resolve_paths(&mut kubeconfig, Path::new("/home/a"));

        let cluster = kubeconfig.clusters[0].cluster.clone().unwrap();
        let user = |index: usize| kubeconfig.auth_infos[index].auth_info.clone().unwrap();
        assert_eq!(cluster.certificate_authority.unwrap(), "/home/a/ca.pem");
        assert_eq!(user(0).client_certificate.unwrap(), "/home/a/tls/crt");
        assert_eq!(user(0).client_key.unwrap(), "/etc/key");
        assert_eq!(user(0).token_file.unwrap(), "/home/a/token");
        assert_eq!(user(1).exec.unwrap().command.unwrap(), "/home/a/bin/login");
        assert_eq!(user(2).exec.unwrap().command.unwrap(), "aws");
    }
}
