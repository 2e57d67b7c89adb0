// Preloaded into a server, this makes one folder a volume without hard links, and if asked one without writes.
// LIMITED_DISK_LINK and LIMITED_DISK_WRITE hold the errno of each kind of call, or 0 to let it pass.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define REAL(call) ((__typeof__(&call))dlsym(RTLD_NEXT, #call))

// The server names the files of its warehouses and its state by absolute paths.
static int refuses(const char *kind, const char *name) {
    const char *folder = getenv("LIMITED_DISK_FOLDER"), *code = getenv(kind);
    if (!folder || !code || !atoi(code)) return 0;
    size_t prefix = strlen(folder);
    if (strncmp(name, folder, prefix) || (name[prefix] && name[prefix] != '/')) return 0;
    return errno = atoi(code);
}

int link(const char *old, const char *name) {
    return linkat(AT_FDCWD, old, AT_FDCWD, name, 0);
}

int linkat(int from, const char *old, int fd, const char *name, int flags) {
    return refuses("LIMITED_DISK_LINK", name) ? -1 : REAL(linkat)(from, old, fd, name, flags);
}

int mkdir(const char *name, mode_t mode) {
    return access(name, F_OK) && refuses("LIMITED_DISK_WRITE", name) ? -1 : REAL(mkdir)(name, mode);
}

int open64(const char *name, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    mode_t mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    int writes = flags & (O_WRONLY | O_RDWR | O_CREAT);
    return writes && refuses("LIMITED_DISK_WRITE", name) ? -1 : REAL(open64)(name, flags, mode);
}
