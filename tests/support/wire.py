"""An MQTT 3.1.1 client that is only a socket, for loads that paho would be the limit of."""

import socket


def _packet(kind, body):
    length, left = bytearray(), len(body)
    while True:
        left, digit = divmod(left, 128)
        length.append(digit | (128 if left else 0))
        if not left:
            return bytes([kind]) + length + body


def _text(text):
    return len(text.encode()).to_bytes(2) + text.encode()


def publications(messages):
    """The QoS 1 packet of each (stream, payload) pair."""
    return [
        _packet(0x32, _text(f"streamhmm/in/{stream}") + (number % 65535 + 1).to_bytes(2) + payload)
        for number, (stream, payload) in enumerate(messages)
    ]


class Wire:
    """Subscribes at QoS 0, and counts a marker in what arrives without parsing it."""

    def __init__(self, port, pattern):
        self.socket = socket.create_connection(("127.0.0.1", port), timeout=120)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket.sendall(_packet(0x10, _text("MQTT") + b"\x04\x02\0\0" + _text("")))
        assert self.socket.recv(4, socket.MSG_WAITALL) == b"\x20\x02\0\0"
        self.socket.sendall(_packet(0x82, b"\0\x01" + _text(pattern) + b"\0"))
        assert self.socket.recv(5, socket.MSG_WAITALL) == b"\x90\x03\0\x01\0"

    def exchange(self, packets, marker, window=2000):
        """Sends packets, `window` ahead of their answers, each of which holds the marker.

        Returns the bytes that arrived.
        """
        chunks, tail, sent, seen = [], b"", 0, 0
        while seen < len(packets):
            allowed = min(seen + window, len(packets))
            if allowed - sent >= window / 10 or sent < allowed == len(packets):
                self.socket.sendall(b"".join(packets[sent:allowed]))
                sent = allowed
            chunks.append(self.socket.recv(1 << 20))
            assert chunks[-1], "the broker closed the connection"
            joined = tail + chunks[-1]
            seen += joined.count(marker)
            tail = joined[1 - len(marker) :]
        return b"".join(chunks)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()
