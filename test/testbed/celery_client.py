"""Sends each task that is posted to it with Celery's own client. One process serves every test."""

import json
from http.server import BaseHTTPRequestHandler, HTTPServer

from celery import Celery


class Sender(BaseHTTPRequestHandler):
    def do_POST(self):
        order = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with Celery(set_as_current=False) as app:
            app.conf.update(order["settings"])
            with app.connection_for_write(transport_options={"confirm_publish": True}) as connection:
                app.send_task("job", connection=connection, **order["task"])
        self.send_response(204)
        self.end_headers()


class Server(HTTPServer):
    request_queue_size = 128


server = Server(("127.0.0.1", 0), Sender)
print(f"listening on port {server.server_port}.", flush=True)
server.serve_forever()
