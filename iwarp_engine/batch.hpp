// The FPDUs that one stream hands to TCP in one call.
//
// Payloads are copied here before their CRCs are computed. A program may change memory that a peer
// is reading, and the CRC must be that of the bytes which TCP is given.
#pragma once

#include <vector>

#include "iwarp_engine/counters.hpp"
#include "iwarp_engine/wire/messages.hpp"
#include "verbs_core/memory/payload_reader.hpp"

namespace uroce::iwarp {

class Batch {
public:
    static constexpr std::uint32_t max_payload_bytes = 32 << 10;  // of one FPDU

    // Which of the stream's uncompleted requests an FPDU belongs to. A response has none.
    using Origin = std::optional<std::uint32_t>;

    struct Sealed {
        Bytes bytes;
        std::size_t fpdus;
        // Of the first FPDU whose payload could not be read. The batch ends before it.
        std::optional<Origin> fault;
    };

    Batch(PayloadReader& reader, Counters& counters) : reader_(reader), counters_(counters) {}

    // For one more FPDU, and the immediate data that may follow it.
    bool has_room() const { return used_ < usual_bytes && count_ + 2 <= fpdus_.size(); }

    // Returns where the payload goes, which the caller must fill or have read().
    std::byte* add(const Header& header, std::uint32_t payload_bytes, Origin origin);
    template <typename Message>
    void add_message(const Header& header, const Message& message, Origin origin) {
        encode(message, add(header, Message::bytes, origin));
    }
    // These two are for the FPDU that was added last.
    void read(const Extent& extent, std::byte* to);
    void spoil() { fpdus_[count_ - 1].faulted = true; }

    // The bytes stay valid until the next add().
    Sealed seal(bool with_crc);

private:
    // Enough to spread the cost of a call to TCP, and little enough to stay in the core's cache.
    static constexpr std::size_t usual_bytes = 448 << 10;

    struct Fpdu {
        std::size_t at;
        Origin origin;
        bool faulted;
    };

    PayloadReader& reader_;
    Counters& counters_;
    std::vector<std::byte> buffer_ = std::vector<std::byte>(usual_bytes + longest_fpdu_bytes);
    std::size_t used_ = 0;
    std::array<Fpdu, 256> fpdus_{};
    std::size_t count_ = 0;
};

}  // namespace uroce::iwarp
