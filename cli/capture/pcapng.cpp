#include "cli/capture/pcapng.hpp"

namespace uroce::cli::pcapng {
namespace {

enum class BlockType : std::uint32_t {
    section_header = 0x0a0d0d0a,
    interface_description = 1,
    interface_statistics = 5,
    enhanced_packet = 6,
};

// Each block has its own meanings for the codes.
enum class Option : std::uint16_t {
    end = 0,
    shb_userappl = 4,
    if_name = 2,
    if_tsresol = 9,
    epb_flags = 2,
    epb_dropcount = 4,
    epb_queue = 6,
    isb_starttime = 2,
    isb_endtime = 3,
    isb_ifrecv = 4,
    isb_ifdrop = 5,
};

constexpr std::uint32_t byte_order_magic = 0x1a2b3c4d;
constexpr std::uint16_t major_version = 1, minor_version = 0;
constexpr std::int64_t unknown_section_length = -1;
constexpr std::uint16_t link_type_ethernet = 1, reserved = 0;
constexpr std::uint8_t nanosecond_digits = 9;
constexpr std::uint32_t only_interface = 0;
constexpr std::uint32_t flag_inbound = 1, flag_outbound = 2;

struct Timestamp {
    explicit Timestamp(std::uint64_t nanoseconds)
        : high(static_cast<std::uint32_t>(nanoseconds >> 32)),
          low(static_cast<std::uint32_t>(nanoseconds)) {}
    explicit Timestamp(std::chrono::system_clock::time_point time)
        : Timestamp(std::chrono::nanoseconds(time.time_since_epoch()).count()) {}

    std::uint32_t high;
    std::uint32_t low;
};

template <typename T>
std::string_view bytes_of(const T& value) {
    return {reinterpret_cast<const char*>(&value), sizeof value};
}

// Numbers are in this machine's order, which the section's header declares.
class Block {
public:
    Block(std::string& out, BlockType type) : out_(out), start_(out.size()) {
        add(type, std::uint32_t{0});
    }

    template <typename... Fields>
    void add(const Fields&... fields) {
        (out_.append(bytes_of(fields)), ...);
    }

    void add_padded(std::string_view bytes) { out_.append(bytes).append(-bytes.size() % 4, '\0'); }

    void add_option(Option code, std::string_view value) {
        add(code, static_cast<std::uint16_t>(value.size()));
        add_padded(value);
    }

    // The length stands at both ends.
    void finish() {
        add_option(Option::end, "");
        const auto length = static_cast<std::uint32_t>(out_.size() - start_ + 4);
        add(length);
        std::memcpy(&out_[start_ + sizeof(BlockType)], &length, sizeof length);
    }

private:
    std::string& out_;
    std::size_t start_;
};

}  // namespace

void append_header(std::string& out, const std::string& link_name, std::uint32_t snap_bytes) {
    Block section(out, BlockType::section_header);
    section.add(byte_order_magic, major_version, minor_version, unknown_section_length);
    section.add_option(Option::shb_userappl, "uroce capture");
    section.finish();

    Block interface(out, BlockType::interface_description);
    interface.add(link_type_ethernet, reserved, snap_bytes);
    interface.add_option(Option::if_name, link_name);
    interface.add_option(Option::if_tsresol, bytes_of(nanosecond_digits));
    interface.finish();
}

void append_packet(std::string& out, const abi::CaptureRecord& record, std::string_view bytes) {
    Block packet(out, BlockType::enhanced_packet);
    packet.add(only_interface, Timestamp(record.unix_time_ns), record.kept_bytes,
               record.frame_bytes);
    packet.add_padded(bytes);
    const bool inbound = record.direction == abi::Direction::inbound;
    packet.add_option(Option::epb_flags, bytes_of(inbound ? flag_inbound : flag_outbound));
    packet.add_option(Option::epb_queue, bytes_of(record.core));
    if (record.dropped_before != 0)
        packet.add_option(Option::epb_dropcount, bytes_of(record.dropped_before));
    packet.finish();
}

void append_statistics(std::string& out, const Statistics& statistics) {
    Block block(out, BlockType::interface_statistics);
    block.add(only_interface, Timestamp(statistics.end));
    block.add_option(Option::isb_starttime, bytes_of(Timestamp(statistics.start)));
    block.add_option(Option::isb_endtime, bytes_of(Timestamp(statistics.end)));
    block.add_option(Option::isb_ifrecv,
                     bytes_of(statistics.captured_frames + statistics.dropped_frames));
    block.add_option(Option::isb_ifdrop, bytes_of(statistics.dropped_frames));
    block.finish();
}

}  // namespace uroce::cli::pcapng
