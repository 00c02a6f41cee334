//! Control messages between a worker process and the coordinators, over one TCP connection.
//!
//! Each frame is a length and a postcard value. The worker opens with a [`Hello`], whose layout must
//! never change, as it is how two versions find out that they differ.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use fuseline_worker::protocol::{FromWorker, ToWorker};
use futures::{SinkExt, StreamExt};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio_util::codec::{Framed, LengthDelimitedCodec};

use crate::Cluster;

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// A stranger may make us hold only this much, and only for so long.
const HELLO_BYTES: usize = 4 << 10;
const HELLO_WAIT: Duration = Duration::from_secs(10);
const FRAME_BYTES: usize = 1 << 30;

#[derive(Serialize, Deserialize)]
struct Hello {
    version: String,
    token: String,
}

/// The answer to a [`Hello`]: the reason, if the worker is refused.
type Refusal = Option<String>;

pub struct Connection(Framed<TcpStream, LengthDelimitedCodec>);

impl Connection {
    fn new(stream: TcpStream) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        Ok(Self(LengthDelimitedCodec::builder().max_frame_length(HELLO_BYTES).new_framed(stream)))
    }

    /// Connects a worker to the coordinators.
    pub async fn open(address: SocketAddr, token: &str) -> io::Result<Self> {
        let mut connection = Self::new(TcpStream::connect(address).await?)?;
        write(&mut connection.0, &Hello { version: VERSION.into(), token: token.into() }).await?;
        match read::<Refusal>(&mut connection.0).await? {
            Some(reason) => Err(io::Error::new(io::ErrorKind::PermissionDenied, reason)),
            None => Ok(connection.trusted()),
        }
    }

    async fn accept(stream: TcpStream, token: &str) -> io::Result<Self> {
        let mut connection = Self::new(stream)?;
        let hello: Hello = tokio::time::timeout(HELLO_WAIT, read(&mut connection.0)).await??;
        let refusal: Refusal = if hello.token != token {
            Some("the token is wrong".into())
        } else {
            (hello.version != VERSION)
                .then(|| format!("the jobmanager is version {VERSION}, and the worker {}", hello.version))
        };
        write(&mut connection.0, &refusal).await?;
        refusal.map_or(Ok(connection.trusted()), |reason| Err(io::Error::other(reason)))
    }

    fn trusted(mut self) -> Self {
        self.0.codec_mut().set_max_frame_length(FRAME_BYTES);
        self
    }

    /// Sends what is queued and hands on what arrives, until the connection or the queue ends.
    pub async fn exchange<Out: Serialize, In: DeserializeOwned>(
        self,
        mut outgoing: UnboundedReceiver<Out>,
        mut deliver: impl FnMut(In),
    ) -> io::Result<()> {
        let (mut sink, mut stream) = self.0.split();
        let sending = async {
            while let Some(message) = outgoing.recv().await {
                write(&mut sink, &message).await?;
            }
            Ok(())
        };
        let receiving = async {
            loop {
                deliver(read(&mut stream).await?);
            }
        };
        tokio::select! { ended = sending => ended, ended = receiving => ended }
    }
}

/// Attaches each worker that connects to the cluster.
pub async fn serve(listener: TcpListener, cluster: Cluster, token: String) {
    loop {
        match listener.accept().await {
            Ok((stream, peer)) => {
                let served = serve_worker(stream, cluster.clone(), token.clone());
                tokio::spawn(async move {
                    served.await.inspect_err(|error| tracing::warn!(%peer, "refused a worker: {error}"))
                });
            }
            // Out of descriptors, most likely; the workers that are connected carry on.
            Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
        }
    }
}

async fn serve_worker(stream: TcpStream, cluster: Cluster, token: String) -> io::Result<()> {
    let mut connection = Connection::accept(stream, &token).await?;
    let FromWorker::Register(registration) = tokio::time::timeout(HELLO_WAIT, read(&mut connection.0)).await?? else {
        return Err(io::Error::other("it did not begin by registering"));
    };
    let (outbox, outgoing) = unbounded_channel::<ToWorker>();
    let link = cluster.attach(registration, Box::new(move |message| drop(outbox.send(message))));
    let ended = connection.exchange(outgoing, |message| link.receive(message)).await;
    link.close(match ended {
        Err(error) if error.kind() == io::ErrorKind::InvalidData => format!("it sent a malformed message ({error})"),
        _ => "its connection closed".into(),
    });
    Ok(())
}

async fn write(
    sink: &mut (impl SinkExt<bytes::Bytes, Error = io::Error> + Unpin),
    message: &impl Serialize,
) -> io::Result<()> {
    let frame = postcard::to_stdvec(message).map_err(io::Error::other)?;
    sink.send(frame.into()).await
}

async fn read<T: DeserializeOwned>(
    stream: &mut (impl StreamExt<Item = io::Result<bytes::BytesMut>> + Unpin),
) -> io::Result<T> {
    let frame = stream.next().await.ok_or(io::ErrorKind::UnexpectedEof)??;
    postcard::from_bytes(&frame).map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))
}

/// The threads of the network. They decode job graphs, and so need the stack of an expression walker.
pub fn runtime() -> fuseline_expr::Result<tokio::runtime::Runtime> {
    let threads = std::thread::available_parallelism().map_or(1, |cores| cores.get().div_ceil(4));
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    builder.worker_threads(threads).thread_name("network").thread_stack_size(fuseline_expr::STACK_BYTES).enable_all();
    builder
        .build()
        .map_err(|error| fuseline_expr::Fault::environment(format!("cannot start the network threads: {error}")))
}
