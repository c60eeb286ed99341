// Preloaded, it answers the driver's calls about the device lock. The file `host/dev/kfd` has the minor version of the
// driver's interface, the number of its profiler call, and the error of a request for the lock, or 0.
#define _GNU_SOURCE
#include <errno.h>
#include <linux/ioctl.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

int ioctl(int descriptor, unsigned long request, unsigned *arguments) {
    if (_IOC_TYPE(request) != 'K') return syscall(SYS_ioctl, descriptor, request, arguments);
    char text[32] = "";
    unsigned minor, profiler, refusal;
    if (pread(descriptor, text, sizeof text - 1, 0) < 0 || sscanf(text, "%u %x %u", &minor, &profiler, &refusal) != 3) {
        errno = ENOTTY;
    } else if (request == _IOR('K', 1, unsigned[2])) {
        arguments[0] = 1;
        arguments[1] = minor;
        errno = 0;
    } else if (request != _IOWR('K', profiler, unsigned[10])) {
        errno = EINVAL;
    } else {
        errno = arguments[0] == 0 ? refusal : 0;
    }
    return errno ? -1 : 0;
}
