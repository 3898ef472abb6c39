"""Drives the service of service.rs with impacket. Usage: drive_server.py MAPPER_PORT PASSWORD"""

import sys
from collections.abc import Callable

import mqrr_client as mq
from impacket.dcerpc.v5 import epm, rpcrt, transport

HOST = "127.0.0.1"
ACCESS_DENIED, CONTEXT_MISMATCH = 5, 0x1C00001A


def fault_of(call: Callable[[], object]) -> int:
    try:
        call()
    except mq.RpcFault as fault:
        return int(fault.code)
    raise AssertionError("the call succeeded")


def pattern(length: int) -> bytes:
    return bytes(index % 251 for index in range(length))


def connect(port: int, password: str | None = None, level: int = 0) -> rpcrt.DCERPC_v5:
    rpc = transport.TCPTransport(HOST, port).get_dce_rpc()
    if password is not None:
        rpc.set_credentials("alice", password, "LAB")
        rpc.set_auth_level(level)
    rpc.connect()
    return rpc


def map_port(mapper_port: int) -> int:
    binding = epm.hept_map(HOST, mq.MQRR_INTERFACE, protocol="ncacn_ip_tcp", dce=connect(mapper_port))
    return int(transport.DCERPCStringBinding(binding).get_endpoint())


def sealed_calls(port: int, password: str) -> None:
    with mq.RemoteRead(HOST, port, "alice", password, "LAB", multiplex=True) as first:
        assert first.multiplexed
        assert fault_of(lambda: first.open_queue(mq.direct("missing"))) == mq.MQ_ERROR_QUEUE_NOT_FOUND
        queue = first.open_queue(mq.direct("orders"))
        sizes = [0, 1, 4000, 4170, 4171, 4172, 4173, 300_001]
        calls = [first.begin_receive(queue, 1, max_body=size) for size in sizes]
        assert [first.finish_receive(call).packet for call in calls] == [pattern(size) for size in sizes]
        with first.join() as second:
            assert second.create_cursor(queue) == 11
        with mq.RemoteRead(HOST, port, "alice", password, "LAB") as stranger:
            assert fault_of(lambda: stranger.create_cursor(queue)) == CONTEXT_MISMATCH


def fragmented_requests(port: int, password: str) -> None:
    name = "bücher-" * 3000
    for user, domain in [("alice", "LAB"), ("ALICE@lab.test", ""), ("alice", "")]:
        with mq.Management(HOST, port, user, password, domain) as management:
            assert management.get_info([1, 2, 3], mq.direct(name)) == [
                (mq.VT_LPWSTR, name), (mq.VT_LPWSTR, "LAB\\alice"), (mq.VT_UI1, 6)]


def signed_call(port: int, password: str) -> None:
    rpc = connect(port, password, rpcrt.RPC_C_AUTHN_LEVEL_PKT_INTEGRITY)
    rpc.bind(mq.MQMR_INTERFACE, bogus_binds=2)
    rpc.call(0, mq.get_info_request([1, 2, 3], mq.direct("orders")))
    values = mq.parse_stub(mq.R_QMMgmtGetInfo.Response, rpc.recv())["apVar"]["items"]
    assert mq.propvariant_value(values[2]) == (mq.VT_UI1, 5)


def altered_context(mapper_port: int) -> None:
    rpc = connect(mapper_port)
    rpc.bind(epm.MSRPC_UUID_PORTMAP)
    altered = rpc.alter_ctx(epm.MSRPC_UUID_PORTMAP)
    altered.call(99, b"")
    try:
        altered.recv()
    except rpcrt.DCERPCException as error:
        assert "nca_s_op_rng_error" in str(error), error
    else:
        raise AssertionError("an unknown method succeeded")


def refusals(port: int, password: str) -> None:
    for user, attempt in [("alice", "wrong"), ("mallory", password), (None, "")]:
        with mq.RemoteRead(HOST, port, user, attempt, "LAB") as reader:
            assert fault_of(lambda: reader.open_queue(mq.direct("orders"))) == ACCESS_DENIED


def main() -> None:
    mapper_port, password = int(sys.argv[1]), sys.argv[2]
    altered_context(mapper_port)
    port = map_port(mapper_port)
    for check in (sealed_calls, fragmented_requests, signed_call, refusals):
        check(port, password)


if __name__ == "__main__":
    main()
