// Preloaded into a server, this resolves `localhost` and the names under it to 127.0.0.1, and no other name at all.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <netdb.h>
#include <string.h>

int getaddrinfo(const char *name, const char *service, const struct addrinfo *hints, struct addrinfo **found) {
    const char *dot = name ? strrchr(name, '.') : NULL;
    if (!name || (strcmp(dot ? dot + 1 : name, "localhost") && strcmp(name, "127.0.0.1"))) return EAI_NONAME;
    return ((__typeof__(&getaddrinfo))dlsym(RTLD_NEXT, "getaddrinfo"))("127.0.0.1", service, hints, found);
}
