use super::*;

const INTERVAL: Duration = Duration::from_mins(5);

fn schedule() -> Schedule {
    let mut schedule = Schedule::new(1);
    schedule.set_node_kind(Some(KindKey::default()));
    schedule
}

fn add(schedule: &mut Schedule, namespace: &str, uid: &str, image: &str, secrets: &[&str]) {
    let pod = PodIdentity {
        namespace: namespace.into(),
        uid: format!("{namespace}/{uid}"),
        secret_names: secrets.iter().map(|&name| name.into()).collect(),
        ..PodIdentity::default()
    };
    let running = RunningPod { workload: format!("pod/{uid}"), images: vec![image.into()] };
    schedule.update(&pod, Some(running));
}

/// Admits the pods, and gives a time at which all of their images are due.
fn all_due(schedule: &mut Schedule) -> Instant {
    let now = Instant::now();
    assert!(schedule.start(now, INTERVAL).is_none());
    now + INTERVAL
}

#[test]
fn pods_share_a_probe_only_with_equal_logins() {
    let mut schedule = schedule();
    for namespace in ["a", "b"] {
        for (uid, secrets) in [("1", &[][..]), ("2", &["login"]), ("3", &["login"])] {
            add(&mut schedule, namespace, uid, "app", secrets);
        }
    }
    all_due(&mut schedule);
    let kind = serde_json::json!(KindKey::default().for_image("app"));
    let secrets = ["null", r#"["a",["login"]]"#, r#"["b",["login"]]"#];
    assert_eq!(
        schedule.entries.keys().map(ToString::to_string).collect::<Vec<_>>(),
        secrets.map(|secrets| format!(r#"["app",{secrets},{kind}]"#))
    );
}

#[test]
fn tenants_that_fill_the_node_push_out_only_their_own_images() {
    let mut schedule = schedule();
    for (tenant, n) in (0..10).flat_map(|tenant| (0..100).map(move |n| (tenant, n))) {
        add(&mut schedule, &format!("t{tenant}"), &n.to_string(), &format!("{tenant}-{n}"), &[]);
    }
    add(&mut schedule, "victim", "web", "zzz", &[]);
    all_due(&mut schedule);
    assert_eq!((schedule.entries.len(), schedule.skipped()), (NODE_IMAGES, 1001 - NODE_IMAGES));
    assert!(schedule.entries.keys().any(|subject| subject.image == "zzz"));
}

#[test]
fn a_tenant_whose_probe_hangs_does_not_hold_up_an_image_that_it_shares() {
    let mut schedule = schedule();
    for n in 0..10 {
        add(&mut schedule, "a", &n.to_string(), &format!("slow-{n}"), &[]);
    }
    let now = all_due(&mut schedule);
    let _hangs = schedule.start(now, INTERVAL).unwrap();
    for namespace in ["a", "victim"] {
        add(&mut schedule, namespace, "web", "shared", &[]);
    }
    assert!(schedule.start(now, INTERVAL).is_none());
    assert_eq!(schedule.start(now + INTERVAL, INTERVAL).unwrap().subject.image, "shared");
    assert!(schedule.start(now + INTERVAL, INTERVAL).is_none());
}

#[test]
fn a_tenant_that_keeps_changing_its_images_gets_no_more_turns() {
    let (mut schedule, start, mut turns) = (schedule(), Instant::now(), 0);
    for second in 0..1200 {
        let now = start + Duration::from_secs(second);
        add(&mut schedule, "a", &(second % 60).to_string(), &format!("app:{second}"), &[]);
        while let Some(mut turn) = schedule.start(now, INTERVAL) {
            let held = turn.workload.is_some().then(|| Claim::Held { version: "1".into() });
            (turn.claim, turns) = (held.unwrap_or_default(), turns + 1);
            schedule.finish(turn, now, INTERVAL);
        }
        assert!(schedule.entries.len() <= NAMESPACE_IMAGES + 2 * NAMESPACE_TURNS as usize);
    }
    assert!((100..=4 * NAMESPACE_TURNS).contains(&turns), "{turns}");
}

#[test]
fn a_claim_is_released_at_its_next_turn_once_the_pod_or_the_runtime_has_gone() {
    let losses: [fn(&mut Schedule); 2] =
        [|it| it.keep_only(&HashSet::new()), |it| it.set_node_kind(None)];
    for lose in losses {
        let mut schedule = schedule();
        add(&mut schedule, "a", "web", "app", &[]);
        let now = all_due(&mut schedule);
        let turn = schedule.start(now, INTERVAL).unwrap();
        assert_eq!(turn.workload.as_deref(), Some("a/pod/web"));
        schedule.finish(Turn { claim: Claim::Held { version: "1".into() }, ..turn }, now, INTERVAL);
        lose(&mut schedule);
        assert!(schedule.start(now + INTERVAL / 2, INTERVAL).is_none());
        let turn = schedule.start(now + INTERVAL * 2, INTERVAL).unwrap();
        assert_eq!(turn.workload, None);
        schedule.finish(Turn { claim: Claim::Unknown, ..turn }, now + INTERVAL * 2, INTERVAL);
        assert!(schedule.entries.is_empty());
    }
}
