//! Past each limit of docs/limits.md comes a clear refusal, in bounded memory.

use std::{fmt::Write as _, io::Write};

use serde_json::{Value, json};

use crate::{
    APP, REGISTRY, TAG,
    support::{
        Cert, Cut, Image, ImageSpec, Node, Registry, Response, Run, Site, Version, sealed, sha256,
        write,
    },
};

const MIB: usize = 1 << 20;
/// For an unoptimised build, whose code alone takes a third of it.
const PEAK_MIB: u64 = 96;
const INDEX: &str = "application/vnd.oci.image.index.v1+json";
const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";

/// Asserts that a run ends by itself, with little memory and a short answer.
#[track_caller]
fn bounded(node: &mut Node, peak_mib: u64, args: &[&str]) -> Run {
    node.launcher.splice(..0, ["timeout", "-sKILL", "60"].map(String::from));
    let (run, peak) = node.measure(args);
    node.launcher.clear();
    assert!(matches!(run.code, Some(0..=3)), "it did not end by itself: {run}");
    assert!(peak <= peak_mib, "it took {peak} MiB: {run}");
    let printed = run.stdout.len() + run.stderr.len();
    assert!(printed < 200_000, "it printed {printed} bytes");
    run
}

/// Asserts that [`APP`] fails with all of `facts`, and that nothing is left.
#[track_caller]
fn refused(node: &mut Node, facts: &[&str]) {
    ends_with(node, 1, facts);
}

/// The limit is the probe's own, so it cannot say that the pull would fail.
#[track_caller]
fn declined(node: &mut Node, limit: &str) {
    ends_with(node, 3, &[limit]);
}

#[track_caller]
fn ends_with(node: &mut Node, code: i32, facts: &[&str]) {
    let before = node.inventory();
    bounded(node, PEAK_MIB, &["-o", "json", "--timeout", "3s", APP]).assert(code, facts);
    node.assert_store_is(&before);
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// Alters the token, the manifest and a layer in turn, and expects each to fail at its own stage.
fn each_body(node: &mut Node, change: fn(Response) -> Response) {
    let registry = node.registry(REGISTRY);
    registry.use_tokens(&registry);
    let layer = registry.push(TAG).layers.remove(0);
    // Each is met earlier in the pull than the one before it.
    for (part, stage) in [(&*layer, "layers"), ("/manifests/", "manifest"), ("/token", "auth")] {
        let part = part.to_owned();
        registry.alter(move |request, response| {
            let is_target = request.is("GET", &part) && response.status == 200;
            if is_target { change(response) } else { response }
        });
        refused(node, &[&format!("\"{stage}.")]);
    }
}

fn with_body(mut response: Response, body: Vec<u8>) -> Response {
    response.body = body.into();
    response
}

#[test]
fn a_body_that_never_ends() {
    sealed(|node| each_body(node, |sound| with_body(sound, vec![b' '; MIB]).cut(0, Cut::Repeat)));
}

#[test]
fn a_body_far_longer_than_its_descriptor_or_limit() {
    sealed(|node| {
        each_body(node, |sound| {
            let body = [&sound.body[..], &vec![b' '; 8 * MIB]].concat();
            with_body(sound, body)
        });
    });
}

#[test]
fn a_body_that_expands_without_end() {
    sealed(|node| {
        each_body(node, |sound| {
            let bomb = with_body(sound, gzip(&vec![b' '; 16 * MIB]));
            bomb.header("Content-Encoding", "gzip").cut(0, Cut::Repeat)
        });
    });
}

#[test]
#[ignore = "slow: make test-full"]
fn a_body_that_never_ends_and_expands_to_nothing() {
    sealed(|node| {
        each_body(node, |sound| {
            let nothing = with_body(sound, gzip(b"").repeat(1000));
            nothing.header("Content-Encoding", "gzip").cut(0, Cut::Repeat)
        });
    });
}

#[test]
#[ignore = "slow: make test-full"]
fn a_body_that_drips() {
    sealed(|node| each_body(node, |sound| sound.cut(0, Cut::Drip)));
}

#[test]
fn a_refusal_that_never_ends() {
    sealed(|node| {
        let registry = node.registry(REGISTRY);
        let refusal = Response::error(403, "DENIED", &"no ".repeat(1000));
        for how in [Cut::Repeat, Cut::Drip] {
            registry.answer("/", refusal.clone().cut(0, how));
            refused(node, &["manifest.forbidden"]);
        }
    });
}

/// Puts `document` under the tag, on top of what `image` holds, and returns its descriptor.
fn retag(registry: &Registry, image: &mut Image, media_type: &str, document: &str) -> Value {
    image.digest = sha256(document.as_bytes());
    image.manifests.insert(image.digest.clone(), (media_type.into(), document.to_owned().into()));
    registry.push_image(TAG, image);
    json!({"mediaType": media_type, "digest": image.digest, "size": document.len()})
}

fn manifest_of(image: &Image) -> Value {
    serde_json::from_slice(&image.manifests[&image.manifest].1).unwrap()
}

#[test]
fn indexes_nest_eight_deep_and_no_deeper() {
    sealed(|node| {
        let (registry, mut image) = (node.registry(REGISTRY), ImageSpec::default().build());
        let manifest = manifest_of(&image).to_string();
        let mut child = retag(&registry, &mut image, MANIFEST, &manifest);
        for depth in 1..=9 {
            if depth == 9 {
                node.probe(&[APP]).assert(0, &[]);
            }
            let index = json!({"schemaVersion": 2, "manifests": [child]}).to_string();
            child = retag(&registry, &mut image, INDEX, &index);
        }
        declined(node, "limit of 8");
    });
}

#[test]
fn a_manifest_or_config_that_is_too_large_or_too_deep() {
    sealed(|node| {
        let (registry, mut image) = (node.registry(REGISTRY), ImageSpec::default().build());
        let sound = manifest_of(&image);
        let mut serve = |edit: &dyn Fn(&mut Value)| {
            let mut manifest = sound.clone();
            edit(&mut manifest);
            retag(&registry, &mut image, MANIFEST, &manifest.to_string());
        };
        serve(&|it| it["padding"] = "x".repeat(5 * MIB).into());
        refused(node, &["manifest.", "limit"]);
        serve(&|it| it["layers"] = vec![sound["layers"][0].clone(); 1001].into());
        declined(node, "limit of 1000");
        let edit_config = |config: &mut Value| config["padding"] = "x".repeat(9 * MIB).into();
        registry.push_image(TAG, &ImageSpec { edit_config, ..ImageSpec::default() }.build());
        declined(node, "limit of 8");
        retag(&registry, &mut image, MANIFEST, &format!(r#"{{"a":{}"#, "[".repeat(4_000_000)));
        refused(node, &["manifest."]);
    });
}

#[test]
fn the_densest_manifests_within_the_limit_fit_in_memory() {
    sealed(|node| {
        let (registry, mut image) = (node.registry(REGISTRY), ImageSpec::default().build());
        let entry = json!({"digest": image.manifest, "platform": {"architecture": "none"}});
        let index = format!(r#"{{"manifests":[{}{entry}]}}"#, format!("{entry},").repeat(35_000));
        retag(&registry, &mut image, INDEX, &index);
        refused(node, &["manifest.no_platform"]);

        let urls = r#""a","#.repeat(1_000_000);
        let layer = format!(r#"{{"digest":"{}","urls":[{urls}"a"]}}"#, image.manifest);
        retag(&registry, &mut image, MANIFEST, &format!(r#"{{"layers":[{layer}]}}"#));
        refused(node, &["manifest."]);
    });
}

#[test]
fn too_many_headers_or_too_long_a_one() {
    sealed(|node| {
        let registry = node.registry(REGISTRY);
        let many =
            (0..600).fold(Response::status(200), |all, n| all.header(&format!("X-{n}"), "1"));
        for response in [many, Response::status(200).header("X-Long", &"x".repeat(4 * MIB))] {
            registry.answer("/", response);
            refused(node, &[REGISTRY, "limit"]);
        }
    });
}

#[test]
fn redirects_that_never_arrive() {
    sealed(|node| {
        let registry = node.registry(REGISTRY);
        registry.rule(|request| Some(Response::redirect(&format!("{}x", request.path()))));
        refused(node, &["redirect"]);
        assert!(registry.log().len() <= 40, "{} requests", registry.log().len());
    });
}

#[test]
fn a_certificate_chain_that_is_a_maze_or_too_long() {
    for (count, facts) in [(120, &["tls."][..]), (1000, &["tls.", "limit"])] {
        sealed(|node| {
            // Every one of them signs every other, so the paths are beyond counting.
            let ca = Cert::root("Maze");
            let chain = (0..count).fold(ca.issue(REGISTRY), |chain, _| chain.followed_by(&ca));
            node.registry(Site::https(REGISTRY).cert(chain)).push(TAG);
            let run = bounded(node, PEAK_MIB, &["-o", "json", APP]);
            assert!(matches!(run.code, Some(1 | 3)), "{run}");
            assert!(facts.iter().all(|fact| run.stdout.contains(fact)), "{run}");
        });
    }
}

#[test]
fn config_imports_that_loop_multiply_or_never_end() {
    sealed(|node| {
        node.registry(REGISTRY).push(TAG);
        let imports = |list| write("/etc/containerd/config.toml", format!("imports = [{list}]"));
        let settings = |node: &mut Node| bounded(node, PEAK_MIB, &["settings", "-o", "json"]);
        node.containerd.start();
        for number in 0..300 {
            write(
                &format!("/etc/containerd/many/{number}.toml"),
                "imports = ['/etc/containerd/*/*']",
            );
        }
        imports("'config.toml', '/etc/containerd/many/*.toml'");
        settings(node).assert(0, &["limit of 256"]);

        write("/etc/containerd/large.toml", vec![b'#'; 9 * MIB]);
        crate::support::sh(&["mkfifo", "/etc/containerd/pipe.toml"]);
        imports("'large.toml', 'pipe.toml', '/dev/zero'");
        settings(node).assert(0, &["limit of 8 MiB", "pipe.toml", "/dev/zero"]);
    });
}

#[test]
fn input_files_and_pasted_text() {
    sealed(|node| {
        let mut laughs = "kind: Pod\na0: &a0 [x, x, x, x, x, x, x, x, x]\n".to_owned();
        for level in 1..12 {
            let aliases = format!("*a{}, ", level - 1).repeat(9);
            writeln!(laughs, "a{level}: &a{level} [{aliases}]").unwrap();
        }
        let long_alias =
            format!("kind: Pod\na: &a {}\nb: [{}]", "x".repeat(MIB), "*a, ".repeat(9000));
        let names: Vec<_> = (0..10_001).map(|number| format!("a.test/app:{number}")).collect();
        let cases = [
            (laughs, "alias|anchor"),
            (long_alias, "alias|anchor|limit"),
            (format!("kind: Pod\nspec: {}", "[".repeat(100_000)), "depth|deep|recursion|nest"),
            (
                format!(r#"{{"kind":"Pod","spec":{}"#, "[".repeat(100_000)),
                "depth|deep|recursion|nest",
            ),
            (names.join("\n"), "limit of 10000"),
            (format!("a.test/{}:1", "a".repeat(2000)), "limit of 1024"),
            ("a.test/app:1\n".repeat(3 * MIB), "limit of 32"),
        ];
        let refuse = |node: &mut Node, args: &[&str], fact: &str| {
            let run = bounded(node, 160, args);
            let is_named = fact.split('|').any(|term| run.stderr.to_lowercase().contains(term));
            assert!(run.code == Some(2) && is_named, "wanted {fact}: {run}");
        };
        for (text, fact) in cases {
            refuse(node, &["-f", &write("/run/input", text)], fact);
        }
        refuse(node, &["-f", "/dev/zero"], "limit of 32");
        refuse(node, &["--auth-file", "/dev/zero", APP], "limit of 8");
        node.launcher = ["sh", "-c", r#"yes | "$0" "$@""#].map(String::from).to_vec();
        refuse(node, &["explain"], "limit of 16");
    });
}

#[test]
#[ignore = "slow: make test-full"]
fn the_densest_json_within_the_limit_fits_in_memory() {
    sealed(|node| {
        let nested = format!(r#"{}{{"image":0}}{}"#, "[".repeat(100), "]".repeat(100));
        for item in [r#"{"image":0}"#, &nested] {
            let row = format!("[{}],", vec![item; 1000].join(","));
            let text = format!(r#"{{"kind":"Pod","a":[{}0]}}"#, row.repeat(10 * MIB / row.len()));
            bounded(node, 256, &["-f", &write("/run/input", text)]).assert(2, &[]);
        }
    });
}

/// Schema 1 states no sizes, and only containerd 1.x takes it. Elsewhere the stated sizes decide.
#[test]
fn a_search_keeps_to_its_budget_whether_or_not_layers_state_their_size() {
    sealed(|node| {
        let layers = (0..3).map(|_| ImageSpec::random_layer(4 * MIB)).collect();
        let spec = ImageSpec::with_layers(layers);
        let takes_schema_1 = node.containerd.version < Version(2, 0, 0);
        let image = if takes_schema_1 { spec.build_schema_1() } else { spec.build() };
        node.registry(REGISTRY).push_image(TAG, &image);
        let job = json!({"image": APP, "wait": {"failed": null}});
        let request = json!({"jobs": [job], "seconds": 100, "search_bytes": 5 * MIB});
        let before = node.inventory();
        let result = node.ask(&request).remove(0);
        node.assert_store_is(&before);
        assert_eq!(result["warnings"][0]["cause"], "layers.over_budget", "{result}");
        assert!(result["downloaded_bytes"].as_u64().unwrap() <= 5 << 20, "{result}");
    });
}
