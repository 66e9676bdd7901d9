// Posts every operation of a transport at awkward sizes, all at once, and then compares every byte
// of both sides' memory with what must be there. The client is the requester.
//
// usage: checked_exchange rc|rc-no-atomic-write|uc|ud GID_INDEX PORT [SERVER]
#include <arpa/inet.h>
#include <infiniband/verbs.h>
#include <netdb.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <iostream>
#include <random>
#include <span>
#include <thread>
#include <vector>

#include "common/os/unique_fd.hpp"

namespace {

using namespace std::chrono_literals;
using uroce::UniqueFd;
using Bytes = std::vector<std::uint8_t>;

constexpr std::uint32_t path_mtu = 1024, grh_bytes = 40, qkey = 0x600dcafe;
constexpr std::uint32_t first_psn = 0xffffe0;  // soon wraps
constexpr std::uint32_t queue_depth = 256;
constexpr std::uint8_t read_depth = 8;
constexpr std::uint64_t operand = 0x0123456789abcdef;
constexpr int remote_access =
    IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;

void require(bool holds, const std::string& what) {
    if (!holds) throw std::runtime_error("failed: " + what);
}

template <typename Object>
Object* made(Object* object, const std::string& what) {
    require(object != nullptr, "make " + what);
    return object;
}

// It has the same offset in both sides' memory.
struct Message {
    ibv_wr_opcode opcode;
    std::uint32_t offset;
    std::uint32_t length;
    bool comparison_holds = false;

    bool is_send() const { return opcode == IBV_WR_SEND || opcode == IBV_WR_SEND_WITH_IMM; }
    bool has_immediate() const {
        return opcode == IBV_WR_SEND_WITH_IMM || opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
    }
    bool is_atomic() const {
        return opcode == IBV_WR_ATOMIC_FETCH_AND_ADD || opcode == IBV_WR_ATOMIC_CMP_AND_SWP;
    }
    bool is_one_word() const { return is_atomic() || opcode == IBV_WR_ATOMIC_WRITE; }
    bool takes_receive() const { return is_send() || has_immediate(); }
};

std::vector<Message> plan(ibv_qp_type type, bool atomic_writes) {
    std::vector<std::uint32_t> sizes{0, 1, 2, 3, 4, 5, 61, path_mtu - 1, path_mtu};
    std::vector<ibv_wr_opcode> opcodes{IBV_WR_SEND, IBV_WR_SEND_WITH_IMM};
    if (type != IBV_QPT_UD) {
        sizes.insert(sizes.end(), {path_mtu + 1, 2 * path_mtu, 3 * path_mtu + 2, 8191});
        opcodes.insert(opcodes.end(), {IBV_WR_RDMA_WRITE, IBV_WR_RDMA_WRITE_WITH_IMM});
    }
    if (type == IBV_QPT_RC) {
        sizes.insert(sizes.end(), {65537, 300003});
        opcodes.push_back(IBV_WR_RDMA_READ);
    }
    std::vector<Message> messages;
    std::uint32_t end = 0;
    const auto add = [&](ibv_wr_opcode opcode, std::uint32_t length, bool holds = false) {
        Message message{opcode, end + grh_bytes + 17, length, holds};
        if (message.is_one_word()) message.offset &= ~7U;
        end = message.offset + length;
        messages.push_back(message);
    };
    for (const std::uint32_t size : sizes) {
        for (const ibv_wr_opcode opcode : opcodes) add(opcode, size);
        if (type != IBV_QPT_RC) continue;
        add(IBV_WR_ATOMIC_FETCH_AND_ADD, 8);
        add(IBV_WR_ATOMIC_CMP_AND_SWP, 8, true);
        add(IBV_WR_ATOMIC_CMP_AND_SWP, 8, false);
        if (atomic_writes) add(IBV_WR_ATOMIC_WRITE, 8);
    }
    // A requester that never gets its share of max_rd_atomic back for these stalls here.
    for (int left = atomic_writes ? 4 * read_depth : 0; left != 0; --left) {
        add(IBV_WR_ATOMIC_WRITE, 8);
    }
    add(IBV_WR_SEND, 1);  // its arrival tells the server that all the others have landed
    return messages;
}

struct Memories {
    Bytes client;
    Bytes server;
};

Memories memories_before(const std::vector<Message>& messages) {
    const std::size_t size = messages.back().offset + path_mtu;
    Memories memories{Bytes(size), Bytes(size)};
    std::minstd_rand random(size);
    for (Bytes* memory : {&memories.client, &memories.server})
        std::ranges::generate(*memory, [&] { return static_cast<std::uint8_t>(random() >> 8); });
    return memories;
}

std::uint64_t word_at(const Bytes& memory, std::uint32_t offset) {
    std::uint64_t word = 0;
    std::memcpy(&word, &memory[offset], sizeof word);
    return word;
}

Memories memories_after(const std::vector<Message>& messages, Memories memories) {
    for (const Message& message : messages) {
        std::uint8_t* client = &memories.client[message.offset];
        std::uint8_t* server = &memories.server[message.offset];
        if (message.is_atomic()) {
            std::uint64_t word = word_at(memories.server, message.offset);
            std::memcpy(client, &word, sizeof word);
            if (message.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) word += operand;
            if (message.comparison_holds) word = operand;
            std::memcpy(server, &word, sizeof word);
        } else if (message.opcode == IBV_WR_RDMA_READ) {
            std::memcpy(client, server, message.length);
        } else {
            std::memcpy(server, client, message.length);
        }
    }
    return memories;
}

UniqueFd meet(const char* port, const char* server) {
    const addrinfo hints{.ai_flags = AI_PASSIVE | AI_NUMERICHOST,
                         .ai_family = server != nullptr ? AF_UNSPEC : AF_INET6,
                         .ai_socktype = SOCK_STREAM};
    addrinfo* address = nullptr;
    require(::getaddrinfo(server, port, &hints, &address) == 0, "read the address");
    UniqueFd socket(::socket(address->ai_family, SOCK_STREAM, 0));
    const int result = (server != nullptr ? ::connect : ::bind)(socket.get(), address->ai_addr,
                                                                address->ai_addrlen);
    ::freeaddrinfo(address);
    require(result == 0, "reach the other side by TCP");
    if (server != nullptr) return socket;
    require(::listen(socket.get(), 1) == 0, "listen");
    return UniqueFd(::accept(socket.get(), nullptr, nullptr));
}

// Returns once the other side has got as far.
template <typename Value>
Value trade(const UniqueFd& socket, Value value) {
    require(::send(socket.get(), &value, sizeof value, MSG_NOSIGNAL) == sizeof value &&
                ::recv(socket.get(), &value, sizeof value, MSG_WAITALL) == sizeof value,
            "hear from the other side");
    return value;
}

struct Address {
    ibv_gid gid;
    std::uint64_t memory;
    std::uint32_t rkey;
    std::uint32_t qpn;
};

// Its verbs objects last as long as the process.
class Endpoint {
public:
    Endpoint(ibv_qp_type type, std::uint8_t gid_index, Bytes& memory)
        : type_(type), gid_index_(gid_index), memory_(memory) {
        ibv_device** devices = made(ibv_get_device_list(nullptr), "the device list");
        ibv_context* context = made(ibv_open_device(made(devices[0], "a device")), "a context");
        pd_ = made(ibv_alloc_pd(context), "a PD");
        cq_ = made(ibv_create_cq(context, queue_depth, nullptr, nullptr, 0), "a CQ");
        mr_ = made(
            ibv_reg_mr(pd_, memory.data(), memory.size(), IBV_ACCESS_LOCAL_WRITE | remote_access),
            "an MR");
        // Only the extended calls can post an atomic write.
        ibv_qp_init_attr_ex attributes{
            .send_cq = cq_,
            .recv_cq = cq_,
            .cap = {queue_depth, queue_depth, 1, 1, 0},
            .qp_type = type,
            .sq_sig_all = 1,
            .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
            .pd = pd_,
            .send_ops_flags =
                type == IBV_QPT_RC ? IBV_QP_EX_WITH_ATOMIC_WRITE : IBV_QP_EX_WITH_SEND};
        qp_ = made(ibv_create_qp_ex(context, &attributes), "a QP");
    }

    Address address() const {
        Address address{{}, reinterpret_cast<std::uintptr_t>(mr_->addr), mr_->rkey, qp_->qp_num};
        require(ibv_query_gid(pd_->context, 1, gid_index_, &address.gid) == 0, "query the GID");
        return address;
    }

    void connect(const Address& peer) {
        peer_ = peer;
        ibv_qp_attr attributes{
            .path_mtu = IBV_MTU_1024,
            .qkey = qkey,
            .rq_psn = first_psn,
            .sq_psn = first_psn,
            .dest_qp_num = peer.qpn,
            .qp_access_flags = remote_access,
            .ah_attr = {.grh = {.dgid = peer.gid, .sgid_index = gid_index_, .hop_limit = 64},
                        .is_global = 1,
                        .port_num = 1},
            .max_rd_atomic = read_depth,
            .max_dest_rd_atomic = read_depth,
            .min_rnr_timer = 12,
            .port_num = 1,
            .timeout = 15,
            .retry_cnt = 7,
            .rnr_retry = 7};
        const auto move_to = [&](ibv_qp_state state, int mask) {
            attributes.qp_state = state;
            require(ibv_modify_qp(qp_, &attributes, IBV_QP_STATE | mask) == 0, "modify the QP");
        };
        const bool ud = type_ == IBV_QPT_UD;
        const bool rc = type_ == IBV_QPT_RC;
        const int path = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
        const int responder = IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
        const int requester =
            IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
        move_to(IBV_QPS_INIT,
                IBV_QP_PKEY_INDEX | IBV_QP_PORT | (ud ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS));
        move_to(IBV_QPS_RTR, (ud ? 0 : path) | (rc ? responder : 0));
        move_to(IBV_QPS_RTS, IBV_QP_SQ_PSN | (rc ? requester : 0));
        if (ud) ah_ = made(ibv_create_ah(pd_, &attributes.ah_attr), "an AH");
    }

    std::uint32_t header_bytes() const { return type_ == IBV_QPT_UD ? grh_bytes : 0; }

    void post_receive(const Message& message) {
        ibv_sge piece = piece_at(message.offset - header_bytes(), message.length + header_bytes());
        ibv_recv_wr request{.wr_id = message.offset,
                            .sg_list = &piece,
                            .num_sge = message.is_send() && piece.length != 0 ? 1 : 0};
        ibv_recv_wr* refused = nullptr;
        require(ibv_post_recv(qp_, &request, &refused) == 0, "post a receive");
    }

    void post_send(const Message& message, const Bytes& server_memory) {
        if (message.opcode == IBV_WR_ATOMIC_WRITE) return post_atomic_write(message);
        ibv_sge piece = piece_at(message.offset, message.length);
        ibv_send_wr request{.wr_id = message.offset,
                            .sg_list = &piece,
                            .num_sge = piece.length != 0 ? 1 : 0,
                            .opcode = message.opcode};
        request.imm_data = htonl(message.offset);
        const std::uint64_t remote = peer_.memory + message.offset;
        if (type_ == IBV_QPT_UD) {
            request.wr.ud = {ah_, peer_.qpn, qkey};
        } else if (message.is_atomic()) {
            const std::uint64_t first =
                message.comparison_holds ? word_at(server_memory, message.offset) : operand;
            request.wr.atomic = {remote, first, operand, peer_.rkey};
        } else {
            request.wr.rdma = {remote, peer_.rkey};
        }
        ibv_send_wr* refused = nullptr;
        require(ibv_post_send(qp_, &request, &refused) == 0, "post a send");
    }

    ibv_wc complete(const Message& message) {
        const std::string name = "opcode " + std::to_string(message.opcode) + " of " +
                                 std::to_string(message.length) + " bytes";
        const auto deadline = std::chrono::steady_clock::now() + 40s;
        ibv_wc completion{};
        while (ibv_poll_cq(cq_, 1, &completion) == 0) {
            require(std::chrono::steady_clock::now() < deadline, name + " completes in time");
            std::this_thread::sleep_for(1ms);
        }
        require(completion.status == IBV_WC_SUCCESS,
                name + ": " + ibv_wc_status_str(completion.status));
        require(completion.wr_id == message.offset, name + " completes in order");
        return completion;
    }

    void check_arrival(const Message& message) {
        const ibv_wc completion = complete(message);
        require(completion.byte_len == message.length + header_bytes(), "the length arrives");
        require(((completion.wc_flags & IBV_WC_WITH_IMM) != 0) == message.has_immediate() &&
                    (!message.has_immediate() || ntohl(completion.imm_data) == message.offset),
                "the immediate data arrives");
        require(type_ != IBV_QPT_UD || completion.src_qp == peer_.qpn, "the sender is named");
    }

private:
    void post_atomic_write(const Message& message) {
        ibv_qp_ex* qp = made(ibv_qp_to_qp_ex(qp_), "an extended QP");
        ibv_wr_start(qp);
        qp->wr_id = message.offset;
        qp->wr_flags = IBV_SEND_SIGNALED;
        ibv_wr_atomic_write(qp, peer_.rkey, peer_.memory + message.offset,
                            &memory_[message.offset]);
        require(ibv_wr_complete(qp) == 0, "post an atomic write");
    }

    ibv_sge piece_at(std::uint32_t offset, std::uint32_t length) const {
        return {reinterpret_cast<std::uintptr_t>(&memory_[offset]), length, mr_->lkey};
    }

    ibv_qp_type type_;
    std::uint8_t gid_index_;
    Bytes& memory_;
    Address peer_{};
    ibv_pd* pd_ = nullptr;
    ibv_cq* cq_ = nullptr;
    ibv_mr* mr_ = nullptr;
    ibv_qp* qp_ = nullptr;
    ibv_ah* ah_ = nullptr;
};

void exchange(ibv_qp_type type, bool atomic_writes, std::uint8_t gid_index, const char* port,
              const char* server) {
    const bool is_client = server != nullptr;
    const std::vector<Message> messages = plan(type, atomic_writes);
    Memories memories = memories_before(messages);
    Memories after = memories_after(messages, memories);
    Bytes& memory = is_client ? memories.client : memories.server;
    Bytes& expected = is_client ? after.client : after.server;

    Endpoint endpoint(type, gid_index, memory);
    const UniqueFd socket = meet(port, server);
    endpoint.connect(trade(socket, endpoint.address()));
    if (is_client) {
        trade(socket, true);
        for (const Message& message : messages) endpoint.post_send(message, memories.server);
        for (const Message& message : messages) endpoint.complete(message);
    } else {
        std::vector<Message> arrivals = messages;
        std::erase_if(arrivals, [](const Message& message) { return !message.takes_receive(); });
        for (const Message& message : arrivals) endpoint.post_receive(message);
        trade(socket, true);
        for (const Message& message : arrivals) {
            endpoint.check_arrival(message);
            const std::uint32_t header = message.offset - endpoint.header_bytes();
            std::copy_n(&memory[header], endpoint.header_bytes(), &expected[header]);
        }
    }
    trade(socket, true);  // until here, the other side may need a lost packet again

    const auto wrong = std::ranges::mismatch(memory, expected).in1;
    require(wrong == memory.end(), "byte " + std::to_string(wrong - memory.begin()) + " is right");
    std::cout << messages.size() << " messages, and all " << memory.size() << " bytes are right\n";
}

}  // namespace

int main(int argc, char** argv) try {
    require(argc == 4 || argc == 5,
            "usage: checked_exchange rc|rc-no-atomic-write|uc|ud GID_INDEX PORT [SERVER]");
    const std::string transport = argv[1];
    const bool rc = transport == "rc" || transport == "rc-no-atomic-write";
    require(rc || transport == "uc" || transport == "ud", "know the transport");
    const ibv_qp_type unreliable = transport == "uc" ? IBV_QPT_UC : IBV_QPT_UD;
    exchange(rc ? IBV_QPT_RC : unreliable, transport == "rc",
             static_cast<std::uint8_t>(std::stoi(argv[2])), argv[3], argv[4]);
    return 0;
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
