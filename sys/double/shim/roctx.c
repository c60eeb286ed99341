/* The library that a fake install offers as libroctx64, the older ROCTx. The SDK never hears of its calls. */
#include "rocprofiler.h"

enum { ROCTX_DOMAIN = 6 };

static rocpmc_roctx_callback_t listener;

void roctxRegisterTracerCallback(rocpmc_roctx_callback_t callback) {
    listener = callback;
}

void double_older_roctx(uint32_t operation, const char *message, uint64_t id) {
    if (listener) listener(ROCTX_DOMAIN, operation, &(rocpmc_roctx_call_t){message, id});
}
