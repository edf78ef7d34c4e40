"""Network guard: block DNS lookups of, and connections to, every host except loopback.

tests/conftest.py adds this directory to PYTHONPATH, so every Python process that a test starts imports it.
"""

import socket
import sys
from ipaddress import ip_address


class NonLoopbackHostError(OSError):
    pass


def check_host(host):
    host = host.decode() if isinstance(host, bytes) else host
    try:
        is_loopback = host in (None, "localhost") or ip_address(host).is_loopback
    except ValueError:
        is_loopback = False
    if not is_loopback:
        raise NonLoopbackHostError(f"the tests may only reach loopback, not {host!r}")


def check_socket_address(socket_address):
    # An IP socket address is a tuple (host, port, ...). Any other value is the path of a Unix socket.
    if isinstance(socket_address, tuple):
        check_host(socket_address[0])


def handle_audit_event(event, arguments):
    if event in ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr"):
        check_host(arguments[0])
    elif event == "socket.getnameinfo":
        check_socket_address(arguments[0])
    elif event in ("socket.connect", "socket.sendto", "socket.sendmsg"):
        check_socket_address(arguments[1])


def wrap_socket_method(method):
    """Return a wrapper of `method` that first checks its last argument, the socket address."""

    def call_with_check(self, *arguments):
        check_socket_address(arguments[-1])
        return method(self, *arguments)

    return call_with_check


sys.addaudithook(handle_audit_event)
# These methods resolve the hostname before they raise their audit event, so the hook alone would be too late.
for method_name in ("connect", "connect_ex", "sendto"):
    setattr(socket.socket, method_name, wrap_socket_method(getattr(socket.socket, method_name)))
