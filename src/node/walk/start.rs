//! A container that did not start, and the node's own copy of its image.

use std::borrow::Cow;

use super::{context::Context, programs, runtime};
use crate::{
    model::{
        ImageName, Job, StartError, StartFailure, StartSymptom,
        observation::{NodeImage, Presence, Pull, StartCheck},
    },
    node::cri::{Cri, error_in_log},
    registry::manifest::Config,
    verdict::cannot_start,
};

const LOG_TAIL_BYTES: u64 = 2 << 10;

/// Looks into the job's container that did not start, if it has one. Gives the job with what that
/// container last said.
pub async fn look_into<'a>(
    context: &Context,
    job: &'a Job,
    name: &ImageName,
    pull: &mut Pull,
) -> Cow<'a, Job> {
    let Some(mut failure) = job.start_failure.clone() else { return Cow::Borrowed(job) };
    match context.unless_stopped(check(context, name, &mut failure)).await {
        Ok(check) => pull.start = Some(check),
        Err(_) => pull.presence = Presence::Interrupted,
    }
    Cow::Owned(Job { start_failure: Some(failure), ..job.clone() })
}

/// Reads the node's own copy of the image, and asks no registry.
async fn check(context: &Context, name: &ImageName, failure: &mut StartFailure) -> StartCheck {
    let mut check = StartCheck { symptom: failure.symptom(), ..StartCheck::default() };
    let Some(cri) = &context.cri else { return check };
    if failure.error.is_none() {
        failure.error = last_output(context, cri, failure).await;
        check.symptom = failure.symptom();
    }
    if check.symptom == Some(StartSymptom::Other) {
        return check;
    }
    check.image = node_image(context, cri, name, failure).await;
    if cannot_start::may_be_damaged(&check, &context.profile().platform) {
        check.damage = runtime::damage_of_image(context, name, true).await.map(Box::new);
    }
    check
}

async fn last_output(context: &Context, cri: &Cri, failure: &StartFailure) -> Option<StartError> {
    let path = cri.log_path(failure.container_id.as_ref()?).await?;
    let tail = context.settings.environment.root.read_tail(&path, LOG_TAIL_BYTES).ok()?;
    Some(error_in_log(&tail))
}

async fn node_image(
    context: &Context,
    cri: &Cri,
    name: &ImageName,
    failure: &StartFailure,
) -> Option<NodeImage> {
    let record = cri.image_record(name).await?;
    let config: Config = serde_json::from_value(record.config).ok()?;
    let programs = match runtime::layer_dirs(context, &config.rootfs.diff_ids).await {
        Some(layers) => programs::read(context, layers, &config.launch(), Some(failure)).await,
        None => None,
    };
    let quote = |text: &str| context.redactor().quote(text);
    let foreign = config.foreign_platform(&context.profile().platform);
    Some(NodeImage {
        digests: record.digests,
        foreign_platform: foreign.map(|platform| quote(&platform.to_string())),
        user: config.user().map(quote),
        programs,
    })
}
