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

/* Opaque, because ROCm 7.0 changed its layout. rocpmc neither reads one nor calls the function that takes one. */
typedef struct rocprofiler_client_id_t rocprofiler_client_id_t;
typedef void (*rocprofiler_client_finalize_t)(rocprofiler_client_id_t client);

/* The library ignores the result. */
typedef int (*rocprofiler_tool_initialize_t)(rocprofiler_client_finalize_t finalize, void *tool_data);

typedef struct {
    size_t size;
    rocprofiler_tool_initialize_t initialize;
    void (*finalize)(void *tool_data);
    void *tool_data;
} rocprofiler_tool_configure_result_t;
