// A step of the build, so that users need neither libpcap nor a compiler. It compiles the packet
// socket's filter, and prints it as C++ beside the XDP object that comes on its standard input.
#include <linux/filter.h>
#include <linux/if_packet.h>
#include <pcap/pcap.h>

#include <iostream>
#include <span>
#include <string>

#include "common/net/ethernet.hpp"

namespace {

using namespace uroce::wire;
using std::to_string;

// Linux shows a filter what it knows of a frame at special offsets.
std::string from_kernel(int fact) {
    return "ether[" + to_string(static_cast<std::uint32_t>(SKF_AD_OFF + fact)) + ":4]";
}

// In the language of pcap-filter(7). The kernel has already moved any VLAN tag out of the frame.
std::string expression() {
    const std::string for_this_host =
        from_kernel(SKF_AD_PKTTYPE) + " <= " + to_string(PACKET_MULTICAST);
    const std::string on_no_vlan = from_kernel(SKF_AD_VLAN_TAG_PRESENT) + " == 0 or " +
                                   from_kernel(SKF_AD_VLAN_TAG) + " & 0xfff == 0";
    const std::string pause = "ether proto " + to_string(ether_type_mac_control);
    const std::string port = to_string(roce_udp_port);
    const std::string roce = "(ip[9] == 17 and ip[22:2] == " + port +
                             ") or (ip6[6] == 17 and ip6[42:2] == " + port + ")";
    return for_this_host + " and (" + on_no_vlan + ") and (" + pause + " or " + roce + ")";
}

}  // namespace

int main() {
    pcap_t* pcap = pcap_open_dead(DLT_EN10MB, max_frame_bytes);
    bpf_program program{};
    const int optimize = 1;  // which makes offsets constants, as the special ones must be
    if (pcap_compile(pcap, &program, expression().c_str(), optimize, PCAP_NETMASK_UNKNOWN) != 0) {
        pcap_perror(pcap, "the packet filter");
        return 1;
    }
    std::cout << "#include \"ports/kernel/filters/filters.hpp\"\nconst sock_filter packet[]{\n";
    for (const bpf_insn& step : std::span(program.bf_insns, program.bf_len))
        std::cout << '{' << step.code << ',' << +step.jt << ',' << +step.jf << ',' << step.k
                  << "},\n";
    std::cout << "};\nalignas(8) const unsigned char xdp[]{";
    for (int byte = 0; (byte = std::cin.get()) != EOF;) std::cout << byte << ',';
    std::cout << "};\nconst std::span<const sock_filter> uroce::packet_filter = packet;\n"
                 "const std::span<const unsigned char> uroce::xdp_filter = xdp;\n";
    pcap_freecode(&program);
    pcap_close(pcap);
    return std::cout.flush() ? 0 : 1;
}
