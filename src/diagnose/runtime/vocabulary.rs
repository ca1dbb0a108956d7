//! The words that shared wording takes from the runtime.

pub struct Vocabulary {
    pub name: &'static str,
    /// For the start of a sentence.
    pub capitalised: &'static str,
    /// The key of the evidence that quotes it.
    pub said_key: &'static str,
    /// The key of the evidence that says how long it would wait.
    pub waits_key: &'static str,
    /// The file that holds a registry's hosts.
    pub hosts_file: &'static str,
    /// The part of its config that holds its own logins.
    pub logins_table: &'static str,
    /// Programs that read the trust files anew on each run.
    pub other_clients: &'static str,
    /// Why a stage that needs its daemon was skipped.
    pub not_asked: &'static str,
    /// How to load an image from a file, in brackets after a space. It may be empty.
    pub import_hint: &'static str,
    /// A sentence on how its directories of hosts are laid out.
    pub hosts_layout: &'static str,
    /// Why a CA near a registry's settings is not loaded.
    pub loose_ca: &'static str,
    /// What to do about a registry that refuses `Range`.
    pub range_fix: &'static str,
    /// The releases that undo a `Content-Encoding`.
    pub decoder: &'static str,
    /// The setting with which a host's certificate is not verified.
    pub unverified: &'static str,
    /// Its settings can give a host headers, and a path before `/v2`.
    pub has_host_options: bool,
}

/// For a runtime that the probe does not follow.
pub const GENERIC: Vocabulary = Vocabulary {
    name: "the runtime",
    capitalised: "The runtime",
    said_key: "runtime_said",
    waits_key: "runtime_waits",
    hosts_file: "registry settings",
    logins_table: "its config",
    other_clients: "other clients",
    not_asked: "the probe does not follow this runtime",
    import_hint: "",
    hosts_layout: "Each registry has a directory there, which holds its files.",
    loose_ca: "a loose certificate counts only as *.crt, in the registry's own directory",
    range_fix: "Have the registry take Range.",
    decoder: "the runtime",
    unverified: "insecure",
    has_host_options: false,
};
