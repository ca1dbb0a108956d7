//! `pullprobe url`.

use super::what_if;
use crate::{
    cli::{
        args::UrlArgs,
        error::{NodeError, Outcome},
        files, log, output, signals,
    },
    input,
    model::Secret,
    node::{
        puller::GetUrlSettings,
        walk::{FileOptions, FileWalker},
    },
    probe,
};

pub async fn run(args: UrlArgs) -> Outcome {
    log::for_command(args.output.verbose);
    output::refuse_script(args.output)?;
    let mut urls: Vec<_> = args.urls.into_iter().map(Secret::from).collect();
    for path in &args.files {
        urls.extend(files::read_one(path, input::read_urls)?);
    }
    let tried = what_if::read_network(&args.what_if).map_err(NodeError::from)?;
    let settings = GetUrlSettings::read(args.timeout, tried.into());
    let options =
        FileOptions { validate_certs: !args.no_verify, force_basic_auth: args.send_login };
    let walker = FileWalker::new(settings, options, signals::stop_on_signal());
    output::print_report(probe::files(&walker, &urls, args.jobs.into()).await, args.output)
}
