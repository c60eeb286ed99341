/* Callbacks and functions. This file includes nothing, so that it can also follow ROCm's own
 * headers, where the compiler rejects any signature that differs. */
#pragma once

/* The array that a callback receives dies when it returns. Agents and strings live until exit. */
typedef rocprofiler_status_t (*rocprofiler_query_available_agents_cb_t)(
    rocprofiler_agent_version_t version, const void **agents, size_t count, void *user_data);
typedef rocprofiler_status_t (*rocprofiler_available_counters_cb_t)(
    rocprofiler_agent_id_t agent, rocprofiler_counter_id_t *counters, size_t count, void *user_data);
typedef rocprofiler_status_t (*rocprofiler_available_dimensions_cb_t)(
    rocprofiler_counter_id_t counter, const rocprofiler_counter_record_dimension_info_t *dimensions,
    size_t count, void *user_data);

rocprofiler_status_t rocprofiler_get_version(uint32_t *major, uint32_t *minor, uint32_t *patch);

/* Null for a code that the library does not know. */
const char *rocprofiler_get_status_name(rocprofiler_status_t status);

rocprofiler_status_t rocprofiler_query_available_agents(
    rocprofiler_agent_version_t version, rocprofiler_query_available_agents_cb_t callback,
    size_t agent_size, void *user_data);

rocprofiler_status_t rocprofiler_iterate_agent_supported_counters(
    rocprofiler_agent_id_t agent, rocprofiler_available_counters_cb_t callback, void *user_data);

rocprofiler_status_t rocprofiler_query_counter_info(
    rocprofiler_counter_id_t counter, rocprofiler_counter_info_version_id_t version, void *info);

rocprofiler_status_t rocprofiler_iterate_counter_dimensions(
    rocprofiler_counter_id_t counter, rocprofiler_available_dimensions_cb_t callback, void *user_data);

/* `config` is read as well as written: the counters of a non-zero one join the new one. */
rocprofiler_status_t rocprofiler_create_counter_config(
    rocprofiler_agent_id_t agent, rocprofiler_counter_id_t *counters, size_t count,
    rocprofiler_counter_config_id_t *config);
rocprofiler_status_t rocprofiler_destroy_counter_config(rocprofiler_counter_config_id_t config);

/* The same two functions, as ROCm 6.4 exports them. */
rocprofiler_status_t rocprofiler_create_profile_config(
    rocprofiler_agent_id_t agent, rocprofiler_counter_id_t *counters, size_t count,
    rocprofiler_counter_config_id_t *config);
rocprofiler_status_t rocprofiler_destroy_profile_config(rocprofiler_counter_config_id_t config);

rocprofiler_status_t rocprofiler_load_counter_definition(
    const char *yaml, size_t length, rocprofiler_counter_flag_t flags);

/* Calls `configure`, then the `initialize` of its result, and succeeds whatever they do. */
typedef rocprofiler_tool_configure_result_t *(*rocprofiler_configure_func_t)(
    uint32_t version, const char *version_text, uint32_t priority, rocprofiler_client_id_t *client);
rocprofiler_status_t rocprofiler_force_configure(rocprofiler_configure_func_t configure);

/* Each start asks the service's callback for a config, on the thread that starts. */
typedef rocprofiler_status_t (*rocprofiler_device_counting_agent_cb_t)(
    rocprofiler_context_id_t context, rocprofiler_counter_config_id_t config);
typedef void (*rocprofiler_device_counting_service_cb_t)(
    rocprofiler_context_id_t context, rocprofiler_agent_id_t agent,
    rocprofiler_device_counting_agent_cb_t set_config, void *user_data);

/* These two work only inside `initialize`. A new `context` must be zero; so is `buffer`, for none. */
rocprofiler_status_t rocprofiler_create_context(rocprofiler_context_id_t *context);
rocprofiler_status_t rocprofiler_configure_device_counting_service(
    rocprofiler_context_id_t context, rocprofiler_buffer_id_t buffer, rocprofiler_agent_id_t agent,
    rocprofiler_device_counting_service_cb_t callback, void *user_data);

rocprofiler_status_t rocprofiler_start_context(rocprofiler_context_id_t context);
rocprofiler_status_t rocprofiler_stop_context(rocprofiler_context_id_t context);

/* `count` goes in as the capacity, and comes out as the number of records, written or needed. */
rocprofiler_status_t rocprofiler_sample_device_counting_service(
    rocprofiler_context_id_t context, rocprofiler_user_data_t user_data, rocprofiler_counter_flag_t flags,
    rocprofiler_counter_record_t *records, size_t *count);

rocprofiler_status_t rocprofiler_query_record_dimension_position(
    uint64_t record, uint64_t dimension, size_t *position);

/* What follows is for the library inside programs. */

/* rocprofiler-register hands each runtime's functions to the SDK through this. Zero says that it took them. */
int rocprofiler_set_api_table(const char *name, uint64_t version, uint64_t instance, void **tables, uint64_t count);

/* Called when a runtime has registered, after the SDK has put its own functions into the tables. */
typedef void (*rocprofiler_intercept_library_cb_t)(
    rocprofiler_intercept_table_t kind, uint64_t version, uint64_t instance, void **tables, uint64_t count,
    void *user_data);
rocprofiler_status_t rocprofiler_at_intercept_table_registration(
    rocprofiler_intercept_library_cb_t callback, int kinds, void *user_data);

typedef void (*rocprofiler_callback_tracing_cb_t)(
    rocprofiler_callback_tracing_record_t record, rocprofiler_user_data_t *own_data, void *user_data);
rocprofiler_status_t rocprofiler_configure_callback_tracing_service(
    rocprofiler_context_id_t context, rocprofiler_callback_tracing_kind_t kind, const int32_t *operations,
    size_t count, rocprofiler_callback_tracing_cb_t callback, void *user_data);

/* The first runs on the thread that launches a kernel, and a `config` that it leaves at zero counts nothing.
 * The second runs later, on a thread of the SDK, with a record for each instance of each counter. */
typedef void (*rocprofiler_dispatch_counting_service_cb_t)(
    rocprofiler_dispatch_counting_service_data_t dispatch, rocprofiler_counter_config_id_t *config,
    rocprofiler_user_data_t *own_data, void *user_data);
typedef void (*rocprofiler_dispatch_counting_record_cb_t)(
    rocprofiler_dispatch_counting_service_data_t dispatch, rocprofiler_counter_record_t *records, size_t count,
    rocprofiler_user_data_t own_data, void *user_data);
rocprofiler_status_t rocprofiler_configure_callback_dispatch_counting_service(
    rocprofiler_context_id_t context, rocprofiler_dispatch_counting_service_cb_t on_dispatch, void *dispatch_data,
    rocprofiler_dispatch_counting_record_cb_t on_records, void *records_data);

/* That library has no dependencies, and so no loader. It fills in these pointers by their names. */
#define ROCPMC_POINTER_TO(function) __typeof__(function) *function
typedef struct {
    ROCPMC_POINTER_TO(rocprofiler_set_api_table);
    ROCPMC_POINTER_TO(rocprofiler_at_intercept_table_registration);
    ROCPMC_POINTER_TO(rocprofiler_load_counter_definition);
    ROCPMC_POINTER_TO(rocprofiler_create_context);
    ROCPMC_POINTER_TO(rocprofiler_configure_callback_tracing_service);
    ROCPMC_POINTER_TO(rocprofiler_configure_callback_dispatch_counting_service);
    ROCPMC_POINTER_TO(rocprofiler_start_context);
    ROCPMC_POINTER_TO(rocprofiler_stop_context);
    ROCPMC_POINTER_TO(rocprofiler_query_available_agents);
    ROCPMC_POINTER_TO(rocprofiler_iterate_agent_supported_counters);
    ROCPMC_POINTER_TO(rocprofiler_query_counter_info);
    ROCPMC_POINTER_TO(rocprofiler_create_counter_config);
} rocpmc_tool_calls_t;
