"""RC QPs that stand still for a test to look at. Run as a program, it makes and holds them."""

import json
import signal
import sys
from pathlib import Path

MESSAGE_BYTES = 100
DSCP = 26


def hold_qps(sandbox, link, good=0, bad=0, name="holder"):
    """Each QP is its own peer. A good one sends itself one message; a bad one has a wrong lkey.

    Returns the program, and the numbers of the good QPs followed by those of the bad.
    """
    program = sandbox.start(sys.executable, "-c", Path(__file__).read_text(), good, bad, name,
                            options=["--link", link])
    program.wait_until(lambda: program.output.endswith("]\n"), "the QPs have done their work")
    return program, json.loads(program.output.splitlines()[-1])


def main(good, bad, name):
    from pyverbs import addr, cq, device, enums, mr, pd, qp, wr

    Path("/proc/self/comm").write_text(name)
    context = device.Context(name=device.get_device_list()[0].name.decode())
    domain = pd.PD(context)
    queue = cq.CQ(context, 16)
    region = mr.MR(domain, MESSAGE_BYTES, enums.IBV_ACCESS_LOCAL_WRITE)
    route = addr.GlobalRoute(dgid=context.query_gid(1, 0), traffic_class=DSCP << 2)
    pairs = []
    for index in range(good + bad):
        pair = qp.QP(domain, qp.QPInitAttr(qp_type=enums.IBV_QPT_RC, scq=queue, rcq=queue))
        attributes = qp.QPAttr()
        attributes.ah_attr = addr.AHAttr(is_global=1, gr=route)
        attributes.dest_qp_num = pair.qp_num
        attributes.path_mtu = enums.IBV_MTU_1024
        pair.to_rts(attributes)
        key = region.lkey if index < good else region.lkey ^ 1
        buffers = [wr.SGE(region.buf, MESSAGE_BYTES, key)]
        pair.post_recv(wr.RecvWR(num_sge=1, sg=buffers))
        pair.post_send(wr.SendWR(num_sge=1, sg=buffers))
        awaited = 2
        while awaited:
            awaited -= queue.poll()[0]
        pairs.append(pair)
    print([pair.qp_num for pair in pairs], flush=True)
    signal.pause()


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3])
