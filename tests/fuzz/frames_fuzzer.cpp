// Frames from the wire: real ones damaged on their way or played again, and made-up ones.
#include "roce_engine/wire/icmp_checksum.hpp"
#include "roce_engine/wire/pause.hpp"
#include "roce_engine/wire/selective.hpp"
#include "tests/fuzz/engines.hpp"
#include "tests/fuzz/selective_forgery.hpp"
#include "tests/roce_engine/support/frames.hpp"

namespace uroce::test {
namespace {

constexpr std::size_t header_bytes = 128, longest_frame = 9100, most_remembered = 32;

// Mends the checksums, so that the damage gets past them.
Bytes mended(Bytes frame) {
    const bool ipv6 = frame.size() > ip_at && (frame[ip_at] >> 4) == std::byte{6};
    const std::size_t payload_at = ip_at + (ipv6 ? wire::ipv6_bytes : wire::ipv4_bytes);
    if (frame.size() < payload_at + 24) return frame;
    const auto protocol = std::to_integer<std::uint8_t>(frame[ip_at + (ipv6 ? 6 : 9)]);
    frame = resealed(std::move(frame));
    if (protocol != wire::ip_protocol_icmp && protocol != wire::ip_protocol_icmpv6) return frame;
    const auto bytes = static_cast<std::uint32_t>(frame.size() - payload_at);
    std::byte* icmp = &frame[payload_at];
    wire::store<std::uint16_t>(icmp + 2, 0);
    wire::store(icmp + 2, ipv6 ? wire::icmpv6_checksum(&frame[ip_at], icmp, bytes)
                               : wire::icmp_checksum(icmp, bytes));
    return frame;
}

bool is_report(const Bytes& frame) {
    const auto packet = packet_in(frame);
    return packet && packet->opcode() == wire::report_opcode;
}

bool is_of_selective_repeat(const Bytes& frame) {
    const auto packet = packet_in(frame);
    return packet && (is_report(frame) || packet->marks() != 0 || wire::is_offer(*packet));
}

class Stranger {
public:
    explicit Stranger(Input& input) : input_(input), engines_(input) {
        for (const std::uint32_t name : engines_.names()) names_.push_back(__builtin_bswap32(name));
        if (input.below(4) != 3) engines_.agree_on_recovery();
        engines_.network.filter = [this](const Engine& sender, Bytes& frame) {
            insist(sender.config().is_selective() || !is_of_selective_repeat(frame),
                   "a link without selective repeat sends nothing of it");
            insist(forged_own_address_ || !leaks_secret(frame),
                   "the bystander's memory is not sent");
            if (seen_.size() < most_remembered) seen_.push_back(frame);
            const std::uint32_t fate = input_.below(8);
            if (fate == 5) forge(frame);
            if (fate == 6) damage(frame, wire::max_frame_bytes);
            return fate != 7;
        };
    }

    void run() {
        while (input_.has_more()) {
            const std::uint32_t deed = input_.below(6);
            if (deed == 0) engines_.post_some_work();
            if (deed == 1) engines_.run_a_little();
            if (deed == 2 && !seen_.empty()) inject(input_.one_of(seen_));
            if (deed == 3) inject(made_up());
            if (deed == 4 && !seen_.empty()) inject_forgery(input_.one_of(seen_));
            if (deed == 5) engines_.change_some_memory();
        }
        engines_.run_a_little();
        engines_.check_bystander(forged_own_address_);
    }

private:
    void damage(Bytes& frame, std::size_t longest) {
        // Of all payloads, the engine interprets only a report's.
        const std::size_t end =
            is_report(frame) ? frame.size() : std::min(frame.size(), header_bytes);
        // RoCE's fields lie two bytes off a word's boundary.
        if (end > 2) input_.damage(std::span(frame).first(end).subspan(2), names_);
        if (input_.below(4) == 3) frame.resize(ip_at + input_.below(longest - ip_at));
        if (input_.below(8) != 7) frame = mended(std::move(frame));
        const auto packet = packet_in(frame);
        forged_own_address_ |= packet && same(packet->source(), packet->destination());
    }

    void forge(Bytes& frame) {
        forge_selective(frame, input_);
        frame = mended(std::move(frame));
    }

    Bytes made_up() {
        Bytes frame(64);
        const MacAddress mac = engines_.sides[0].host.engine.config().mac;
        wire::write_ethernet(
            frame.data(), input_.ConsumeBool() ? mac : MacAddress{1, 0x80, 0xc2, 0, 0, 1}, mac,
            input_.PickValueInArray<std::uint16_t>({0x0800, 0x86dd, 0x0806, 0x8100, 0x8808}));
        const Bytes rest = input_.ConsumeBytes<std::byte>(input_.below(header_bytes));
        frame.insert(frame.begin() + ip_at, rest.begin(), rest.end());
        return frame;
    }

    void inject(Bytes frame) {
        damage(frame, longest_frame);
        if (input_.below(16) == 15) frame.resize(1 + input_.below(frame.size()));
        deliver(std::move(frame));
    }

    void inject_forgery(Bytes frame) {
        forge(frame);
        if (input_.below(4) == 3) damage(frame, longest_frame);
        deliver(std::move(frame));
    }

    void deliver(Bytes frame) {
        frame.shrink_to_fit();  // so that the sanitizer sees a read beyond it
        const std::array frames{Frame{frame.data(), static_cast<std::uint32_t>(frame.size())}};
        for (Side& side : engines_.sides)
            side.host.engine.handle_frames(frames, engines_.network.now());
    }

    Input& input_;
    Engines engines_;
    std::vector<std::uint32_t> names_;
    std::vector<Bytes> seen_;
    bool forged_own_address_ = false;
};

}  // namespace
}  // namespace uroce::test

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    uroce::test::Input input(data, size);
    uroce::test::Stranger(input).run();
    return 0;
}
