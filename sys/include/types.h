/* Data layouts and constants. Ours alone are ROCPMC_* constants, `flags` and `unused_*` padding. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Only the codes that rocpmc or its test double tell apart. Valid from SDK 0.6.0. */
typedef enum {
    ROCPROFILER_STATUS_SUCCESS = 0,
    ROCPROFILER_STATUS_ERROR = 1,
    ROCPROFILER_STATUS_ERROR_AGENT_NOT_FOUND = 7,
    ROCPROFILER_STATUS_ERROR_COUNTER_NOT_FOUND = 8,
    ROCPROFILER_STATUS_ERROR_INCOMPATIBLE_ABI = 18,
    ROCPROFILER_STATUS_ERROR_INVALID_ARGUMENT = 19,
    ROCPROFILER_STATUS_ERROR_METRIC_NOT_VALID_FOR_AGENT = 20,
    ROCPROFILER_STATUS_ERROR_DIM_NOT_FOUND = 23,
    ROCPROFILER_STATUS_ERROR_EXCEEDS_HW_LIMIT = 38,
    ROCPROFILER_STATUS_ERROR_AGENT_ARCH_NOT_SUPPORTED = 39,
} rocprofiler_status_t;

typedef enum { ROCPROFILER_AGENT_TYPE_CPU = 1, ROCPROFILER_AGENT_TYPE_GPU = 2 } rocprofiler_agent_type_t;
typedef enum { ROCPROFILER_AGENT_INFO_VERSION_0 = 1 } rocprofiler_agent_version_t;

/* Version 1 is left out: releases that share a version number disagree on its layout. */
typedef enum { ROCPROFILER_COUNTER_INFO_VERSION_0 = 1 } rocprofiler_counter_info_version_id_t;

typedef struct { uint64_t handle; } rocprofiler_agent_id_t;
typedef struct { uint64_t handle; } rocprofiler_counter_id_t;
typedef struct { uint64_t handle; } rocprofiler_counter_config_id_t;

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
    uint32_t runtime_visibility;
    uint64_t uuid; /* The driver's unique_id. Later releases pad it to 16 bytes. */
} rocprofiler_agent_v0_t;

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
