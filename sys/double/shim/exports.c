/* The library that a fake install offers as librocprofiler-sdk. It decides which symbols exist, which
 * one Rust cdylib cannot vary, and forwards each to the cdylib that lies beside it. */
#include "behaviour.h"

#include "rocprofiler.h"

__attribute__((constructor)) static void load_behaviour(void) {
    const char *library = open_behaviour();
    ((void (*)(const char *))BEHAVIOUR(load))(library);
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

rocprofiler_status_t rocprofiler_load_counter_definition(
    const char *yaml, size_t length, rocprofiler_counter_flag_t flags) {
    FORWARD(load_counter_definition, yaml, length, flags);
}

rocprofiler_status_t rocprofiler_force_configure(rocprofiler_configure_func_t configure) {
    FORWARD(force_configure, configure);
}

rocprofiler_status_t rocprofiler_create_context(rocprofiler_context_id_t *context) {
    FORWARD(create_context, context);
}

rocprofiler_status_t rocprofiler_configure_device_counting_service(
    rocprofiler_context_id_t context, rocprofiler_buffer_id_t buffer, rocprofiler_agent_id_t agent,
    rocprofiler_device_counting_service_cb_t callback, void *user_data) {
    FORWARD(configure_device_counting_service, context, buffer, agent, callback, user_data);
}

rocprofiler_status_t rocprofiler_start_context(rocprofiler_context_id_t context) {
    FORWARD(start_context, context);
}

rocprofiler_status_t rocprofiler_stop_context(rocprofiler_context_id_t context) {
    FORWARD(stop_context, context);
}

rocprofiler_status_t rocprofiler_sample_device_counting_service(
    rocprofiler_context_id_t context, rocprofiler_user_data_t user_data, rocprofiler_counter_flag_t flags,
    rocprofiler_counter_record_t *records, size_t *count) {
    FORWARD(sample_device_counting_service, context, user_data, flags, records, count);
}

rocprofiler_status_t rocprofiler_query_record_dimension_position(
    uint64_t record, uint64_t dimension, size_t *position) {
    FORWARD(query_record_dimension_position, record, dimension, position);
}
