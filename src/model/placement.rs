//! The rules of a pod's spec for choosing a node.

/// The hard rules of where a pod may go.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Placement {
    /// All must hold.
    pub required: Vec<Requirement>,
    /// All of one must hold, if there are any.
    pub alternatives: Vec<Vec<Requirement>>,
    pub tolerations: Vec<Toleration>,
    /// It has no pod unless some node fits.
    pub is_per_node: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Requirement {
    /// None for the node's name.
    pub label: Option<String>,
    pub operator: Operator,
    pub values: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
}

/// None matches anything.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Toleration {
    pub key: Option<String>,
    pub value: Option<String>,
    pub effect: Option<String>,
}
