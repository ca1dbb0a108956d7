//! Layers that the node already has: reused, or damaged.

use super::*;

const DIRECTORY: &str =
    "/var/lib/containerd/io.containerd.snapshotter.v1.overlayfs/snapshots/41/fs";

fn image(repository: &str) -> StoredImage {
    let name = format!("{UPSTREAM}/{repository}");
    let names = [format!("{name}:0.9"), format!("{name}@{}", digest(&name))];
    StoredImage { id: digest(repository), names: names.map(Quoted::of).into() }
}

fn damage(kind: DamageKind, users: Option<LayerUsers>) -> Fault {
    Fault::Damage(Box::new(Damage { layer: 1, of: 3, chain_id: digest("base"), kind, users }))
}

fn users(repositories: &[&str], pods: &[&str]) -> LayerUsers {
    LayerUsers {
        chain_id: digest("base"),
        images: repositories.iter().copied().map(image).collect(),
        pods: pods.iter().map(Quoted::of).collect(),
    }
}

fn files(path: &str, found: Option<u64>, is_program: bool, count: usize) -> DamageKind {
    let examples =
        vec![DamagedFile { path: Quoted::of(path), expected: 8 * MIB, found, is_program }];
    DamageKind::Files(DamagedFiles { directory: DIRECTORY.into(), examples, count })
}

fn without_a_pull(title: &'static str, damage: Fault) -> Scene {
    scene(title).pull(|pull| {
        pull.presence = Presence::Present;
        pull.pull_policy = PullPolicy::IfNotPresent;
        pull.damage = Some(damage);
    })
}

fn reused(title: &'static str) -> Scene {
    let reused = Some(Reused { layers: 2, bytes: 60 * MIB });
    let check = LayerCheck::Stored { bytes: 30 * MIB, reused };
    let mut hops = sound_hops(UPSTREAM, None);
    hops.retain(|hop| hop.stage() < Stage::Layers);
    hops.push(Event::LayersRead { check, layers: 1, hosts: vec![host(UPSTREAM)] });
    hops.extend([Event::Unpacked(Some(1)), Event::NothingMounted]);
    let trail = hops.into_iter().map(|hop| TrailEntry::new(hop, Duration::ZERO)).collect();
    scene(title).attempt(|attempt| attempt.trail = trail)
}

pub fn scenes() -> Vec<Scene> {
    let missing = http_error(layer(), Cause::LayerNotFound, 404, "blob unknown");
    let forgotten = DamageKind::Forgotten(Quoted::of("snapshot does not exist: not found"));
    let discarded = DamageKind::Discarded { blob: digest("layer"), is_pulled_again: false };
    let one_image = || Some(users(&["team/app"], &[]));
    let in_use = users(&["team/app", "team/web"], &["shop/app-5d9f-x2k", "shop/web-0"]);
    vec![
        reused("the next release of an image that the node has"),
        reused("the registry has lost a layer that the node has")
            .remark(Fault::InReusedLayer(Box::new(missing))),
        scene("the snapshotter forgot the base").stops(damage(forgotten, one_image())),
        scene("a directory was deleted, and the images were not listed")
            .stops(damage(DamageKind::NoDirectory(DIRECTORY.into()), None)),
        without_a_pull(
            "a power loss emptied a program that two pods have",
            damage(files("/app", Some(0), true, 12), Some(in_use)),
        ),
        without_a_pull(
            "a power loss emptied the sandbox image",
            damage(files("/pause", Some(0), true, 1), Some(users(&["pause"], &[]))),
        )
        .node(|node| {
            let RuntimeProfile::Containerd(containerd) = &mut node.runtime else { unreachable!() };
            containerd.daemon.sandbox_image = format!("{UPSTREAM}/pause:0.9");
        }),
        scene("a file that is no program was deleted")
            .stops(damage(files("/var/log/seed.log", None, false, 1), one_image())),
        without_a_pull("the snapshotter changed after a discard", damage(discarded, None)),
    ]
}
