"""A job that keeps the ledger which ledger.go describes."""

import os
import socket


def work(name, seconds):
    key = os.environ["LEDGER_KEY"]

    def call(command):
        with socket.create_connection((os.environ["LEDGER_HOST"], 6379)) as ledger:
            ledger.sendall(f"{command}\r\n".encode())
            reply = ledger.recv(4096)
        if not reply or reply.startswith(b"-"):
            raise RuntimeError(f"{command}: {reply!r}")

    def record(event):
        call(f"XADD {key} * event {event} job {name} pod {socket.gethostname()}")

    record("started")
    call(f"BLPOP {key}:{name} {seconds}")
    record("finished")
