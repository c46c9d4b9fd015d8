"""An HTTP server on a free loopback port. It prints its id and port, and ends with its input."""
import gzip
import http.server
import os
import sys
import threading


def compress_page(path):
    return gzip.compress(path.encode() * 100)


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(compress_page(self.path))

    def log_message(self, *_):
        pass


server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
threading.Thread(target=server.serve_forever, daemon=True).start()
print(os.getpid(), server.server_port, sep="\n", flush=True)
sys.stdin.read()
