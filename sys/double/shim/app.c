/* A program that dispatches made-up kernels on the install in ROCM_PATH. lib.rs describes its arguments. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "rocprofiler.h"

enum { MAX_KERNELS = 256, MAX_THREADS = 8, MAX_GPUS = 8, RUNTIME_VERSION = 12100, STARTED_ID = 7 };

/* The runtime has the same struct. */
struct kernel {
    uint64_t id;
    unsigned grid, seconds, gpu, real_milliseconds;
};

static struct kernel kernels[MAX_KERNELS];
static unsigned in_loop, threads = 1, slots = 16384, real_milliseconds, runtime_version = RUNTIME_VERSION;
static unsigned long rounds;
static int is_graph, is_async, uses_older_roctx;
static const char *range_of_round;
static void *runtime, *registrar, *older_roctx, *queues[MAX_THREADS][MAX_GPUS];

static void *found(void *thing) {
    if (!thing) {
        fprintf(stderr, "app: %s\n", dlerror());
        abort();
    }
    return thing;
}

#define FUNCTION(library, name, type) \
    ({ static void *_Atomic known; (__typeof__(type))(known ? known : (known = found(dlsym(library, "double_" #name)))); })

static void *open_in_install(const char *name) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/lib/%s", getenv("ROCM_PATH"), name);
    return found(dlopen(path, RTLD_NOW | RTLD_GLOBAL));
}

static void register_table(const char *name, uint64_t version, void *table) {
    FUNCTION(registrar, register, void (*)(const char *, uint64_t, void *))(name, version, table);
}

/* As in HIP, the HSA runtime starts only when the first kernel needs it. */
static uint64_t load_kernel(const char *name, unsigned registers) {
    static int has_started;
    if (!has_started++) register_table("hsa", runtime_version, FUNCTION(runtime, start_runtime, void *(*)(void))());
    return FUNCTION(runtime, load_kernel, uint64_t (*)(const char *, unsigned))(name, registers);
}

static void roctx(unsigned kind, unsigned operation, const char *name) {
    if (uses_older_roctx) {
        FUNCTION(older_roctx, older_roctx, void (*)(unsigned, const char *, uint64_t))(operation, name, STARTED_ID);
    } else {
        FUNCTION(runtime, roctx, void (*)(unsigned, unsigned, const char *, uint64_t))(kind, operation, name, STARTED_ID);
    }
}

#define RANGE(operation, name) \
    roctx(ROCPROFILER_CALLBACK_TRACING_MARKER_CORE_API, ROCPROFILER_MARKER_CORE_API_ID_roctxRange##operation, name)
#define PROFILER(operation) \
    roctx(ROCPROFILER_CALLBACK_TRACING_MARKER_CONTROL_API, ROCPROFILER_MARKER_CONTROL_API_ID_roctxProfiler##operation, NULL)

static void launch(void **own_queues, const struct kernel *first, unsigned count) {
    void **queue = own_queues + first->gpu;
    if (!*queue) *queue = FUNCTION(runtime, create_queue, void *(*)(unsigned, unsigned))(first->gpu, slots);
    FUNCTION(runtime, launch, void (*)(void *, const struct kernel *, unsigned))(*queue, first, count);
}

static void *run_rounds(void *own_queues) {
    for (unsigned long round = 0; round < rounds; round++) {
        if (range_of_round) RANGE(PushA, range_of_round);
        if (is_graph) launch(own_queues, kernels, in_loop);
        for (unsigned kernel = 0; kernel < in_loop && !is_graph; kernel++) launch(own_queues, kernels + kernel, 1);
        if (range_of_round) RANGE(Pop, NULL);
    }
    return NULL;
}

static void run_loop(void) {
    pthread_t others[MAX_THREADS];
    for (unsigned thread = 1; thread < threads; thread++) pthread_create(others + thread, NULL, run_rounds, queues[thread]);
    run_rounds(queues[0]);
    for (unsigned thread = 1; thread < threads; thread++) pthread_join(others[thread], NULL);
    if (!is_async) FUNCTION(runtime, synchronize, uint64_t (*)(void))();
}

static void print(unsigned long number) {
    printf("%lu\n", number);
    fflush(stdout);
}

static void print_peak_memory(void) {
    char line[256];
    unsigned long kibibytes;
    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status)) {
        if (sscanf(line, "VmHWM: %lu", &kibibytes) == 1) print(kibibytes);
    }
    fclose(status);
}

/* Returns whether this is the child. A child that fails takes its parent with it. */
static int fork_and_wait(void) {
    int status = 0;
    if (!fork()) return 1;
    wait(&status);
    if (WIFSIGNALED(status)) raise(WTERMSIG(status));
    return 0;
}

static int is_setting(const char *word) {
    if (!strcmp(word, "graph")) return is_graph = 1;
    if (!strcmp(word, "async")) return is_async = 1;
    if (!strcmp(word, "older-roctx")) return uses_older_roctx = 1;
    if (!strncmp(word, "each-in=", 8)) return !!(range_of_round = word + 8);
    return sscanf(word, "threads=%u", &threads) == 1 || sscanf(word, "slots=%u", &slots) == 1 ||
           sscanf(word, "slow=%u", &real_milliseconds) == 1 || sscanf(word, "runtime=%u", &runtime_version) == 1;
}

static int is_roctx_call(const char *word) {
    if (!strncmp(word, "push=", 5)) RANGE(PushA, word + 5);
    else if (!strncmp(word, "start=", 6)) RANGE(StartA, word + 6);
    else if (!strcmp(word, "pop")) RANGE(Pop, NULL);
    else if (!strcmp(word, "stop")) RANGE(Stop, NULL);
    else if (!strcmp(word, "profiler-resume")) PROFILER(Resume);
    else if (!strcmp(word, "profiler-pause")) PROFILER(Pause);
    else return 0;
    return 1;
}

static void exit_from_handler(int signal) {
    (void)signal;
    exit(0);
}

int main(int count, char **words) {
    runtime = open_in_install("librocpmc_double.so");
    registrar = open_in_install("librocprofiler-register.so.0");
    older_roctx = open_in_install("libroctx64.so.4");
    if (count > 1 && !strcmp(words[1], "linked-sdk")) {
        open_in_install("librocprofiler-sdk.so.1");
        words++, count--;
    }
    register_table("hip_compiler", 0, NULL);

    for (char **word = words + 1; word < words + count; word++) {
        unsigned number;
        if (is_setting(*word) || is_roctx_call(*word)) {
            continue;
        } else if (sscanf(*word, "rounds=%lu", &rounds) == 1) {
            run_loop();
            in_loop = 0;
        } else if (!strcmp(*word, "serve")) {
            print(getpid());
            for (rounds = 1;; usleep(1000)) run_loop();
        } else if (sscanf(*word, "exit=%u", &number) == 1) {
            return (int)number;
        } else if (sscanf(*word, "raise=%u", &number) == 1) {
            raise((int)number);
        } else if (sscanf(*word, "exit-after=%u", &number) == 1) {
            signal(SIGALRM, exit_from_handler);
            ualarm(1000 * number, 0);
        } else if (sscanf(*word, "sleep=%u", &number) == 1) {
            usleep(1000 * number);
        } else if (!strcmp(*word, "fork")) {
            fork_and_wait();
        } else if (!strcmp(*word, "fork-and-exit")) {
            if (fork_and_wait()) return 0;
        } else if (!strcmp(*word, "packets")) {
            print(FUNCTION(runtime, synchronize, uint64_t (*)(void))());
        } else if (!strcmp(*word, "peak")) {
            print_peak_memory();
        } else if (!strcmp(*word, "pause")) {
            print(getpid());
            sleep(120);
        } else if (in_loop < MAX_KERNELS) {
            char name[256] = "";
            unsigned registers = 32;
            struct kernel kernel = {.grid = 1024, .seconds = 1, .real_milliseconds = real_milliseconds};
            sscanf(*word, "%255[^:]:%u:%u:%u:%u", name, &kernel.grid, &kernel.seconds, &kernel.gpu, &registers);
            kernel.id = load_kernel(name, registers);
            kernels[in_loop++] = kernel;
        }
    }
    return 0;
}
