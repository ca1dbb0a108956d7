//! On CRI-O and Docker Engine some settings hold for every registry, so combinations take turns
//! on one daemon, with a reload between them.

use std::fmt::Debug;

use fastrand::Rng;

use super::{
    Tally, base,
    generate::{Credentials, Held, choice},
    served,
};
use crate::{
    CI, STALE,
    support::{Image, Node, items},
};

choice! {
    /// Whether the daemon is told of the files that the combination writes.
    Reload { Done: 9, Forgotten: 1 }
}

/// What a combination has on either runtime.
#[derive(Debug)]
pub struct Common {
    pub number: u64,
    pub credentials: Credentials,
    pub by_digest: bool,
    pub held: Held,
    pub reload: Reload,
}

impl Common {
    pub fn draw(rng: &mut Rng, number: u64) -> Self {
        Self {
            number,
            credentials: Credentials::draw(rng),
            by_digest: rng.u8(..4) == 0,
            held: Held::draw(rng),
            reload: Reload::draw(rng),
        }
    }

    /// The image's name, without its registry.
    pub fn path(&self, image: &Image) -> String {
        if self.by_digest { format!("team/app@{}", image.digest) } else { crate::TAG.into() }
    }

    /// Gives kubelet its logins under `key`, or writes those for `hosts` to the daemon's `file`.
    pub fn log_in(&self, node: &mut Node, key: &str, file: &str, hosts: &[&str]) {
        let mut own = None;
        match self.credentials {
            Credentials::None => {}
            Credentials::Kubelet => node.docker_login(key, CI),
            Credentials::KubeletWrong => node.docker_login(key, STALE),
            Credentials::KubeletWrongThenRight => {
                node.docker_login(&format!("{key}/team"), STALE);
                node.docker_login(key, CI);
            }
            Credentials::Containerd => own = Some(CI),
            Credentials::ContainerdWrong => own = Some(STALE),
        }
        let logins: Vec<_> = hosts.iter().filter_map(|&host| Some((host, own?))).collect();
        node.auth_file(file, &logins);
    }
}

pub trait Turn: Debug {
    fn common(&self) -> &Common;
    /// Undoes what any earlier combination wrote.
    fn clear(&self, node: &mut Node);
    /// Starts the hosts and writes the files. Returns the image's name.
    fn set_up(&self, node: &mut Node, image: &Image) -> String;
    /// Whether the probe has no harmless way to ask the daemon what it has loaded.
    fn hides_a_reload(&self) -> bool {
        false
    }
}

pub fn compare(node: &mut Node, seed: u64, turns: impl Iterator<Item = impl Turn>) -> Tally {
    let bases = node.registry(base::REGISTRY);
    let mut tally = Tally::default();
    for turn in turns {
        let &Common { number, held, reload, .. } = turn.common();
        node.docker_logout();
        turn.clear(node);
        node.reload();
        let base = if held == Held::Nothing { Vec::new() } else { base::layers(node.runtime) };
        if held != Held::Nothing {
            base::hold(node, &bases, number, held, base.clone());
        }
        let image = turn.set_up(node, &served::image(&base, held));
        if reload == Reload::Done {
            node.reload();
        }

        let run = node.probe(&["-v", "-o", "json", &image]);
        let pull = node.pull(&image);
        *if pull.is_ok() { &mut tally.pulled } else { &mut tally.refused } += 1;
        if pull.is_ok() {
            node.start().remove_image(&image);
        }
        // The settings that a daemon holds in place of its files cannot always be learnt.
        let result = run.result();
        let is_unsure = (reload == Reload::Forgotten || turn.hides_a_reload())
            && run.code == Some(3)
            && items(&result["warnings"]).iter().any(|it| it["cause"] == "config.stale");
        let agrees = run.code == Some(i32::from(pull.is_err())) || is_unsure;
        let foreign = node.foreign_advice(&run);
        if !agrees || run.stdout.contains("unpack.damaged") || foreign.is_some() {
            tally.disagreements.push(format!(
                "PULLPROBE_TEST_SEED={seed} PULLPROBE_TEST_ONLY={number} {}\n{turn:?}\n{}: {}\n\
                pullprobe: {run}",
                foreign.unwrap_or_default(),
                node.oracle(),
                pull.map_or_else(|error| error.to_string(), |()| "pulled".into()),
            ));
        }
    }
    tally
}
