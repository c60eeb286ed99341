/* The SDK's functions for a tool inside a program, which the double has from ROCm 7.0 on. */
#include "behaviour.h"

#include "rocprofiler.h"

__attribute__((constructor)) static void load_behaviour(void) {
    open_behaviour();
}

#define FORWARD(name, ...) return ((__typeof__(&rocprofiler_##name))BEHAVIOUR(name))(__VA_ARGS__)

/* The first runtime to register starts the SDK, and with it the tool. */
int rocprofiler_set_api_table(const char *name, uint64_t version, uint64_t instance, void **tables, uint64_t count) {
    static int has_started;
    const char *tool = getenv("ROCP_TOOL_LIBRARIES");
    if (!has_started++ && tool) {
        rocprofiler_force_configure(or_abort(dlsym(or_abort(dlopen(tool, RTLD_LAZY)), "rocprofiler_configure")));
        atexit(BEHAVIOUR(finalize));
    }
    FORWARD(set_api_table, name, version, instance, tables, count);
}

rocprofiler_status_t rocprofiler_at_intercept_table_registration(
    rocprofiler_intercept_library_cb_t callback, int kinds, void *data) {
    FORWARD(at_intercept_table_registration, callback, kinds, data);
}

rocprofiler_status_t rocprofiler_configure_callback_tracing_service(
    rocprofiler_context_id_t context, rocprofiler_callback_tracing_kind_t kind, const int32_t *operations,
    size_t count, rocprofiler_callback_tracing_cb_t callback, void *data) {
    FORWARD(configure_callback_tracing_service, context, kind, operations, count, callback, data);
}

rocprofiler_status_t rocprofiler_configure_callback_dispatch_counting_service(
    rocprofiler_context_id_t context, rocprofiler_dispatch_counting_service_cb_t on_dispatch, void *dispatch_data,
    rocprofiler_dispatch_counting_record_cb_t on_records, void *records_data) {
    FORWARD(configure_callback_dispatch_counting_service, context, on_dispatch, dispatch_data, on_records, records_data);
}
