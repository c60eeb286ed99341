#!/bin/sh
# Succeeds if amdgpu is loaded, and this container can reach it. A container's device files are made at its start, so
# one that began before the driver, or outlived it, has none or a stale one.
root=${ROCPMC_HOST_ROOT:-}

if ! number=$(cat "$root/sys/class/kfd/kfd/dev" 2>/dev/null) ||
    ! grep -qs '^simd_count [1-9]' "$root"/sys/class/kfd/kfd/topology/nodes/*/properties; then
    echo "amdgpu is not loaded, or has found no GPU"
    exit 1
fi
# An init container is not started again, so its own device file says nothing.
[ "$1" = --on-host ] && exit 0
if [ "$(stat -L -c %t:%T "$root/dev/kfd" 2>/dev/null)" != "$(printf %x:%x "${number%:*}" "${number#*:}")" ]; then
    echo "amdgpu was loaded after this container started"
    exit 1
fi
