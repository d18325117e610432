"""A loopback relay in front of a server, which can lose a request or its reply."""

import socket
import socketserver
import threading
from contextlib import suppress


def _message(stream):
    """One message of the wire protocol, which begins with its own length."""
    length = stream.read(4)
    if len(length) < 4:
        raise ConnectionError
    return length + stream.read(int.from_bytes(length, "little") - 4)


class _Client(socketserver.StreamRequestHandler):
    def handle(self):
        relay = self.server
        with (
            suppress(OSError),
            socket.create_connection(relay.target) as server,
            server.makefile("rb") as replies,
        ):
            while True:
                request = _message(self.rfile)
                fate = relay.fate_of(request)
                if fate == "lose the request":
                    return
                server.sendall(request)
                reply = _message(replies)
                if fate == "lose the reply":
                    return
                self.wfile.write(reply)


class Relay(socketserver.ThreadingTCPServer):
    daemon_threads = True
    block_on_close = False

    def __init__(self, address):
        super().__init__(("127.0.0.1", 0), _Client)
        host, port = address.split(":")
        self.target = host, int(port)
        self.losses = 0
        self._command, self._fates = b"", iter(())
        threading.Thread(target=self.serve_forever, args=(0.05,)).start()

    def url(self, database):
        # When it polls, the driver gets one reply to each request.
        return f"mongodb://127.0.0.1:{self.server_address[1]}/{database}?serverMonitoringMode=poll"

    def plan(self, command, fates):
        """The next commands of this name meet these fates, each of which ends its connection."""
        self._command, self._fates = command.encode() + b"\0", iter(fates)

    def fate_of(self, request):
        # A command's name is the first in its document.
        fate = next(self._fates, None) if request.startswith(self._command, 26) else None
        self.losses += fate is not None
        return fate

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
