"""Ending every rank of a cluster once one of them is gone, whatever the others are waiting in.

NCCL does not notice a dead peer, and no timeout can tell a dead one from a slow one. So each rank holds an
idle connection to the first. The kernel closes it when the process ends, and answers keep-alive probes for
it however busy it is, so silence means that the machine has gone.
"""

import logging
import os
import secrets
import selectors
import signal
import socket
import threading
import time
from contextlib import suppress
from typing import Self

from torch.distributed import Store

from advsieve.rank import Rank

KEEP_ALIVE = {"TCP_KEEPIDLE": 10, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 5}
"""A machine is given up after 35 seconds without an answer."""
GRACE = 10
"""The seconds that a process gets to end by itself, which lets the first rank close its MLflow run."""
SECONDS_TO_CONNECT = 60

logger = logging.getLogger(__name__)


def accept_followers(rank: Rank, store: Store) -> dict[int, socket.socket]:
    both = socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both else socket.AF_INET
    with socket.create_server(("", 0), family=family, backlog=rank.count, dualstack_ipv6=both) as server:
        server.settimeout(SECONDS_TO_CONNECT)
        token, followers = secrets.token_hex(16), dict[int, socket.socket]()
        store.set("lifeline", f"{server.getsockname()[1]} {token}")
        expected = {f"{token} {index:08}".encode(): index for index in range(1, rank.count)}
        while len(followers) < len(expected):
            connection = server.accept()[0]
            connection.settimeout(GRACE)
            with suppress(OSError):  # Such as a port scan, which must not take a rank's place.
                if index := expected.get(connection.recv(64)):
                    followers[index] = connection
                    continue
            connection.close()
    return followers


def connect_to_first(rank: Rank, store: Store, address: str) -> dict[int, socket.socket]:
    port, token = store.get("lifeline").decode().split()
    connection = socket.create_connection((address, int(port)), SECONDS_TO_CONNECT)
    connection.sendall(f"{token} {rank.index:08}".encode())
    return {0: connection}


class Lifeline:
    """Watches `peers`, by their ranks, and ends the process `grace` seconds after one of them is lost."""

    def __init__(self, peers: dict[int, socket.socket], grace: float) -> None:
        self.peers, self.grace = peers, grace
        self.broken, self.is_over, self.message = threading.Event(), False, ""
        self.selector = selectors.DefaultSelector()
        for index, connection in peers.items():
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            for name in KEEP_ALIVE.keys() & vars(socket):  # macOS lacks the first.
                connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), KEEP_ALIVE[name])
            self.selector.register(connection, selectors.EVENT_READ, index)
        threading.Thread(target=self.watch, daemon=True).start()

    @classmethod
    def of(cls, rank: Rank, store: Store, address: str) -> Self:
        """Tie `rank` to the others, which do the same. `address` is the first rank's."""
        if rank.index:
            return cls(connect_to_first(rank, store, address), grace=1)
        return cls(accept_followers(rank, store), GRACE)

    def watch(self) -> None:
        index = self.selector.select()[0][0].data
        with suppress(OSError):
            if self.peers[index].recv(1):  # The only thing ever sent is `release`.
                return
        if self.is_over:
            return
        self.message = (
            f"Rank {index} failed, was killed or cannot be reached. Its own output may say why. "
            "Run the same command to go on."
        )
        self.broken.set()
        self.hang_up()
        time.sleep(self.grace)
        logger.error("advsieve: %s", self.message)
        os._exit(1)

    def hang_up(self) -> None:
        for connection in self.peers.values():
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def release(self) -> None:
        """Tell the peers that the work is over, so that they may end in any order."""
        self.is_over = True
        for connection in self.peers.values():
            with suppress(OSError):
                connection.sendall(b".")

    def cut(self) -> None:
        """End the peers now, and this process soon: a process group can wait for ever as Python exits."""
        self.is_over = True
        self.hang_up()
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(GRACE)
