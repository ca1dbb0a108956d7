//! Why a registry says that it refuses.

/// What a refusal's words say beyond its status. The status alone reads as a wrong password.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RefusalReason {
    /// The client's address is not allowed.
    Firewall,
    MissingRole {
        permission: Option<String>,
    },
    LockedAccount,
    ExpiredLogin,
}
