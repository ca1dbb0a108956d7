//! The image side of CRI, in front of a real puller, for the two servers that Debian lacks.

pub mod cri_dockerd;
pub mod crio;

use std::{
    convert::Infallible,
    fs::{self, File},
    io::Write,
    os::unix::net::UnixListener,
    sync::Arc,
};

use base64::{Engine, engine::general_purpose::STANDARD};
use http_body_util::Full;
use k8s_cri::v1 as cri;
use serde_json::json;
use tokio_stream::wrappers::UnixListenerStream;
use tonic::{Status, body::Body, server::Grpc, transport::Server};
use tower::service_fn;

const REQUESTS: &str = "/var/log/stand-in.log";

/// The error is the daemon's text.
type Answer<T> = Result<T, String>;

/// Every request that has reached a stand-in: a method's name with any image and namespace of a
/// pull, or an HTTP method and path.
pub fn requests() -> Vec<String> {
    fs::read_to_string(REQUESTS).unwrap_or_default().lines().map(str::to_owned).collect()
}

fn record(request: &str) {
    let mut log = File::options().create(true).append(true).open(REQUESTS).unwrap();
    log.write_all(format!("{}\n", request.trim_end()).as_bytes()).unwrap();
}

struct Pull {
    image: String,
    /// A user and a password.
    login: Option<(String, String)>,
    namespace: String,
}

impl From<cri::PullImageRequest> for Pull {
    fn from(request: cri::PullImageRequest) -> Self {
        let auth = request.auth.unwrap_or_default();
        let encoded = String::from_utf8(STANDARD.decode(auth.auth).unwrap()).unwrap();
        let (user, password) = encoded.split_once(':').unwrap_or((&auth.username, &auth.password));
        let metadata = request.sandbox_config.and_then(|sandbox| sandbox.metadata);
        Self {
            image: name_in(request.image),
            login: (!user.is_empty()).then(|| (user.into(), password.into())),
            namespace: metadata.unwrap_or_default().namespace,
        }
    }
}

trait Puller: Send + Sync + 'static {
    /// The runtime's name and version.
    fn version(&self) -> Answer<(&'static str, String)>;
    fn pause_image(&self) -> String;
    fn file_system(&self) -> Answer<String>;
    fn images(&self) -> Answer<Vec<cri::Image>>;
    fn find(&self, name: &str) -> Answer<Option<cri::Image>>;
    /// Returns the image's ID.
    fn pull(&self, pull: &Pull) -> Answer<String>;
    fn remove(&self, name: &str) -> Answer<()>;

    /// The first step of making a sandbox, and the only one here.
    fn pull_pause_image(&self) -> Answer<()> {
        Ok(())
    }

    /// The body for a plain GET.
    fn page(&self, _path: &str) -> Option<String> {
        None
    }
}

fn name_in(spec: Option<cri::ImageSpec>) -> String {
    spec.unwrap_or_default().image
}

async fn serve(listener: UnixListener, puller: Arc<dyn Puller>) {
    listener.set_nonblocking(true).unwrap();
    let service = service_fn(move |request| {
        let puller = puller.clone();
        async move { Ok::<_, Infallible>(route(puller, request).await) }
    });
    let incoming = UnixListenerStream::new(listener.try_into().unwrap());
    Server::builder().accept_http1(true).serve_with_incoming(service, incoming).await.unwrap();
}

async fn route(puller: Arc<dyn Puller>, request: http::Request<Body>) -> http::Response<Body> {
    let path = request.uri().path().to_owned();
    let Some((_, method)) = path.strip_prefix("/runtime.v1.").and_then(|it| it.split_once('/'))
    else {
        record(&format!("{} {path}", request.method()));
        if request.version() == http::Version::HTTP_2 {
            return Status::unimplemented("unknown service").into_http();
        }
        let page = puller.page(&path);
        let response = http::Response::builder().status(if page.is_some() { 200 } else { 404 });
        let body = Full::<bytes::Bytes>::from(page.unwrap_or_default());
        return response.body(Body::new(body)).unwrap();
    };
    if method != "PullImage" {
        record(method);
    }
    match method {
        "Version" => unary(puller, request, version).await,
        "Status" => unary(puller, request, |puller, asked| Ok(status(puller, asked))).await,
        "ImageFsInfo" => unary(puller, request, file_system).await,
        "ListImages" => unary(puller, request, list).await,
        "ImageStatus" => unary(puller, request, find).await,
        "PullImage" => unary(puller, request, pull).await,
        "RemoveImage" => {
            let remove = |puller: &dyn Puller, asked: cri::RemoveImageRequest| {
                puller.remove(&name_in(asked.image))
            };
            unary(puller, request, remove).await
        }
        "ListPodSandbox" | "ListContainers" => unary(puller, request, |_, ()| Ok(())).await,
        "RunPodSandbox" => unary(puller, request, |puller, ()| puller.pull_pause_image()).await,
        _ => Status::unimplemented(format!("the stand-in has no {method}")).into_http(),
    }
}

async fn unary<Asked, Reply>(
    puller: Arc<dyn Puller>,
    request: http::Request<Body>,
    answer: fn(&dyn Puller, Asked) -> Answer<Reply>,
) -> http::Response<Body>
where
    Asked: prost::Message + Default + 'static,
    Reply: prost::Message + 'static,
{
    let method = service_fn(move |asked: tonic::Request<Asked>| {
        let puller = puller.clone();
        async move {
            let reply = tokio::task::spawn_blocking(move || answer(&*puller, asked.into_inner()));
            reply.await.unwrap().map(tonic::Response::new).map_err(Status::unknown)
        }
    });
    Grpc::new(tonic_prost::ProstCodec::default()).unary(method, request).await
}

fn version(puller: &dyn Puller, (): ()) -> Answer<cri::VersionResponse> {
    let (name, runtime_version) = puller.version()?;
    Ok(cri::VersionResponse {
        version: "0.1.0".into(),
        runtime_name: name.into(),
        runtime_version,
        runtime_api_version: "v1".into(),
    })
}

fn status(puller: &dyn Puller, asked: cri::StatusRequest) -> cri::StatusResponse {
    let ready =
        cri::RuntimeCondition { r#type: "RuntimeReady".into(), status: true, ..Default::default() };
    let config = json!({"sandboxImage": puller.pause_image()}).to_string();
    cri::StatusResponse {
        status: Some(cri::RuntimeStatus { conditions: vec![ready] }),
        info: asked.verbose.then(|| ("config".into(), config)).into_iter().collect(),
        ..Default::default()
    }
}

fn file_system(puller: &dyn Puller, (): ()) -> Answer<cri::ImageFsInfoResponse> {
    let fs_id = Some(cri::FilesystemIdentifier { mountpoint: puller.file_system()? });
    let image_filesystems = vec![cri::FilesystemUsage { fs_id, ..Default::default() }];
    Ok(cri::ImageFsInfoResponse { image_filesystems, ..Default::default() })
}

fn list(puller: &dyn Puller, (): ()) -> Answer<cri::ListImagesResponse> {
    Ok(cri::ListImagesResponse { images: puller.images()? })
}

fn find(puller: &dyn Puller, asked: cri::ImageStatusRequest) -> Answer<cri::ImageStatusResponse> {
    let image = puller.find(&name_in(asked.image))?;
    Ok(cri::ImageStatusResponse { image, ..Default::default() })
}

fn pull(puller: &dyn Puller, asked: cri::PullImageRequest) -> Answer<cri::PullImageResponse> {
    let pull = Pull::from(asked);
    record(&format!("PullImage {} {}", pull.image, pull.namespace));
    Ok(cri::PullImageResponse { image_ref: puller.pull(&pull)? })
}

/// The elements of a JSON array of strings.
fn strings(value: &serde_json::Value) -> Vec<String> {
    super::items(value).iter().filter_map(|item| item.as_str().map(str::to_owned)).collect()
}

/// Splits a name before its tag or digest, if it has one. A digest wins.
fn split_name(name: &str) -> (&str, &str) {
    let (tagged, digest) = name.split_at(name.find('@').unwrap_or(name.len()));
    let colon = tagged.rfind(':').filter(|&colon| !tagged[colon..].contains('/'));
    let (repository, tag) = tagged.split_at(colon.unwrap_or(tagged.len()));
    (repository, if digest.is_empty() { tag } else { digest })
}
