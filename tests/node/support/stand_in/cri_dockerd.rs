//! Stands in for cri-dockerd, which passes a name and a login on to dockerd.

use std::{
    io::{Read, Write},
    os::unix::net::{UnixListener, UnixStream},
    sync::Arc,
    thread,
};

use base64::{Engine, engine::general_purpose::URL_SAFE};
use k8s_cri::v1 as cri;
use serde_json::{Value, json};

use super::{Answer, Pull, Puller, serve, split_name, strings};
use crate::support::{docker, items};

const DOWN: &str = "Cannot connect to the Docker daemon at unix:///var/run/docker.sock. \
    Is the docker daemon running?";

pub fn start(listener: UnixListener) {
    thread::spawn(|| {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(serve(listener, Arc::new(CriDockerd)));
    });
}

/// The JSON values in dockerd's answer. HTTP/1.0 keeps them out of chunks.
fn call(method: &str, target: &str, headers: &str) -> Answer<Vec<Value>> {
    let mut response = String::new();
    let exchange = UnixStream::connect(docker::SOCKET).and_then(|mut stream| {
        write!(stream, "{method} {target} HTTP/1.0\r\nContent-Length: 0\r\n{headers}\r\n")?;
        stream.read_to_string(&mut response)
    });
    let (_, body) = exchange.ok().and(response.split_once("\r\n\r\n")).ok_or(DOWN)?;
    Ok(serde_json::Deserializer::from_str(body).into_iter().map(Result::unwrap).collect())
}

fn get(path: &str) -> Answer<Value> {
    Ok(call("GET", path, "")?.remove(0))
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

fn image(summary: &Value) -> cri::Image {
    cri::Image {
        id: text(&summary["Id"]),
        repo_tags: strings(&summary["RepoTags"]),
        repo_digests: strings(&summary["RepoDigests"]),
        size: summary["Size"].as_u64().unwrap_or_default(),
        ..Default::default()
    }
}

struct CriDockerd;

impl Puller for CriDockerd {
    fn version(&self) -> Answer<(&'static str, String)> {
        Ok(("docker", text(&get("/version")?["Version"])))
    }

    fn pause_image(&self) -> String {
        "registry.k8s.io/pause:3.10".into()
    }

    fn file_system(&self) -> Answer<String> {
        Ok(text(&get("/info")?["DockerRootDir"]))
    }

    fn images(&self) -> Answer<Vec<cri::Image>> {
        Ok(items(&get("/images/json")?).iter().map(image).collect())
    }

    fn find(&self, name: &str) -> Answer<Option<cri::Image>> {
        Ok(Some(image(&get(&format!("/images/{name}/json"))?)).filter(|it| !it.id.is_empty()))
    }

    fn pull(&self, pull: &Pull) -> Answer<String> {
        let (user, password) = pull.login.clone().unwrap_or_default();
        let auth = URL_SAFE.encode(json!({"username": user, "password": password}).to_string());
        let (repository, version) = split_name(&pull.image);
        let query = url::form_urlencoded::Serializer::new(String::new())
            .append_pair("fromImage", repository)
            .append_pair("tag", version.get(1..).unwrap_or("latest"))
            .finish();
        let header = format!("X-Registry-Auth: {auth}\r\n");
        for message in call("POST", &format!("/images/create?{query}"), &header)? {
            if let Some(refusal) = message["message"].as_str() {
                return Err(format!("Error response from daemon: {refusal}"));
            }
            if let Some(error) = message["errorDetail"]["message"].as_str() {
                return Err(error.into());
            }
        }
        Ok(self.find(&pull.image)?.unwrap_or_default().id)
    }

    fn remove(&self, name: &str) -> Answer<()> {
        if let Some(image) = self.find(name)? {
            call("DELETE", &format!("/images/{}?force=1", image.id), "")?;
        }
        Ok(())
    }
}
