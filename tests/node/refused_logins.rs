//! A login that is refused is sent only a few times, however many images need it.

use serde_json::{Value, json};

use crate::{
    CI, REGISTRY, STALE,
    support::{ImageSpec, Node, Registry, Request, Response, Run, Server, items, sealed, write},
};

/// One real pull sends a refused login five times.
const A_FEW: usize = 6;

/// Serves 30 private images, and gives the file that lists them.
fn private_images(node: &Node) -> (Registry, String) {
    let registry = node.registry(REGISTRY);
    registry.require(CI);
    let image = ImageSpec::default().build();
    let names: Vec<_> = (0..30).map(|n| format!("team/app{n:02}:1")).collect();
    for name in &names {
        registry.push_image(name, &image);
    }
    let lines: Vec<_> = names.iter().map(|name| format!("{REGISTRY}/{name}")).collect();
    (registry, write("/run/images", lines.join("\n")))
}

fn has_login(request: &Request) -> bool {
    let basic = request.header("authorization").is_some_and(|it| it.starts_with("Basic "));
    basic || !request.parameter("password").is_empty()
}

pub fn refusals(server: &Server) -> usize {
    let log = server.log();
    log.iter().filter(|(request, response)| has_login(request) && response.status == 401).count()
}

/// How many images have this cause, or else this verdict.
fn count(run: &Run, outcome: &str) -> usize {
    let has_it = |result: &&Value| {
        result["failure"]["cause"].as_str().or(result["verdict"].as_str()) == Some(outcome)
    };
    items(&run.report()["results"]).iter().filter(has_it).count()
}

#[test]
fn every_image_gets_the_finding_of_the_first_few() {
    for (uses_tokens, flags) in [(false, &[][..]), (true, &["--jobs=30"]), (true, &["--repeat=3"])]
    {
        sealed(|node| {
            let (registry, list) = private_images(node);
            let service = node.server("auth.example.test");
            if uses_tokens {
                registry.use_tokens(&service);
            }
            node.docker_login(REGISTRY, STALE);
            let run = node.probe(&[&["-o=json", "-f", &list], flags].concat());
            assert_eq!(count(&run, "auth.bad_credentials"), 30, "{run}");
            let sent = refusals(&registry) + refusals(&service);
            assert!((1..=A_FEW).contains(&sent), "{sent} times");
        });
    }
}

#[test]
fn a_refused_header_is_a_refused_login() {
    sealed(|node| {
        let (registry, list) = private_images(node);
        node.keep_secret(STALE);
        let header = format!("[header]\nAuthorization = \"Basic {}\"\n", STALE.encoded());
        node.hosts_toml(REGISTRY, format!("{header}[host]\n"));
        let run = node.probe(&["-o=json", "-f", &list]);
        assert_eq!(count(&run, "auth.bad_credentials"), 30, "{run}");
        assert!(refusals(&registry) <= A_FEW, "{} times", refusals(&registry));
    });
}

#[test]
fn repositories_that_a_sound_login_may_not_read_condemn_no_other() {
    for uses_tokens in [false, true] {
        sealed(|node| {
            let (registry, list) = private_images(node);
            let service = node.server("auth.example.test");
            let refusal = || Response::error(401, "UNAUTHORIZED", "no access");
            if uses_tokens {
                registry.use_tokens(&service);
                // As many do, it takes no POST.
                service.rule(move |request| {
                    let is_closed = request.parameter("scope").concat().contains("/app0");
                    (is_closed || request.method == "POST").then(refusal)
                });
            } else {
                let challenge = refusal().header("WWW-Authenticate", "Basic realm=\"r\"");
                registry.answer("/team/app0", challenge);
            }
            node.docker_login(REGISTRY, CI);
            let run = node.probe(&["-o=json", "-f", &list]);
            assert_eq!(
                [count(&run, "auth.bad_credentials"), count(&run, "pass")],
                [10, 20],
                "{run}"
            );
        });
    }
}

#[test]
fn where_a_login_cannot_be_tested_alone_the_untried_images_are_incomplete() {
    sealed(|node| {
        let (registry, list) = private_images(node);
        registry
            .rule(|request| (request.path() == "/v2/").then(|| Response::json(200, &json!({}))));
        node.docker_login(REGISTRY, STALE);
        let run = node.probe(&["-o=json", "-f", &list]);
        assert!(count(&run, "incomplete") >= 20 && count(&run, "pass") == 0, "{run}");
        assert!(refusals(&registry) <= 8, "{} times", refusals(&registry));
    });
}

#[test]
fn a_proxys_refused_login_is_bounded_too() {
    sealed(|node| {
        let (_, list) = private_images(node);
        let proxy = node.proxy();
        proxy.require(STALE);
        node.keep_secret(STALE);
        node.containerd.env.push(("HTTPS_PROXY", proxy.url()));
        proxy.require(CI);
        let run = node.probe(&["-o=json", "-f", &list]);
        assert_eq!(count(&run, "connect.proxy_auth"), 30, "{run}");
        assert!((1..=A_FEW).contains(&proxy.refused_logins()), "{} times", proxy.refused_logins());
    });
}

#[test]
fn a_list_of_files_does_not_lock_an_account() {
    sealed(|node| {
        let server = node.server("files.example.test");
        server.answer("/", Response::status(401).header("WWW-Authenticate", "Basic realm=\"r\""));
        node.keep_secret(STALE);
        let url = |n| format!("https://{}:{}@files.example.test/{n}\n", STALE.user, STALE.password);
        let list = write("/run/urls", (0..30).map(url).collect::<String>());
        let run = node.run(&["url", "-o=json", "-f", &list]);
        assert_eq!([count(&run, "auth.bad_credentials"), refusals(&server)], [8, 8], "{run}");
        assert_eq!(count(&run, "incomplete"), 22, "{run}");
    });
}

#[test]
fn a_later_node_of_the_run_does_not_send_what_an_earlier_one_had_refused() {
    sealed(|node| {
        let (registry, list) = private_images(node);
        node.docker_login(REGISTRY, STALE);
        let mut shared = json!({"key": "k", "share": {"index": 0, "of": 50}});
        for expected in [3, 3] {
            let file = write("/run/shared.json", shared.to_string());
            let run = node.probe(&["-o=json", "-f", &list, "--shared-run", &file]);
            assert_eq!([count(&run, "auth.bad_credentials"), refusals(&registry)], [30, expected]);
            shared["refused_logins"] = run.report()["shared_run"]["refused_logins"].clone();
        }
    });
}
