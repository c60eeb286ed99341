/* The library that a fake install offers as librocprofiler-register. Like the real one, it loads the SDK only if the
 * environment names a tool, tries only the SDK's unversioned name, and aborts if that is missing. */
#include "behaviour.h"

#include "rocprofiler.h"

void double_register(const char *name, uint64_t version, void *table) {
    const char *library = getenv("ROCPROFILER_REGISTER_LIBRARY");
    if (!library && !getenv("ROCP_TOOL_LIBRARIES")) return;
    __typeof__(rocprofiler_set_api_table) *hand_over = dlsym(RTLD_DEFAULT, "rocprofiler_set_api_table");
    if (!hand_over) {
        void *sdk = or_abort(dlopen(library ? library : "librocprofiler-sdk.so", RTLD_LAZY | RTLD_GLOBAL));
        hand_over = or_abort(dlsym(sdk, "rocprofiler_set_api_table"));
    }
    hand_over(name, version, 0, &table, 1);
}
