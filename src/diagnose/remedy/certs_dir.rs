//! Giving one host a CA or a client certificate, as loose files that are read for each pull.

use super::{
    change::HostSetting,
    plan::{Condition, Input, Plan, Step},
    quote, trust,
};
use crate::model::{Host, profile::CertsDir};

/// None for a setting that is no file.
pub fn plan(setting: &HostSetting<'_>, directory: &CertsDir, host: &Host) -> Option<Plan> {
    let path = &directory.path;
    let copies = match setting {
        HostSetting::Ca(ca) => vec![trust::copy(ca, &path.join(format!("{}.crt", ca.name)))],
        HostSetting::ClientCertificate => {
            let file = |end| path.join(format!("{}.{end}", quote::file_stem(host, "client")));
            vec![
                Step::Copy { from: Input::ClientKey, to: file("key") },
                Step::Copy { from: Input::ClientCertificate, to: file("cert") },
            ]
        }
        HostSetting::PlainHttp => return None,
    };
    let make = (!directory.exists).then(|| Step::MakeHostsDir(path.clone()));
    let plan = Plan::of(make.into_iter().chain(copies)).provided(Condition::NotShared {
        directory: path.clone(),
        file: "",
        other_name: String::new(),
        neighbours: vec![path.with_file_name("*")],
    });
    Some(plan.note("No restart is needed.".to_owned()))
}
