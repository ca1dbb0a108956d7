//! Images that pull and cannot start, odd images, and images that no registry is meant to have.

use super::*;

pub fn cannot_start() -> Vec<Scene> {
    let starts = |title, program| scene(title).attempt(|attempt| attempt.programs = vec![program]);
    let failed = |title, symptom, program: Program| {
        let image = NodeImage {
            digests: vec![Digest::zero()],
            user: Some(Quoted::of("shop")),
            programs: Some(vec![program]),
            ..NodeImage::default()
        };
        let check = StartCheck { symptom: Some(symptom), image: Some(image), damage: None };
        scene(title).pull(|pull| {
            pull.presence = Presence::Present;
            pull.start = Some(check);
        })
    };
    let crashed = |title, program| failed(title, StartSymptom::ExecFormat, program);
    let empty = || fixtures::program(Format::Empty);
    let by_script = Program { started_as: Some(Quoted::of("/run.sh")), ..fixtures::elf(22) };
    let marked = fixtures::program(Format::Text { has_byte_order_mark: true });
    let not_created = StartSymptom::NotCreated(Cause::SnapshotterFailed);
    vec![
        starts("the program is for another processor", fixtures::elf(22)),
        starts("a script has a byte order mark", marked),
        crashed("a script's interpreter is for another processor", by_script),
        crashed("the node's copy is empty, and the registry's is not", empty())
            .attempt(|attempt| attempt.programs = vec![fixtures::elf(62)]),
        crashed("the node's copy is empty, and the registry is down", empty())
            .meets(fixtures::down(UPSTREAM)),
        failed("the image names no command", StartSymptom::NoCommand, empty()),
        failed("the image's user does not exist", StartSymptom::UnknownUser, empty()),
        failed("nothing explains a container that was not created", not_created, empty()),
    ]
}

pub fn odd_images() -> Vec<Scene> {
    let untyped = || Quoted::of("application/octet-stream");
    let mislabelled =
        StoreFault::WrongMediaType { found: Some(Compression::Gzip), said: fixtures::said() };
    let media_type = Quoted::of("application/vnd.oci.image.layer.v1.tar");
    let layer = ImageLayer { want: fixtures::layer(), media_type };
    let mut by_digest = fixtures::not_found(UPSTREAM);
    let blob = Blob { digest: Digest::zero(), size: None, platform: None };
    by_digest.place.want = Want::Manifest { blob, is_child: false };
    vec![
        scene("a gzip layer is labelled as plain")
            .stops(Fault::Store(Box::new(mislabelled), Some(layer))),
        scene("a layer has no layer's type").stops(Fault::Image(ImageFault::NotALayer(untyped()))),
        scene("the config has no type").remark(Fault::Image(ImageFault::UntypedConfig(untyped()))),
        scene("the digest is an attestation's").stops(Fault::Image(ImageFault::Attestation)),
        scene("the registry serves no manifest by digest").meets(by_digest),
    ]
}

pub fn not_from_a_registry() -> Vec<Scene> {
    let lacks = |title, image, signs| {
        let scene = scene(title).named(image).meets(fixtures::down(UPSTREAM));
        scene.pull(|pull| pull.load_signs = Some(signs))
    };
    let plain = LoadSigns::default;
    let path = "/var/lib/rancher/k3s/agent/images/k3s-airgap-images-amd64.tar.zst".into();
    let archived = LoadSigns { archive: Some(ImageArchive { path, has_image: true }), ..plain() };
    let kind = || LoadSigns { local_cluster: Some(LocalCluster::Kind), ..plain() };
    let on_kind = |node: &mut NodeProfile| node.name = Quoted::of("dev-worker2");
    let loaded = LoadSigns { loaded_name: Some(Quoted::of("localhost/app:latest")), ..plain() };
    let pause = "localhost/kubernetes/pause:latest";
    vec![
        lacks("an air-gap image has been collected", "rancher/coredns:1", archived)
            .node(|node| node.distribution = Distribution::K3s),
        lacks("the preloaded sandbox image is gone", pause, plain()).node(|node| {
            let RuntimeProfile::Containerd(containerd) = &mut node.runtime else { return };
            containerd.daemon.sandbox_image = pause.into();
        }),
        lacks("the agent's own image is not loaded", "localhost/pullprobe:0.2.0", plain()),
        lacks("an image may be meant for kind load", "app:dev", kind()).node(on_kind),
        lacks("localhost is meant as the laptop", "localhost:5000/app:1", kind()).node(on_kind),
        lacks("a side-loaded image is pulled all the same", "localhost/app", loaded)
            .pull(|pull| pull.presence = Presence::Present),
    ]
}
