"""Plays either role of the binary protocol with mqqb_peer, which relaxes no rule.

accept: prints a port, and when stdin ends, the numbers in the bodies that reached a queue.
send:   sends the numbers 0..COUNT to PORT, and succeeds once each is confirmed and released.
"""

import argparse
import json
import sys

from mqqb_peer import (
    ACK_NA,
    ACK_PA,
    CLASS_REACH_QUEUE,
    Acceptor,
    Identity,
    Initiator,
    Properties,
    Sent,
    Session,
    Timing,
    UserMessage,
    direct,
)

HERE = "TCP:127.0.0.1\\private$\\"


def accept(timing: Timing, cuts: list[int]) -> None:
    class Cutting(Acceptor):
        def _on_message(self, s: Session, m: UserMessage) -> None:
            super()._on_message(s, m)
            if len(self.deliveries) in cuts:
                raise ConnectionError("cut")

    with Cutting(queues={"private$\\q": False, "private$\\tx": True}, timing=timing) as acceptor:
        print(acceptor.port, flush=True)
        sys.stdin.read()
        numbers = [int(message.properties.body) for message in acceptor.messages]
        print(json.dumps({"numbers": numbers, "connections": len(acceptor.sessions)}))


def is_released(sent: Sent) -> bool:
    if sent.message.transaction:
        return sent.ordered
    return sent.stored if sent.message.recoverable else sent.received


def submit(peer: Initiator, mode: str, number: int, confirm: bool) -> Sent:
    properties = Properties(b"%d" % number, flags=ACK_PA | ACK_NA if confirm else 0)
    admin = {"admin": direct(HERE + "acks")} if confirm else {}
    if mode == "transactional":
        return peer.send_transaction(HERE + "tx", [properties], final_ack=False, **admin)[0]
    return peer.send(HERE + "q", properties, recoverable=mode == "recoverable", **admin)


def resend(peer: Initiator, sent: Sent) -> Sent:
    again = peer.send_message(sent.message)
    # An OrderAck covers a message on whichever connection it comes, even before the resend.
    return sent if sent.message.transaction else again


def send(timing: Timing, cuts: list[int], port: int, mode: str, count: int) -> None:
    identity, start = Identity(), 0
    held: list[Sent] = []
    confirmed: set[bytes] = set()
    asking = min(count, 300)
    for end in [*cuts, count]:
        with Initiator(port, identity=identity, timing=timing, timeout=120) as peer:
            held = [resend(peer, sent) for sent in held if not is_released(sent)]
            held += [submit(peer, mode, number, number < asking) for number in range(start, end)]
            start = end

            def answers() -> set[bytes]:
                assert all(m.properties.message_class == CLASS_REACH_QUEUE for m in peer.inbox)
                return confirmed | {m.properties.correlation_id for m in peer.inbox}

            if end == count:
                peer.wait(lambda: is_released(held[-1]) and len(answers()) == asking)
                assert all(map(is_released, held))
            else:  # Cut as soon as the last message has left.
                peer.wait(lambda: held[-1].sequence)
        confirmed = answers()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("role", choices=["accept", "send"])
    parser.add_argument("--prompt", action="store_true", help="in place of the slowest timers")
    parser.add_argument("--cut", type=int, action="append", default=[], help="after this many")
    parser.add_argument("--port", type=int)
    parser.add_argument("--mode")
    parser.add_argument("--count", type=int)
    args = parser.parse_args()
    timing = Timing(scale=0.2, window_ack=0.5) if args.prompt else Timing()
    if args.role == "accept":
        accept(timing, args.cut)
    else:
        send(timing, args.cut, args.port, args.mode, args.count)


if __name__ == "__main__":
    main()
