//! The pod's requests and limits, fitted to its namespace's LimitRanges.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::core::v1::{LimitRange, LimitRangeItem},
    apimachinery::pkg::api::resource::Quantity,
};
use kube::{Api, Client, api::ListParams};
use serde_json::{Value, json};

use crate::kube::list;

/// What the DaemonSet's pod may use, beside the probe's own file.
const MEMORY: u64 = 256 << 20;
/// With less than this, a probe would be killed. It is better to be refused, and told why.
const LEAST_MEMORY: u64 = 48 << 20;

/// The rules for a pod and for a container, which are the same for a pod that has only one.
pub async fn ranges(client: &Client, namespace: &str) -> Vec<LimitRangeItem> {
    let api = Api::<LimitRange>::namespaced(client.clone(), namespace);
    let all = list::all(&api, ListParams::default(), |range| Some(range.spec?.limits)).await;
    let all = all.unwrap_or_default().into_iter().flatten();
    all.filter(|rule| ["Container", "Pod"].contains(&&*rule.type_)).collect()
}

/// The requests are the least that the rules allow, so that the pod fits on a node that is full.
pub fn fitted(rules: &[LimitRangeItem], probe_bytes: u64) -> Value {
    let (cpu_request, cpu_limit) = fit(rules, "cpu", 0.0, 1.0);
    let least = (LEAST_MEMORY + probe_bytes) as f64;
    let (memory_request, memory_limit) = fit(rules, "memory", least, (MEMORY + probe_bytes) as f64);
    // Rounded so that the floats' own error cannot cross a bound.
    let up = |amount: f64| (amount - 1e-6).max(0.0).ceil();
    let down = |amount: f64| (amount + 1e-6).floor();
    json!({
        "requests": {
            "cpu": format!("{}m", up(cpu_request * 1000.0)),
            "memory": up(memory_request).to_string(),
        },
        "limits": {
            "cpu": format!("{}m", down(cpu_limit * 1000.0)),
            "memory": down(memory_limit).to_string(),
        },
    })
}

/// The request and the limit for one resource. The limit is near `wanted`, and not under `least`.
fn fit(rules: &[LimitRangeItem], resource: &str, least: f64, wanted: f64) -> (f64, f64) {
    let amount = |amounts: &Option<BTreeMap<String, Quantity>>| {
        parse_quantity(&amounts.as_ref()?.get(resource)?.0)
    };
    let min = rules.iter().filter_map(|rule| amount(&rule.min)).fold(0.0, f64::max);
    let max = rules.iter().filter_map(|rule| amount(&rule.max)).fold(wanted, f64::min);
    let limit = max.max(min).max(least);
    let ratios = rules.iter().filter_map(|rule| amount(&rule.max_limit_request_ratio));
    (ratios.map(|ratio| limit / ratio.max(1.0)).fold(min, f64::max), limit)
}

/// Such as `100m`, `16Mi` or `1e3`.
fn parse_quantity(text: &str) -> Option<f64> {
    let amount = match text.strip_suffix('m') {
        Some(thousandths) => thousandths.parse::<f64>().ok()? / 1000.0,
        None => text.parse().ok().or_else(|| Some(parse_size::parse_size(text).ok()? as f64))?,
    };
    amount.is_finite().then_some(amount)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pod_asks_for_the_least_that_a_limit_range_allows() {
        for (mut rule, expected) in [
            (json!({}), ["0m", "1000m", "0", "268435456"]),
            (
                json!({"min": {"cpu": "10m", "memory": "16Mi"}}),
                ["10m", "1000m", "16777216", "268435456"],
            ),
            (
                json!({"min": {"cpu": "2", "memory": "1G"}}),
                ["2000m", "2000m", "1000000000", "1000000000"],
            ),
            (json!({"max": {"cpu": "290m", "memory": "128Mi"}}), ["0m", "290m", "0", "134217728"]),
            (json!({"max": {"memory": "1Mi"}}), ["0m", "1000m", "0", "50331648"]),
            (json!({"maxLimitRequestRatio": {"cpu": "3"}}), ["334m", "1000m", "0", "268435456"]),
        ] {
            rule["type"] = json!("Container");
            let all = fitted(&[serde_json::from_value(rule.clone()).unwrap()], 0);
            let amounts = ["/requests/cpu", "/limits/cpu", "/requests/memory", "/limits/memory"];
            assert_eq!(
                amounts.map(|path| all.pointer(path).unwrap().as_str().unwrap()),
                expected,
                "{rule}"
            );
        }
    }
}
