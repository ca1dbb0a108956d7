//! The sources that CRI-O tries for an image, in its order.

use std::{collections::BTreeSet, sync::Arc};

use super::{Installation, files::PullFiles, short_names::full_names};
use crate::{
    model::{
        Host, ImageName, Reference,
        crio::{
            CrioFault, CrioNotice, CrioProfile, CrioRoute, FullName, LAYOUT, ListedSource,
            RegistryTable, Serves, Source, SourceState,
        },
        profile::{Address, CertsDir, Endpoint, Notice, PullRequest, Route, RouteFault, Version},
        runtime::RouteFiles,
    },
    net::{Client, insecure},
    node::host::{TlsLoader, certs_dir},
};

/// From here on `insecure_registries` has no effect, and loopback is no exception.
const DROPS_INSECURE_REGISTRIES: Version = Version(1, 35, 0);

pub struct Routes {
    pub profile: CrioProfile,
    pub files: PullFiles,
    /// Empty on a release that does not have them.
    insecure_registries: Vec<String>,
    refuses_negative_serials: bool,
}

/// One full name's pull, as far as its sources depend on it.
struct Pull<'a> {
    /// As kubelet reads the name, which is what each endpoint is asked for.
    reference: &'a Reference,
    full_name: &'a Reference,
    request: &'a PullRequest<'a>,
    is_insecure: bool,
}

impl Routes {
    pub fn new(installation: &Installation, refuses_negative_serials: bool) -> Self {
        let profile = installation.profile.clone();
        let mut insecure_registries = Vec::new();
        if profile.version < DROPS_INSECURE_REGISTRIES {
            insecure_registries.clone_from(&installation.config.insecure_registries);
            insecure_registries.push("127.0.0.0/8".into());
        }
        let files = PullFiles::new(installation);
        Self { profile, files, insecure_registries, refuses_negative_serials }
    }

    /// The registries that have a table or certificates.
    pub fn configured_registries(&self) -> BTreeSet<Host> {
        let tables = self.profile.registries.tables.iter();
        let hosts = tables.filter_map(|table| table.prefix.split('/').next()?.parse::<Host>().ok());
        let hosts = hosts.filter(|host| !host.name().starts_with('*'));
        hosts.chain(certs_dir::hosts(&self.files.root, &self.files.certs_dirs)).collect()
    }

    /// Every source that some image of `registry` may come from.
    pub fn for_registry(&self, registry: &Host) -> Route {
        let (registries, host) = (&self.profile.registries, registry.to_string());
        let under = format!("{host}/");
        let paths = registries.tables.iter().filter_map(|table| table.prefix.strip_prefix(&under));
        let mut endpoints = Vec::new();
        for path in paths.map(|path| format!("{path}/")).chain([String::new()]) {
            // It stands for the rest of any name. Docker Hub would add to a name of one part.
            let Ok(any) = format!("{under}{path}a/a").parse::<Reference>() else { continue };
            let table = registries.table_for(&any.name());
            let sources = self.sources_in(table, &any, |_| true).unwrap_or_default();
            for ListedSource { name, is_insecure, serves, .. } in sources {
                let Ok(endpoint) = self.connection_to(&name.registry, is_insecure) else {
                    continue;
                };
                let moved_to = name.repository.trim_end_matches("a/a").to_owned();
                endpoints.push(Arc::new(Endpoint {
                    is_mirror: serves.is_some(),
                    resolves: serves != Some(Serves::DigestOnly),
                    moved_prefix: Some((path.clone(), moved_to)),
                    ..endpoint
                }));
            }
        }
        if endpoints.is_empty() {
            endpoints.push(Arc::new(Endpoint::at(Address::of_registry(registry))));
        }
        Route {
            registry: registry.clone(),
            endpoints: Ok(endpoints),
            source: registries.table_for(&host).map(|table| table.file.clone()),
            files: RouteFiles::Crio(CrioRoute::default()),
            notices: Vec::new(),
            after_reload: None,
        }
    }

    /// By the files, or with the sources that the daemon has `loaded` for the one full name.
    pub async fn for_image(
        &self,
        name: &ImageName,
        request: &PullRequest<'_>,
        loaded: Option<Vec<ListedSource>>,
        client: &Client,
    ) -> Route {
        let mut files = CrioRoute { kubelets_name: name.reference.name(), ..CrioRoute::default() };
        let read = self.add_names(name, request, loaded, client, &mut files).await;
        let endpoints: Vec<_> = files.sources().filter_map(Source::endpoint).cloned().collect();
        let mut faults: Vec<_> = files.sources().filter_map(Source::fault).cloned().collect();
        let unknown = faults.iter().find(|fault| !fault.fails_the_pull()).cloned();
        let fault = read.err().or(unknown).or_else(|| faults.pop_if(|_| endpoints.is_empty()));
        // A block is as someone meant it, and needs no warning.
        faults.retain(|fault| !matches!(fault, CrioFault::Blocked { .. }));
        let table = files.names.iter().find_map(|name| name.table.as_ref());
        Route {
            registry: name.reference.registry.clone(),
            endpoints: fault.map_or(Ok(endpoints), |fault| Err(RouteFault::Runtime(fault.into()))),
            source: table.map(|table| table.file.clone()).or(files.completed_by.clone()),
            notices: faults.into_iter().map(CrioNotice::SourceUnusable).map(Notice::from).collect(),
            files: RouteFiles::Crio(files),
            after_reload: None,
        }
    }

    async fn add_names(
        &self,
        name: &ImageName,
        request: &PullRequest<'_>,
        mut loaded: Option<Vec<ListedSource>>,
        client: &Client,
        route: &mut CrioRoute,
    ) -> Result<(), CrioFault> {
        let CrioProfile { registries, enforces_short_names, .. } = &self.profile;
        let (names, completed_by) = full_names(name, registries, *enforces_short_names)?;
        route.completed_by = completed_by;
        for full_name in names {
            let demand = self.files.demand(&full_name, request)?;
            let table = registries.table_for(&full_name.name());
            let is_digest = full_name.digest().is_some();
            let listed = match loaded.take() {
                Some(loaded) => loaded,
                None => self.sources_in(table, &full_name, |it| it.includes(is_digest))?,
            };
            let is_insecure =
                insecure::is_listed(&self.insecure_registries, &full_name.registry, client).await;
            let pull =
                Pull { reference: &name.reference, full_name: &full_name, request, is_insecure };
            let mut sources: Vec<_> =
                listed.into_iter().map(|it| self.source(it, &pull, route)).collect();
            let first = sources.iter_mut().find_map(|source| match &mut source.state {
                SourceState::Tried(endpoint) => Some(endpoint),
                _ => None,
            });
            if let Some(endpoint) = first {
                Arc::make_mut(endpoint).starts_pull_anew = true;
            }
            route.names.push(FullName {
                reference: full_name,
                table: table.cloned(),
                sources,
                demand,
            });
        }
        Ok(())
    }

    /// A location that makes no name fails the pull, but only if it is one that `is_tried`.
    fn sources_in(
        &self,
        table: Option<&RegistryTable>,
        full_name: &Reference,
        is_tried: impl Fn(Serves) -> bool,
    ) -> Result<Vec<ListedSource>, CrioFault> {
        let source = |name: Reference, is_insecure, serves| {
            let table = self.profile.registries.table_for(&name.name());
            let blocked_by = table.filter(|table| table.is_blocked).map(|table| {
                CrioFault::Blocked { prefix: table.prefix.clone(), file: Some(table.file.clone()) }
            });
            ListedSource { name, is_insecure, serves, blocked_by }
        };
        let Some(table) = table else { return Ok(vec![source(full_name.clone(), false, None)]) };
        let mirrors =
            table.mirrors.iter().map(|it| (&it.location, it.is_insecure, Some(it.serves)));
        let mut sources = Vec::new();
        for (location, is_insecure, serves) in
            mirrors.chain([(&table.location, table.is_insecure, None)])
        {
            match relocated(full_name, table, location) {
                Ok(name) => sources.push(source(name, is_insecure, serves)),
                Err(fault) if serves.is_none_or(&is_tried) => return Err(fault),
                Err(_) => {}
            }
        }
        Ok(sources)
    }

    fn source(&self, listed: ListedSource, pull: &Pull<'_>, route: &mut CrioRoute) -> Source {
        let ListedSource { name, is_insecure, serves, blocked_by } = listed;
        let mut endpoint = || {
            let endpoint = self.connection_to(&name.registry, is_insecure || pull.is_insecure)?;
            let takes_kubelets_login = name.registry == pull.full_name.registry;
            let own_login = match self.files.login(&name, pull.request, route) {
                // Kubelet's credentials beat every file, even a broken one.
                Err(_) if takes_kubelets_login && pull.request.has_login => None,
                found => found?,
            };
            Ok(Arc::new(Endpoint {
                is_mirror: serves.is_some(),
                takes_kubelets_login,
                own_login,
                moved_prefix: Some((pull.reference.repository.clone(), name.repository.clone())),
                ..endpoint
            }))
        };
        let state = match blocked_by {
            _ if serves.is_some_and(|it| !it.includes(name.digest().is_some())) => {
                SourceState::ForOtherNames
            }
            Some(fault) => SourceState::Unusable(fault),
            None => endpoint().map_or_else(SourceState::Unusable, SourceState::Tried),
        };
        Source { certs_dir: self.certs_dir(&name.registry), name, is_insecure, serves, state }
    }

    fn certs_dir(&self, registry: &Host) -> CertsDir {
        certs_dir::find(&self.files.root, &self.files.certs_dirs, LAYOUT.hosts_dir, registry)
    }

    fn connection_to(&self, registry: &Host, is_insecure: bool) -> Result<Endpoint, CrioFault> {
        let loader = TlsLoader {
            root: &self.files.root,
            is_strict: false,
            refuses_negative_serials: self.refuses_negative_serials,
        };
        let mut tls =
            certs_dir::load(&loader, &self.certs_dir(registry), certs_dir::BrokenLink::Skipped)
                .map_err(CrioFault::Certificates)?;
        tls.files.skip_verify = is_insecure;
        Ok(Endpoint {
            tls: Arc::new(tls),
            falls_back_to_http: is_insecure,
            ..Endpoint::at(Address::of_registry(registry))
        })
    }
}

/// `name` with `location` in place of the table's prefix. Nothing is added to it, so
/// `docker.io/nginx` is no name.
fn relocated(
    name: &Reference,
    table: &RegistryTable,
    location: &str,
) -> Result<Reference, CrioFault> {
    if location.is_empty() {
        return Ok(name.clone());
    }
    let text = format!("{location}{}", table.rest_of(&name.name()).unwrap_or_default());
    let moved = format!("{text}{}", name.suffix()).parse::<Reference>().ok();
    let moved = moved.filter(|moved| moved.name() == text);
    moved.ok_or_else(|| CrioFault::BadLocation { name: text, file: table.file.clone() })
}
