// The provider passes values between <infiniband/verbs.h> and host_abi by a cast. This file has no
// code: it stops the build if the two disagree.
#include <infiniband/verbs.h>

#include <cstddef>

#include "host_abi/rings.hpp"

namespace uroce::abi {
namespace {

template <auto ours, auto theirs>
constexpr bool same = static_cast<std::uint64_t>(ours) == static_cast<std::uint64_t>(theirs);

static_assert(sizeof(Sge) == sizeof(ibv_sge));
static_assert(offsetof(Sge, length) == offsetof(ibv_sge, length));
static_assert(offsetof(Sge, key) == offsetof(ibv_sge, lkey));

static_assert(same<QpType::rc, IBV_QPT_RC>);
static_assert(same<QpType::uc, IBV_QPT_UC>);
static_assert(same<QpType::ud, IBV_QPT_UD>);
static_assert(same<QpType::xrc_send, IBV_QPT_XRC_SEND>);
static_assert(same<QpType::xrc_receive, IBV_QPT_XRC_RECV>);

static_assert(same<QpState::reset, IBV_QPS_RESET>);
static_assert(same<QpState::init, IBV_QPS_INIT>);
static_assert(same<QpState::rtr, IBV_QPS_RTR>);
static_assert(same<QpState::rts, IBV_QPS_RTS>);
static_assert(same<QpState::sqd, IBV_QPS_SQD>);
static_assert(same<QpState::sqe, IBV_QPS_SQE>);
static_assert(same<QpState::error, IBV_QPS_ERR>);

static_assert(same<WorkOpcode::write, IBV_WR_RDMA_WRITE>);
static_assert(same<WorkOpcode::write_with_immediate, IBV_WR_RDMA_WRITE_WITH_IMM>);
static_assert(same<WorkOpcode::send, IBV_WR_SEND>);
static_assert(same<WorkOpcode::send_with_immediate, IBV_WR_SEND_WITH_IMM>);
static_assert(same<WorkOpcode::read, IBV_WR_RDMA_READ>);
static_assert(same<WorkOpcode::compare_swap, IBV_WR_ATOMIC_CMP_AND_SWP>);
static_assert(same<WorkOpcode::fetch_add, IBV_WR_ATOMIC_FETCH_AND_ADD>);
static_assert(same<WorkOpcode::local_invalidate, IBV_WR_LOCAL_INV>);
static_assert(same<WorkOpcode::bind_window, IBV_WR_BIND_MW>);
static_assert(same<WorkOpcode::send_with_invalidate, IBV_WR_SEND_WITH_INV>);
static_assert(same<WorkOpcode::atomic_write, IBV_WR_ATOMIC_WRITE>);

static_assert(same<send_flag::fence, IBV_SEND_FENCE>);
static_assert(same<send_flag::signalled, IBV_SEND_SIGNALED>);
static_assert(same<send_flag::solicited, IBV_SEND_SOLICITED>);
static_assert(same<send_flag::inline_data, IBV_SEND_INLINE>);

static_assert(same<CompletionStatus::success, IBV_WC_SUCCESS>);
static_assert(same<CompletionStatus::local_length_error, IBV_WC_LOC_LEN_ERR>);
static_assert(same<CompletionStatus::local_qp_operation_error, IBV_WC_LOC_QP_OP_ERR>);
static_assert(same<CompletionStatus::local_protection_error, IBV_WC_LOC_PROT_ERR>);
static_assert(same<CompletionStatus::flushed, IBV_WC_WR_FLUSH_ERR>);
static_assert(same<CompletionStatus::window_bind_error, IBV_WC_MW_BIND_ERR>);
static_assert(same<CompletionStatus::bad_response, IBV_WC_BAD_RESP_ERR>);
static_assert(same<CompletionStatus::local_access_error, IBV_WC_LOC_ACCESS_ERR>);
static_assert(same<CompletionStatus::remote_invalid_request, IBV_WC_REM_INV_REQ_ERR>);
static_assert(same<CompletionStatus::remote_access_error, IBV_WC_REM_ACCESS_ERR>);
static_assert(same<CompletionStatus::remote_operation_error, IBV_WC_REM_OP_ERR>);
static_assert(same<CompletionStatus::retries_exceeded, IBV_WC_RETRY_EXC_ERR>);
static_assert(same<CompletionStatus::rnr_retries_exceeded, IBV_WC_RNR_RETRY_EXC_ERR>);

static_assert(same<CompletionOpcode::send, IBV_WC_SEND>);
static_assert(same<CompletionOpcode::write, IBV_WC_RDMA_WRITE>);
static_assert(same<CompletionOpcode::read, IBV_WC_RDMA_READ>);
static_assert(same<CompletionOpcode::compare_swap, IBV_WC_COMP_SWAP>);
static_assert(same<CompletionOpcode::fetch_add, IBV_WC_FETCH_ADD>);
static_assert(same<CompletionOpcode::bind_window, IBV_WC_BIND_MW>);
static_assert(same<CompletionOpcode::local_invalidate, IBV_WC_LOCAL_INV>);
static_assert(same<CompletionOpcode::atomic_write, IBV_WC_ATOMIC_WRITE>);
static_assert(same<CompletionOpcode::receive, IBV_WC_RECV>);
static_assert(same<CompletionOpcode::receive_write_immediate, IBV_WC_RECV_RDMA_WITH_IMM>);

static_assert(same<completion_flag::grh, IBV_WC_GRH>);
static_assert(same<completion_flag::with_immediate, IBV_WC_WITH_IMM>);
static_assert(same<completion_flag::with_invalidate, IBV_WC_WITH_INV>);

static_assert(same<access::local_write, IBV_ACCESS_LOCAL_WRITE>);
static_assert(same<access::remote_write, IBV_ACCESS_REMOTE_WRITE>);
static_assert(same<access::remote_read, IBV_ACCESS_REMOTE_READ>);
static_assert(same<access::remote_atomic, IBV_ACCESS_REMOTE_ATOMIC>);
static_assert(same<access::bind_window, IBV_ACCESS_MW_BIND>);
static_assert(same<access::zero_based, IBV_ACCESS_ZERO_BASED>);
static_assert(same<access::on_demand, IBV_ACCESS_ON_DEMAND>);

static_assert(same<AsyncEventType::cq_error, IBV_EVENT_CQ_ERR>);
static_assert(same<AsyncEventType::qp_fatal, IBV_EVENT_QP_FATAL>);
static_assert(same<AsyncEventType::qp_request_error, IBV_EVENT_QP_REQ_ERR>);
static_assert(same<AsyncEventType::qp_access_error, IBV_EVENT_QP_ACCESS_ERR>);
static_assert(same<AsyncEventType::communication_established, IBV_EVENT_COMM_EST>);
static_assert(same<AsyncEventType::sq_drained, IBV_EVENT_SQ_DRAINED>);
static_assert(same<AsyncEventType::device_fatal, IBV_EVENT_DEVICE_FATAL>);
static_assert(same<AsyncEventType::port_active, IBV_EVENT_PORT_ACTIVE>);
static_assert(same<AsyncEventType::gid_change, IBV_EVENT_GID_CHANGE>);
static_assert(same<AsyncEventType::port_error, IBV_EVENT_PORT_ERR>);
static_assert(same<AsyncEventType::srq_limit_reached, IBV_EVENT_SRQ_LIMIT_REACHED>);
static_assert(same<AsyncEventType::last_wqe_reached, IBV_EVENT_QP_LAST_WQE_REACHED>);

static_assert(same<qp_mask::state, IBV_QP_STATE>);
static_assert(same<qp_mask::current_state, IBV_QP_CUR_STATE>);
static_assert(same<qp_mask::notify_drained, IBV_QP_EN_SQD_ASYNC_NOTIFY>);
static_assert(same<qp_mask::access, IBV_QP_ACCESS_FLAGS>);
static_assert(same<qp_mask::pkey_index, IBV_QP_PKEY_INDEX>);
static_assert(same<qp_mask::port, IBV_QP_PORT>);
static_assert(same<qp_mask::qkey, IBV_QP_QKEY>);
static_assert(same<qp_mask::path, IBV_QP_AV>);
static_assert(same<qp_mask::path_mtu, IBV_QP_PATH_MTU>);
static_assert(same<qp_mask::timeout, IBV_QP_TIMEOUT>);
static_assert(same<qp_mask::retry_count, IBV_QP_RETRY_CNT>);
static_assert(same<qp_mask::rnr_retry, IBV_QP_RNR_RETRY>);
static_assert(same<qp_mask::receive_psn, IBV_QP_RQ_PSN>);
static_assert(same<qp_mask::initiator_depth, IBV_QP_MAX_QP_RD_ATOMIC>);
static_assert(same<qp_mask::alternate_path, IBV_QP_ALT_PATH>);
static_assert(same<qp_mask::min_rnr_timer, IBV_QP_MIN_RNR_TIMER>);
static_assert(same<qp_mask::send_psn, IBV_QP_SQ_PSN>);
static_assert(same<qp_mask::responder_resources, IBV_QP_MAX_DEST_RD_ATOMIC>);
static_assert(same<qp_mask::migration_state, IBV_QP_PATH_MIG_STATE>);
static_assert(same<qp_mask::capacity, IBV_QP_CAP>);
static_assert(same<qp_mask::destination_qpn, IBV_QP_DEST_QPN>);
static_assert(same<qp_mask::rate_limit, IBV_QP_RATE_LIMIT>);

}  // namespace
}  // namespace uroce::abi
