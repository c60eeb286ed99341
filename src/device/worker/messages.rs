//! What the worker is asked, and what it answers. Both ends are one binary, so nothing here is a stored format.

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use rocpmc_core::catalog::{Block, Dimension, Topology};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::device::{TurnResult, Usage};

pub trait Question: Into<Request> {
    type Answer: DeserializeOwned;
    /// What the SDK was doing, for the message if it fails.
    const ACTIVITY: &'static str;
}

macro_rules! questions {
    ($($name:ident -> $answer:ty, $activity:literal;)+) => {
        #[derive(Serialize, Deserialize)]
        pub enum Request {
            $($name($name)),+
        }

        $(impl From<$name> for Request {
            fn from(question: $name) -> Self {
                Self::$name(question)
            }
        }

        impl Question for $name {
            type Answer = $answer;
            const ACTIVITY: &'static str = $activity;
        })+
    };
}

questions! {
    ListGpus -> Vec<Gpu>, "loading and listing GPUs";
    Survey -> Option<Surveyed>, "listing counters";
    Confirm -> Vec<bool>, "checking a pass";
    GetVersion -> [u32; 3], "loading";
    Open -> Opened, "setting up counting";
    TakeTurns -> (Vec<TurnResult<Read>>, Usage), "counting";
}

#[derive(Serialize, Deserialize)]
pub struct ListGpus;

/// A GPU's counters and limits. The answer is `None` if the SDK has none for it.
#[derive(Serialize, Deserialize)]
pub struct Survey {
    pub gpu: u32,
}

#[derive(Serialize, Deserialize)]
pub struct Confirm {
    pub gpu: u32,
    pub passes: Vec<Vec<String>>,
}

/// The answer is the major, minor and patch numbers.
#[derive(Serialize, Deserialize)]
pub struct GetVersion;

/// Sets up counting on GPUs of one card.
#[derive(Serialize, Deserialize)]
pub struct Open {
    pub gpus: Vec<GpuToOpen>,
    pub extras: Vec<ExtraCounter>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Opened {
    /// The GPU of each of the SDK's handles, by which its warnings name them.
    pub gpus_by_handle: BTreeMap<u64, u32>,
    pub driver_lacks_lock: bool,
    /// The GPUs that were refused the device lock with no warning from the SDK.
    pub refused_lock: Vec<u32>,
}

/// The worker may not see every GPU, so it finds this one by its render node. The rest must still agree.
#[derive(Serialize, Deserialize)]
pub struct GpuToOpen {
    pub index: u32,
    pub render_minor: u32,
    pub pci_address: String,
    pub topology: Topology,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ExtraCounter {
    pub arch: String,
    pub name: String,
    pub block: Option<String>,
    pub event: Option<u32>,
    pub expression: Option<String>,
}

/// Each GPU, with its next pass. The answer also says what the worker has cost so far.
#[derive(Serialize, Deserialize)]
pub struct TakeTurns(pub Vec<(u32, Option<NextPass>)>);

#[derive(Serialize, Deserialize)]
pub struct NextPass {
    pub id: usize,
    /// The names, which are sent until the pass has been read once.
    pub counters: Vec<String>,
}

/// A window that has ended.
#[derive(Serialize, Deserialize)]
pub struct Read {
    pub pass: usize,
    pub start: Duration,
    pub end: Duration,
    pub slack: Duration,
    /// The shape of each counter, sent with the first read only.
    pub shapes: Vec<Vec<Dimension>>,
    /// The values of all instances, counter after counter.
    pub values: Vec<u64>,
}

const HEADER_BYTES: usize = size_of::<u32>();

pub fn frame(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut frame = postcard::to_extend(message, vec![0; HEADER_BYTES]).map_err(io::Error::other)?;
    let length = (frame.len() - HEADER_BYTES) as u32;
    frame[..HEADER_BYTES].copy_from_slice(&length.to_ne_bytes());
    Ok(frame)
}

/// The message in `bytes`, once they are a whole frame.
pub fn unframe<T: DeserializeOwned>(bytes: &[u8]) -> Option<io::Result<T>> {
    let (length, message) = bytes.split_first_chunk()?;
    (message.len() >= u32::from_ne_bytes(*length) as usize)
        .then(|| postcard::from_bytes(message).map_err(io::Error::other))
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Gpu {
    pub index: u32,
    pub uuid: String,
    pub pci_address: String,
    pub product: String,
    /// May be empty if the render node cannot be opened.
    pub arch: String,
    /// Whether its render node can be opened. The HSA runtime does not see the others.
    pub is_readable: bool,
    pub topology: Topology,
    pub render_minor: u32,
    /// The GPU's number in the driver's topology.
    pub node: u32,
    pub firmware: u32,
}

#[derive(Serialize, Deserialize)]
pub struct Surveyed {
    pub counters: Vec<ListedCounter>,
    pub blocks: Vec<Block>,
}

/// A constant has neither block nor expression.
#[derive(Serialize, Deserialize)]
pub struct ListedCounter {
    pub name: String,
    pub description: String,
    pub block: String,
    pub expression: String,
}
