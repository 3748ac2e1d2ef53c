"""A TCP proxy on loopback that fails on demand: it refuses, cuts, delays and loses replies."""

import socket
import struct
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Literal

from harness.postgres import HOST

Action = Literal["cut", "drop_reply", "hang"]


@dataclass
class Fault:
    """Strikes connections whose client sends `trigger`. `hits` counts them."""

    action: Action
    trigger: bytes
    times: int
    after: int = 0
    skip: int = 0
    hits: int = 0


@dataclass(eq=False)
class _Link:
    client: socket.socket
    server: socket.socket
    fault: Fault | None = None
    allowance: int = 0  # Bytes that still pass before the fault shows.
    awaits_reply: bool = False

    def close(self) -> None:
        for end in (self.client, self.server):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


class Proxy:
    """Listens on `port` and forwards to `target_port`, which may be changed at any time."""

    def __init__(self, target_port: int, address: tuple[str, int] = (HOST, 0)) -> None:
        self.target_port = target_port
        self.delay = 0.0  # Seconds before each piece is passed on, either way.
        self.latency = 0.0  # Seconds before each reply begins.
        self.rewrite: Callable[[bytes], bytes] = bytes  # Applied to each piece of a request.
        self.received = 0  # Bytes of replies.
        self.connections = 0  # How many were forwarded.
        self.refused = 0
        self._refusing = False
        self._faults: list[Fault] = []
        self._links: set[_Link] = set()
        self._lock = threading.Lock()
        self._listener = socket.create_server(address, backlog=128)
        self.port: int = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def cut_all(self) -> None:
        """Ends the connections that are open now."""
        with self._lock:
            for link in self._links:
                link.close()

    @contextmanager
    def outage(self) -> Iterator[None]:
        """Ends the open connections, and resets new ones for as long as the block runs."""
        self._refusing = True
        self.cut_all()
        try:
            yield
        finally:
            self._refusing = False

    def cut(self, trigger: bytes, after: int = 0, times: int = 1, skip: int = 0) -> Fault:
        """Ends a connection once `after` bytes of the request that holds `trigger` have passed.
        The first `skip` such requests are spared."""
        return self._add(Fault("cut", trigger, times, after, skip))

    def drop_reply(self, trigger: bytes, after: int = 0, times: int = 1, skip: int = 0) -> Fault:
        """Forwards the request, and ends the connection once `after` bytes of the reply passed."""
        return self._add(Fault("drop_reply", trigger, times, after, skip))

    def hang(self, trigger: bytes, times: int = 1, skip: int = 0) -> Fault:
        """Swallows the request, and leaves the connection open and silent."""
        return self._add(Fault("hang", trigger, times, 0, skip))

    def heal(self) -> None:
        """Forgets the faults that have not struck yet."""
        with self._lock:
            self._faults.clear()

    def close(self) -> None:
        self._refusing = True
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.cut_all()

    def _add(self, fault: Fault) -> Fault:
        with self._lock:
            self._faults.append(fault)
        return fault

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        with client, socket.socket() as server:
            link = _Link(client, server)
            reached = not self._refusing and server.connect_ex((HOST, self.target_port)) == 0
            with self._lock:
                if self._refusing or not reached:
                    self.refused += 1
                    client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                    return
                self.connections += 1
                self._links.add(link)
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            replies = threading.Thread(target=self._pass_replies, args=[link], daemon=True)
            replies.start()
            self._pass_requests(link)
            replies.join()
            with self._lock:
                self._links.remove(link)

    def _arm(self, link: _Link, piece: bytes) -> None:
        with self._lock:
            for fault in self._faults:
                if link.fault or fault.hits >= fault.times or fault.trigger not in piece:
                    continue
                if fault.skip > 0:
                    fault.skip -= 1
                    continue
                fault.hits += 1
                link.fault, link.allowance = fault, fault.after

    def _pass(self, link: _Link, to: socket.socket, piece: bytes, ends_at: Action) -> bool:
        if self.delay:
            time.sleep(self.delay)
        if not link.fault or link.fault.action != ends_at:
            to.sendall(piece)
            return True
        to.sendall(piece[: link.allowance])
        link.allowance -= len(piece)
        return link.allowance >= 0

    def _pass_requests(self, link: _Link) -> None:
        with suppress(OSError):
            while piece := link.client.recv(1 << 16):
                self._arm(link, piece)
                link.awaits_reply = True
                if link.fault and link.fault.action == "hang":
                    continue
                if not self._pass(link, link.server, self.rewrite(piece), "cut"):
                    break
        link.close()

    def _pass_replies(self, link: _Link) -> None:
        with suppress(OSError):
            while piece := link.server.recv(1 << 16):
                self.received += len(piece)
                if self.latency and link.awaits_reply:
                    link.awaits_reply = False
                    time.sleep(self.latency)
                # HTTP's go-ahead for a request's body is no reply yet.
                if piece.startswith(b"HTTP/1.1 100 "):
                    link.client.sendall(piece)
                elif not self._pass(link, link.client, piece, "drop_reply"):
                    break
        link.close()


@contextmanager
def proxy_to(port: int, address: tuple[str, int] = (HOST, 0)) -> Iterator[Proxy]:
    """A proxy for the server on this loopback port. By default it listens on any free one."""
    proxy = Proxy(port, address)
    try:
        yield proxy
    finally:
        proxy.close()
