"""Stands in for Keycloak's `userinfo`, which answers 401 once a token's session has ended."""

from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class UserInfo(BaseHTTPRequestHandler):
    def answer(self):
        token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        status = 401 if token in self.server.logged_out else 200
        is_known = self.path == "/realms/orthanc/protocol/openid-connect/userinfo"
        self.send_response(status if is_known else 404)
        self.send_header("Access-Control-Allow-Origin", self.headers["Origin"])
        self.send_header("Access-Control-Allow-Headers", "Authorization")
        self.end_headers()

    do_GET = do_OPTIONS = answer  # noqa: N815

    def log_message(self, *_):
        pass


class Keycloak(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), UserInfo)
        self.logged_out = set()
        url = f"http://127.0.0.1:{self.server_port}/"
        self.settings = {"Enable": True, "Url": url, "Realm": "orthanc"}
