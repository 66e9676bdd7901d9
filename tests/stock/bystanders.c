// Things that programs do which know nothing of RDMA. Each case ends with status 0 if it went as it
// would without uroce.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <glob.h>
#include <ifaddrs.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <poll.h>
#include <pthread.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static void* list_when_cancelled(void* nothing) {
    struct ifaddrs* list;
    pthread_cancel(pthread_self());
    getifaddrs(&list);
    pthread_testcancel();
    return nothing;
}

static int cancels(void) {
    pthread_t thread;
    void* result;
    return pthread_create(&thread, NULL, list_when_cancelled, NULL) == 0 &&
           pthread_join(thread, &result) == 0 && result == PTHREAD_CANCELED;
}

#ifdef __x86_64__
// As make 4.2 does, it gives no gl_lstat.
int old_glob(const char*, int, void*, glob_t*);
__asm__(".symver old_glob, glob@GLIBC_2.2.5");
#else
#define old_glob(pattern, flags, on_error, matches) glob(pattern, 0, on_error, matches)
#endif

static int globs(void) {
    glob_t matches = {.gl_stat = stat};
    return old_glob("/etc/passwd", GLOB_ALTDIRFUNC, NULL, &matches) == 0;
}

static int changes_user(void) {
    struct ifaddrs* list;
    return (geteuid() != 0 || setuid(65534) == 0) && getifaddrs(&list) == 0;
}

static int errs(void) {
    void* volatile nothing = NULL;
    return send(-1, nothing, 100, 0) == -1 && sendmsg(-1, nothing, 0) == -1 && errno == EBADF &&
           dlerror() == NULL && dlopen("libibverbs.so.2", RTLD_NOW) == NULL;
}

static int asks_twice(void) {
    const int route = socket(AF_NETLINK, SOCK_RAW, NETLINK_ROUTE);
    struct {
        struct nlmsghdr header;
        struct ifinfomsg link;
    } request = {{sizeof request, RTM_GETLINK, NLM_F_REQUEST}, {.ifi_index = if_nametoindex("uroce0")}};
    while (++request.header.nlmsg_seq <= 2) send(route, &request, sizeof request, 0);
    struct pollfd readable = {route, POLLIN};
    for (unsigned expected = 1; expected <= 2; ++expected) {
        struct nlmsghdr reply;
        if (poll(&readable, 1, 0) != 1 || recv(route, &reply, sizeof reply, 0) < 0 ||
            reply.nlmsg_type != RTM_NEWLINK || reply.nlmsg_seq != expected) {
            return 0;
        }
    }
    return poll(&readable, 1, 0) == 0;
}

int main(int count, char** words) {
#define CASE(name) \
    if (count == 2 && strcmp(words[1], #name) == 0) return !name();
    CASE(cancels)
    CASE(globs)
    CASE(changes_user)
    CASE(errs)
    CASE(asks_twice)
    return 2;
}
