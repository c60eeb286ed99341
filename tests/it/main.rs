//! Tests that run the `rocpmc` binary. They are one program, since each would take seconds to link.

mod support;
