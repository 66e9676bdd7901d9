#include "ports/kernel/batches/cutter.hpp"

#include <utility>

#include "common/icrc/changes.hpp"
#include "common/icrc/icrc.hpp"

namespace uroce {
namespace {

using namespace wire;

// An adapter counts through all ids, so it never sends this many small ones in a row.
constexpr std::uint32_t small_ids_that_tell = 1024;

constexpr std::uint32_t least_packet_bytes = bth_bytes + icrc_bytes;

// Copies a packet in behind its closed envelope. Returns its ICRC XOR the right one.
std::uint32_t copy_and_check(const Envelope& envelope, std::span<const std::byte> packet) {
    std::byte* icrc = envelope.payload() + packet.size() - icrc_bytes;
    const auto claimed = load<std::uint32_t>(packet.last(icrc_bytes).data());
    std::memcpy(envelope.payload(), packet.data(), bth_bytes);
    store(icrc, claimed);
    return claimed ^ icrc_kernel().copy_and_compute(
                         {envelope.ip(), icrc}, envelope.is_ipv6(),
                         packet.subspan(bth_bytes, packet.size() - least_packet_bytes));
}

}  // namespace

bool Cutter::cut(ReceivedBatch& batch) {
    const Envelope& model = batch.envelope;
    const std::uint32_t room = max_frame_bytes - model.bytes();
    Sender& sender = sender_at(model.source());
    model.clear_checksum();
    for (std::optional<std::uint32_t> closed_for; has_room();) {
        const auto bytes =
            std::min(batch.packet_bytes, static_cast<std::uint32_t>(batch.rest.size()));
        if (std::exchange(closed_for, bytes) != bytes) model.close(bytes);
        Frame& frame = frames_[count_++] = {&buffers_->bytes[used_bytes_],
                                            model.bytes() + std::min(bytes, room)};
        const Envelope envelope = model.copy_to(frame.data);
        if (!model.is_ipv6())
            envelope.change_id(batch.likely_id++, model.id(), model.ip_checksum());
        // The engine refuses and counts whatever is malformed or damaged.
        if (bytes > room || bytes < least_packet_bytes || bytes % 4 != 0) {
            std::memcpy(envelope.payload(), batch.rest.data(), std::min(bytes, room));
        } else if (const std::uint32_t error = copy_and_check(envelope, batch.rest.first(bytes))) {
            frame.icrc_holds = !model.is_ipv6() && restore_id(envelope, bytes, error, sender);
        } else {
            frame.icrc_holds = true;
            ++sender.small_ids;
        }
        used_bytes_ += packed_stride(frame.length);
        batch.rest = batch.rest.subspan(bytes);
        if (batch.rest.empty()) return true;
    }
    return false;
}

Cutter::Sender& Cutter::sender_at(const Gid& address) {
    Sender& sender = senders_[address.back()];
    if (!same(sender.address, address)) sender = {address, 0};
    return sender;
}

// A sender that turns to large ids, as when another stack takes its address, loses one packet.
bool Cutter::restore_id(const Envelope& envelope, std::uint32_t payload_bytes,
                        std::uint32_t icrc_error, Sender& sender) const {
    const std::byte* icrc = envelope.payload() + payload_bytes - icrc_bytes;
    const auto change =
        field_change_behind(icrc_error, static_cast<std::uint32_t>(icrc - envelope.id_field()));
    if (!change) return false;
    const auto id = static_cast<std::uint16_t>(envelope.id() ^ swap_bytes(*change));
    if (id < max_batch_packets) {
        ++sender.small_ids;
    } else if (std::exchange(sender.small_ids, 0) >= small_ids_that_tell ||
               ids_ == Ids::of_batches) {
        return false;
    }
    envelope.set_id(id);
    return true;
}

// The second packet is for the first one's QP, and the first ends in its ICRC.
std::uint32_t infer_packet_bytes(const Frame& frame) {
    const Envelope envelope(frame.data);
    const std::span<const std::byte> payload(envelope.payload(), frame.length - envelope.bytes());
    const auto whole = static_cast<std::uint32_t>(payload.size());
    const std::uint32_t room = max_frame_bytes - envelope.bytes();
    const auto first_packet_has = [&](std::uint32_t bytes) {
        std::array<std::byte, max_frame_bytes> trial;
        const Envelope copy = envelope.copy_to(trial.data());
        copy.close(bytes);
        return copy_and_check(copy, payload.first(bytes)) == 0;
    };
    const auto key_and_qp_at = [&](std::uint32_t at) {
        return load<std::uint64_t>(&payload[at]) >> 16;
    };

    std::uint32_t found = 0;
    for (std::uint32_t bytes = least_packet_bytes;
         bytes <= std::min(room, whole - least_packet_bytes); bytes += 4) {
        if (key_and_qp_at(bytes) != key_and_qp_at(0) || !first_packet_has(bytes)) continue;
        if (std::exchange(found, bytes) != 0) return 0;
    }
    return found != 0 && whole <= room && whole % 4 == 0 && first_packet_has(whole) ? 0 : found;
}

}  // namespace uroce
