// Preloaded into a server, this makes one folder a disk of bounded size: writes past it fail with ENOSPC.
// A real small file system would need privileges. The test shares two counters with it through a file.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

static struct {
    _Atomic long long room, refusals;
} *disk;
static const char *folder;

__attribute__((constructor)) static void attach(void) {
    const char *counters = getenv("FULL_DISK_COUNTERS");
    folder = getenv("FULL_DISK_FOLDER");
    int fd = counters && folder ? open(counters, O_RDWR) : -1;
    if (fd < 0) return;
    void *mapped = mmap(NULL, sizeof *disk, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (mapped != MAP_FAILED) disk = mapped;
    close(fd);
}

// How many of the bytes fit, or -1 for none. As on a real disk, the last write that fits is cut short.
static ssize_t take(int fd, size_t wanted) {
    if (!disk || !wanted) return wanted;
    char link[32], path[PATH_MAX];
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    ssize_t length = readlink(link, path, sizeof path), prefix = strlen(folder);
    if (length < prefix || memcmp(path, folder, prefix)) return wanted;
    long long room = atomic_fetch_sub(&disk->room, wanted);
    if (room > 0) return (size_t)room < wanted ? room : (ssize_t)wanted;
    disk->refusals++;
    errno = ENOSPC;
    return -1;
}

ssize_t write(int fd, const void *data, size_t size) {
    ssize_t fits = take(fd, size);
    return fits < 0 ? -1 : syscall(SYS_write, fd, data, fits);
}

ssize_t pwrite64(int fd, const void *data, size_t size, off64_t offset) {
    ssize_t fits = take(fd, size);
    return fits < 0 ? -1 : syscall(SYS_pwrite64, fd, data, fits, offset);
}

ssize_t pwrite(int fd, const void *data, size_t size, off_t offset) {
    return pwrite64(fd, data, size, offset);
}

// A vectored write may stop after its first part.
ssize_t writev(int fd, const struct iovec *parts, int count) {
    for (int i = 0; i < count; i++)
        if (parts[i].iov_len) return write(fd, parts[i].iov_base, parts[i].iov_len);
    return 0;
}
