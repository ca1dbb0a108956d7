//! Opening connections for an image's blobs while the answers that name them are on their way.

use std::sync::atomic::{AtomicUsize, Ordering};

use http::Method;

use super::Session;
use crate::{model::profile::Endpoint, net::Request};

impl Session<'_> {
    pub fn expect_blobs_after_manifests(&self, blobs: usize) {
        self.expected.after_manifests.store(blobs, Ordering::Relaxed);
    }

    pub fn expect_blobs_after_config(&self, blobs: usize) {
        self.expected.after_config.store(blobs, Ordering::Relaxed);
    }

    /// For a host that is likely to have the image.
    pub(super) fn prepare(&self, endpoint: &Endpoint) {
        let request = self.request(endpoint, Method::GET, endpoint.url_of(self.reference, ""), &[]);
        self.open_ahead(endpoint, &request, &self.expected.after_manifests);
    }

    /// For the host that the request for the config is redirected to, as the layers' will be.
    pub(super) fn prepare_blob_store(&self, endpoint: &Endpoint, request: &Request) {
        self.open_ahead(endpoint, request, &self.expected.after_config);
    }

    /// Not where a request may yet go with other settings than it has.
    fn open_ahead(&self, endpoint: &Endpoint, request: &Request, blobs: &AtomicUsize) {
        if self.overrides.0.is_empty() && !endpoint.falls_back_to_http {
            self.client.http.prepare(request, blobs.load(Ordering::Relaxed));
        }
    }
}
