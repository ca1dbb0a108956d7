use std::{fmt::Write as _, io};

use proptest::{prelude::*, test_runner::RngSeed};

use super::{InputError, Inputs, Wanted, images::MAX_IMAGES};
use crate::model::{Digest, Reference, text};

const CLEAN: [&str; 2] = ["reg.test/team/app:1.0", "nginx:1.27"];
const RELEASE: &str = include_str!("testdata/release.yaml");

fn read(source: impl io::Read) -> Result<Vec<Wanted>, InputError> {
    let mut inputs = Inputs::default();
    inputs.read(source)?;
    inputs.wanted()
}

fn images(input: impl AsRef<[u8]>) -> Vec<String> {
    let input = input.as_ref();
    let wanted = read(input).unwrap_or_else(|e| panic!("{e}: {}", String::from_utf8_lossy(input)));
    wanted.into_iter().map(|wanted| wanted.image).collect()
}

fn owners(input: &str) -> Vec<String> {
    let wanted = read(input.as_bytes()).unwrap();
    wanted.iter().map(|w| format!("{} for {}", w.image, w.wanted_by.join(", "))).collect()
}

fn refusal(input: impl AsRef<[u8]>) -> String {
    read(input.as_ref()).unwrap_err().to_string()
}

#[test]
fn a_list_of_only_full_names_reads_as_it_does_with_a_comment() {
    let pinned = format!("reg.test/app@{}", Digest::sha256(b""));
    let list =
        ["library/nginx", "[::1]:5000/a-b_c:1", &pinned, "docker.io/library/nginx"].join("\n");
    let seen = |text: &str| {
        let wanted = read(text.as_bytes()).unwrap().into_iter();
        wanted.map(|it| (it.image, it.wanted_by, it.sources)).collect::<Vec<_>>()
    };
    assert_eq!(seen(&list).len(), 3);
    assert_eq!(seen(&list), seen(&format!("{list}\n# That is all.")));
}

#[test]
fn every_form_gives_the_same_images_as_a_clean_list() {
    for form in [
        "@A\n@B\n",
        "\u{feff}# images\r\n\r\n  @A  # ours\r\n@B\r\n\x1a",
        "@A\r@B\r@A\rdocker.io/library/@B",
        "---\nimages:\n  - \"@A\"\n  - '@B'\n",
        "control plane:\n* `@A`\n* “@B”\u{a0}",
        "1. @A\n2. @B",
        "@A @B @A",
        "'@A @B'",
        "@A,@B,\n",
        "[\"@A\",\"@B\"]",
        "[\"@A\"] [\"@B\"]",
        "[\n  \"@A\",\n  \"@B\"\n]\n",
        "[@A @B]",
        "      2 @A\n     11 @B\n",
        "        image: \"@A\"\n      - image: @B\n",
        "docker pull @A\nsudo crictl pull @B",
        "$ kubeadm config images list\nW0102 10:00:00.000001  77 version.go:104] no \
         internet\n@A\n@B",
        "\x1b[32m@A\x1b[0m\n@B",
        "Image\n-----\n@A\n@B\n",
        "Release report,\n\nuse,image\n\"app, main\",@A\nweb,@B",
        "name;image\napp;@A\n;\nweb;@B",
        "repository,tag\nreg.test/team/app,1.0\n\"nginx\",\"1.27\"",
        "| Image | Use |\n|---|---|\n| `@A` | the app |\n| @B | |",
        "NAME    RESTARTS     IMAGES\nweb-1   1 (2d ago)   @A,@B\nweb-2   0            <none>",
        "REF   TYPE   DIGEST\n@A   application/json   sha256:ab\n@B   application/json   sha256:cd",
        "IMAGE               TAG      IMAGE ID        SIZE\n\
         reg.test/team/app   1.0      0123456789abc   3.1MB\n\
         reg.test/pinned     <none>   0123456789abd   3.1MB\n\
         <none>              <none>   0123456789abe   3.1MB\n\
         nginx               1.27     0123456789abf   70MB\n",
        "reg.test/team/app 1.0 0123456789abc 3.1MB\nnginx 1.27 0123456789ab 2 days ago 70MB",
        "REF          TYPE             SIZE  PLATFORMS\n@A application/json 1 KiB linux/amd64\n@B \
         application/json 1 KiB -",
        "IMAGE   ID\n@A   0123456789ab\n<untagged>   0123456789ac\n@B   0123456789ad",
        "POD   INIT_IMAGES   MAIN_IMAGE\nweb-1   @A   @B",
        "NAME   AGE   IP\npod/a   2d   <none>\n\nNAME   AGE   IMAGES\nweb   2d   @A,@B\n\nNAME   \
         AGE   SELECTOR\ndb   2d   a=b",
        "shop   web-1   @A\nshop   db-0    @B",
        "web-1: @A,\ndb-0: @B,",
        "@A     @B%",
        "@A\n---\nnull\n---\n0123456789abc\n@B",
        "- name: a\n  image: @A\n  imagePullPolicy: Never\n  Image:  @B\n  Image ID:\n",
        "a.yaml:  image: @A\nb.yaml:12:  - image: @B",
        "set -e\nctr -n k8s.io images pull @A\ndocker image pull --platform linux/amd64 @B",
        "podman pull @A @B",
        "services:\n  web:\n    image: @A\n    ports:\n      - 80:80\n  db:\n    image: @B",
        "coalesce.go:286: warning: skipped value for a: Not a table.\n---\ncontainers:\n- image: \
         @A\n- image: @B",
        "{\"pod\": \"a\", \"image\": \"@A\"}\n{\"pod\": \"b\", \"image\": \"@B\"}",
        r#"{"kind": "Images", "images": ["@A", "@B"]}"#,
        r#"{"images": [{"repoTags": ["@A"]}, {"repoTags": []}, {"repoTags": ["@B"]}]}"#,
        r#"[{"name": "a", "image": "@A"}][{"name": "b", "image": "@B"}]"#,
        "containers:\n- image: @A\n- image: @B\n",
        "NAME: shop\nREVISION: 1\nHOOKS:\n---\nkind: Pod\nspec: {containers: [{image: @A}]}\n\
         MANIFEST:\n---\nkind: Pod\nspec: {containers: [{image: @B}]}\n\nNOTES:\nRun: this: [\n",
    ] {
        assert_eq!(images(form.replace("@A", CLEAN[0]).replace("@B", CLEAN[1])), CLEAN, "{form}");
    }
}

#[test]
fn every_encoding_gives_the_same_images() {
    let text = format!("\u{feff}{}\r\n# café\r\n", CLEAN.join("\r\n"));
    assert_eq!(images(&text), CLEAN);
    for unit in [u16::to_le_bytes, u16::to_be_bytes] {
        assert_eq!(images(text.encode_utf16().flat_map(unit).collect::<Vec<_>>()), CLEAN);
    }
    assert_eq!(images(b"# caf\xe9\nnginx\n"), ["nginx"]);
}

#[test]
fn an_untagged_row_counts_only_with_its_whole_digest() {
    let digest = Digest::zero();
    let table =
        format!("REPOSITORY  TAG  DIGEST\napp  <none>  {digest}\nweb  <none>  0123456789abc");
    assert_eq!(images(table), [format!("app@{digest}")]);
    assert!(refusal(digest.to_string()).contains("untagged"));
}

#[test]
fn a_release_says_which_object_wants_each_image() {
    let expected = [
        "reg.test/setting:1 for ConfigMap settings",
        "reg.test/embedded:2 for ConfigMap settings",
        "busybox:1.36 for Deployment shop/web, CronJob report",
        "reg.test/shop/web:1.4 for Deployment shop/web",
        "reg.test/shop/model:7 for Deployment shop/web",
        "reg.test/tools:2 for Pod shop/debug",
        "reg.test/operand:4 for Pipeline train-",
        "reg.test/train:3 for Pipeline train-",
    ];
    assert_eq!(owners(RELEASE), expected);
}

/// Each image with its mention and its lines.
fn mentions(input: &str) -> Vec<String> {
    let line = |one: &Wanted| {
        let lines = text::list(one.sources.iter().map(|source| source.place.line));
        format!("{} {:?} {lines}", one.image, one.mention)
    };
    read(input.as_bytes()).unwrap().iter().map(line).collect()
}

#[test]
fn an_operators_images_are_found_with_their_lines() {
    let expected = [
        "reg.test/operator:1.0 PodSpec 13",
        "reg.test/reloader:1.0 Text 15",
        "reg.test/shell:nano Text 17",
        "reg.test/broker:4.1 Text 24",
        "reg.test/broker:4.2 Text 25",
        "reg.test/sidecar:1.0 Text 31",
        "reg.test/store:3 CustomResource 39",
        "reg.test/step:2 CustomResource 43",
    ];
    let input = include_str!("testdata/operator.yaml");
    assert_eq!(mentions(input), expected);
    assert_eq!(mentions(&input.replace('\n', "\r\n")), expected);
}

#[test]
fn json_lists_and_helms_output_have_lines_too() {
    let json = "{\"kind\": \"Pod\", \"spec\": {\"containers\": [{\n\"image\": \"a\",\n\
                \"args\": [\"x\\nreg.test/b:1.0\"]}]}}";
    assert_eq!(mentions(json), ["a PodSpec 2", "reg.test/b:1.0 Text 3"]);
    assert_eq!(mentions("# images\na\n\nb\na"), ["a PodSpec 2", "b PodSpec 4"]);
    assert_eq!(mentions(RELEASE)[2], "busybox:1.36 PodSpec 31, 55");
}

#[test]
fn a_pod_spec_is_found_wherever_a_kind_embeds_it() {
    let pod = "{containers: [{name: a, image: app}]}";
    for (kind, spec) in [
        ("Rollout", "{template: {spec: POD}}"),
        ("ScaledJob", "{jobTargetRef: {template: {spec: POD}}}"),
        ("Job", "{tasks: [{name: a, template: {spec: POD}}]}"),
        ("PyTorchJob", "{pytorchReplicaSpecs: {Master: {template: {spec: POD}}}}"),
        ("JobSet", "{replicatedJobs: [{template: {spec: {template: {spec: POD}}}}]}"),
        ("Prometheus", "POD"),
        ("Task", "{image: other, steps: [{image: other}], byNumber: {1: [[POD]]}}"),
    ] {
        let object = format!("kind: {kind}\nspec: {}", spec.replace("POD", pod));
        assert_eq!(owners(&object), [format!("app for {kind}")]);
    }
}

#[test]
fn a_custom_resource_may_give_an_image_in_parts() {
    let rest = "kind: App\ncontainers: [{image: {repository: a, tag: b}}, {image: app}]";
    assert_eq!(images(format!("apiVersion: example.test/v1\n{rest}")), ["app"]);
    assert_eq!(images(format!("apiVersion: apps/v1\n{rest}")), ["<not-a-string:map>", "app"]);
}

#[test]
fn an_image_that_is_no_string_fails_alone() {
    for (value, name) in [
        (r#"{"repository": "app", "tag": "1"}"#, "<not-a-string:map>"),
        (r#"["app"]"#, "<not-a-string:list>"),
        ("12", "<not-a-string:12>"),
        ("true", "<not-a-string:true>"),
        ("null", ""),
    ] {
        assert!(name.parse::<Reference>().is_err());
        let list = format!(r#"[{{"image": {value}}}, {{"name": "patch"}}, {{"image": "34"}}]"#);
        for pod in [format!("containers: {list}"), format!(r#"{{"containers": {list}}}"#)] {
            assert_eq!(images(pod), [name, "34"]);
        }
    }
}

#[test]
fn pods_keep_their_names_in_json_and_jsonpath() {
    let pod = r#"{"metadata": {"name": "a"}, "spec": {"containers": [{"image": "app"}]}}"#;
    assert_eq!(owners(&format!(r#"{{"kind": "PodList", "items": [{pod}]}}"#)), ["app for Pod a"]);
    assert_eq!(owners("\nweb-1:\tapp, db:2, \n"), ["app for web-1", "db:2 for web-1"]);
    assert_eq!(owners("shop\tweb-1\tapp:1\n"), ["app:1 for shop/web-1"]);
}

#[test]
fn one_bad_name_stays_one_image() {
    for bad in [
        "${REG}/app:1",
        "https://reg.test/app",
        "{{ .Values.image }}",
        "reg.test/app:{{ .Values.tag }}",
        "reg.test/App:1",
        "reg.test/app: 1.0",
        "app:",
        "my_registry:5000/app",
        "me:pass,word@reg.test/app",
        "reg.test/app latest",
        "this is not an image",
    ] {
        assert_eq!(images(format!("nginx\n{bad}\nredis\n")), ["nginx", bad, "redis"]);
    }
    assert_eq!(images("${REG}/app:1"), ["${REG}/app:1"]);
    let pod =
        "kind: Pod\nspec:\n  containers:\n  - image: {{ .Values.x }}:1\n  - image:\n  - image: a";
    assert_eq!(images(pod), ["{{ .Values.x }}:1", "", "a"]);
}

#[test]
fn what_names_no_image_is_refused_with_the_line_and_the_cause() {
    for (input, expected) in [
        ("", "it is empty"),
        ("# none\n", "only comments"),
        ("\nhello world\n", "line 2: expected an image name"),
        ("Error: failed to download reg.test/chart:1", "line 1: expected an image name"),
        ("image:\n  repository: nginx\n  tag: 1.27\n", "line 2: expected an image name"),
        ("<html>\n<body>Sign in</body>\n</html>", "line 1: expected an image name"),
        ("kind: ConfigMap\ndata: {image: nginx}", "no object in it has a pod spec"),
        ("kind: Pod\n---\nkind: Pod\nspec: a: b\n", "line 4: cannot read it as YAML"),
        ("kind: Pod\nspec: {}\nkind: Pod\n", "`---` is missing"),
        ("kind: Pod\n{{- if .Values.a }}\nspec: {}\n", "helm template"),
        ("{\"kind\": \"Pod\",\n\"spec\": {", "line 2: cannot read it as JSON"),
        ("[\"nginx\",\n\"red", "line 2: cannot read it as JSON"),
        ("\x7fELF\x02\x01\0\0\0\x03", "binary data"),
    ] {
        assert!(refusal(input).contains(expected), "{input:?}: {}", refusal(input));
    }
    assert!(refusal(b"\x1f\x8b\x08\0\x01").contains("helm template"));
}

#[test]
fn a_refusal_does_not_quote_the_file() {
    for input in ["password = hunter2", "kind: Secret\nstringData:\n  key: \"hunter2\n"] {
        assert!(!refusal(input).contains("hunter2"), "{}", refusal(input));
    }
}

#[test]
fn each_limit_is_a_clear_refusal() {
    assert!(read(io::repeat(b'a')).unwrap_err().to_string().contains("limit of 32.0 MiB"));
    let many: Vec<_> = (0..=MAX_IMAGES).map(|n| format!("app:{n}")).collect();
    assert!(refusal(many.join("\n")).contains("limit of 10000 images"));

    let mut aliases = "kind: Pod\na0: &a0 [x, x, x, x, x, x, x, x, x]\n".to_owned();
    for level in 1..12 {
        let below = format!("*a{}, ", level - 1).repeat(9);
        writeln!(aliases, "a{level}: &a{level} [{below}]").unwrap();
    }
    assert!(refusal(&aliases).contains("limit"), "{}", refusal(&aliases));
    for start in ["kind: Pod\nspec: ", "{\"spec\": "] {
        let nested = format!("{start}{}", "[".repeat(200) + &"]".repeat(200));
        assert!(refusal(&nested).contains("limit"), "{}", refusal(&nested));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn any_input_gives_images_or_a_printable_refusal(
        bytes in any::<Vec<u8>>(),
        at in 0..RELEASE.len(),
        junk in r#"[-a-z:/ \t\n"'{}\[\],#&*!|é\x1b]{0,30}"#,
    ) {
        let damaged = format!("{}{junk}{}", &RELEASE[..at], &RELEASE[at..]);
        for input in [&bytes, junk.as_bytes(), damaged.as_bytes()] {
            match read(input) {
                Ok(wanted) => prop_assert!(!wanted.is_empty()),
                Err(error) => prop_assert!(!error.to_string().contains(char::is_control)),
            }
        }
    }
}
