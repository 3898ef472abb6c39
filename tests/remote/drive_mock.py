"""Drives the mock's remote read and management with impacket. Usage: drive_mock.py PORT"""

import struct
import sys
import time
from collections.abc import Callable

import mqqb_peer
import mqrr_client as rr

HOST, PORT = "127.0.0.1", int(sys.argv[1])
LOGON = {"user": "alice", "password": "secret", "domain": "LAB"}
NAME = r"TCP:127.0.0.1\private$\orders"


def fails(code: int, action: Callable[[], object]) -> None:
    try:
        action()
    except (rr.MQError, rr.RpcFault) as error:
        assert error.code == code, f"{error.code:#x}, not {code:#x}"
    else:
        raise AssertionError(f"no {code:#x}")


def label(received: rr.Received) -> str | None:
    """Reads the packet with the strict peer, which knows nothing of the overlays."""
    packet = bytearray(received.packet)
    (size,) = struct.unpack_from("<I", packet, 8)
    assert struct.unpack_from("<HHI4s", packet, 32) == (4, 1, 0, bytes([127, 0, 0, 1]))
    assert struct.unpack_from("<IIB3xI", packet, size) == (12, 176, 0x12, 148) and len(packet) == size + 188
    packet[32:48] = bytes(16)
    message = mqqb_peer.decode(bytes(packet[:size]))
    assert isinstance(message, mqqb_peer.UserMessage)
    assert message.time_to_reach_queue == message.sent_time + 60
    return message.properties.label


def lookup_id(received: rr.Received) -> int:
    return int(4 << 56 | received.sequence_id)


def read(client: rr.RemoteRead, queue: bytes) -> None:
    cursor = client.create_cursor(queue)
    seen = [client.start_receive(queue, 1, rr.MQ_ACTION_PEEK_CURRENT, cursor=cursor)]
    seen += [client.start_receive(queue, 1, rr.MQ_ACTION_PEEK_NEXT, cursor=cursor) for _ in range(5)]
    assert [label(m) for m in seen] == [f"m{n}" for n in range(6)]
    fails(rr.MQ_ERROR_IO_TIMEOUT, lambda: client.start_receive(queue, 1, rr.MQ_ACTION_PEEK_NEXT, 20, cursor=cursor))
    client.close_cursor(queue, cursor)
    fails(0xC0000008, lambda: client.start_receive(queue, 1, rr.MQ_ACTION_PEEK_CURRENT, cursor=cursor))

    cut = client.start_receive(queue, 1, rr.MQ_ACTION_PEEK_CURRENT, max_body=10)
    assert cut.truncated and [s.type for s in cut.sections] == [rr.ST_BINARY_FIRST, rr.ST_BINARY_SECOND]
    for action, expected in (
        (rr.MQ_LOOKUP_PEEK_PREV, "m1"), (rr.MQ_LOOKUP_PEEK_CURRENT, "m2"), (rr.MQ_LOOKUP_PEEK_NEXT, "m3"),
        (rr.MQ_LOOKUP_RECEIVE_PREV, "m1"), (rr.MQ_LOOKUP_RECEIVE_CURRENT, "m2"), (rr.MQ_LOOKUP_RECEIVE_NEXT, "m3"),
    ):
        assert label(client.start_receive(queue, 2, action, lookup_id=lookup_id(seen[2]))) == expected
        if action >= rr.MQ_LOOKUP_RECEIVE_CURRENT:
            client.end_receive(queue, 2, rr.RR_NACK)

    for request, expected in ((3, "m0"), (4, "m1")):
        assert label(client.start_receive(queue, request)) == expected
    fails(rr.MQ_ERROR_INVALID_PARAMETER, lambda: client.end_receive(queue, 9))
    client.end_receive(queue, 4)
    client.end_receive(queue, 3)
    fails(rr.MQ_ERROR_INVALID_HANDLE, lambda: client.end_receive(queue, 3))

    context, target = client.open_queue_for_move(rr.subqueue(NAME + ";poison"))
    client.move_message(queue, context, lookup_id(seen[5]))
    client.close_queue(target)
    for other, expected in ((rr.subqueue(NAME + ";poison"), "m5"), (rr.direct(NAME, rr.SUFFIX_JOURNAL), "m1")):
        handle = client.open_queue(other, rr.PEEK_ACCESS)
        assert label(client.start_receive(handle, 1, rr.MQ_ACTION_PEEK_CURRENT)) == expected
        client.close_queue(handle)


def manage() -> None:
    with rr.Management(HOST, PORT, **LOGON) as management:
        ((_, paths),) = management.get_info([rr.PROPID_MGMT_MSMQ_PRIVATEQ])
        assert r"localhost\private$\orders" in paths and len(paths) == 3
        wanted = [rr.PROPID_MGMT_QUEUE_MESSAGE_COUNT, rr.PROPID_MGMT_QUEUE_XACT, rr.PROPID_MGMT_QUEUE_SUBQUEUE_NAMES]
        assert [value for _, value in management.get_info(wanted, rr.direct(NAME))] == [3, "NO", ["poison"]]
        fails(0xC00E0001, lambda: management.get_info(wanted, rr.direct(r"OS:localhost\private$\q")))


def cancel(client: rr.RemoteRead, queue: bytes) -> None:
    blocked = client.begin_receive(queue, 7, timeout_ms=rr.INFINITE)
    with client.join() as other:
        deadline = time.monotonic() + 30
        while True:  # The cancellation can overtake the call.
            try:
                other.cancel_receive(queue, 7)
                break
            except rr.MQError:
                assert time.monotonic() < deadline
    fails(rr.MQ_ERROR_OPERATION_CANCELLED, lambda: client.finish_receive(blocked))


def main() -> None:
    with rr.RemoteRead(HOST, PORT, **LOGON) as client:
        assert client.get_server_port() == PORT
        fails(rr.MQ_ERROR_QUEUE_NOT_FOUND, lambda: client.open_queue(rr.direct(NAME + "x")))
        queue = client.open_queue(rr.direct(NAME), share_mode=rr.MQ_DENY_SHARE)
        fails(rr.MQ_ERROR_SHARING_VIOLATION, lambda: client.open_queue(rr.direct(NAME)))
        with rr.RemoteRead(HOST, PORT, **LOGON) as stranger:
            fails(0x1C00001A, lambda: stranger.purge_queue(queue))
        read(client, queue)
        manage()
        client.purge_queue(queue)
        cancel(client, queue)
        client.close_queue(queue)
    for logon in ({**LOGON, "password": "wrong"}, {}):
        with rr.RemoteRead(HOST, PORT, **logon) as refused:
            fails(5, lambda: refused.open_queue(rr.direct(NAME)))


main()
