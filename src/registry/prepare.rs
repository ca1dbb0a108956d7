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
        if let Some(blobs) = self.wanted(endpoint, &self.expected.after_manifests) {
            let url = endpoint.url_of(self.reference, "");
            self.client.http.prepare(&self.request(endpoint, Method::GET, url, &[]), blobs);
        }
    }

    /// For the host that the request for the config is redirected to, as the layers' will be.
    pub(super) fn prepare_blob_store(&self, endpoint: &Endpoint, request: &Request) {
        if let Some(blobs) = self.wanted(endpoint, &self.expected.after_config) {
            self.client.http.prepare(request, blobs);
        }
    }

    /// How many to open. None where a request may yet go with other settings than it has.
    fn wanted(&self, endpoint: &Endpoint, blobs: &AtomicUsize) -> Option<usize> {
        let is_settled = self.overrides.0.is_empty() && !endpoint.falls_back_to_http;
        Some(blobs.load(Ordering::Relaxed)).filter(|&blobs| blobs > 0 && is_settled)
    }
}
