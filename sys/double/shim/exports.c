/* The library that a fake install offers as librocprofiler-sdk. It decides which symbols exist, which
 * one Rust cdylib cannot vary, and forwards each to the cdylib that lies beside it. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "rocprofiler.h"

static void *behaviour;

static void *or_abort(void *found) {
    if (!found) {
        fprintf(stderr, "rocpmc-double: %s\n", dlerror());
        abort();
    }
    return found;
}

#define BEHAVIOUR(name) or_abort(dlsym(behaviour, "double_" #name))

__attribute__((constructor)) static void load_behaviour(void) {
    Dl_info self;
    char path[PATH_MAX];
    dladdr(&behaviour, &self);
    int directory_length = (int)(strrchr(self.dli_fname, '/') - self.dli_fname);
    snprintf(path, sizeof path, "%.*s/librocpmc_double.so", directory_length, self.dli_fname);
    /* Local, so that several installs in one process keep separate state. */
    behaviour = or_abort(dlopen(path, RTLD_NOW | RTLD_LOCAL));
    ((void (*)(const char *))BEHAVIOUR(load))(self.dli_fname);
}

#define FORWARD(name, ...) return ((__typeof__(&rocprofiler_##name))BEHAVIOUR(name))(__VA_ARGS__)

rocprofiler_status_t rocprofiler_get_version(uint32_t *major, uint32_t *minor, uint32_t *patch) {
    FORWARD(get_version, major, minor, patch);
}

const char *rocprofiler_get_status_name(rocprofiler_status_t status) {
    FORWARD(get_status_name, status);
}

rocprofiler_status_t rocprofiler_query_available_agents(
    rocprofiler_agent_version_t version, rocprofiler_query_available_agents_cb_t callback,
    size_t agent_size, void *user_data) {
    FORWARD(query_available_agents, version, callback, agent_size, user_data);
}

rocprofiler_status_t rocprofiler_iterate_agent_supported_counters(
    rocprofiler_agent_id_t agent, rocprofiler_available_counters_cb_t callback, void *user_data) {
    FORWARD(iterate_agent_supported_counters, agent, callback, user_data);
}

rocprofiler_status_t rocprofiler_query_counter_info(
    rocprofiler_counter_id_t counter, rocprofiler_counter_info_version_id_t version, void *info) {
    FORWARD(query_counter_info, counter, version, info);
}

rocprofiler_status_t rocprofiler_iterate_counter_dimensions(
    rocprofiler_counter_id_t counter, rocprofiler_available_dimensions_cb_t callback, void *user_data) {
    FORWARD(iterate_counter_dimensions, counter, callback, user_data);
}

#if SDK_MAJOR == 0
#define CREATE_CONFIG rocprofiler_create_profile_config
#define DESTROY_CONFIG rocprofiler_destroy_profile_config
#else
#define CREATE_CONFIG rocprofiler_create_counter_config
#define DESTROY_CONFIG rocprofiler_destroy_counter_config
#endif

rocprofiler_status_t CREATE_CONFIG(
    rocprofiler_agent_id_t agent, rocprofiler_counter_id_t *counters, size_t count,
    rocprofiler_counter_config_id_t *config) {
    FORWARD(create_counter_config, agent, counters, count, config);
}

rocprofiler_status_t DESTROY_CONFIG(rocprofiler_counter_config_id_t config) {
    FORWARD(destroy_counter_config, config);
}
