//! The `GET /v2/` with which some pullers begin, and from which alone they learn how to log in.

use http::{Method, StatusCode};

use super::{ChallengeFrom, Session, refusal, session::HostResult};
use crate::model::{
    Cause,
    observation::{Detail, Place},
};

impl Session<'_> {
    /// Asks each host once, and only if the puller would.
    pub(super) async fn ping(&self, place: &Place) -> HostResult<()> {
        if self.rules().challenge_from != ChallengeFrom::Ping {
            return Ok(());
        }
        self.pings.get(place.endpoint.to_string(), Box::pin(self.send_ping(place))).await
    }

    async fn send_ping(&self, place: &Place) -> HostResult<()> {
        let endpoint = &place.endpoint;
        let mut url = endpoint.url("");
        url.set_path(&format!("{}/", url.path()));
        let request = self.request(endpoint, Method::GET, url, &endpoint.headers);
        let mut hop = self.follow(place, request).await?;
        match hop.response.status {
            StatusCode::OK => {}
            StatusCode::UNAUTHORIZED => {
                self.take_challenge(&hop.place, &hop.response, None, false);
            }
            StatusCode::NOT_FOUND => {
                let took = hop.response.took();
                return Err(hop.place.fault(Cause::NotAManifest, Detail::PingNotFound, took));
            }
            _ => return Err(refusal::fault(&hop.place, hop.response, self.redactor()).await),
        }
        hop.response.skim().await;
        Ok(())
    }
}
