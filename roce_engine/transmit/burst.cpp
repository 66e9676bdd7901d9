#include "roce_engine/transmit/burst.hpp"

namespace uroce {
namespace {

// Summing a short packet at once would wait for the stores that have just written it.
constexpr std::uint32_t least_one_pass_bytes = 256;

void align_payload(Frame& frame, std::uint32_t payload_offset) {
    constexpr std::uint32_t line = abi::cache_line_bytes;
    if (!frame.alignable) return;
    frame.data -= reinterpret_cast<std::uintptr_t>(frame.data) % line;
    frame.data += (line - payload_offset % line) % line;
}

}  // namespace

// Member by member: copying a temporary would wait for the stores into the frame to finish.
Burst::Slot& Burst::fill_slot(std::size_t index, const Route& route, const Sender& sender) {
    Slot& slot = slots_[index];
    slot.sender.qp = sender.qp;
    slot.sender.side = sender.side;
    slot.sender.position = sender.position;
    slot.sender.answers_duplicate = sender.answers_duplicate;
    slot.delivery = route.delivery;
    slot.priority = route.priority;
    slot.ip_offset = route.headers.ip_offset();
    slot.ipv6 = route.headers.is_ipv6();
    slot.staged_bytes = 0;
    slot.sealed = slot.faulted = false;
    return slot;
}

void Burst::open(const Route& route, const wire::TransportHeaders& headers,
                 std::uint32_t payload_bytes, const Sender& sender) {
    Frame& frame = next_frame();
    if (payload_bytes >= least_one_pass_bytes)
        align_payload(frame, route.headers.payload_offset(headers.opcode));
    const std::uint32_t offset = route.headers.write(frame.data, headers, payload_bytes);
    frame.length = offset + payload_bytes + wire::pad_for(payload_bytes) + wire::icrc_bytes;
    if (count_ + prefetch_distance < frames_.size()) {
        Frame ahead = frames_[count_ + prefetch_distance];
        if (ahead.packable)
            ahead.data = frame.data + prefetch_distance * packed_stride(frame.length);
        prefetch_ends<true>(ahead, frame.length);
    }
    fill_slot(count_, route, sender);
    cursor_ = frame.data + offset;
    payload_bytes_ = payload_bytes;
    reader_.drop_uncommitted();
    wire::store<std::uint32_t>(cursor_ + payload_bytes, 0);  // the pad
}

void Burst::append(const std::byte* bytes, std::uint32_t length) {
    std::memcpy(cursor_, bytes, length);
    cursor_ += length;
}

void Burst::append(const Extent& extent) {
    extent.for_each_piece([this](const Piece& piece, std::uint32_t /*done*/) {
        Slot& slot = slots_[count_];
        if (!append_mapped(piece)) {
            if (takes_one_pass(piece)) {
                slot.staged_bytes = static_cast<std::uint16_t>(piece.length);
                slot.staged_at = staged_end_;
            }
            reader_.list(piece, slot.staged_bytes != 0 ? &staging_->bytes[staged_end_] : cursor_,
                         slot.faulted);
        }
        cursor_ += piece.length;
    });
}

void Burst::close() {
    reader_.commit();
    total_payload_bytes_ += payload_bytes_;
    staged_end_ += slots_[count_++].staged_bytes;
}

std::uint32_t Burst::add_run(const wire::TransportHeaders& headers, const Extent& extent,
                             const Sender& sender) {
    const Route& route = sender.qp->route;
    const std::uint32_t mtu = sender.qp->mtu();
    if (extent.length < mtu) return 0;
    Piece piece = extent.region->piece(extent.offset, extent.length);
    const std::uint32_t packets = piece.length / mtu;
    if (packets == 0) return 0;
    piece.length = packets * mtu;
    total_payload_bytes_ += piece.length;

    wire::HeaderTemplate::Headers model;
    const std::uint32_t payload_at = route.headers.write(model.data(), headers, mtu);
    const std::uint32_t length = payload_at + mtu + wire::icrc_bytes;
    const std::size_t first = count_;
    for (; count_ != first + packets; ++count_) {
        Frame& frame = next_frame();
        frame.length = length;
        align_payload(frame, payload_at);
    }
    const bool asks = headers.ack_request && piece.length == extent.length;
    route.headers.repeat(frames_.subspan(first, packets), model, payload_at, headers, asks);
    // The slots are filled between the copies, while the processor has nothing else to do.
    for (std::uint32_t i = 0; i != packets; ++i) {
        Slot& slot = fill_slot(first + i, route, sender);
        slot.staged_bytes = static_cast<std::uint16_t>(mtu);
        slot.staged_at = staged_end_ + i * mtu;
        if (piece.span != nullptr) seal_with(first + i, {piece.mapped + std::size_t{i} * mtu, mtu});
    }

    if (piece.span != nullptr && piece.span->intact()) {
        for (Slot& slot : std::span(slots_).subspan(first, packets)) slot.sealed = true;
        counters_.bytes_mapped += piece.length;
    } else {
        reader_.drop_uncommitted();
        reader_.list(piece, &staging_->bytes[staged_end_], slots_[first].faulted);
        reader_.commit();
        staged_end_ += piece.length;
    }
    return packets;
}

void Burst::finish() {
    reader_.read_committed();
    for (std::size_t i = 0; i != count_; ++i) {
        if (slots_[i].faulted) drop_after_fault(i);
        if (slots_[i].sealed) continue;
        if (slots_[i].staged_bytes != 0) {
            seal_with(
                i, std::span(staging_->bytes).subspan(slots_[i].staged_at, slots_[i].staged_bytes));
            continue;
        }
        const std::span<std::byte> packet = covered_by_icrc(i);
        wire::store(packet.data() + packet.size(), icrc_.compute(packet, slots_[i].ipv6));
    }
}

std::span<std::byte> Burst::covered_by_icrc(std::size_t index) const {
    const Frame& frame = frames_[index];
    return {frame.data + slots_[index].ip_offset, frame.data + frame.length - wire::icrc_bytes};
}

bool Burst::takes_one_pass(const Piece& piece) const {
    return piece.length == payload_bytes_ && piece.length >= least_one_pass_bytes &&
           wire::pad_for(piece.length) == 0;
}

void Burst::seal_with(std::size_t index, std::span<const std::byte> payload) {
    const std::span<std::byte> packet = covered_by_icrc(index);
    wire::store(packet.data() + packet.size(),
                icrc_.copier(frames_[index].bypass_cache)(packet, slots_[index].ipv6, payload));
}

bool Burst::append_mapped(const Piece& piece) {
    if (piece.span == nullptr) return false;
    Slot& slot = slots_[count_];
    const bool one_pass = takes_one_pass(piece);
    if (one_pass) {
        seal_with(count_, {piece.mapped, piece.length});
    } else {
        std::memcpy(cursor_, piece.mapped, piece.length);
    }
    if (!piece.span->intact()) return false;
    slot.sealed = one_pass;
    counters_.bytes_mapped += piece.length;
    return true;
}

void Burst::drop_after_fault(std::size_t index) {
    const Sender& sender = slots_[index].sender;
    for (std::size_t i = index; i != count_; ++i) {
        Slot& slot = slots_[i];
        if (slot.sender.qp != sender.qp || slot.sender.side != sender.side) continue;
        // A duplicate's fault does not stop the QP, so its other answers are still owed.
        if (sender.answers_duplicate && !slot.sender.answers_duplicate) continue;
        frames_[i].length = 0;
        slot.sealed = true;
        slot.faulted = i == index;
    }
}

}  // namespace uroce
