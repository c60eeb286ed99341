// Runs a program as the oldest supported Linux, 4.18, would, and never as root.
//
//     oldest_kernel PROGRAM [ARGUMENT...]
//
// System calls and prctl options are numbered in the order of their arrival, so two comparisons refuse all later ones.

#define _GNU_SOURCE
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define NEWEST_CALL 334  // rseq
#define NEWEST_OPTION 53 // PR_SET_SPECULATION_CTRL
#define NOBODY 65534

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define SKIP_UNLESS(test, value, skipped) BPF_JUMP(BPF_JMP | (test) | BPF_K, value, 0, skipped)
#define ANSWER(action) BPF_STMT(BPF_RET | BPF_K, action)

static void refuse_what_came_later(void) {
    static struct sock_filter steps[] = {
        LOAD(nr),
        SKIP_UNLESS(BPF_JGT, NEWEST_CALL, 1),
        ANSWER(SECCOMP_RET_ERRNO | ENOSYS),
        SKIP_UNLESS(BPF_JEQ, SYS_prctl, 3),
        LOAD(args),
        SKIP_UNLESS(BPF_JGT, NEWEST_OPTION, 1),
        ANSWER(SECCOMP_RET_ERRNO | EINVAL),
        ANSWER(SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {.len = sizeof steps / sizeof steps[0], .filter = steps};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) != 0) err(125, "cannot give up new privileges");
    if (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program) != 0) err(125, "cannot install the filter");
}

int main(int count, char **words) {
    if (count < 2) errx(125, "name a program");
    // It is opened first, since it may lie in a folder that only root can enter.
    int program = open(words[1], O_RDONLY | O_CLOEXEC);
    if (program < 0) err(125, "%s", words[1]);
    if (geteuid() == 0 && (setgid(NOBODY) != 0 || setuid(NOBODY) != 0)) err(125, "cannot stop being root");
    refuse_what_came_later();
    fexecve(program, words + 1, environ);
    err(125, "%s", words[1]);
}
