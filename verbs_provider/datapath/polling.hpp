// Reading completions: no allocation, and no system call while the NIC has a core of its own.
#pragma once

#include <infiniband/verbs.h>

namespace uroce::provider {

int poll_cq(ibv_cq* cq, int room, ibv_wc* completions);
int request_notification(ibv_cq* cq, int solicited_only);

// ibv_start_poll and its family.
void install_extended_polling(ibv_cq_ex& cq);

}  // namespace uroce::provider
