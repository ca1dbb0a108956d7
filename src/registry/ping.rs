//! The `GET /v2/` with which some pullers begin, and from which alone they learn how to log in.

use http::{Method, StatusCode};

use super::{ChallengeFrom, Session, refusal, session::HostResult};
use crate::{
    memo::lock,
    model::{
        Cause,
        observation::{Detail, Place},
    },
    net::Request,
};

impl Session<'_> {
    /// Asks each host once, and only if the puller would.
    pub(super) async fn ping(&self, place: &Place) -> HostResult<()> {
        let ChallengeFrom::Ping { must_answer } = self.rules().challenge_from else {
            return Ok(());
        };
        self.pings
            .get(place.endpoint.to_string(), Box::pin(self.send_ping(place, must_answer)))
            .await
    }

    async fn send_ping(&self, place: &Place, must_answer: bool) -> HostResult<()> {
        let endpoint = &place.endpoint;
        let mut url = endpoint.url("");
        url.set_path(&format!("{}/", url.path()));
        let request = self.request(endpoint, Method::GET, url, &endpoint.headers);
        let mut hop = self.follow(place, Request { is_for_login: true, ..request }).await?;
        lock(&self.log).serves_signatures |=
            hop.response.header("x-registry-supports-signatures") == Some("1");
        match hop.response.status {
            StatusCode::OK => {}
            StatusCode::UNAUTHORIZED => {
                self.take_challenge(&hop.place, &hop.response, None, false);
            }
            _ if !must_answer => {}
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
