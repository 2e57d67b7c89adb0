//! Joins small HTTP/2 frames into one write: the 16 KiB frames that Go and Java clients take, and a short result with
//! its trailers. `h2` writes and flushes each by itself, which costs several times what copying it does.

use std::io::{IoSlice, Result};
use std::ops::Range;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::BytesMut;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

/// A smaller write ends a response, and a larger one is worth a system call.
const GATHERED_WRITES: Range<usize> = 256..64 << 10;
const MOST_HELD_BYTES: usize = 256 << 10;

/// The flush that follows a gathered write is put off until the connection's next turn, which it asks for. That suits
/// `h2`, which flushes on every turn.
pub struct Gathering<T> {
    socket: T,
    held: BytesMut,
    expects_more: bool,
}

impl<T: AsyncWrite + Unpin> Gathering<T> {
    pub fn new(socket: T) -> Self {
        Self { socket, held: BytesMut::new(), expects_more: false }
    }

    fn poll_drain(&mut self, context: &mut Context<'_>) -> Poll<Result<()>> {
        while !self.held.is_empty() {
            if ready!(tokio_util::io::poll_write_buf(Pin::new(&mut self.socket), context, &mut self.held))? == 0 {
                return Poll::Ready(Err(std::io::ErrorKind::WriteZero.into()));
            }
        }
        Poll::Ready(Ok(()))
    }
}

impl<T: AsyncRead + Unpin> AsyncRead for Gathering<T> {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context<'_>, into: &mut ReadBuf<'_>) -> Poll<Result<()>> {
        Pin::new(&mut self.socket).poll_read(context, into)
    }
}

impl<T: AsyncWrite + Unpin> AsyncWrite for Gathering<T> {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        pieces: &[IoSlice<'_>],
    ) -> Poll<Result<usize>> {
        let length = pieces.iter().map(|piece| piece.len()).sum();
        if length >= GATHERED_WRITES.end || self.held.len() + length > MOST_HELD_BYTES {
            ready!(self.poll_drain(context))?;
        }
        self.expects_more = GATHERED_WRITES.contains(&length);
        if self.held.is_empty() && !self.expects_more {
            return Pin::new(&mut self.socket).poll_write_vectored(context, pieces);
        }
        pieces.iter().for_each(|piece| self.held.extend_from_slice(piece));
        Poll::Ready(Ok(length))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
        if std::mem::take(&mut self.expects_more) {
            context.waker().wake_by_ref();
            return Poll::Ready(Ok(()));
        }
        ready!(self.poll_drain(context))?;
        // An idle connection keeps no buffer.
        self.held = BytesMut::new();
        Pin::new(&mut self.socket).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
        ready!(self.poll_drain(context))?;
        Pin::new(&mut self.socket).poll_shutdown(context)
    }
}
