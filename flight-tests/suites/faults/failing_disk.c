// Preloaded into a server, this fails the Nth call that changes anything in one folder, with EIO.
// The test shares the plan with it through a file. `FailingDisk` in disk.py has the same layout.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

static struct {
    _Atomic long long armed, skip, after, lasting;
    char hit[1024];
} *plan;
static const char *folder;

__attribute__((constructor)) static void attach(void) {
    const char *file = getenv("FAILING_DISK_PLAN");
    folder = getenv("FAILING_DISK_FOLDER");
    int fd = file && folder ? open(file, O_RDWR) : -1;
    if (fd < 0) return;
    void *mapped = mmap(NULL, sizeof *plan, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (mapped != MAP_FAILED) plan = mapped;
    close(fd);
}

enum fate { PASS, FAIL_BEFORE, FAIL_AFTER };

// The call is on `name`, which may be relative to the folder `fd`, or with no name on the file `fd`.
static enum fate fate_of(const char *call, int fd, const char *name) {
    if (!plan || !plan->armed) return PASS;
    char link[32], base[PATH_MAX] = "", path[2 * PATH_MAX];
    if (!name || *name != '/') {
        snprintf(link, sizeof link, fd == AT_FDCWD ? "/proc/self/cwd" : "/proc/self/fd/%d", fd);
        if (readlink(link, base, sizeof base - 1) < 0) return PASS;
    }
    snprintf(path, sizeof path, "%s%s%s", base, *base && name ? "/" : "", name ? name : "");
    size_t prefix = strlen(folder);
    if (strncmp(path, folder, prefix) || (path[prefix] && path[prefix] != '/')) return PASS;
    long long turn = plan->skip--;
    if (turn) return turn < 0 && plan->lasting ? FAIL_BEFORE : PASS;
    snprintf(plan->hit, sizeof plan->hit, "%s .%.900s", call, path + prefix);
    return plan->after ? FAIL_AFTER : FAIL_BEFORE;
}

#define REAL(call) ((__typeof__(&call))dlsym(RTLD_NEXT, #call))

#define FAILING(type, call, parameters, arguments, fd, name)           \
    type call parameters {                                             \
        enum fate fate = fate_of(#call, fd, name);                     \
        type result = fate == FAIL_BEFORE ? -1 : REAL(call) arguments; \
        return fate == PASS ? result : (errno = EIO, -1);              \
    }

FAILING(ssize_t, write, (int fd, const void *data, size_t size), (fd, data, size), fd, NULL)
FAILING(ssize_t, writev, (int fd, const struct iovec *parts, int count), (fd, parts, count), fd, NULL)
FAILING(ssize_t, pwrite64, (int fd, const void *data, size_t size, off64_t at), (fd, data, size, at), fd, NULL)
FAILING(ssize_t, sendfile64, (int fd, int from, off64_t *at, size_t size), (fd, from, at, size), fd, NULL)
FAILING(ssize_t, copy_file_range, (int from, off64_t *start, int fd, off64_t *at, size_t size, unsigned flags),
        (from, start, fd, at, size, flags), fd, NULL)
FAILING(int, ftruncate64, (int fd, off64_t size), (fd, size), fd, NULL)
FAILING(int, fsync, (int fd), (fd), fd, NULL)
FAILING(int, fdatasync, (int fd), (fd), fd, NULL)
FAILING(int, mkdir, (const char *name, mode_t mode), (name, mode), AT_FDCWD, name)
FAILING(int, rmdir, (const char *name), (name), AT_FDCWD, name)
FAILING(int, rename, (const char *old, const char *name), (old, name), AT_FDCWD, name)
FAILING(int, linkat, (int from, const char *old, int fd, const char *name, int flags),
        (from, old, fd, name, flags), fd, name)
FAILING(int, unlink, (const char *name), (name), AT_FDCWD, name)
FAILING(int, unlinkat, (int fd, const char *name, int flags), (fd, name, flags), fd, name)

int open64(const char *name, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    mode_t mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    enum fate fate = flags & (O_CREAT | O_TRUNC) ? fate_of("open", AT_FDCWD, name) : PASS;
    int fd = fate == FAIL_BEFORE ? -1 : REAL(open64)(name, flags, mode);
    if (fate == PASS) return fd;
    if (fd >= 0) close(fd);
    errno = EIO;
    return -1;
}
