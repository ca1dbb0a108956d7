//! Large jobs. Cost is counted in requests, connections and memory, never in time.

use std::{
    net::TcpListener,
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

use crate::{
    APP, MIRROR, REGISTRY, TAG, host_table,
    support::{ImageSpec, Node, Registry, Site, items, passes, sealed, write},
};

/// Lists `count` images in a file, and returns its path.
fn list(count: usize, registry: Option<&Registry>) -> String {
    let image = ImageSpec::with_layers(vec![ImageSpec::random_layer(100)]).build();
    let names = (0..count).map(|number| {
        let name = format!("team/app{number}:1");
        registry.inspect(|registry| registry.push_image(&name, &image));
        format!("{REGISTRY}/{name}")
    });
    write("/run/images", names.collect::<Vec<_>>().join("\n"))
}

/// Accepts connections and says nothing. Returns a reader of their count.
fn silent_host(node: &Node, name: &str) -> impl Fn() -> usize + use<> {
    let listener = TcpListener::bind((node.address(name), 443)).unwrap();
    let held = Arc::new(Mutex::new(Vec::new()));
    let sink = held.clone();
    thread::spawn(move || listener.incoming().for_each(|socket| sink.lock().unwrap().push(socket)));
    move || held.lock().unwrap().len()
}

fn count_connections(registry: &Registry) -> impl Fn() -> usize + use<> {
    let connections = Arc::new(Mutex::new(0));
    let count = connections.clone();
    registry.filter(move |_| {
        *count.lock().unwrap() += 1;
        true
    });
    move || *connections.lock().unwrap()
}

/// One wave of eight jobs, each with up to three experiments after its silence.
const ONE_TIMEOUT: usize = 8 * 4;

#[test]
fn a_dead_registry_costs_one_timeout_for_the_run() {
    sealed(|node| {
        let connections = silent_host(node, REGISTRY);
        let run = node.probe(&["-o", "line", "--timeout", "2s", "-f", &list(200, None)]);
        assert_eq!(run.assert(1, &[REGISTRY]).stdout.lines().count(), 200, "{run}");
        assert!(connections() <= ONE_TIMEOUT, "{} connections", connections());
    });
}

#[test]
fn a_dead_mirror_costs_one_timeout_for_the_run() {
    sealed(|node| {
        let connections = silent_host(node, MIRROR);
        node.hosts_toml(REGISTRY, host_table(MIRROR, ""));
        let images = list(200, Some(&node.registry(REGISTRY)));
        node.probe(&["--timeout", "3s", "--depth", "manifest", "-f", &images]).assert(0, &[MIRROR]);
        assert!(connections() <= ONE_TIMEOUT, "{} connections", connections());
    });
}

#[test]
fn a_registry_that_takes_requests_and_never_answers_costs_one_timeout_for_the_run() {
    sealed(|node| {
        let (registry, asked) = (node.registry(REGISTRY), Arc::new(Mutex::new(0)));
        registry.delay("/", 1000);
        let count = asked.clone();
        registry.rule(move |_| {
            *count.lock().unwrap() += 1;
            None
        });
        node.probe(&["--timeout", "2s", "-f", &list(200, None)]).assert(1, &[]);
        let asked = *asked.lock().unwrap();
        assert!(asked <= ONE_TIMEOUT, "{asked} requests");
    });
}

#[test]
fn a_far_registry_gets_one_connection_for_the_config_and_one_for_each_download() {
    for has_tokens in [false, true] {
        sealed(|node| {
            let registry = node.registry(Site::https(REGISTRY).away(Duration::from_millis(100)));
            if has_tokens {
                registry.use_tokens(&node.server(Site::https("auth.example.test")));
            }
            let layers = (0..3).map(|_| ImageSpec::random_layer(1000)).collect();
            registry.push_image(TAG, &ImageSpec::with_layers(layers).build());
            let connections = count_connections(&registry);
            node.probe(&[APP]).assert(0, &[]);
            assert_eq!(connections(), 4);
        });
    }
}

#[test]
fn the_last_images_of_a_run_keep_the_connections_that_they_need() {
    sealed(|node| {
        let registry = node.registry(Site::https(REGISTRY).away(Duration::from_millis(100)));
        registry.use_tokens(&node.server(Site::https("auth.example.test")));
        let (images, connections) = (list(10, Some(&registry)), count_connections(&registry));
        node.probe(&["--depth", "manifest", "--jobs", "4", "-f", &images]).assert(0, &[]);
        assert_eq!(connections(), 4);
    });
}

#[test]
fn an_image_of_127_layers() {
    sealed(|node| {
        let layers = (0..127).map(|_| ImageSpec::random_layer(1000)).collect();
        let (registry, image) = (node.registry(REGISTRY), ImageSpec::with_layers(layers).build());
        registry.push_image(TAG, &image);
        let before = node.inventory();
        let (_, without_layers) = node.measure(&["--depth", "manifest", APP]);
        let (run, peak) = node.measure(&[APP]);
        run.assert(0, &["127 layers"]);
        assert!(peak < without_layers + 20, "{peak} MiB, and {without_layers} MiB without layers");
        assert!(image.layers.iter().all(|layer| registry.served(layer).len() == 1));
        node.assert_store_is(&before);
        node.check(APP, passes().given(&["--depth", "sample"]));
    });
}

#[test]
#[ignore = "slow: make test-full"]
fn a_thousand_images() {
    sealed(|node| {
        let registry = node.docker_hub();
        let images = list(1000, Some(&registry));
        write(&images, std::fs::read_to_string(&images).unwrap().replace(REGISTRY, "docker.io"));
        let before = node.inventory();
        // The program's own size depends on how it was built.
        let (_, for_one) = node.measure(&["--depth", "manifest", "absent"]);
        for (depth, requests_each) in [("manifest", 2), ("sample", 7)] {
            let earlier = registry.log().len();
            let (run, peak) = node.measure(&["-o", "json", "--depth", depth, "-f", &images]);
            assert_eq!(items(&run.assert(0, &[]).report()["results"]).len(), 1000);
            let requests = registry.log().len() - earlier;
            assert!(requests <= 1000 * requests_each, "{depth}: {requests} requests");
            assert!(peak < for_one + 40, "{depth}: {peak} MiB, and {for_one} MiB for one image");
        }
        node.assert_store_is(&before);
    });
}
