/* The part of the rocprofiler-sdk ABI that rocpmc calls, declared so that building needs no ROCm.
 * Names are ROCm's, which lets tests/headers.rs hold each declaration against the original. */
#pragma once

#include "types.h"

#include "functions.h"
#include "runtime.h"
