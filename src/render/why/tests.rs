use serde_json::json;

use super::*;
use crate::model::{Finding, Host, Mistake, ObjectName, SecretFlaw, samples};

/// 500 stuck pods, each with the workload and the mistake that `pod` gives for its number.
fn rendered(pod: impl Fn(usize) -> (usize, Mistake)) -> String {
    let answer = |number| {
        let (workload, mistake) = pod(number);
        let failure = Finding {
            mistake: Some(mistake.into()),
            summary: "The mistake.".into(),
            fix: "The fix.".into(),
            ..samples::finding(Cause::NoCredentials)
        };
        json!({
            "name": format!("shop/pod-{number}"),
            "node": format!("node-{}", number % 50),
            "workload": format!("shop/deployment/service-{workload}"),
            "seen_from_node": true,
            "results": [samples::result(Some(failure))],
        })
    };
    let pods: Vec<_> = (0..500).map(answer).collect();
    let report = json!({
        "schema_version": 1, "namespace": "shop", "pods_checked": 500, "pods": pods, "other_pods": [],
    });
    let mut out = anstream::StripStream::new(Vec::new());
    render(&serde_json::from_value(report).unwrap(), false, &mut out).unwrap();
    String::from_utf8(out.into_inner()).unwrap()
}

fn missing_secret(number: usize) -> Mistake {
    let secret = ObjectName { namespace: "shop".into(), name: format!("login-{number}") };
    Mistake::PullSecret {
        secret,
        registry: Host::new("corp.test", None),
        flaw: SecretFlaw::Missing,
    }
}

#[test]
fn with_500_stuck_pods_the_first_screen_is_a_summary() {
    let no_tag =
        |number: usize| Mistake::NoSuchTag { repository: number.to_string(), tag: "2".into() };
    let few = rendered(|n| (n % 100, if n % 4 == 0 { no_tag(n) } else { missing_secret(n % 4) }));
    let many = rendered(|n| (n % 100, missing_secret(n % 100)));
    for (text, terms) in [
        (few, &["login-1 ", "login-2 ", "login-3 ", "no tag 2", "and 22 more"][..]),
        (many, &["login-15 ", "84 more problems in 420 pods"]),
    ] {
        let screen = text.lines().take(24).collect::<Vec<_>>().join("\n");
        for term in terms.iter().chain(&["100 workloads (500 pods)"]) {
            assert!(screen.contains(term), "{term:?} is not in:\n{screen}");
        }
        assert!(text.lines().count() < 120, "{text}");
        assert!(text.lines().all(|line| line.chars().count() <= layout::WIDTH), "{text}");
    }
}
