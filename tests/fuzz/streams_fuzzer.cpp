// An iWARP engine with two streams, whose peers send what the input chooses, cut where it chooses.
// Meanwhile the programs post work, TCP takes bytes or holds them, time passes and streams close.
// Each stream begins with a greeting, which may be damaged too.
#include "tests/fuzz/input.hpp"
#include "tests/iwarp_engine/support/node.hpp"

namespace uroce::iwarp::test {
namespace {

using abi::WorkOpcode;
using uroce::test::Input;
using uroce::test::insist;

// It fills all memory that no peer may read.
constexpr std::byte guard{0xa5};
constexpr std::uint32_t guard_bytes = 64, open_bytes = 512, window_bytes = 128;
// A request has a slot of its own, in which guards lie around and between its two SGEs.
constexpr std::uint32_t depth = 8, slot_bytes = 256, sge_bytes = 96, slot_count = 4 * depth;
// Enough to fill a batch with the shortest FPDUs.
constexpr std::uint32_t source_bytes = 32 << 10;
constexpr unsigned most_connections = 8;

std::uint8_t any_depth(Input& input) {
    return static_cast<std::uint8_t>((2 + input.below(5)) % 5);
}

std::optional<Greeting> pass(Input& input, const Greeting& greeting) {
    Data bytes = greeting.encode();
    const Data intact = bytes;
    if (input.below(4) == 3) {
        bytes.resize(bytes.size() + input.below(600));
        input.damage(std::span(bytes).first(intact.size()));
    }
    GreetingReader reader(greeting.kind);
    std::size_t done = 0;
    while (!reader.room().empty() && done != bytes.size()) {
        const std::size_t most = std::min(reader.room().size(), bytes.size() - done);
        const std::size_t count = most - input.below(most);
        std::memcpy(reader.room().data(), &bytes[done], count);
        reader.add(count);
        done += count;
    }
    const std::optional<Greeting>& read = reader.greeting();
    insist(bytes != intact || read == greeting, "a greeting arrives as it was sent");
    insist(!read || read->encode().size() == done, "no byte beyond a greeting is taken");
    return read;
}

// The terms of one end or the other, if they come to any.
std::optional<Terms> negotiate(Input& input) {
    const abi::CmParameters own{.responder_resources = any_depth(input),
                                .initiator_depth = any_depth(input),
                                .private_bytes = input.any<std::uint8_t>()};
    const Greeting request = request_for(own, input.ConsumeBool());
    const std::optional<Greeting> heard = pass(input, request);
    if (!heard) return std::nullopt;
    insist(offer_in(*heard).initiator_depth <= abi::max_reads_in_flight, "an offer can be taken");
    if (!is_within_limits(*heard)) {
        pass(input, rejection_of(*heard, own));
        return std::nullopt;
    }
    const Acceptance acceptance = accept(*heard, own, input.ConsumeBool());
    const std::optional<Greeting> reply = pass(input, acceptance.reply);
    if (!reply || input.ConsumeBool()) return acceptance.terms;
    const std::variant<Terms, Cause> outcome = conclude(request, *reply);
    const Terms* terms = std::get_if<Terms>(&outcome);
    return terms != nullptr ? std::optional(*terms) : std::nullopt;
}

struct Posted {
    std::uint64_t id;
    bool signalled;
    std::vector<abi::Sge> writable;
};

struct Connection {
    End* end = nullptr;
    Grant* window = nullptr;
    Peer peer;
    Data in_flight;                 // from the peer
    std::uint32_t send_offset = 0;  // in the peer's Send
    std::deque<Segment> questions;  // which the peer has yet to answer
    std::uint32_t answered_bytes = 0;
    std::array<std::uint32_t, queue_count> heard_messages{};
    std::uint64_t last_id = 0;
    std::deque<Posted> sends, receives;
};

class Run {
public:
    explicit Run(Input& input) : input_(input) {
        // A region may begin and end in the middle of a page.
        Grant& grant = open_.region.grant;
        grant.region_offset = guard_bytes;
        grant.length = open_bytes;
        for (const std::span<std::byte> part : {open_part(), window_part(0), window_part(1)})
            std::ranges::fill(part, std::byte{});
        for (Buffer* buffer : {&open_, &windowed_, &slots_, &foreign_, &source_})
            expected_.emplace_back(buffer, buffer->bytes);
    }

    void go() {
        while (input_.has_more()) {
            Connection& connection = input_.one_of(connections_);
            if (connection.end == nullptr || !connection.end->is_open()) {
                if (connection_count_++ == most_connections) break;
                connect(connection);
            }
            step(connection);
        }
        for (Connection& connection : connections_) {
            if (connection.end == nullptr) continue;
            node_.engine.close(*connection.end, abi::QpFailure::none, node_.now);
            check({});
        }
    }

private:
    using Parts = std::vector<std::span<std::byte>>;

    Buffer& make_guarded(std::size_t bytes, std::uint32_t access, Domain pd = default_pd) {
        return node_.make_buffer(Data(bytes, guard),
                                 {static_cast<Reach>(input_.below(3)), access, pd});
    }
    std::span<std::byte> open_part() { return {&open_.bytes[guard_bytes], open_bytes}; }
    static std::uint64_t window_offset(std::size_t index) {
        return guard_bytes + index * (window_bytes + guard_bytes);
    }
    std::span<std::byte> window_part(std::size_t index) {
        return {&windowed_.bytes[window_offset(index)], window_bytes};
    }
    std::size_t index_of(const Connection& connection) const {
        return &connection - connections_.data();
    }

    void connect(Connection& connection) {
        EndOptions options{.tcp_segment_bytes = input_.below(256) * 7, .depth = depth};
        if (input_.ConsumeBool()) options.terms = negotiate(input_).value_or(options.terms);
        insist(std::max(options.terms.inbound_reads, options.terms.outbound_reads) <=
                   abi::max_reads_in_flight,
               "the agreed depths are within the limit");
        options.terms.crc ^= input_.ConsumeBool();
        connection = {.end = &node_.connect(options)};
        connection.window = &node_.make_window(*connection.end, windowed_,
                                               window_offset(index_of(connection)), window_bytes);
        post_receive(connection);
        if (input_.ConsumeBool()) return;
        for (const WorkOpcode opcode : {WorkOpcode::read, WorkOpcode::fetch_add})
            post(connection, opcode);
        hear(connection, connection.end->transmit());
    }

    void step(Connection& connection) {
        End& end = *connection.end;
        Parts writable;
        switch (input_.below(12)) {
            case 0:
            case 1:
            case 2:
            case 3:
                connection.in_flight = std::move(connection.in_flight) + forge(connection);
                if (input_.ConsumeBool()) break;
                [[fallthrough]];
            case 4:
                writable = writable_by(connection);
                deliver(connection);
                break;
            case 5:
                post_receive(connection);
                break;
            case 6:
            case 7:
                post(connection, static_cast<WorkOpcode>(input_.below(10)));
                [[fallthrough]];
            case 8:
                hear(connection, end.transmit());
                if (input_.ConsumeBool()) break;
                [[fallthrough]];
            case 9:
                if (end.awaits_tcp) end.note_taken();
                break;
            case 10:
                writable = writable_by(connection);
                node_.now += std::chrono::milliseconds(8 * input_.below(256));
                node_.engine.try_again(end, node_.now);
                break;
            default:
                have_mishap(end);
        }
        check(writable);
    }

    void have_mishap(End& end) {
        Buffer& buffer = *input_.one_of(expected_).first;
        const std::size_t at = input_.below(buffer.bytes.size());
        switch (input_.below(5)) {
            case 0:
                node_.memory.unmapped = std::span(buffer.bytes).subspan(at);
                break;
            case 1:
                buffer.lost = true;
                break;
            case 2:
                buffer.region.revoke(at, buffer.bytes.size());
                break;
            case 3:
                node_.engine.close(end, abi::QpFailure::connection_lost, node_.now);
                break;
            default:
                // A reset would complete nothing.
                end.move_to(static_cast<abi::QpState>(1 + input_.below(6)));
        }
    }

    // ---- The programs

    std::vector<abi::Sge> slot_for(const Connection& connection, Side side, std::uint32_t number) {
        const std::size_t queue = 2 * index_of(connection) + (side == Side::responder ? 1 : 0);
        const std::size_t at = (queue * depth + number % depth) * slot_bytes;
        return {slots_.sge(at + 16, sge_bytes - input_.below(sge_bytes + 1)),
                slots_.sge(at + 144, sge_bytes - input_.below(sge_bytes + 1))};
    }

    void post_receive(Connection& connection) {
        End& end = *connection.end;
        const auto sges =
            slot_for(connection, Side::responder, end.receives.ring().header().producer);
        if (end.post_receive(++connection.last_id, sges))
            connection.receives.push_back({connection.last_id, true, sges});
    }

    void post(Connection& connection, WorkOpcode opcode) {
        End& end = *connection.end;
        const std::uint32_t window = key_of(*connection.window);
        Work work{.id = ++connection.last_id,
                  .opcode = opcode,
                  .flags = static_cast<std::uint8_t>(input_.below(8)),
                  .immediate = window,
                  .bind = {windowed_.address(window_offset(index_of(connection))), window_bytes,
                           window, window + 1, windowed_.key(), uroce::test::remote_access}};
        Posted posted{work.id, (work.flags & abi::send_flag::signalled) != 0};
        if (awaits_data(work.opcode)) {
            work.sges = slot_for(connection, Side::requester, end.sends.ring().header().producer);
            if (abi::is_atomic(work.opcode)) work.sges[0].length = work.sges[1].length = 4;
            posted.writable = work.sges;
        } else if (input_.ConsumeBool()) {
            work.inline_data.resize(input_.below(256));
        } else {
            work.sges = {source_.sge(0, any_length()), source_.sge(1, input_.below(8))};
        }
        if (end.post(work)) connection.sends.push_back(posted);
    }

    std::uint32_t any_length() { return input_.below(input_.below(8) == 7 ? source_bytes : 200); }

    // ---- The peers

    Remote any_place(const Connection& connection) {
        const std::uint64_t offset = input_.below(160) * (input_.ConsumeBool() ? 1 : 8);
        const std::array places{
            open_.remote(offset),
            source_.remote(offset),
            Remote{windowed_.address(offset), key_of(*connection.window)},
            Remote{windowed_.address(offset), any_window()},
            slots_.remote(offset),
            foreign_.remote(offset),
            open_.remote(-offset),
            Remote{-offset, open_.key()},
        };
        return input_.one_of(places);
    }

    std::uint32_t any_window() const {
        return key_of(*connections_[connections_[0].window != nullptr ? 0 : 1].window);
    }

    Data compose(Connection& connection) {
        Peer& peer = connection.peer;
        const auto opcode = static_cast<Opcode>(input_.below(12));
        const auto payload = [this] { return Data(input_.below(256), std::byte{1}); };
        switch (opcode) {
            case Opcode::write: {
                const Remote to = any_place(connection);
                const Data bytes = payload();
                return Peer::write(to, bytes, input_.ConsumeBool());
            }
            case Opcode::read_request: {
                const Remote from = any_place(connection);
                return peer.read(from, any_length());
            }
            case Opcode::atomic_request: {
                const Remote word = any_place(connection);
                return peer.atomic({input_.below(3), 0, Key{word.key}, word.address,
                                    input_.below(256), 0 - std::uint64_t{input_.below(256)},
                                    input_.below(2), 0 - std::uint64_t{input_.below(3)}});
            }
            case Opcode::read_response:
            case Opcode::atomic_response:
                return answer(connection);
            case Opcode::immediate:
            case Opcode::immediate_solicited:
                return peer.immediate(1, opcode);
            case Opcode::terminate: {
                const Data culprit =
                    fpdu_of({.opcode = Opcode::read_request,
                             .sequence = connection.heard_messages[request_queue]});
                return terminate_fpdu(input_.any<Cause>(), segment_in(culprit.data()), true);
            }
            default:
                Header header = peer.next(opcode, !input_.ConsumeBool());
                const Data bytes = payload();
                if (invalidates(opcode)) header.key = Key{any_place(connection).key};
                header.offset = connection.send_offset;
                connection.send_offset =
                    header.last ? 0 : static_cast<std::uint32_t>(header.offset + bytes.size());
                return fpdu_of(header, bytes);
        }
    }

    Data answer(Connection& connection) {
        if (connection.questions.empty()) return fpdu_of({.opcode = Opcode::read_response});
        const Segment question = connection.questions.front();
        const std::uint32_t offset = connection.answered_bytes;
        std::uint32_t length = 8, left = 8;
        if (question.header.opcode == Opcode::read_request) {
            left = question.as<ReadRequest>().length - offset;
            length = left - input_.below(left + 1);
        }
        connection.answered_bytes = length == left ? 0 : offset + length;
        if (length == left) connection.questions.pop_front();
        return connection.peer.answer(question, Data(length, std::byte{2}), offset);
    }

    Data forge(Connection& connection) {
        Data fpdu = compose(connection);
        if (input_.below(4) != 3) return fpdu;
        input_.damage(std::span(fpdu).first(std::min<std::size_t>(fpdu.size(), 72)));
        if (input_.below(8) == 7) return fpdu;
        fpdu.resize(fpdu_bytes_for(segment_in(fpdu.data()).size()));
        seal(fpdu.data(), true);
        return fpdu;
    }

    void deliver(Connection& connection) {
        Data& bytes = connection.in_flight;
        const std::size_t held_back = input_.ConsumeBool() ? input_.below(bytes.size() + 1) : 0;
        const std::size_t taken =
            connection.end->feed(Bytes(bytes).first(bytes.size() - held_back));
        bytes.erase(bytes.begin(), bytes.begin() + static_cast<std::ptrdiff_t>(taken));
    }

    // ---- The promises

    void hear(Connection& connection, Bytes bytes) {
        const End& end = *connection.end;
        for (Segment& segment : segments_in(bytes, end.terms.crc)) {
            const Header& header = segment.header;
            insist(fpdu_bytes_for(header.bytes() + segment.payload.size()) <= end.fpdu_bytes,
                   "an FPDU keeps to the agreed length");
            if (header.opcode == Opcode::read_response && has_guard(segment.payload))
                insist(has_guard(open_part()) || has_guard(window_part(index_of(connection))),
                       "a peer reads only what keys allow");
            if (header.tagged) continue;
            std::uint32_t& heard = connection.heard_messages[header.queue];
            insist(header.sequence == heard + 1, "messages are numbered in order");
            if (header.last) ++heard;
            if (header.queue == request_queue) connection.questions.push_back(std::move(segment));
        }
    }

    static bool has_guard(Bytes bytes) { return std::ranges::find(bytes, guard) != bytes.end(); }

    Parts writable_by(const Connection& connection) {
        Parts parts{open_part()};
        if (connection.window->region != nullptr)
            parts.push_back(window_part(index_of(connection)));
        for (const std::deque<Posted>* queue : {&connection.sends, &connection.receives}) {
            for (const Posted& posted : *queue) {
                for (const abi::Sge& sge : posted.writable)
                    parts.emplace_back(&slots_.bytes[sge.address - slots_.address()], sge.length);
            }
        }
        return parts;
    }

    static void check_completions(Cq& cq, std::deque<Posted>& posted, bool has_ended) {
        bool has_failed = false;
        for (const abi::Completion& completion : cq.drain()) {
            while (!posted.empty() && !posted[0].signalled && posted[0].id != completion.id)
                posted.pop_front();
            insist(!posted.empty() && posted[0].id == completion.id,
                   "each request completes once, and in order");
            const bool fails = completion.status != Status::success;
            insist(fails ? has_ended : posted[0].signalled && !has_failed,
                   "a failure ends the stream, and nothing succeeds after it");
            has_failed |= fails;
            posted.pop_front();
        }
        insist(!has_ended || std::ranges::none_of(posted, &Posted::signalled),
               "a stream's end completes all its requests");
    }

    void check(const Parts& writable) {
        for (auto& [buffer, expected] : expected_) {
            const std::byte* begin = buffer->bytes.data();
            for (const std::span<std::byte> part : writable) {
                if (part.data() >= begin && part.data() < begin + expected.size())
                    std::ranges::copy(part, &expected[part.data() - begin]);
            }
            insist(std::memcmp(begin, expected.data(), expected.size()) == 0,
                   "a peer writes only what keys and posted requests allow");
        }
        for (Connection& connection : connections_) {
            if (connection.end == nullptr) continue;
            End& end = *connection.end;
            insist(end.is_open() == (end.pair.state() == abi::QpState::rts),
                   "a QP is in RTS exactly while it has a stream");
            check_completions(end.send_cq, connection.sends, !end.is_open());
            check_completions(end.receive_cq, connection.receives, !end.is_open());
        }
        while (const Stream* ended = node_.engine.next_ended())
            hear(connections_[ended == connections_[0].end ? 0 : 1], ended->farewell);
    }

    Input& input_;
    Node node_;
    Buffer& open_ = make_guarded(open_bytes + 2 * guard_bytes, all_access);
    Buffer& windowed_ =
        make_guarded(window_offset(2), abi::access::local_write | abi::access::bind_window);
    Buffer& slots_ = make_guarded(slot_count * slot_bytes, abi::access::local_write);
    Buffer& foreign_ = make_guarded(open_bytes, all_access, Domain{2});
    Buffer& source_ = node_.make_buffer(
        source_bytes, {static_cast<Reach>(input_.below(3)), abi::access::remote_read});
    std::vector<std::pair<Buffer*, Data>> expected_;
    std::array<Connection, 2> connections_;
    unsigned connection_count_ = 0;
};

}  // namespace
}  // namespace uroce::iwarp::test

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    uroce::test::Input input(data, size);
    std::make_unique<uroce::iwarp::test::Run>(input)->go();
    return 0;
}
