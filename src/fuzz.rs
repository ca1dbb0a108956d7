//! What must hold of every parser, whatever its input. `fuzz/` and the property tests call the same
//! entries, each of which gives its bytes to a group of parsers and panics if a property breaks.

mod from_cluster;
mod from_node;
mod from_people;
mod from_registry;
mod inert;
mod saved_answer;
#[cfg(test)]
mod tests;

pub fn names(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    from_people::reference(&text);
    from_people::host(&text);
    from_people::file_url(&text);
    from_people::platform(&text);
    from_people::digest(&text);
    from_people::shell_word(&text);
    from_people::selector(&text);
    from_node::duration(&text);
    from_node::threshold(&text);
    from_node::address(&text);
}

pub fn node_files(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    from_node::hosts_toml(&text);
    from_node::daemon_config(data);
    from_node::crio_files(data, &text);
    from_node::docker_config(&text);
    from_node::resolver(&text);
    from_node::environment(&text);
    from_node::proxies(&text);
    from_node::flags(&text);
    from_node::keyring(data);
    from_node::pull_record(data);
    from_node::cgroup(&text);
    from_node::database(data);
}

pub fn registry(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    from_registry::challenge(&text);
    from_registry::token(data);
    from_registry::manifests(data);
    from_registry::gist(data);
    from_registry::layer(data);
    from_registry::program(data);
    from_registry::proxy_error(&text);
    from_registry::redaction(&text);
}

pub fn certificates(data: &[u8]) {
    from_registry::chain(data);
}

pub fn inputs(data: &[u8]) {
    from_people::input(data);
    from_people::url_list(data);
    from_people::saved_report(data);
}

pub fn answers(data: &[u8]) {
    saved_answer::show(data);
}

pub fn messages(data: &[u8]) {
    from_people::classify(&String::from_utf8_lossy(data));
    from_people::explain(data);
    from_cluster::agent_event(&String::from_utf8_lossy(data));
}

pub fn agent(data: &[u8]) {
    from_people::agent_config(data);
    from_people::listen_address(&String::from_utf8_lossy(data));
    from_cluster::pod(data);
    from_cluster::answer(data);
    from_cluster::message(data);
    from_cluster::request(data);
}
