//! The look at the node behind `pullprobe settings`. It writes nothing.

use std::{collections::HashSet, sync::Arc};

use strum::VariantArray;
use tokio_util::sync::CancellationToken;

use super::context::{Context, Sweep};
use crate::{
    model::{
        Host, Quoted,
        observation::{KubeletSummary, RootSurvey, SettingsSurvey, ShellVariable, Variable},
        profile::{Anchor, Env, EnvSource, NodeProfile, Route, RouteFor},
    },
    net::tls,
    node::{
        host::{Environment, own_env},
        puller::NodeOptions,
    },
};

pub async fn survey_settings(options: &NodeOptions) -> (NodeProfile, SettingsSurvey) {
    let context = Context::new(options, CancellationToken::new(), Sweep::Never).await;
    let survey = settings(&context, Vec::new()).await;
    (context.settings.profile, survey)
}

pub(super) fn roots(context: &Context, survey: &SettingsSurvey) -> RootSurvey {
    let name = |anchor: &Anchor| tls::identify(&anchor.der, context.redactor());
    let of_route = |route: &Arc<Route>| {
        route.endpoints.iter().flatten().flat_map(|it| &it.tls.anchors).map(name).collect()
    };
    RootSurvey {
        system: context.profile().roots.anchors.iter().map(name).collect(),
        by_route: survey.routes.iter().map(of_route).collect(),
    }
}

/// It has the route of each registry that has settings, and of each in `also`.
pub(super) async fn settings(context: &Context, also: Vec<Host>) -> SettingsSurvey {
    let (settings, mut routes) = (&context.settings, Vec::new());
    let mut seen = HashSet::new();
    for registry in context.runtime.configured_registries().into_iter().chain(also) {
        if seen.insert(registry.clone()) {
            routes.push(context.route(RouteFor::Registry(&registry)).await);
        }
    }
    let no_proxy = settings.profile.proxy.no_proxy.as_ref();
    SettingsSurvey {
        runtime: context.check.clone(),
        routes,
        no_proxy: no_proxy.map(|list| context.redactor().quote(list)),
        only_in_shell: only_in_shell(&settings.environment),
        kubelet: settings.kubelet.as_ref().map(|kubelet| KubeletSummary {
            pid: kubelet.process.pid,
            eviction: kubelet.eviction.clone(),
        }),
        disk: context.runtime.disk(),
        logins: [settings.credentials.lists(), context.runtime.login_lists()].concat(),
        runtime_logins: settings.registry_rules.logins.keys().map(Quoted::of).collect(),
    }
}

fn only_in_shell(daemon: &Environment) -> Vec<ShellVariable> {
    let shell = own_env();
    let in_either_case =
        |env: &Env, name: &str| env.get(name).or(env.get(&name.to_lowercase())).map(String::from);
    let differs = |&variable: &Variable| {
        let name = variable.to_string();
        let (own, daemons) = (in_either_case(&shell, &name)?, in_either_case(&daemon.env, &name));
        let daemon_has_it = daemons.is_some();
        (daemons != Some(own)).then_some(ShellVariable { variable, daemon_has_it })
    };
    let variables = Variable::VARIANTS.iter().filter(|_| daemon.source != EnvSource::Caller);
    variables.filter_map(differs).collect()
}
