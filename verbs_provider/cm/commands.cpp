#include "verbs_provider/cm/commands.hpp"

#include <algorithm>
#include <climits>

#include "common/net/address.hpp"

namespace uroce::provider::cm {
namespace {

using abi::CmEventType;

// One command that librdmacm wrote. Structs grow with releases, so either side's may be the longer.
class Command {
public:
    explicit Command(std::span<const std::byte> bytes) {
        require(bytes.size() >= sizeof header_);
        std::memcpy(&header_, bytes.data(), sizeof header_);
        require(bytes.size() >= sizeof header_ + header_.in);
        body_ = bytes.subspan(sizeof header_, header_.in);
    }

    std::uint32_t number() const { return header_.cmd; }

    template <typename Body>
    Body as() const {
        Body body{};
        std::memcpy(&body, body_.data(), std::min(sizeof body, body_.size()));
        return body;
    }

    template <typename Response>
    void respond(std::uint64_t address, const Response& response) const {
        std::memcpy(reinterpret_cast<void*>(address), &response,
                    std::min<std::size_t>(sizeof response, header_.out));
    }

private:
    rdma_ucm_cmd_hdr header_{};
    std::span<const std::byte> body_;
};

abi::QpType qp_type_for(const rdma_ucm_create_id& command) {
    switch (command.ps) {
        case RDMA_PS_TCP:
            return abi::QpType::rc;
        case RDMA_PS_UDP:
        case RDMA_PS_IPOIB:
            return abi::QpType::ud;
        case RDMA_PS_IB:
            return abi::QpType{command.qp_type};
        default:
            fail(EINVAL);
    }
}

template <typename Value>
Value option_value(const rdma_ucm_set_option& command) {
    Value value{};
    require(command.optlen == sizeof value);
    require(command.optval != 0, EFAULT);
    std::memcpy(&value, reinterpret_cast<const void*>(command.optval), sizeof value);
    return value;
}

void set_option(Id& id, const rdma_ucm_set_option& command) {
    require(command.level == RDMA_OPTION_ID, ENOSYS);
    abi::CmOptions options = id.options;
    switch (command.optname) {
        case RDMA_OPTION_ID_TOS:
            options.traffic_class = option_value<std::uint8_t>(command);
            break;
        case RDMA_OPTION_ID_REUSEADDR:
            options.reuse_address = option_value<int>(command) != 0;
            break;
        case RDMA_OPTION_ID_AFONLY:
            options.ipv6_only = option_value<int>(command) != 0;
            break;
        case RDMA_OPTION_ID_ACK_TIMEOUT:
            options.has_ack_timeout = true;
            options.ack_timeout = option_value<std::uint8_t>(command);
            require(id.qp_type != abi::QpType::ud &&
                    options.ack_timeout <= abi::max_cm_ack_timeout);
            break;
        default:
            fail(ENOSYS);
    }
    if (id.is_bound()) id.call(abi::CmSetOptions{.options = options});
    id.options = options;
}

rdma_ucm_query_route_resp query_route(const Id& id) {
    if (!id.is_bound()) return {};
    const abi::CmRoute route = id.call(abi::CmQuery{});
    const Session& session = *id.twins.front().source->session;
    rdma_ucm_query_route_resp response = to_kernel(route, id.wildcard ? 0 : session.info.guid);
    if (!id.wildcard) response.ibdev_index = session.control.device.index;
    if (session.info.is_iwarp()) response.num_paths = 0;
    if (needs_scope(route.source.ip))
        response.src_addr.sin6_scope_id = session.info.interface_index;
    if (needs_scope(route.destination.ip))
        response.dst_addr.sin6_scope_id = session.info.interface_index;
    return response;
}

void accept(Id& id, const rdma_ucm_accept& command) {
    id.call(abi::CmAccept{.parameters = parameters_from(command.conn_param)});
    if (id.user == 0) id.user = command.uid;
}

void reject(const Id& id, const rdma_ucm_reject& command) {
    const std::span data(command.private_data, command.private_data_len);
    id.call(abi::CmReject{.reason = command.reason, .parameters = private_data_from(data)});
}

rdma_ucm_event_resp report_to(Id& id, const abi::CmEvent& event) {
    rdma_ucm_event_resp response = to_kernel(event, id.qp_type);
    response.uid = id.user;
    response.id = id.number;
    ++id.events_reported;
    return response;
}

}  // namespace

int Commands::open_channel() {
    const auto created = std::make_shared<Channel>();
    // A channel must stay usable if the program now drops root. Binding reports any failure.
    if (sessions_.empty()) attempt([this] { refresh(sessions_); });
    const std::lock_guard lock(channels_mutex_);
    if (const auto stale = std::exchange(channels_[created->fd()], created)) {
        stale->forget_descriptor();
    }
    return created->fd();
}

std::shared_ptr<Channel> Commands::channel(int fd) const {
    const std::lock_guard lock(channels_mutex_);
    const auto found = channels_.find(fd);
    return found == channels_.end() ? nullptr : found->second;
}

void Commands::close_channel(int fd) {
    std::unique_lock lock(channels_mutex_);
    const std::shared_ptr<Channel> closing = std::move(channels_.extract(fd).mapped());
    lock.unlock();
    while (!closing->id_numbers.empty()) forget(id(*closing->id_numbers.begin()));
    closing->close();
    // librdmacm opens a channel just to initialise itself, which should leave no descriptor behind.
    if (channels_.empty())
        std::erase_if(sessions_, [](auto& session) { return !session->has_had_channels; });
}

void Commands::after_fork_in_child() {
    channels_mutex_.unlock();
    joins_.clear();
    ids_.clear();
    for (const auto& [fd, inherited] : channels_) inherited->disown();
    sessions_.clear();
}

bool Commands::execute(const std::shared_ptr<Channel>& channel, std::span<const std::byte> bytes) {
    require(!channel->inherited(), EACCES);
    const Command command(bytes);
    switch (command.number()) {
        case RDMA_USER_CM_CMD_CREATE_ID: {
            const auto body = command.as<rdma_ucm_create_id>();
            command.respond(body.response, create_id(channel, body));
            break;
        }
        case RDMA_USER_CM_CMD_DESTROY_ID: {
            const auto body = command.as<rdma_ucm_destroy_id>();
            command.respond(body.response, destroy_id(id(body.id)));
            break;
        }
        case RDMA_USER_CM_CMD_MIGRATE_ID: {
            const auto body = command.as<rdma_ucm_migrate_id>();
            id(body.id).migrate(channel);
            command.respond(body.response, rdma_ucm_migrate_resp{id(body.id).events_reported});
            break;
        }
        case RDMA_USER_CM_CMD_SET_OPTION: {
            const auto body = command.as<rdma_ucm_set_option>();
            set_option(id(body.id), body);
            break;
        }
        case RDMA_USER_CM_CMD_BIND_IP: {
            const auto body = command.as<rdma_ucm_bind_ip>();
            bind(id(body.id), address_from(body.addr));
            break;
        }
        case RDMA_USER_CM_CMD_LISTEN: {
            const auto body = command.as<rdma_ucm_listen>();
            listen(id(body.id), body.backlog);
            break;
        }
        case RDMA_USER_CM_CMD_RESOLVE_IP: {
            const auto body = command.as<rdma_ucm_resolve_ip>();
            resolve_address(id(body.id), body);
            break;
        }
        case RDMA_USER_CM_CMD_RESOLVE_ROUTE:
            id(command.as<rdma_ucm_resolve_route>().id).call(abi::CmResolveRoute{});
            break;
        case RDMA_USER_CM_CMD_QUERY_ROUTE: {
            const auto body = command.as<rdma_ucm_query>();
            command.respond(body.response, query_route(id(body.id)));
            break;
        }
        case RDMA_USER_CM_CMD_INIT_QP_ATTR: {
            const auto body = command.as<rdma_ucm_init_qp_attr>();
            const abi::CmQpAttributes request{.state = static_cast<abi::QpState>(body.qp_state)};
            command.respond(body.response, to_kernel(id(body.id).call(request)));
            break;
        }
        case RDMA_USER_CM_CMD_CONNECT: {
            const auto body = command.as<rdma_ucm_connect>();
            id(body.id).call(abi::CmConnect{.parameters = parameters_from(body.conn_param)});
            break;
        }
        case RDMA_USER_CM_CMD_ACCEPT: {
            const auto body = command.as<rdma_ucm_accept>();
            accept(id(body.id), body);
            break;
        }
        case RDMA_USER_CM_CMD_REJECT: {
            const auto body = command.as<rdma_ucm_reject>();
            reject(id(body.id), body);
            break;
        }
        case RDMA_USER_CM_CMD_NOTIFY: {
            const auto body = command.as<rdma_ucm_notify>();
            require(body.event == IBV_EVENT_COMM_EST);
            id(body.id).call(abi::CmNotify{});
            break;
        }
        case RDMA_USER_CM_CMD_DISCONNECT:
            id(command.as<rdma_ucm_disconnect>().id).call(abi::CmDisconnect{});
            break;
        case RDMA_USER_CM_CMD_JOIN_IP_MCAST: {
            const auto body = command.as<rdma_ucm_join_ip_mcast>();
            command.respond(body.response, join(id(body.id), body));
            break;
        }
        case RDMA_USER_CM_CMD_LEAVE_MCAST: {
            const auto body = command.as<rdma_ucm_destroy_id>();
            command.respond(body.response, leave(body.id));
            break;
        }
        case RDMA_USER_CM_CMD_GET_EVENT: {
            const auto event = take_event(channel);
            if (!event) return false;
            command.respond(command.as<rdma_ucm_get_event>().response, *event);
            break;
        }
        default:
            // Among these is the BIND that librdmacm tries first, to learn whether AF_IB works.
            fail(ENOSYS);
    }
    return true;
}

rdma_ucm_create_id_resp Commands::create_id(const std::shared_ptr<Channel>& channel,
                                            const rdma_ucm_create_id& command) {
    const abi::QpType type = qp_type_for(command);
    return {add({new_number(), command.uid, channel, abi::CmPortSpace{command.ps}, type}).number};
}

// librdmacm waits until the program has acknowledged as many events as this returns.
rdma_ucm_destroy_id_resp Commands::destroy_id(Id& id) {
    const rdma_ucm_destroy_id_resp response{id.events_reported};
    id.unbind();
    forget(id);
    return response;
}

void Commands::bind(Id& id, const ScopedAddress& address) {
    refresh(sessions_);
    id.bind(sessions_, address);
}

void Commands::resolve_address(Id& id, const rdma_ucm_resolve_ip& command) {
    const bool has_source = command.src_addr.sin6_family != AF_UNSPEC;
    require(!has_source || command.src_addr.sin6_family == command.dst_addr.sin6_family);
    id.resolve_address(sessions_, has_source ? address_from(command.src_addr) : ScopedAddress{},
                       address_from(command.dst_addr), command.timeout_ms);
}

void Commands::listen(Id& id, std::uint32_t backlog) {
    if (!id.is_bound()) bind(id, {{any_ipv4, 0}});
    id.listen(sessions_, backlog);
}

rdma_ucm_create_id_resp Commands::join(Id& id, const rdma_ucm_join_ip_mcast& command) {
    require(!id.wildcard);
    const std::uint32_t number = new_number();
    id.call(abi::CmJoin{.address = address_from(command.addr).ip, .group = number});
    joins_[number] = {command.uid, id.number};
    id.join_numbers.insert(number);
    return {number};
}

rdma_ucm_destroy_id_resp Commands::leave(std::uint32_t number) {
    const auto left = joins_.extract(number);
    require(!left.empty(), ENOENT);
    Id& member = id(left.mapped().id);
    member.join_numbers.erase(number);
    for (const auto [source, handle] : member.twins) {
        source->session->control.try_call(abi::CmLeave{handle, number});
    }
    return {left.mapped().events_reported};
}

std::optional<rdma_ucm_event_resp> Commands::take_event(const std::shared_ptr<Channel>& channel) {
    for (;;) {
        const auto [source, listener] = channel->ready();
        if (source == nullptr && !listener) return std::nullopt;
        Id* affected = listener ? &id(*listener) : nullptr;
        if (source != nullptr) {
            const auto answer = source->session->control.try_call(abi::CmTakeEvent{source->handle});
            if (answer.error == 0) return deliver(*source, answer.reply);
            // It was not the signal that was ready, but the end of the session: the link has
            // stopped.
            source->gone = true;
            affected = source->ids.empty() ? nullptr : source->ids.begin()->second;
            if (affected != nullptr) affected->lose(*source);
            channel->drop_if_spent(*source);
        }
        if (affected == nullptr) continue;
        if (affected->link_news) affected->spread(sessions_);
        if (affected->removed && affected->user != 0)
            return report_to(*affected, {CmEventType::device_removal});
    }
}

rdma_ucm_event_resp Commands::deliver(EventSource& source, const abi::CmEvent& event) {
    Id& subject = *source.ids.at(event.listener != 0 ? event.listener : event.id);
    rdma_ucm_event_resp response = report_to(subject, event);
    if (event.type == CmEventType::connect_request) {
        Id& request = add({new_number(), 0, subject.channel, subject.port_space, subject.qp_type,
                           subject.options});
        request.adopt(source, event.id);
        response.id = request.number;
    } else if (event.type == CmEventType::multicast_join) {
        response.id = static_cast<std::uint32_t>(event.group);
        Join& joined = joins_.at(response.id);
        response.uid = joined.user;
        ++joined.events_reported;
    }
    return response;
}

Id& Commands::id(std::uint32_t number) {
    const auto found = ids_.find(number);
    require(found != ids_.end(), ENOENT);
    return found->second;
}

Id& Commands::add(Id id) {
    const std::uint32_t number = id.number;
    id.channel->id_numbers.insert(number);
    return ids_.emplace(number, std::move(id)).first->second;
}

void Commands::forget(Id& id) {
    const std::uint32_t number = id.number;
    for (const std::uint32_t join_number : id.join_numbers) joins_.erase(join_number);
    id.channel->id_numbers.erase(number);
    ids_.erase(number);
}

// Numbers stay below INT_MAX, because librdmacm keeps them in an int.
std::uint32_t Commands::new_number() {
    do {
        last_number_ = (last_number_ + 1) % INT_MAX;
    } while (ids_.contains(last_number_) || joins_.contains(last_number_));
    return last_number_;
}

}  // namespace uroce::provider::cm
