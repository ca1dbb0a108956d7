use jiff::Timestamp;
use k8s_openapi::api::core::v1::Event;
use serde_json::{Value, from_value, json};

use super::{
    choose::History,
    gone::{self, Creation, Pulled},
    jobs::{JobRun, Schedule, family},
};
use crate::model::text;

const DAY: i64 = 86_400;

fn time(second: i64) -> String {
    Timestamp::from_second(second).unwrap().to_string()
}

fn event(object: &str, uid: &str, reason: &str, message: &str, second: i64) -> Event {
    let object = json!({"name": object, "uid": uid});
    let source = json!({"host": "node1"});
    let event = json!({"metadata": {}, "involvedObject": object, "source": source,
        "reason": reason, "message": message, "lastTimestamp": time(second)});
    from_value(event).unwrap()
}

fn template(image: &str) -> Value {
    json!({"spec": {"containers": [{"name": "app", "image": image}]}})
}

/// Reads a story such as `job migrate a 0 Failed; fails migrate-x 5`, with times in seconds.
fn history(story: &str) -> History {
    let mut history = History::default();
    let mut warnings = Vec::new();
    for step in story.split("; ") {
        let number = |word: &str| word.parse::<i64>().unwrap();
        match step.split(' ').collect::<Vec<_>>()[..] {
            ["fails", pod, at] => {
                let message = "Failed to pull image \"app:1\": not found";
                warnings.push(event(pod, pod, "Failed", message, number(at)));
            }
            ["pulls", pod, at] => {
                let message = "Successfully pulled image \"app:1\" in 1s";
                history.pulled.extend(Pulled::of(&event(pod, pod, "", message, number(at))));
            }
            ["makes", job, uid, pod, at] => {
                let made = event(job, uid, "", &format!("Created pod: {pod}"), number(at));
                history.creations.extend(Creation::of(&made));
            }
            ["job", name, uid, at, end, ref cron_job @ ..] => {
                let owner = |name| json!({"apiVersion": "", "uid": "", "kind": "CronJob", "name": name, "controller": true});
                let owners: Vec<_> = cron_job.iter().map(owner).collect();
                let end = json!({"type": end, "status": "True", "reason": "DeadlineExceeded",
                    "lastTransitionTime": time(number(at) + 15)});
                let job = json!({
                    "metadata": {"name": name, "uid": uid, "creationTimestamp": time(number(at)),
                        "ownerReferences": owners},
                    "spec": {"template": template("app:1")},
                    "status": {"conditions": [end]},
                });
                history.jobs.extend(JobRun::of(from_value(job).unwrap()));
            }
            ["cron", name, image, ref more @ ..] => {
                let spec = json!({"schedule": "", "suspend": more == ["suspended"],
                    "jobTemplate": {"spec": {"template": template(image)}}});
                let cron_job = json!({"metadata": {"name": name}, "spec": spec});
                history.schedules.extend(Schedule::of(from_value(cron_job).unwrap()));
            }
            _ => panic!("{step}"),
        }
    }
    history.gone = gone::pods(&warnings, &history.pulled);
    history
}

fn chosen(story: &str, named: &str, now: i64) -> String {
    let named: Vec<_> = named.split_whitespace().map(|name| name.parse().unwrap()).collect();
    let found = history(story).podless(&named, Timestamp::from_second(now).unwrap());
    text::list(found.iter().map(|one| {
        let basis = match (&one.template, &one.last_pod) {
            (Some(_), Some(_)) => "both",
            (Some(_), None) => "template",
            (None, _) => "events",
        };
        format!("{} {basis}", one.owner)
    }))
}

#[test]
fn a_failure_counts_while_it_is_the_last_word_on_its_job() {
    let hook = "makes hook-5 a hook-5-x 0; fails hook-5-x 5";
    for (more, expected) in [
        ("job other b 9 Complete", "job/hook-5 events"),
        ("job hook-5 a 0 Failed", "job/hook-5 both"),
        ("job hook-6 b 0 Complete", "job/hook-5 events"),
        ("pulls web 2", "job/hook-5 events"),
        // The pod or another got the image after all.
        ("pulls hook-5-x 9", ""),
        ("pulls web 9", ""),
        // The Job went on, or was run again.
        ("job hook-5 a 0 Complete", ""),
        ("job hook-5 a 0 Active", ""),
        ("job hook-5 b 9 Complete", ""),
        ("makes hook-5 b hook-5-y 9", ""),
        ("job hook-5 a 0 Failed; job hook-6 b 9 Complete", ""),
        ("makes hook-6 b hook-6-y 9; fails hook-6-y 10", "job/hook-6 events"),
    ] {
        assert_eq!(chosen(&format!("{hook}; {more}"), "", 60), expected, "{more}");
    }
}

#[test]
fn other_pods_that_are_gone_count_only_when_named() {
    let rolled_past = "fails web-5d8f-x 5; fails debug 5";
    assert_eq!(chosen(rolled_past, "", 60), "");
    assert_eq!(chosen(rolled_past, "deploy/web", 60), "");
    assert_eq!(chosen(rolled_past, "debug", 60), "pod/debug events");
}

#[test]
fn a_failed_job_is_suspected_for_a_day_without_its_events() {
    assert_eq!(chosen("job migrate a 0 Failed", "", DAY), "job/migrate template");
    assert_eq!(chosen("job migrate a 0 Failed", "", 2 * DAY), "");
    assert_eq!(chosen("job migrate a 0 Failed; fails migrate-x 5", "", 60), "job/migrate both");
}

#[test]
fn a_cron_job_is_checked_unless_its_last_run_vouches_for_it() {
    let failed = "job n-29975100 a 0 Failed n; fails n-29975100-x 5";
    let deleted = "makes n-29975100 a n-29975100-x 0; fails n-29975100-x 5";
    for (story, named, expected) in [
        ("cron n app:1".into(), "", "cronjob/n template"),
        ("cron n app:1 suspended".into(), "", ""),
        ("cron n app:1 suspended".into(), "cj/n", "cronjob/n template"),
        ("cron n app:1; job r a 0 Complete n".into(), "", ""),
        ("cron n app:1; job r a 0 Complete n".into(), "cj/n", "cronjob/n template"),
        ("cron n app:2; job r a 0 Complete n".into(), "", "cronjob/n template"),
        ("cron n app:1; job r a 0 Active n".into(), "cj/n", ""),
        (format!("cron n app:1; {failed}"), "", "cronjob/n both"),
        (format!("cron n app:2; {failed}"), "", "cronjob/n template"),
        (format!("cron n app:1; {failed}; job r b 9 Complete n"), "", ""),
        (format!("cron n app:1; {deleted}"), "", "cronjob/n both"),
        (deleted.into(), "", ""),
    ] {
        assert_eq!(chosen(&story, named, 60), expected, "{story}");
    }
}

#[test]
fn the_runs_of_a_hook_are_one_family() {
    for run in ["db-migrate-7", "db-migrate-v1.4.2", "db-migrate-x7kq2", "db-a3f09c1-migrate-1700"]
    {
        assert_eq!(family(run), ["db", "migrate"]);
    }
    assert_ne!(family("backup-db1"), family("backup-db2"));
}

#[test]
fn events_tell_of_the_node_the_image_and_the_missing_secrets() {
    let missing = "Unable to retrieve some image pull secrets (a, b); attempting to pull the image";
    let warnings = [
        event("p", "p", "FailedToRetrieveImagePullSecret", missing, 1),
        event("p", "p", "Failed", "Failed to pull image \"app:1\": denied", 2),
        event("p", "p", "Failed", "Error: ErrImagePull", 3),
    ];
    let [pod] = &gone::pods(&warnings, &[])[..] else { panic!() };
    assert_eq!(pod.node.as_deref(), Some("node1"));
    assert_eq!(text::list(pod.pulls.iter().map(|pull| &pull.image)), "app:1");
    assert_eq!(pod.missing_secrets, ["a", "b"]);
}
