//! `pullprobe compare`.

use std::{collections::BTreeSet, fs::File, path::Path};

use super::{
    cluster_args::CompareArgs,
    error::{Outcome, UsageError},
    log,
    nodes::{Nodes, Requests},
    output,
};
use crate::{
    diagnose,
    fleet::compare::Comparison,
    input,
    kube::{agents, client, received, workload::is_name},
    model::{
        Cluster, Redactor, Report, Verdict,
        request::{Request, RequestedJob},
        text,
    },
    render::Answer,
};

const MAX_BYTES: u64 = 64 << 20;

pub async fn run(args: CompareArgs) -> Outcome {
    output::refuse_script(args.output)?;
    log::for_command(args.output.verbose);
    let names = [&args.one, &args.other];
    let mut reports = [saved(&args.one)?, saved(&args.other)?];
    let labels = [0, 1].map(|at| text::printable(names[at], 253));
    let mut asked = None;
    if reports.iter().any(Option::is_none) {
        let reach = &args.reach;
        let (client, cluster) = client::connect_to(&reach.connect).await?;
        let nodes = Nodes::new(&client, reach, client.default_namespace())?;
        let (agents, ()) =
            tokio::join!(agents::running_in(&client, &args.agent_namespace), nodes.sweep());
        let request = Request { seconds: nodes.seconds(), ..request(&args, &reports) };
        let live = names.iter().zip(&reports).filter(|(_, saved)| saved.is_none());
        let requests: Requests = live.map(|(&name, _)| (name.clone(), request.clone())).collect();
        if reach.dry_run {
            let without_agent = requests.keys().filter(|node| !agents.contains_key(*node));
            return nodes.dry_run(without_agent.collect(), &BTreeSet::new()).await;
        }
        let answers = nodes.ask(&requests, &agents, &BTreeSet::new()).await;
        for (name, report) in names.iter().zip(&mut reports) {
            match answers.get(*name) {
                Some(Ok(answer)) => *report = Some(answer.report.clone()),
                Some(Err(why)) => {
                    output::to_stderr(&text::printable(&format!("pullprobe: {name}: {why}"), 2000));
                }
                None => {}
            }
        }
        asked = Some((client.clone(), cluster));
    }
    let [Some(one), Some(other)] = &reports else { return Ok(Verdict::Incomplete.exit_code()) };
    let shown = |image: &String| diagnose::reference::shown(image, &Redactor::default());
    let images: Vec<_> = args.images.iter().map(shown).collect();
    let compared = Comparison::new(labels, [one, other], &images);
    let code = compared.verdict().exit_code();
    let answer = Answer::Compare(compared);
    let nodes = vec![(&one.node).into(), (&other.node).into()];
    if let Some((client, cluster)) = asked {
        let cluster = Cluster { nodes, ..cluster };
        return output::print_from_cluster(code, &answer, &client, cluster, args.output).await;
    }
    let saved_nodes = Cluster { nodes, ..Cluster::default() };
    output::print_with(code, &answer, Some(saved_nodes), args.output, false)
}

/// None if the word is a node's name.
fn saved(word: &str) -> Result<Option<Report>, UsageError> {
    let path = Path::new(word);
    let is_json = path.extension().is_some_and(|it| it.eq_ignore_ascii_case("json"));
    if is_name(word) && !is_json && !path.is_file() {
        return Ok(None);
    }
    let text =
        File::open(path).map_err(Into::into).and_then(|file| input::read_text(file, MAX_BYTES));
    let text = text.map_err(|source| UsageError::Input { name: word.into(), source })?;
    let read = received::read(text.as_bytes()).map_err(|why| UsageError::Saved(word.into(), why));
    Ok(Some(read?.report))
}

fn request(args: &CompareArgs, saved: &[Option<Report>]) -> Request {
    let of_report = saved.iter().flatten().flat_map(|report| &report.results).map(|it| &it.image);
    let images = args.images.iter().chain(of_report.filter(|_| args.images.is_empty()));
    let job = |image: &String| RequestedJob {
        image: diagnose::reference::shown(image, &Redactor::default()),
        depth: Some(args.depth),
        ..RequestedJob::default()
    };
    Request { jobs: images.map(job).collect(), wants_facts: true, ..Request::default() }
}
