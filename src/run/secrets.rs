//! Keeps a command's arguments out of the results, since they may hold tokens and keys.

use std::ffi::{OsStr, OsString};

use rocpmc_analysis::recording::manifest::{Manifest, without_arguments};
use tokio_rustls::rustls::crypto::ring::cipher_suite::TLS13_AES_128_GCM_SHA256;

use super::launcher;

/// Returns a SHA-256 digest, by which the same words are known again.
pub fn digest<W: AsRef<OsStr>>(words: &[W]) -> String {
    // The TLS library has the hash already.
    let suite = TLS13_AES_128_GCM_SHA256.tls13().expect("the suite is of TLS 1.3");
    let mut context = suite.common.hash_provider.start();
    for word in words {
        context.update(word.as_ref().as_encoded_bytes());
        context.update(b"\0");
    }
    context.finish().as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Returns the words of `command` that a manifest may hold.
pub fn stored_words(command: &[OsString], with_arguments: bool) -> Vec<String> {
    let words: Vec<String> =
        command.iter().map(|word| word.to_str().map_or_else(|| format!("{word:?}"), Into::into)).collect();
    if with_arguments { words } else { without_arguments(&words, launcher::position_of_program(command)) }
}

/// Gives a manifest from before version 3 the digests by which a run is resumed.
pub fn with_digests(mut manifest: Manifest) -> Manifest {
    if let Some(command) = &manifest.hidden_command {
        manifest.command_digest = digest(command);
        manifest.file_stamps = manifest.file_stamps.into_iter().map(|(name, stamp)| (digest(&[name]), stamp)).collect();
    }
    manifest
}
