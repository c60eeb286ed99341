//! Clients of the daemon that know of a cluster: one follows the kubelet, and one joins the reports of many nodes.

mod diagnosis;
pub mod export;
pub mod follower;
pub mod host_list;
pub mod job_choice;
pub mod job_report;
mod kubelet;
pub mod nodes;
mod overview;
pub mod owners_file;
mod pods;
mod straggler;
mod values;
