//! Gives every pass the same standard input. A file is rewound, and what a pass reads from a pipe is kept for the next.
//!
//! Bytes leave rocpmc's own input only once a pass has read them, so the rest stays for whoever reads it next.

use std::fs::{self, File};
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::{FileExt, FileTypeExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{SeekFrom, seek, tell};
use rustix::io::{ioctl_fionread, retry_on_intr};
use rustix::net::{RecvFlags, recv};
use rustix::pipe::{SpliceFlags, fcntl_setpipe_size, tee};

const KEPT_FILE: &str = "stdin";
/// This file exists once the kept input is whole.
const END_MARK: &str = "stdin.ended";
/// A pass's pipe holds one such chunk, so it can be written to only when the pass has read all of the last.
const CHUNK_BYTES: usize = 4096;

pub enum Input {
    /// A terminal, or the input of a program that runs only once.
    Inherited,
    File {
        start: u64,
    },
    Stream(Arc<Stream>),
}

/// A pipe or a socket, with what has been read from it.
pub struct Stream {
    source: File,
    is_socket: bool,
    folder: PathBuf,
    kept: File,
}

/// The thread that feeds one pass.
pub struct Feeder {
    /// Closing this stops the thread.
    stop: PipeWriter,
    thread: JoinHandle<io::Result<()>>,
}

impl Input {
    /// Keeps in `folder` what has to be kept. Returns `None` if the passes that have finished had another input.
    pub fn for_passes(folder: &Path, is_resumed: bool) -> io::Result<Option<Self>> {
        if !is_resumed {
            discard(folder);
        }
        // The standard library's own handle would read ahead.
        let source = File::from(io::stdin().as_fd().try_clone_to_owned()?);
        let (start, kind) = (tell(&source), source.metadata()?.file_type());
        if !repeats_what_was_kept(&source, folder)? {
            return Ok(None);
        }
        if !kind.is_fifo() && !kind.is_socket() {
            return Ok(Some(start.map_or(Self::Inherited, |start| Self::File { start })));
        }
        let kept = File::options().read(true).append(true).create(true).mode(0o600).open(folder.join(KEPT_FILE))?;
        Ok(Some(Self::Stream(Arc::new(Stream { source, is_socket: kind.is_socket(), folder: folder.into(), kept }))))
    }

    /// Gives `command` the input from its start.
    pub fn connect(&self, command: &mut Command) -> io::Result<Option<Feeder>> {
        match self {
            Self::Inherited => Ok(None),
            Self::File { start } => Ok(seek(io::stdin(), SeekFrom::Start(*start)).map(|_| None)?),
            Self::Stream(stream) => {
                let ((reader, writer), (stopped, stop), stream) = (io::pipe()?, io::pipe()?, stream.clone());
                fcntl_setpipe_size(&writer, CHUNK_BYTES)?;
                command.stdin(reader);
                let thread = thread::Builder::new().spawn(move || stream.feed(writer, &stopped))?;
                Ok(Some(Feeder { stop, thread }))
            }
        }
    }
}

impl Feeder {
    /// Fails if the pass did not get all that it asked for, or if that was not kept.
    pub fn finish(self) -> io::Result<()> {
        drop(self.stop);
        self.thread.join().expect("the feeder does not panic")
    }
}

/// The input may be private, so it stays no longer than the run needs it.
pub fn discard(folder: &Path) {
    for name in [KEPT_FILE, END_MARK] {
        fs::remove_file(folder.join(name)).ok();
    }
}

/// Reads as much of `source` as was kept.
fn repeats_what_was_kept(mut source: &File, folder: &Path) -> io::Result<bool> {
    let Ok(mut kept) = File::open(folder.join(KEPT_FILE)) else { return Ok(true) };
    if rustix::termios::isatty(source) {
        return Ok(kept.metadata()?.len() == 0);
    }
    let (mut old, mut new) = ([0; CHUNK_BYTES], [0; CHUNK_BYTES]);
    loop {
        let length = kept.read(&mut old)?;
        if length == 0 {
            return Ok(!folder.join(END_MARK).exists() || source.read(&mut new)? == 0);
        }
        if source.read_exact(&mut new[..length]).is_err() || old[..length] != new[..length] {
            return Ok(false);
        }
    }
}

/// Waits until `file` is ready. Returns false if the feeder is stopped first.
fn wait_for(file: BorrowedFd, event: PollFlags, stopped: &PipeReader) -> io::Result<bool> {
    let mut files = [PollFd::new(stopped, PollFlags::IN), PollFd::new(&file, event)];
    retry_on_intr(|| poll(&mut files, None))?;
    Ok(files[0].revents().is_empty())
}

impl Stream {
    /// Returns when the input ends, or the pass does.
    fn feed(&self, mut pass: PipeWriter, stopped: &PipeReader) -> io::Result<()> {
        let (mut chunk, mut offset) = ([0; CHUNK_BYTES], 0);
        while let length @ 1.. = self.kept.read_at(&mut chunk, offset)? {
            pass.write_all(&chunk[..length])?;
            if !wait_for(pass.as_fd(), PollFlags::OUT, stopped)? {
                return Ok(());
            }
            offset += length as u64;
        }
        while wait_for(self.source.as_fd(), PollFlags::IN, stopped)? {
            let offered = self.copy_without_reading(&mut pass, &mut chunk)?;
            if offered == 0 {
                return File::create(self.folder.join(END_MARK)).map(drop);
            }
            wait_for(pass.as_fd(), PollFlags::OUT, stopped)?;
            let taken = &mut chunk[..offered - ioctl_fionread(&pass)? as usize];
            (&self.source).read_exact(taken)?;
            (&self.kept).write_all(taken)?;
        }
        Ok(())
    }

    fn copy_without_reading(&self, pass: &mut PipeWriter, chunk: &mut [u8]) -> io::Result<usize> {
        if !self.is_socket {
            return Ok(retry_on_intr(|| tee(&self.source, &*pass, CHUNK_BYTES, SpliceFlags::empty()))?);
        }
        let (length, _) = recv(&self.source, &mut *chunk, RecvFlags::PEEK)?;
        pass.write_all(&chunk[..length])?;
        Ok(length)
    }
}
