//! `pullprobe url`. Under `make test-ansible`, the real `get_url` must agree with each verdict.

use std::{env, io::Write as _, process::Stdio, sync::Mutex};

use serde_json::json;

use crate::{
    CI, STALE,
    support::{Answer, Cert, Cut, Login, Node, Response, Run, Server, Site, items, sealed, write},
};

const FILES: &str = "files.example.test";
const STORE: &str = "store.example.test";
const KUBEADM: &str = "https://files.example.test/v1.34.3/kubeadm";
const CONTENT: &str = "\x7fELF and the rest of a program";

fn serve(node: &Node, site: impl Into<Site>) -> Server {
    let server = node.server(site);
    server.answer("/v1.34.3/kubeadm", Response::ok("text/html", CONTENT));
    server
}

fn with_login(login: Login) -> String {
    KUBEADM.replace("://", &format!("://{}:{}@", login.user, login.password))
}

fn probe(node: &Node, list: &str, flags: &[&str]) -> Run {
    let mut command = node.command(&[&["url", "-f", "-"], flags].concat());
    let mut child = command.stdin(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(list.as_bytes()).unwrap();
    node.finish(child)
}

/// `expected` is `pass` or a cause. Returns the text report.
#[track_caller]
fn check(node: &Node, url: &str, flags: &[&str], expected: &str) -> Run {
    let run = probe(node, url, &[flags, &["-vv", "-o", "json"]].concat());
    let result = run.result();
    let found = result["failure"]["cause"].as_str().or(result["verdict"].as_str());
    assert_eq!(found, Some(expected), "{result:#}");
    if let Some(fetched) = get_url_fetches(node, url, flags) {
        assert_eq!(fetched, expected == "pass", "get_url disagrees with {expected}");
    }
    let text = probe(node, url, flags);
    let foreign = ["containerd", "hosts.toml", "registry's owner", "Go "];
    assert!(!foreign.iter().any(|word| text.stdout.contains(word)), "{}", text.stdout);
    text
}

/// None without Ansible.
fn get_url_fetches(node: &Node, url: &str, flags: &[&str]) -> Option<bool> {
    let python = format!("{}/python", env::var("PULLPROBE_TEST_ANSIBLE").ok()?);
    let _ = std::fs::remove_file("/run/fetched");
    let arguments = json!({"ANSIBLE_MODULE_ARGS": {
        "url": url,
        "dest": "/run/fetched",
        "tmp_dest": "/run",
        "_ansible_remote_tmp": "/run/ansible",
        "checksum": crate::support::sha256(CONTENT.as_bytes()),
        "validate_certs": !flags.contains(&"--no-verify"),
        "force_basic_auth": flags.contains(&"--send-login"),
        "timeout": if flags.contains(&"--timeout") { 1 } else { 10 },
    }});
    let mut module = std::process::Command::new(python);
    module.args(["-Bm", "ansible.modules.get_url", &write("/run/args", arguments.to_string())]);
    let output = module.env_clear().envs(node.shell.clone()).output().unwrap();
    assert!(output.stdout.contains(&b'{'), "{}", String::from_utf8_lossy(&output.stderr));
    Some(output.status.success())
}

#[test]
fn no_part_of_a_login_is_printed_or_looked_up() {
    static QUESTIONS: Mutex<Vec<u8>> = Mutex::new(Vec::new());
    sealed(|node| {
        node.dns.alter(|question, reply| {
            QUESTIONS.lock().unwrap().extend(question);
            Some(reply)
        });
        node.server(FILES).answer("/app@1.0/", Response::ok("text/plain", CONTENT));
        for (line, code) in [
            ("https://ci:P@xq7/zk9@files.example.test/kubeadm", 3),
            ("https://Xq7/zk9@files.example.test/kubeadm", 3),
            ("https://xq7:2024?zk9@files.example.test/kubeadm", 3),
            ("https://ci:xq7#zk9@files.example.test/kubeadm", 1),
            ("curl -u ci:xq7 https://files.example.test/kubeadm", 1),
            ("wget https://files.example.test/kubeadm --password=xq7@zk9", 1),
            ("-H 'Authorization: token xq7'", 1),
        ] {
            for format in ["text", "json", "line"] {
                let run = probe(node, line, &["-vv", "-o", format]);
                let printed = run.assert(code, &[]).stdout.to_lowercase() + &run.stderr;
                assert!(!printed.contains("xq7") && !printed.contains("zk9"), "{printed}");
            }
        }
        assert!(QUESTIONS.lock().unwrap().is_empty());
        let plain = format!("https://{FILES}/@scope/app@1.0/kubeadm");
        check(node, &plain, &[], "pass").assert(0, &[&plain]);
        assert!(!QUESTIONS.lock().unwrap().is_empty());
    });
}

#[test]
fn a_list_of_short_lines_fits_in_memory() {
    sealed(|node| {
        for (lines, code) in [(10_000, 1), (1 << 19, 2)] {
            let list = write("/run/urls", "a\n".repeat(lines));
            let (run, peak) = node.measure(&["url", "-o", "line", "-f", &list]);
            assert!(run.code == Some(code) && peak < 128, "{peak} MiB: {}", run.stderr);
            assert_eq!(run.stderr.contains("limit of 10000 URLs"), code == 2);
        }
    });
}

#[test]
fn a_list_gets_one_result_a_line_and_the_hosts_behind_its_redirects() {
    sealed(|node| {
        let signed = format!("https://{STORE}/v1.34.3/kubeadm?X-Amz-Signature={}", CI.password);
        node.keep_secret(CI);
        node.server(FILES).answer("/kubeadm", Response::redirect(&signed));
        serve(node, STORE);
        check(node, KUBEADM, &[], "pass").assert(0, &["kubeadm passes"]);
        let list = format!("{KUBEADM}\r\nhttps://{FILES}/runc\r\n{{{{ files_repo }}}}/crictl\r\n");
        let report = probe(node, &list, &["-o", "json"]).assert(1, &[]).report();
        let results = items(&report["results"]);
        let causes: Vec<_> = results.iter().map(|it| it["failure"]["cause"].as_str()).collect();
        assert_eq!(causes, [None, Some("file.not_found"), Some("reference.invalid")]);
        assert_eq!(results[0]["hosts_needed"], json!([FILES, STORE].map(|it| format!("{it}:443"))));
        probe(node, &list, &[]).assert(1, &["3 files: 1 pass, 2 fail"]);
        probe(node, "file:///srv/kubeadm", &[]).assert(3, &["file.unchecked"]);
        assert!(probe(node, "# nothing\n", &[]).assert(2, &[]).stderr.contains("names no URL"));
    });
}

#[test]
fn each_answer_that_is_not_the_file() {
    let stalls = || Response::ok("text/plain", CONTENT).cut(0, Cut::Hang);
    for (response, cause) in [
        (Response::status(404), "file.not_found"),
        (Response::status(403), "file.forbidden"),
        (Response::status(429), "file.rate_limited"),
        (Response::status(502), "file.server_error"),
        (Response::web_page(), "file.web_page"),
        (Response::redirect(KUBEADM), "file.redirect_loop"),
        (Response::redirect("https://gone.example.test/"), "dns.nxdomain"),
        (Response::hang_up(), "connect.reset"),
        (stalls(), "file.stalled"),
    ] {
        sealed(|node| {
            node.server(FILES).answer("/kubeadm", response);
            check(node, KUBEADM, &["--timeout", "1s"], cause);
        });
    }
}

#[test]
fn a_login_waits_for_a_challenge_unless_it_is_forced() {
    for challenges in [true, false] {
        sealed(|node| {
            node.keep_secret(CI);
            node.keep_secret(STALE);
            node.server(FILES).rule(move |request| {
                let sent = request.header("authorization").unwrap_or_default();
                Some(match sent.strip_prefix("Basic ") {
                    Some(it) if it == CI.encoded() => Response::ok("text/plain", CONTENT),
                    _ if challenges => Response::status(401)
                        .header("WWW-Authenticate", "Basic realm=\"files\"")
                        .with_body(sent.to_owned()),
                    _ => Response::status(404),
                })
            });
            check(node, &with_login(CI), &["--send-login"], "pass");
            if challenges {
                check(node, &with_login(CI), &[], "pass");
                check(node, &with_login(STALE), &[], "auth.bad_credentials");
                check(node, KUBEADM, &[], "auth.no_credentials");
                write("/var/lib/home/.netrc", format!("machine {STORE} login a password b"));
                check(node, KUBEADM, &[], "auth.no_credentials");
            } else {
                check(node, &with_login(CI), &[], "file.not_found").assert(1, &["--send-login"]);
            }
            write("/var/lib/home/.netrc", format!("machine {FILES}\n  login a password b"));
            probe(node, KUBEADM, &[]).assert(3, &[".netrc"]);
        });
    }
}

#[test]
fn another_hosts_challenge_gets_no_login() {
    sealed(|node| {
        let elsewhere = Response::redirect(&format!("https://{STORE}/kubeadm"));
        node.server(FILES).answer("/kubeadm", elsewhere);
        let store = node.server(STORE);
        store.answer("/", Response::status(401).header("WWW-Authenticate", "Basic realm=\"x\""));
        let run = check(node, &with_login(CI), &[], "auth.no_credentials");
        assert!(!run.stdout.contains("force_basic_auth"), "{run}");
        assert!(store.log().iter().all(|(request, _)| request.count("authorization") == 0));
    });
}

#[test]
fn a_login_for_port_443_does_not_go_to_port_80() {
    sealed(|node| {
        node.server(FILES).answer("/kubeadm", Response::redirect(&format!("http://{FILES}/x")));
        let plain = node.server(Site::http(FILES));
        plain.answer("/", Response::status(401).header("WWW-Authenticate", "Basic realm=\"x\""));
        let url = with_login(CI).replace(FILES, &format!("{FILES}:443"));
        check(node, &url, &[], "auth.no_credentials");
        assert!(plain.log().iter().all(|(request, _)| request.count("authorization") == 0));
    });
}

#[test]
fn a_gateway_that_wants_its_cookie_is_no_failure() {
    sealed(|node| {
        let files = serve(node, FILES);
        files.rule(|request| {
            let gate = Response::redirect(KUBEADM).header("Set-Cookie", "seen=1; Path=/");
            request.header("cookie").is_none().then_some(gate)
        });
        probe(node, KUBEADM, &[]).assert(3, &["file.unchecked", "cookie"]);
        assert_ne!(get_url_fetches(node, KUBEADM, &[]), Some(false));

        let elsewhere = Response::redirect(&format!("https://{STORE}/absent"));
        files.answer("/kubeadm", elsewhere.header("Set-Cookie", "seen=1"));
        node.server(STORE);
        check(node, KUBEADM, &[], "file.not_found");
    });
}

#[test]
fn trust_is_openssls_and_not_gos() {
    sealed(|node| {
        let ca = Cert::root("Example Corp Root");
        serve(node, Site::https(FILES).cert(Cert::draft(FILES).no_san().signed_by(&ca)));
        check(node, KUBEADM, &["--no-verify"], "pass");
        let unhashed = write("/etc/ssl/certs/corp.pem", ca.pem());
        check(node, KUBEADM, &[], "tls.unknown_authority").assert(1, &["get_url does not trust"]);
        probe(node, KUBEADM, &["--ca-file", &unhashed]).assert(0, &["not the node's real"]);
        let ansibles = write("/etc/pki/tls/certs/corp.pem", ca.pem());
        check(node, KUBEADM, &[], "pass");
        std::fs::remove_file(ansibles).unwrap();
        node.shell.push(("SSL_CERT_FILE", unhashed));
        check(node, KUBEADM, &[], "pass");
        serve(node, Site::https(STORE).cert(Cert::draft(FILES).no_san().signed_by(&ca)));
        check(node, &KUBEADM.replace(FILES, STORE), &[], "tls.name_mismatch");
    });
}

#[test]
fn the_proxy_is_the_one_that_python_picks() {
    sealed(|node| {
        serve(node, FILES);
        let (proxy, address) = (node.proxy(), node.address(FILES));
        node.dns.set(FILES, Answer::NoSuchName);
        check(node, KUBEADM, &[], "dns.nxdomain");
        node.shell.extend([("HTTPS_PROXY", "http://proxy.example.test:9".into())]);
        node.shell.extend([("https_proxy", proxy.url()), ("http_proxy", proxy.url())]);
        check(node, KUBEADM, &[], "pass");
        proxy.require(CI);
        check(node, KUBEADM, &[], "connect.proxy_auth");

        serve(node, Site::http(FILES));
        let by_address = KUBEADM.replace("https", "http").replace(FILES, &address.to_string());
        node.shell.push(("no_proxy", format!("{address}/8")));
        check(node, &by_address, &[], "connect.proxy_auth").assert(1, &["Python does not match"]);
        node.shell.push(("no_proxy", address.to_string()));
        check(node, &by_address, &[], "pass");
    });
}
