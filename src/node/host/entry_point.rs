//! Following a container's command through the image's files, as runc and the kernel would.

use std::path::{Path, PathBuf};

use super::{
    binfmt::Handler,
    image_files::{Executable, ImageFiles},
};
use crate::model::{
    Launch, Quoted,
    observation::{Format, Program, interpreter},
};

const DEFAULT_SEARCH_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
const MAX_PROGRAMS: usize = 8;
const MAX_WORDS: usize = 32;
const SHELLS: [&str; 4] = ["sh", "ash", "bash", "dash"];
/// Each of these only starts the command in its arguments.
const WRAPPERS: [&str; 6] = ["env", "tini", "tini-static", "dumb-init", "catatonit", "docker-init"];

/// What a container runs, once the pod's settings are laid over the image's.
#[derive(Debug, Default)]
pub struct EntryPoint {
    words: Vec<String>,
    search_path: String,
    working_dir: PathBuf,
    mounts: Vec<String>,
}

impl EntryPoint {
    /// `image` has the config's `Entrypoint` as its command, and its `Cmd` as the arguments.
    pub fn new(image: &Launch, pod: &Launch) -> Self {
        let (command, args) = match (&pod.command[..], &pod.args[..]) {
            ([], []) => (&image.command, &image.args),
            ([], _) => (&image.command, &pod.args),
            _ => (&pod.command, &pod.args),
        };
        let search_path = pod.search_path.as_ref().or(image.search_path.as_ref());
        let working_dir = pod.working_dir.as_ref().or(image.working_dir.as_ref());
        // `ENTRYPOINT [""]` clears the one of the base image.
        let command = command.iter().skip_while(|word| word.is_empty());
        Self {
            words: command.chain(args).take(MAX_WORDS).cloned().collect(),
            search_path: search_path.map_or(DEFAULT_SEARCH_PATH, String::as_str).into(),
            working_dir: Path::new("/").join(working_dir.map_or("", String::as_str)),
            mounts: pod.mounts.clone(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.words.is_empty()
    }

    /// The programs that the start leads through, and then those that `refused` does. That is the
    /// one that an error names, which a script may have started.
    pub fn programs(
        &self,
        refused: Option<&str>,
        files: &ImageFiles,
        handlers: &[Handler],
    ) -> Vec<Program> {
        let commands = [self.words.clone(), refused.map(String::from).into_iter().collect()];
        commands.into_iter().flat_map(|words| self.follow(words, files, handlers)).collect()
    }

    fn follow(
        &self,
        mut words: Vec<String>,
        files: &ImageFiles,
        handlers: &[Handler],
    ) -> Vec<Program> {
        let mut found = Vec::<Program>::new();
        let mut is_wrapped = false;
        while found.len() < MAX_PROGRAMS
            && let Some(file) = words.first().and_then(|name| self.find(name, files))
        {
            let format = Format::of(&file.head);
            let can_run = |handler: &&Handler| {
                handler.interpreter.as_ref().is_none_or(|path| files.executable(path).is_some())
            };
            let mut takers =
                handlers.iter().filter(|handler| handler.takes(&file.path, &file.head));
            found.push(Program {
                path: Quoted::of(file.path.display()),
                started_as: found.first().map(|first| first.path.clone()),
                format,
                is_wrapped,
                is_emulated: takers.any(|handler| can_run(&handler)),
            });
            words = match interpreter(&file.head) {
                Some(line) => line.into_iter().map(String::from).chain(words).collect(),
                None if matches!(format, Format::Elf(_)) => {
                    is_wrapped = true;
                    wrapped_command(&words).unwrap_or_default()
                }
                None => break,
            };
        }
        found
    }

    /// None also where a volume may hold the program.
    fn find(&self, name: &str, files: &ImageFiles) -> Option<Executable> {
        let is_hidden = |path: &Path| self.mounts.iter().any(|mount| path.starts_with(mount));
        let directories = if name.contains('/') { "" } else { &self.search_path };
        let places = directories.split(':').map(|place| self.working_dir.join(place).join(name));
        let mut places = places.take_while(|path| !is_hidden(path));
        places.find_map(|path| files.executable(&path)).filter(|file| !is_hidden(&file.path))
    }
}

/// The command that a shell or a wrapper is sure to start, and to end with.
fn wrapped_command(words: &[String]) -> Option<Vec<String>> {
    let (program, args) = words.split_first()?;
    let name = program.rsplit('/').next()?;
    if SHELLS.contains(&name) {
        let [flag, script, ..] = args else { return None };
        let is_one_command = flag == "-c" && !script.trim().contains([';', '|', '&', '\n']);
        let words = script.split_whitespace().skip_while(|&word| word == "exec");
        return is_one_command.then(|| words.take(MAX_WORDS).map(String::from).collect());
    }
    let start = match args.first()? {
        option if option.starts_with('-') => args.iter().position(|word| word == "--")? + 1,
        _ => 0,
    };
    WRAPPERS.contains(&name).then(|| args[start..].to_vec())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::node::host::image_files::layered;

    const ELF: &str = "\x7fELF\x02\x01............\x16\0";

    fn launch(command: &[&str], args: &[&str]) -> Launch {
        let owned = |words: &[&str]| words.iter().map(ToString::to_string).collect();
        Launch { command: owned(command), args: owned(args), ..Launch::default() }
    }

    #[test]
    fn a_command_is_followed_through_path_scripts_and_wrappers() {
        let (_base, files) = layered(&[&[
            ("bin/sh", "->busybox"),
            ("bin/busybox", ELF),
            ("usr/bin/env", ELF),
            ("usr/bin/tini", ELF),
            ("usr/local/bin/app", ELF),
            ("bin/app", ELF),
            ("srv/run", "#!/usr/bin/env app\n"),
            ("srv/self", "#!/srv/self\n"),
        ]]);
        let none = Launch::default;
        let in_srv = Launch { working_dir: Some("/srv".into()), ..launch(&["./run"], &[]) };
        let own_path = Launch { search_path: Some("/bin".into()), ..none() };
        let mounted = Launch { mounts: vec!["/usr/local".into()], ..none() };
        let app = "/usr/local/bin/app";
        for (image, pod, expected) in [
            (launch(&[], &["app"]), none(), &[app][..]),
            (launch(&[""], &["app"]), own_path, &["/bin/app"]),
            (launch(&["app"], &[]), mounted, &[]),
            (in_srv, none(), &["/srv/run", "/usr/bin/env", app]),
            (launch(&["tini", "-g", "--"], &["x"]), launch(&[], &["app"]), &["/usr/bin/tini", app]),
            (launch(&["tini"], &["app"]), launch(&["/usr/bin/env"], &[]), &["/usr/bin/env"]),
            (launch(&["/bin/sh", "-c", "exec app -v"], &[]), none(), &["/bin/busybox", app]),
            (launch(&["/bin/sh", "-c", "app || other"], &[]), none(), &["/bin/busybox"]),
            (launch(&["app", "tini"], &[]), none(), &[app]),
            (launch(&["/srv/self"], &[]), none(), &["/srv/self"; MAX_PROGRAMS]),
        ] {
            let found = EntryPoint::new(&image, &pod).programs(None, &files, &[]);
            let paths: Vec<_> = found.iter().map(|program| program.path.as_str()).collect();
            assert_eq!(paths, expected, "{image:?}");
        }
    }

    #[test]
    fn an_emulator_counts_if_the_kernel_or_the_image_has_it() {
        let (_base, files) = layered(&[&[("app", ELF), ("own", ELF)]]);
        let entry_point = EntryPoint::new(&launch(&["/app"], &[]), &Launch::default());
        for (path, flags, expected) in
            [("/qemu", "F", true), ("/qemu", "", false), ("/own", "", true)]
        {
            let text =
                format!("enabled\ninterpreter {path}\nflags: {flags}\noffset 18\nmagic 16\n");
            let found = entry_point.programs(None, &files, &[Handler::parse(&text).unwrap()]);
            assert_eq!(found[0].is_emulated, expected, "{path} {flags}");
        }
    }
}
