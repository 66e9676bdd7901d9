// Looks for a link with functions that the C library builds on its own open and netlink sockets.
#include <dirent.h>
#include <glob.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <stdio.h>
#include <string.h>

int main(void) {
    glob_t matches;
    if (glob("/sys/class/infiniband/*/ports/[0-9]", 0, NULL, &matches) == 0)
        printf("glob %s\n", matches.gl_pathv[0]);

    struct dirent** entries;
    const int count = scandir("/sys/class/infiniband", &entries, NULL, alphasort);
    if (count > 0) printf("scandir %s\n", entries[count - 1]->d_name);

    struct ifaddrs* list;
    if (getifaddrs(&list) != 0) return 1;
    for (const struct ifaddrs* entry = list; entry != NULL; entry = entry->ifa_next) {
        if (strcmp(entry->ifa_name, "lo") != 0 && entry->ifa_addr != NULL &&
            entry->ifa_addr->sa_family == AF_INET)
            printf("getifaddrs %s %s\n", entry->ifa_name, entry->ifa_flags & IFF_UP ? "up" : "down");
    }
    freeifaddrs(list);

    char name[IF_NAMESIZE];
    if (if_indextoname(if_nametoindex("left"), name) != NULL) printf("if_indextoname %s\n", name);
    return 0;
}
