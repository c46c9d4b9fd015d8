/* Preloaded into a server that has no option for it, so that it listens on loopback alone. */
#include <arpa/inet.h>
#include <sys/syscall.h>
#include <unistd.h>

/* glibc declares bind() with a transparent union, hence the other name. */
int bind_to_loopback(int descriptor, const void *address, socklen_t size) __asm__("bind");

int bind_to_loopback(int descriptor, const void *address, socklen_t size)
{
    struct sockaddr_in four;
    struct sockaddr_in6 six;
    sa_family_t family = ((const struct sockaddr *)address)->sa_family;
    if (family == AF_INET) {
        four = *(const struct sockaddr_in *)address;
        four.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
        address = &four;
    } else if (family == AF_INET6) {
        six = *(const struct sockaddr_in6 *)address;
        inet_pton(AF_INET6, "::ffff:127.0.0.1", &six.sin6_addr);
        address = &six;
    }
    return (int)syscall(SYS_bind, descriptor, address, size);
}
