/* Preloaded into debuginfod, which has no option to listen on the loopback interface alone. */
#include "common.h"
#include <arpa/inet.h>
#include <sys/syscall.h>

/* Under another name, as glibc declares `bind` with a union of all address types. */
int bind_to_loopback(int socket, struct sockaddr *address, socklen_t size) __asm__("bind");

int bind_to_loopback(int socket, struct sockaddr *address, socklen_t size) {
    struct sockaddr_storage copy;
    CHECK(size <= sizeof copy);
    memcpy(&copy, address, size);
    if (copy.ss_family == AF_INET)
        inet_pton(AF_INET, "127.0.0.1", &((struct sockaddr_in *)&copy)->sin_addr);
    if (copy.ss_family == AF_INET6)
        inet_pton(AF_INET6, "::ffff:127.0.0.1", &((struct sockaddr_in6 *)&copy)->sin6_addr);
    return (int)syscall(SYS_bind, socket, &copy, size);
}
