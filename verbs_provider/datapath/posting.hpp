// Posting work: entries are written in place, and a whole list costs one store of the producer
// index and one doorbell. Nothing here allocates, or calls the kernel but to wake a sleeping NIC.
#pragma once

#include <infiniband/verbs.h>

namespace uroce::provider {

int post_send(ibv_qp* qp, ibv_send_wr* request, ibv_send_wr** refused);
int post_receive(ibv_qp* qp, ibv_recv_wr* request, ibv_recv_wr** refused);
int post_shared_receive(ibv_srq* srq, ibv_recv_wr* request, ibv_recv_wr** refused);
int bind_window(ibv_qp* qp, ibv_mw* window, ibv_mw_bind* bind);

// ibv_wr_start and its family.
void install_work_builders(ibv_qp_ex& qp);
int complete_batch(ibv_qp_ex* qp);

}  // namespace uroce::provider
