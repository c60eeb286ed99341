//! Runs a call. Any may parse files or wait for the SDK, so all run off the async threads.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tonic::{Code, Request, Response, Status};

use super::access::Caller;
use super::refusal::Refusal;
use crate::api::FULL_DETAILS_HEADER;

pub type Reply<T> = Result<Response<T>, Status>;

pub struct Call {
    pub caller: Caller,
    /// Set once nobody waits for the answer.
    pub cancelled: AtomicBool,
}

/// tonic drops a call whose deadline passes or whose client leaves; this then stops the work.
struct CancelOnDrop(Arc<Call>);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.cancelled.store(true, Ordering::Relaxed);
    }
}

pub async fn answer<S: Send + Sync + 'static, Q: Send + 'static, A: Send + 'static>(
    state: &Arc<S>,
    request: Request<Q>,
    work: impl FnOnce(&S, Q, &Call) -> Result<A, Refusal> + Send + 'static,
) -> Reply<A> {
    let full_details = request.metadata().contains_key(FULL_DETAILS_HEADER);
    let caller =
        request.extensions().get::<Caller>().cloned().ok_or_else(|| Status::internal("the caller is unknown"))?;
    let turn = caller.share.turn().await?;
    let guard = CancelOnDrop(Arc::new(Call { caller, cancelled: AtomicBool::new(false) }));
    let (state, call, span) = (state.clone(), guard.0.clone(), tracing::Span::current());
    let task = tokio::task::spawn_blocking(move || {
        let _turn = turn;
        span.in_scope(|| work(&state, request.into_inner(), &call))
    });
    let outcome = task.await.map_err(|_| Status::internal("rocpmc failed; please report this, with its log"))?;
    let outcome = outcome.map_err(|refusal| refusal.into_status(full_details));
    tracing::debug!(code = ?outcome.as_ref().map_or_else(Status::code, |_| Code::Ok), "answered");
    outcome.map(Response::new)
}
