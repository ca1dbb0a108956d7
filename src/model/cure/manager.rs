//! Who writes an object, and so undoes a patch of it.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};

use crate::model::text;

const NAME_LIMIT: usize = 120;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Manager {
    pub kind: ManagerKind,
    /// For an operator, the `KIND/NAME` of the object that owns this one.
    pub name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ManagerKind {
    HelmRelease,
    /// A chart that something other than Helm has applied, or a hook.
    HelmChart,
    ArgoCd,
    FluxHelmRelease,
    FluxKustomization,
    #[serde(other)]
    Operator,
}

impl Manager {
    pub fn new(kind: ManagerKind, name: &str) -> Self {
        Self { kind, name: text::printable(name, NAME_LIMIT) }
    }

    /// By the marks that each tool leaves. Flux and Argo CD come first, since they drive Helm.
    pub fn of(
        labels: &BTreeMap<String, String>,
        annotations: &BTreeMap<String, String>,
    ) -> Option<Self> {
        use ManagerKind::{ArgoCd, FluxHelmRelease, FluxKustomization, HelmChart, HelmRelease};
        let label = |key: &str| labels.get(key).map(String::as_str);
        let annotation = |key: &str| annotations.get(key).map(String::as_str);
        // `APPLICATION:GROUP/KIND:NAMESPACE/NAME`.
        let tracking_id = annotation("argocd.argoproj.io/tracking-id");
        let is_from_chart = label("app.kubernetes.io/managed-by") == Some("Helm")
            || annotations.contains_key("helm.sh/hook");
        let marks = [
            (FluxHelmRelease, label("helm.toolkit.fluxcd.io/name")),
            (FluxKustomization, label("kustomize.toolkit.fluxcd.io/name")),
            (ArgoCd, tracking_id.and_then(|id| id.split(':').next())),
            (ArgoCd, label("argocd.argoproj.io/instance")),
            (HelmRelease, annotation("meta.helm.sh/release-name")),
            (HelmChart, label("helm.sh/chart")),
            (HelmRelease, label("app.kubernetes.io/instance").filter(|_| is_from_chart)),
        ];
        marks.into_iter().find_map(|(kind, name)| Some(Self::new(kind, name?)))
    }
}

impl fmt::Display for Manager {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self.kind {
            ManagerKind::HelmRelease => "Helm release",
            ManagerKind::HelmChart => "Helm chart",
            ManagerKind::ArgoCd => "Argo CD application",
            ManagerKind::FluxHelmRelease => "Flux HelmRelease",
            ManagerKind::FluxKustomization => "Flux Kustomization",
            ManagerKind::Operator => return f.write_str(&self.name),
        };
        write!(f, "{kind} {}", self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_outermost_tool_is_named() {
        let helm = ("meta.helm.sh/release-name", "shop");
        let flux = ("helm.toolkit.fluxcd.io/name", "web");
        let argo = ("argocd.argoproj.io/tracking-id", "prod:apps/Deployment:shop/web");
        let instance = ("app.kubernetes.io/instance", "shop");
        let map = |pairs: &[(&str, &str)]| {
            pairs.iter().map(|&(key, value)| (key.to_owned(), value.to_owned())).collect()
        };
        for (labels, annotations, expected) in [
            (&[][..], &[helm][..], Some("Helm release shop")),
            (&[flux], &[helm], Some("Flux HelmRelease web")),
            (&[("helm.sh/chart", "web-1.0")], &[argo], Some("Argo CD application prod")),
            (&[instance], &[("helm.sh/hook", "pre-install")], Some("Helm release shop")),
            (&[instance], &[], None),
        ] {
            let found = Manager::of(&map(labels), &map(annotations));
            assert_eq!(found.map(|manager| manager.to_string()).as_deref(), expected);
        }
    }
}
