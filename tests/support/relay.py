"""A TCP relay between the daemon and its broker, to lose or stall traffic at a chosen moment."""

import contextlib
import socket
import threading


class Relay:
    def __init__(self, broker):
        self.broker = broker
        #: While false, what the daemon sends is lost, and collected in `swallowed`.
        self.upstream = True
        self.swallowed = b""
        #: All that the broker has sent.
        self.delivered = b""
        #: Bytes from the daemon that end the connection, as some brokers do for some topics.
        self.intolerable = None
        self._sockets = []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"mqtt://127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        """Ends the connections so far, and mends the relay for the next."""
        for each in self._sockets:
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
        self.upstream = True

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                far = socket.create_connection(("127.0.0.1", self.broker.port))
                self._sockets += [near, far]
                for ends in ((near, far, True), (far, near, False)):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._pump, args=ends, daemon=True).start()

    def _pump(self, source, target, from_daemon):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                if from_daemon and not self.upstream:
                    self.swallowed += data
                    continue
                if from_daemon and self.intolerable and self.intolerable in data:
                    return self.cut()
                if not from_daemon:
                    self.delivered += data
                target.sendall(data)
            target.shutdown(socket.SHUT_RDWR)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.cut()
        with contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        for each in (self._listener, *self._sockets):
            each.close()
