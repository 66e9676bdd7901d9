#include "tests/iwarp_engine/support/peer.hpp"

#include <algorithm>
#include <stdexcept>

namespace uroce::iwarp::test {
namespace {

constexpr auto crc_table = [] {
    std::array<std::uint32_t, 256> table{};
    for (std::uint32_t byte = 0; byte != table.size(); ++byte) {
        std::uint32_t crc = byte;
        for (int bit = 0; bit != 8; ++bit) crc = crc >> 1 ^ (crc & 1) * 0x82f63b78;
        table[byte] = crc;
    }
    return table;
}();

void require(bool holds, const char* fault) {
    if (!holds) throw std::runtime_error(fault);
}

}  // namespace

Data operator+(Data front, Bytes back) {
    front.insert(front.end(), back.begin(), back.end());
    return front;
}

std::uint32_t reference_crc(Bytes bytes) {
    std::uint32_t crc = ~0U;
    for (const std::byte byte : bytes)
        crc = crc >> 8 ^ crc_table[(crc ^ static_cast<std::uint8_t>(byte)) & 0xff];
    return ~crc;
}

Data fpdu_of(const Header& header, Bytes payload) {
    Data fpdu(fpdu_bytes_for(header.bytes() + payload.size()));
    std::ranges::copy(payload, header.write(fpdu.data(), payload.size()));
    seal(fpdu.data(), true);
    return fpdu;
}

std::vector<Segment> segments_in(Bytes stream, bool with_crc) {
    std::vector<Segment> segments;
    while (!stream.empty()) {
        const Bytes fpdu = first_fpdu(stream);
        require(!fpdu.empty(), "an FPDU is cut short");
        stream = stream.subspan(fpdu.size());
        const Bytes covered = fpdu.first(fpdu.size() - crc_bytes);
        require(wire::load<std::uint32_t>(&fpdu[covered.size()]) ==
                    (with_crc ? reference_crc(covered) : 0),
                "a CRC is bad");
        const Bytes segment = segment_in(fpdu.data());
        for (const std::byte padding : covered.subspan(length_field_bytes + segment.size()))
            require(padding == std::byte{}, "padding is not zero");
        const std::optional<Header> header = Header::of(segment);
        require(header && header->ddp_version == 1 && header->rdmap_version == 1 &&
                    header->opcode <= Opcode::atomic_response &&
                    header->tagged == is_tagged(header->opcode) &&
                    header->queue == queue_of(header->opcode),
                "a header is not valid");
        segments.push_back({*header, Data() + segment.subspan(header->bytes())});
    }
    return segments;
}

Header Peer::next(Opcode opcode, bool last) {
    std::uint32_t& sent = sent_[queue_of(opcode)];
    return {.opcode = opcode, .last = last, .sequence = last ? ++sent : sent + 1};
}

Data Peer::send(Bytes payload, Opcode opcode, std::uint32_t invalidated) {
    Header header = next(opcode);
    header.key = Key{invalidated};
    return fpdu_of(header, payload);
}

Data Peer::write(const Remote& to, Bytes payload, bool last) {
    return fpdu_of({Opcode::write, last, Key{to.key}, to.address}, payload);
}

Data Peer::immediate(std::uint32_t value, Opcode opcode) {
    return send(payload_of(ImmediateData{value}), opcode);
}

Data Peer::read(const Remote& from, std::uint32_t length) {
    const ReadRequest request{sink_key, sink_address, length, Key{from.key}, from.address};
    return send(payload_of(request), Opcode::read_request);
}

Data Peer::atomic(const AtomicRequest& request) {
    return send(payload_of(request), Opcode::atomic_request);
}

Data Peer::add(const Remote& word, std::uint64_t operand) {
    return atomic({AtomicRequest::fetch_add, 0, Key{word.key}, word.address, operand, 0});
}

Data Peer::answer(const Segment& request, Bytes bytes, std::uint32_t offset) {
    if (request.header.opcode == Opcode::atomic_request) {
        const AtomicResponse response{request.as<AtomicRequest>().id,
                                      wire::load<std::uint64_t>(bytes.data())};
        return send(payload_of(response), Opcode::atomic_response);
    }
    const auto read = request.as<ReadRequest>();
    return fpdu_of({Opcode::read_response, offset + bytes.size() == read.length, read.sink_key,
                    read.sink_address + offset},
                   bytes);
}

}  // namespace uroce::iwarp::test
