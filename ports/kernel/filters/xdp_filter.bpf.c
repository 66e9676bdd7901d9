// Hands a link's RoCE and pause frames to its AF_XDP sockets, and all others to the kernel.
#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/in6.h>
#include <linux/ip.h>
#include <linux/ipv6.h>
#include <linux/udp.h>
// libbpf's headers use the kernel's types without including them.
#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

enum { roce_udp_port = 4791, ipv4_fragment_bits = 0x3fff };

struct {
    __uint(type, BPF_MAP_TYPE_XSKMAP);
    __uint(max_entries, 1024);
    __type(key, int);  // the receive queue
    __type(value, int);
} sockets SEC(".maps");

// The link's addresses, with those of IPv4 as ::ffff:a.b.c.d. The loader sets the size.
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __type(key, struct in6_addr);
    __type(value, int);
} addresses SEC(".maps");

static int is_roce(int protocol, const struct udphdr* udp, const void* end) {
    return (const void*)(udp + 1) <= end && protocol == IPPROTO_UDP &&
           udp->dest == bpf_htons(roce_udp_port);
}

static int is_for_the_link(const struct ethhdr* ethernet, const void* end) {
    const struct iphdr* ipv4 = (const void*)(ethernet + 1);
    const struct ipv6hdr* ipv6 = (const void*)(ethernet + 1);
    const struct udphdr* udp = (const void*)(ipv4 + 1);
    if ((const void*)(udp + 1) > end) return 0;
    if (ethernet->h_proto == bpf_htons(ETH_P_PAUSE)) return 1;

    struct in6_addr destination = {.s6_addr16[5] = 0xffff};
    if (ethernet->h_proto == bpf_htons(ETH_P_IP)) {
        const int is_plain = ipv4->version == 4 && ipv4->ihl * 4 == sizeof *ipv4 &&
                             (ipv4->frag_off & bpf_htons(ipv4_fragment_bits)) == 0;
        if (!is_plain || !is_roce(ipv4->protocol, udp, end)) return 0;
        destination.s6_addr32[3] = ipv4->daddr;
    } else if (ethernet->h_proto == bpf_htons(ETH_P_IPV6)) {
        if (!is_roce(ipv6->nexthdr, (const void*)(ipv6 + 1), end)) return 0;
        destination = ipv6->daddr;
    } else {
        return 0;
    }
    const int is_multicast = ethernet->h_dest[0] & 1;
    return is_multicast || bpf_map_lookup_elem(&addresses, &destination) != 0;
}

SEC("xdp")
int uroce(struct xdp_md* frame) {
    if (!is_for_the_link((void*)(long)frame->data, (void*)(long)frame->data_end)) return XDP_PASS;
    // The last argument is the verdict on a queue that has no socket.
    return bpf_redirect_map(&sockets, frame->rx_queue_index, XDP_PASS);
}
