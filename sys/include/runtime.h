/* What the library inside programs uses of the HSA runtime, and of the older ROCTx library that PyTorch calls. */
#pragma once

#include <stdint.h>

typedef enum {
    HSA_PACKET_TYPE_VENDOR_SPECIFIC = 0,
    HSA_PACKET_TYPE_KERNEL_DISPATCH = 2,
    HSA_PACKET_TYPE_BARRIER_AND = 3,
} hsa_packet_type_t;
typedef enum { HSA_AMD_PACKET_TYPE_EXT_KERNEL_DISPATCH = 3 } hsa_amd_packet_type_t;

/* Every packet of a queue starts so. The low byte of `header` is its type. */
typedef struct {
    uint16_t header;
    uint8_t amd_format; /* An hsa_amd_packet_type_t, if the packet is the vendor's. */
    uint32_t unused_4;
    uint64_t unused_8[7];
} hsa_amd_ext_kernel_dispatch_packet_t;

typedef struct {
    uint64_t unused_0[3];
    uint32_t size; /* In packets. */
    uint64_t id;
} hsa_queue_t;

/* A handler gets the packets of one ring of a queue's doorbell, and passes them to `writer`. The handler that was
 * registered last comes first. */
typedef void (*hsa_amd_queue_intercept_packet_writer)(const void *packets, uint64_t count);
typedef void (*hsa_amd_queue_intercept_handler)(
    const void *packets, uint64_t count, uint64_t index, void *user_data, hsa_amd_queue_intercept_packet_writer writer);

/* The runtime calls its own functions through tables, to which releases append. Each function gives 0 for success. */
typedef struct { uint32_t major_id, minor_id, step_id, reserved; } ApiTableVersion;

typedef struct {
    ApiTableVersion version;
    void *unused_16[7];
    uint32_t (*hsa_queue_create_fn)(
        uint64_t agent, uint32_t size, uint32_t type, void *on_error, void *user_data, uint32_t private_bytes,
        uint32_t group_bytes, hsa_queue_t **queue);
} CoreApiTable;

typedef struct {
    ApiTableVersion version;
    void *unused_16[8];
    /* Runs the function on the thread that handles completions, between two of them. */
    uint32_t (*hsa_amd_async_function_fn)(void (*function)(void *user_data), void *user_data);
    void *unused_88[29];
    uint32_t (*hsa_amd_queue_intercept_register_fn)(
        hsa_queue_t *queue, hsa_amd_queue_intercept_handler handler, void *user_data);
} AmdExtTable;

typedef struct {
    ApiTableVersion version;
    CoreApiTable *core_;
    AmdExtTable *amd_ext_;
} HsaApiTable;

/* libroctx64 reports each call to one function, with the operations of rocprofiler_marker_core_api_id_t. */
typedef struct {
    const char *message;
    uint64_t id;
} rocpmc_roctx_call_t;
typedef int (*rocpmc_roctx_callback_t)(uint32_t domain, uint32_t operation, void *call);
typedef void (*rocpmc_roctx_register_t)(rocpmc_roctx_callback_t callback);
