//! Clients of the daemon that know of a cluster: one follows the kubelet, and one joins the reports of many nodes.

pub mod follower;
pub mod host_list;
pub mod job_report;
mod kubelet;
pub mod nodes;
mod pods;
