/* Connects a shim to the Rust cdylib that lies beside it, which both shims of an install share. */
#pragma once

#define _GNU_SOURCE
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *behaviour;

static void *or_abort(void *found) {
    if (!found) {
        fprintf(stderr, "rocpmc-double: %s\n", dlerror());
        abort();
    }
    return found;
}

/* Looked up once, because some calls are made for every record. */
#define BEHAVIOUR(name) \
    ({ static void *_Atomic found; found ? found : (found = or_abort(dlsym(behaviour, "double_" #name))); })

/* Returns the name that the shim was loaded by. */
static inline const char *open_behaviour(void) {
    Dl_info self;
    char path[PATH_MAX];
    dladdr(&behaviour, &self);
    int directory_length = (int)(strrchr(self.dli_fname, '/') - self.dli_fname);
    snprintf(path, sizeof path, "%.*s/librocpmc_double.so", directory_length, self.dli_fname);
    /* Local, so that several installs in one process keep separate state. */
    behaviour = or_abort(dlopen(path, RTLD_NOW | RTLD_LOCAL));
    return self.dli_fname;
}
