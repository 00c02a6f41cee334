//! The frames of the one Flight `DoExchange` call that carries all channels from one worker to another.
//!
//! The receiving worker is the client. It numbers the channels, and never uses a number twice on a
//! call. A [`Request`] or a [`Reply`] is a frame's metadata; rows are its Arrow header and body.

use arrow_flight::FlightData;
use fuseline_expr::Result;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc::UnboundedSender;
use tonic::Status;

use super::{ChannelId, Then};
use crate::protocol::{Barrier, WorkerId};
use crate::wire::{Extras, malformed};

#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    Subscribe {
        number: u64,
        channel: ChannelId,
        credit: usize,
        worker: WorkerId,
    },
    Grant {
        number: u64,
        credit: usize,
    },
    /// The receiving task has ended, for whatever reason.
    Close {
        number: u64,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    /// `rows` is set if the frame has any.
    Message { number: u64, rows: Option<Extras>, watermark: i64, barrier: Option<Barrier>, then: Then },
    /// The sending task has failed or was canceled.
    Abort { number: u64 },
}

pub fn write(metadata: &impl Serialize, rows: FlightData) -> FlightData {
    rows.with_app_metadata(postcard::to_stdvec(metadata).expect("frames hold only numbers and names"))
}

pub fn read<T: DeserializeOwned>(frame: &FlightData) -> Result<T> {
    postcard::from_bytes(&frame.app_metadata).map_err(malformed)
}

/// The frames that wait for a connection. Credit bounds them.
///
/// Sending to a broken connection does nothing: whoever reads from it fails the tasks.
#[derive(Clone)]
pub struct Replies(pub UnboundedSender<Result<FlightData, Status>>);

impl Replies {
    pub fn send(&self, reply: &Reply, rows: FlightData) {
        _ = self.0.send(Ok(write(reply, rows)));
    }
}
