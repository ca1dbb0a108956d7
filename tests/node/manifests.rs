//! Resolving a tag, on registries as they are.

use serde_json::json;

use crate::{
    APP, NGINX, NGINX_TAG, REGISTRY, TAG,
    support::{HUB, ImageSpec, Response, Version, agrees, fails, passes, sealed, sha256},
};

#[test]
fn a_missing_tag_or_digest() {
    sealed(|node| {
        node.registry(REGISTRY).push(TAG);
        let expect = fails("manifest.not_found").at(REGISTRY).containerd_says("not found");
        node.check(&format!("{REGISTRY}/team/app:1.O"), expect.clone().mentions(&["1.O"]));
        node.check(&format!("{REGISTRY}/team/app@{}", sha256(b"gone")), expect);
    });
}

#[test]
fn no_image_for_this_platform() {
    sealed(|node| {
        let spec = ImageSpec { architectures: vec!["mips64le", "loong64"], ..ImageSpec::default() };
        node.registry(REGISTRY).push_image(TAG, &spec.build());
        let expect = fails("manifest.no_platform").mentions(&["linux/mips64le", "linux/loong64"]);
        node.check(APP, expect.containerd_says("no match for platform"));
        // The failed pull may have left the index in the store.
        node.probe(&[APP]).assert(1, &["manifest.no_platform"]);
        node.probe(&["--platform", "linux/loong64", APP]).assert(0, &[]);
    });
}

#[test]
fn platforms_that_only_some_releases_accept() {
    sealed(|node| {
        let registry = node.registry(REGISTRY);
        registry.push_image(
            TAG,
            &ImageSpec { architectures: vec!["386", "arm"], ..ImageSpec::default() }.build(),
        );
        node.check(APP, agrees());

        // With no index to choose from, only the config tells the platform.
        let edit_config =
            |config: &mut serde_json::Value| config["architecture"] = "mips64le".into();
        registry.push_image(
            TAG,
            &ImageSpec { architectures: vec![], edit_config, ..ImageSpec::default() }.build(),
        );
        node.check(APP, agrees());
    });
}

/// What copying one platform of a multi-platform image leaves behind.
#[test]
fn an_index_whose_child_is_missing() {
    sealed(|node| {
        let registry = node.registry(REGISTRY);
        let mut image = ImageSpec::default().build();
        image.manifests.remove(&image.manifest);
        registry.push_image(TAG, &image);
        node.check(APP, fails("manifest.not_found").mentions(&[&image.manifest[7..19], "index"]));

        let mut image = ImageSpec::default().build();
        image.manifests.retain(|digest, _| [&image.digest, &image.manifest].contains(&digest));
        registry.push_image(TAG, &image);
        node.check(APP, passes());
    });
}

#[test]
fn a_registry_without_head() {
    sealed(|node| {
        let registry = node.registry(REGISTRY);
        registry
            .push_image(TAG, &ImageSpec { architectures: vec![], ..ImageSpec::default() }.build());
        registry.rule(|request| (request.method == "HEAD").then(|| Response::status(405)));
        node.check(APP, passes());
    });
}

#[test]
fn a_registry_without_the_digest_header() {
    sealed(|node| {
        let registry = node.registry(REGISTRY);
        let image = registry.push(TAG);
        registry.alter(|_, response| response.without("Docker-Content-Digest"));
        for depth in ["manifest", "full"] {
            assert_eq!(
                node.check(APP, passes().given(&["--depth", depth])).result()["digest"],
                image.digest
            );
        }
    });
}

#[test]
fn a_malformed_digest_header() {
    sealed(|node| {
        let registry = node.registry(REGISTRY);
        registry.push(TAG);
        registry.alter(|_, response| {
            response
                .without("Docker-Content-Digest")
                .header("Docker-Content-Digest", "sha256:short")
        });
        node.check(APP, fails("manifest").at(REGISTRY));
    });
}

#[test]
fn a_manifest_that_does_not_match_its_digest() {
    sealed(|node| {
        let mut image = ImageSpec::default().build();
        let (_, body) = image.manifests.get_mut(&image.manifest).unwrap();
        *body = String::from_utf8_lossy(body)
            .replace(r#""schemaVersion":2"#, r#""schemaVersion":3"#)
            .into();
        node.registry(REGISTRY).push_image(TAG, &image);
        node.check(APP, fails("manifest.digest_mismatch").at(REGISTRY));
    });
}

#[test]
fn a_web_page_in_place_of_a_manifest() {
    sealed(|node| {
        node.registry(REGISTRY).answer("/", Response::web_page());
        node.check(APP, fails("manifest.not_a_manifest").at(REGISTRY).mentions(&["text/html"]));
    });
}

#[test]
fn a_manifest_over_containerds_size_limit() {
    sealed(|node| {
        let edit_manifest = |manifest: &mut serde_json::Value| {
            manifest["annotations"] = serde_json::json!({"padding": "x".repeat(4_400_000)});
        };
        let spec = ImageSpec { architectures: vec![], edit_manifest, ..ImageSpec::default() };
        node.registry(REGISTRY).push_image(TAG, &spec.build());
        node.check(APP, fails("manifest"));
    });
}

#[test]
fn schema_1_is_converted_by_1_x_and_refused_since() {
    sealed(|node| {
        node.registry(REGISTRY).push_image(TAG, &ImageSpec::default().build_schema_1());
        let converts = node.containerd.version < Version(2, 0, 0);
        let expect = if converts {
            passes().may_warn()
        } else {
            fails("manifest").mentions(&["schema 1|Schema 1"])
        };
        node.check(APP, expect);
    });
}

#[test]
fn refusals_give_the_status_and_the_error_code() {
    sealed(|node| {
        let registry = node.registry(REGISTRY);
        registry.answer("/", Response::error(403, "DENIED", "blocked by policy"));
        node.check(APP, fails("manifest.forbidden").at(REGISTRY).mentions(&["403", "DENIED"]));
        registry.answer("/", Response::error(503, "UNAVAILABLE", "maintenance"));
        node.check(
            APP,
            fails("manifest.server_error").at(REGISTRY).mentions(&["503", "UNAVAILABLE"]),
        );
    });
}

#[test]
fn a_spent_quota_shows_on_get_but_not_on_head() {
    sealed(|node| {
        let hub = node.docker_hub();
        hub.push(NGINX_TAG);
        hub.alter(|request, response| {
            let limited = request.is("GET", "/manifests/") && response.status == 200;
            let response = if limited {
                Response::error(429, "TOOMANYREQUESTS", "pull rate limit")
            } else {
                response
            };
            response
                .header("RateLimit-Limit", "100;w=21600")
                .header("RateLimit-Remaining", "0;w=21600")
        });
        let expect = fails("manifest.rate_limited").at(HUB).mentions(&["429", "21600", "100"]);
        assert_eq!(node.check(NGINX, expect.containerd_says("429")).result()["quota_remaining"], 0);
    });
}

#[test]
fn one_429_is_retried_at_once() {
    sealed(|node| {
        let registry = node.registry(REGISTRY);
        registry.push(TAG);
        let refuse = std::sync::atomic::AtomicBool::new(true);
        registry.rule(move |request| {
            let turn =
                request.method == "HEAD" && refuse.fetch_not(std::sync::atomic::Ordering::Relaxed);
            turn.then(|| Response::status(429).header("Retry-After", "600"))
        });
        node.check(APP, passes().may_warn());
    });
}

#[test]
fn nine_redirects_are_followed_and_the_tenth_is_not() {
    sealed(|node| {
        let registry = node.registry(REGISTRY);
        registry.push("team/app:9");
        registry.push("team/app:10");
        registry.rule(|request| {
            let wanted: usize = request.path().rsplit('/').next()?.parse().ok()?;
            let made = request.parameter("hop").first().map_or(0, |hop| hop.parse().unwrap());
            (made < wanted)
                .then(|| Response::redirect(&format!("{}?hop={}", request.path(), made + 1)))
        });
        node.check(&format!("{REGISTRY}/team/app:9"), passes());
        node.check(
            &format!("{REGISTRY}/team/app:10"),
            fails("manifest.redirect_loop").containerd_says("10 redirects"),
        );
    });
}

#[test]
fn a_registry_that_never_answers() {
    sealed(|node| {
        node.registry(REGISTRY).delay("/", 600);
        node.check(APP, fails("manifest.stalled").at(REGISTRY).hangs());
    });
}

#[test]
fn an_artifact_pulls_on_newer_daemons_with_a_warning() {
    sealed(|node| {
        let chart = ImageSpec {
            edit_config: |config| *config = json!({"name": "chart"}),
            edit_manifest: |manifest| {
                manifest["config"]["mediaType"] = "application/vnd.cncf.helm.config.v1+json".into();
                for layer in manifest["layers"].as_array_mut().unwrap() {
                    layer["mediaType"] =
                        "application/vnd.cncf.helm.chart.content.v1.tar+gzip".into();
                }
            },
            ..ImageSpec::default()
        };
        node.registry(REGISTRY).push_image(TAG, &chart.build());
        node.check(APP, agrees().mentions(&["artifact"]));
    });
}

#[test]
fn a_blob_that_is_no_layer_must_be_there_too() {
    sealed(|node| {
        let edit_manifest = |manifest: &mut serde_json::Value| {
            let note = json!({"mediaType": "application/vnd.in-toto+json", "digest": sha256(b"gone"), "size": 4});
            manifest["layers"].as_array_mut().unwrap().push(note);
        };
        node.registry(REGISTRY)
            .push_image(TAG, &ImageSpec { edit_manifest, ..ImageSpec::default() }.build());
        node.check(APP, fails("layers.not_found").mentions(&[&sha256(b"gone")]));
    });
}

#[test]
fn a_config_that_go_cannot_decode() {
    sealed(|node| {
        let registry = node.registry(REGISTRY);
        let edits: [fn(&mut serde_json::Value); 2] = [
            |config| config["created"] = "yesterday".into(),
            |config| config["config"] = json!({"Cmd": "sh"}),
        ];
        for edit_config in edits {
            registry.push_image(TAG, &ImageSpec { edit_config, ..ImageSpec::default() }.build());
            node.check(APP, fails("manifest.not_a_manifest"));
        }
    });
}

#[test]
fn a_descriptor_without_a_size() {
    let edits: [fn(&mut serde_json::Value); 2] = [
        |manifest| drop(manifest["config"].as_object_mut().unwrap().remove("size")),
        |manifest| drop(manifest["layers"][1].as_object_mut().unwrap().remove("size")),
    ];
    sealed(|node| {
        let registry = node.registry(REGISTRY);
        for edit_manifest in edits {
            registry.push_image(TAG, &ImageSpec { edit_manifest, ..ImageSpec::default() }.build());
            node.check(APP, fails("manifest.not_a_manifest").mentions(&["size"]));
        }
    });
}

#[test]
fn fields_of_a_config_that_builders_get_wrong() {
    let edits: [fn(&mut serde_json::Value); 6] = [
        |config| config["config"] = json!({"Volumes": ["/data"]}),
        |config| config["config"] = json!({"ExposedPorts": {"80/tcp": ""}}),
        |config| config["config"] = json!({"Labels": {"build": 7}}),
        |config| config["created"] = json!("2026-01-02 03:04:05Z"),
        |config| config["history"] = json!([{"created": ""}]),
        |config| config["history"] = json!([{"empty_layer": "true"}]),
    ];
    sealed(|node| {
        let registry = node.registry(REGISTRY);
        for edit_config in edits {
            registry.push_image(TAG, &ImageSpec { edit_config, ..ImageSpec::default() }.build());
            node.check(APP, fails("manifest.not_a_manifest"));
        }
        let edit_config = |config: &mut serde_json::Value| {
            config["config"] =
                json!({"Volumes": null, "ExposedPorts": {"80/tcp": {}}, "Labels": {"a": null}});
            config["history"] = json!([{"created": "0001-01-01T00:00:00Z"}, null]);
        };
        registry.push_image(TAG, &ImageSpec { edit_config, ..ImageSpec::default() }.build());
        node.check(APP, passes());
    });
}

#[test]
fn a_config_with_the_media_type_that_docker_1_11_gave_it() {
    sealed(|node| {
        let edit_manifest = |manifest: &mut serde_json::Value| {
            manifest["config"]["mediaType"] = "application/octet-stream".into();
        };
        let image = ImageSpec {
            edit_manifest,
            docker: true,
            architectures: Vec::new(),
            ..ImageSpec::default()
        };
        node.registry(REGISTRY).push_image(TAG, &image.build());
        node.check(APP, agrees());
    });
}

#[test]
fn the_transfer_service_needs_every_entry_that_fits_the_node() {
    for with_platform in [true, false] {
        sealed(|node| {
            let (registry, mut image) = (node.registry(REGISTRY), ImageSpec::default().build());
            let mut second = ImageSpec::default().build();
            image.list_also(&second, with_platform);
            registry.push_image(TAG, &image);
            let transfers = node.containerd.version >= Version(2, 1, 0);
            let unless_local = |cause| if transfers { fails(cause) } else { passes() };
            node.check(APP, unless_local("manifest.not_found"));

            let layer = second.blobs.remove_entry(&second.layers[2]);
            registry.push_image("team/app:second", &second);
            node.check(APP, unless_local("layers.not_found"));

            second.blobs.extend(layer);
            registry.push_image("team/app:second", &second);
            node.check(APP, passes());
        });
    }
}

#[test]
fn a_cache_whose_head_names_a_digest_that_it_does_not_serve() {
    sealed(|node| {
        let registry = node.registry(REGISTRY);
        registry.push(TAG);
        registry.alter(|_, response| {
            response
                .without("Docker-Content-Digest")
                .header("Docker-Content-Digest", &sha256(b"old"))
        });
        node.check(APP, fails("manifest.not_found").mentions(&["by its digest"]));
    });
}

#[test]
fn an_image_with_no_layers() {
    sealed(|node| {
        node.registry(REGISTRY).push_image(TAG, &ImageSpec::with_layers(Vec::new()).build());
        node.check(APP, agrees());
    });
}

#[test]
fn fields_of_a_manifest_that_scripts_get_wrong() {
    sealed(|node| {
        let registry = node.registry(REGISTRY);
        let edits: [fn(&mut serde_json::Value); 3] = [
            |manifest| manifest["schemaVersion"] = json!("2"),
            |manifest| manifest["annotations"] = json!({"build": 17}),
            |manifest| manifest["layers"][0]["annotations"] = json!({"cached": true}),
        ];
        for edit_manifest in edits {
            registry.push_image(TAG, &ImageSpec { edit_manifest, ..ImageSpec::default() }.build());
            node.check(APP, fails("manifest.not_a_manifest").containerd_says("unmarshal"));
        }
        let edit_manifest = |manifest: &mut serde_json::Value| {
            manifest["annotations"] = json!({"build": "17", "branch": null});
            manifest["layers"][0]["annotations"] = json!(null);
        };
        registry.push_image(TAG, &ImageSpec { edit_manifest, ..ImageSpec::default() }.build());
        node.check(APP, passes());
    });
}
