import socket
import threading

import pytest


@pytest.fixture
def serve():
    """Start a server on the loopback address, which sends each list of messages to one client."""
    threads = []

    def start(*connections):
        listener = socket.create_server(("127.0.0.1", 0))
        listener.settimeout(20)

        def send_all():
            with listener:
                for messages in connections:
                    with listener.accept()[0] as link:
                        for message in messages:
                            link.sendall(message() or b"" if callable(message) else message)

        threads.append(threading.Thread(target=send_all, daemon=True))
        threads[-1].start()
        return f"igtl://127.0.0.1:{listener.getsockname()[1]}"

    yield start
    for thread in threads:
        thread.join(20)
