/* Data layouts and constants. Ours alone are ROCPMC_* constants, `flags` and `unused_*` padding. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Only the codes that rocpmc or its test double tell apart. Valid from SDK 0.6.0. */
typedef enum {
    ROCPROFILER_STATUS_SUCCESS = 0,
    ROCPROFILER_STATUS_ERROR = 1,
    ROCPROFILER_STATUS_ERROR_CONTEXT_NOT_FOUND = 2,
    ROCPROFILER_STATUS_ERROR_BUFFER_NOT_FOUND = 3,
    ROCPROFILER_STATUS_ERROR_AGENT_NOT_FOUND = 7,
    ROCPROFILER_STATUS_ERROR_COUNTER_NOT_FOUND = 8,
    ROCPROFILER_STATUS_ERROR_CONTEXT_INVALID = 10,
    ROCPROFILER_STATUS_ERROR_CONTEXT_NOT_STARTED = 11,
    ROCPROFILER_STATUS_ERROR_CONTEXT_ID_NOT_ZERO = 13,
    ROCPROFILER_STATUS_ERROR_CONFIGURATION_LOCKED = 16,
    ROCPROFILER_STATUS_ERROR_INCOMPATIBLE_ABI = 18,
    ROCPROFILER_STATUS_ERROR_INVALID_ARGUMENT = 19,
    ROCPROFILER_STATUS_ERROR_METRIC_NOT_VALID_FOR_AGENT = 20,
    ROCPROFILER_STATUS_ERROR_HSA_NOT_LOADED = 22,
    ROCPROFILER_STATUS_ERROR_DIM_NOT_FOUND = 23,
    ROCPROFILER_STATUS_ERROR_OUT_OF_RESOURCES = 29,
    ROCPROFILER_STATUS_ERROR_PROFILE_NOT_FOUND = 30,
    ROCPROFILER_STATUS_ERROR_AGENT_MISMATCH = 36,
    ROCPROFILER_STATUS_ERROR_EXCEEDS_HW_LIMIT = 38,
    ROCPROFILER_STATUS_ERROR_AGENT_ARCH_NOT_SUPPORTED = 39,
} rocprofiler_status_t;

typedef enum { ROCPROFILER_AGENT_TYPE_CPU = 1, ROCPROFILER_AGENT_TYPE_GPU = 2 } rocprofiler_agent_type_t;
typedef enum { ROCPROFILER_AGENT_INFO_VERSION_0 = 1 } rocprofiler_agent_version_t;

/* Version 1 is left out: releases that share a version number disagree on its layout. */
typedef enum { ROCPROFILER_COUNTER_INFO_VERSION_0 = 1 } rocprofiler_counter_info_version_id_t;

typedef enum {
    ROCPROFILER_COUNTER_FLAG_NONE = 0,
    ROCPROFILER_COUNTER_FLAG_APPEND_DEFINITION = 2,
} rocprofiler_counter_flag_t;

typedef struct { uint64_t handle; } rocprofiler_agent_id_t;
typedef struct { uint64_t handle; } rocprofiler_counter_id_t;
typedef struct { uint64_t handle; } rocprofiler_counter_config_id_t;
typedef struct { uint64_t handle; } rocprofiler_context_id_t;
typedef struct { uint64_t handle; } rocprofiler_buffer_id_t;

/* A union with a pointer in ROCm, which is passed in the same register. */
typedef struct { uint64_t value; } rocprofiler_user_data_t;

/* Releases append to this struct, so read no more than `size` bytes of one. */
typedef struct {
    uint64_t size;
    rocprofiler_agent_id_t id;
    rocprofiler_agent_type_t type;
    uint32_t unused_20;
    uint32_t simd_count;
    uint32_t unused_28[5];
    uint32_t max_waves_per_simd;
    uint32_t unused_52[3];
    uint32_t wave_front_size;
    uint32_t num_xcc;
    uint32_t cu_count;
    uint32_t array_count;
    uint32_t num_shader_banks;
    uint32_t simd_arrays_per_engine;
    uint32_t cu_per_simd_array;
    uint32_t simd_per_cu;
    uint32_t unused_96;
    uint32_t gfx_target_version;
    uint16_t vendor_id;
    uint16_t device_id;
    uint32_t location_id;
    uint32_t domain;
    uint32_t drm_render_minor;
    uint32_t unused_120[5];
    uint32_t max_engine_clk_fcompute;
    uint32_t unused_144;
    uint32_t fw_version;
    uint32_t unused_152[10];
    uint64_t gpu_id;
    uint64_t unused_200[6];
    const char *name;
    const char *vendor_name;
    const char *product_name;
    const char *model_name;
    uint32_t node_id;
    int32_t logical_node_id;
    int32_t logical_node_type_id;
    uint32_t runtime_visibility; /* Bit-fields in ROCm. */
    uint64_t uuid; /* The driver's unique_id. Later releases pad it to 16 bytes. */
} rocprofiler_agent_v0_t;

typedef enum { ROCPMC_VISIBLE_TO_HSA = 1 } rocpmc_visibility_t;

typedef struct {
    rocprofiler_counter_id_t id;
    const char *name;
    const char *description;
    const char *block;
    const char *expression;
    uint8_t flags; /* Bit-fields in ROCm; a byte of rocpmc_counter_flag_t needs no generated accessors. */
} rocprofiler_counter_info_v0_t;

typedef enum { ROCPMC_COUNTER_IS_CONSTANT = 1, ROCPMC_COUNTER_IS_DERIVED = 2 } rocpmc_counter_flag_t;

typedef struct {
    const char *name;
    size_t instance_size;
    uint64_t id;
} rocprofiler_counter_record_dimension_info_t;

typedef struct {
    uint64_t id; /* The counter in the top 16 bits, and below them a field for each dimension. */
    double counter_value;
    uint64_t unused_16[3];
} rocprofiler_counter_record_t;

/* As it is from ROCm 7.0 on. With an older release, rocpmc neither reads one nor passes one. */
typedef struct {
    size_t size;
    const char *name;
    uint32_t handle;
} rocprofiler_client_id_t;
typedef void (*rocprofiler_client_finalize_t)(rocprofiler_client_id_t client);

/* The library ignores the result. */
typedef int (*rocprofiler_tool_initialize_t)(rocprofiler_client_finalize_t finalize, void *tool_data);

typedef struct {
    size_t size;
    rocprofiler_tool_initialize_t initialize;
    void (*finalize)(void *tool_data);
    void *tool_data;
} rocprofiler_tool_configure_result_t;

/* What follows is for the library inside programs, and is valid from SDK 1.0.0. */

typedef enum {
    ROCPROFILER_CALLBACK_TRACING_MARKER_CORE_API = 7,
    ROCPROFILER_CALLBACK_TRACING_MARKER_CONTROL_API = 8,
    ROCPROFILER_CALLBACK_TRACING_CODE_OBJECT = 10,
    ROCPROFILER_CALLBACK_TRACING_KERNEL_DISPATCH = 12,
} rocprofiler_callback_tracing_kind_t;

typedef enum {
    ROCPROFILER_CALLBACK_PHASE_NONE = 0,
    ROCPROFILER_CALLBACK_PHASE_ENTER = 1,
    ROCPROFILER_CALLBACK_PHASE_LOAD = 1,
    ROCPROFILER_CALLBACK_PHASE_EXIT = 2,
    ROCPROFILER_CALLBACK_PHASE_UNLOAD = 2,
} rocprofiler_callback_phase_t;

/* The operations of each kind of tracing. */
typedef enum { ROCPROFILER_CODE_OBJECT_DEVICE_KERNEL_SYMBOL_REGISTER = 2 } rocprofiler_code_object_operation_t;
typedef enum {
    ROCPROFILER_KERNEL_DISPATCH_ENQUEUE = 1,
    ROCPROFILER_KERNEL_DISPATCH_COMPLETE = 2,
} rocprofiler_kernel_dispatch_operation_t;
typedef enum {
    ROCPROFILER_MARKER_CORE_API_ID_roctxRangePushA = 1,
    ROCPROFILER_MARKER_CORE_API_ID_roctxRangePop = 2,
    ROCPROFILER_MARKER_CORE_API_ID_roctxRangeStartA = 3,
    ROCPROFILER_MARKER_CORE_API_ID_roctxRangeStop = 4,
} rocprofiler_marker_core_api_id_t;
typedef enum {
    ROCPROFILER_MARKER_CONTROL_API_ID_roctxProfilerPause = 0,
    ROCPROFILER_MARKER_CONTROL_API_ID_roctxProfilerResume = 1,
} rocprofiler_marker_control_api_id_t;

typedef enum {
    ROCPROFILER_HSA_TABLE = 1,
    ROCPROFILER_HIP_RUNTIME_TABLE = 2,
    ROCPROFILER_HIP_COMPILER_TABLE = 4,
} rocprofiler_intercept_table_t;

typedef struct { uint64_t handle; } rocprofiler_queue_id_t;
typedef struct { uint32_t x, y, z; } rocprofiler_dim3_t;

typedef struct {
    uint64_t size;
    rocprofiler_agent_id_t agent_id;
    rocprofiler_queue_id_t queue_id;
    uint64_t kernel_id;
    uint64_t dispatch_id;
    uint32_t private_segment_size;
    uint32_t group_segment_size;
    rocprofiler_dim3_t workgroup_size;
    rocprofiler_dim3_t grid_size;
    uint64_t unused_72[7];
} rocprofiler_kernel_dispatch_info_t;

typedef struct {
    uint64_t size;
    uint64_t unused_8[2];
    uint64_t start_timestamp; /* Both are zero before the kernel has run, and if it could not be timed. */
    uint64_t end_timestamp;
    rocprofiler_kernel_dispatch_info_t dispatch_info;
} rocprofiler_dispatch_counting_service_data_t;

typedef struct {
    uint64_t unused_0[5];
    rocprofiler_callback_tracing_kind_t kind;
    int32_t operation;
    rocprofiler_callback_phase_t phase;
    void *payload; /* One of the next three structs, by `kind`. */
} rocprofiler_callback_tracing_record_t;

typedef struct {
    uint64_t size;
    uint64_t start_timestamp;
    uint64_t end_timestamp;
    rocprofiler_kernel_dispatch_info_t dispatch_info;
} rocprofiler_callback_tracing_kernel_dispatch_data_t;

typedef struct {
    uint64_t size;
    uint64_t kernel_id;
    uint64_t unused_16;
    const char *kernel_name;
    uint32_t unused_32[6];
    uint32_t sgpr_count;
    uint32_t arch_vgpr_count;
    uint32_t accum_vgpr_count;
    uint64_t unused_72[2];
} rocprofiler_callback_tracing_code_object_kernel_symbol_register_data_t;

typedef struct {
    uint64_t size;
    uint64_t args[2]; /* A union in ROCm. The first word is a range's name, or the id of one that stops. */
    uint64_t retval;  /* The id of a range that has started. */
} rocprofiler_callback_tracing_marker_api_data_t;
