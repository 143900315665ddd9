"""An OpenID Connect provider on loopback, which signs in whoever its `user` is without asking."""

import base64
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding, rsa

CLIENT_ID = "router"


def encode(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


class IdentityProvider(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Endpoints)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.user = "ann@example.com"
        self.key = rsa.generate_private_key(public_exponent=65537, key_size=2048)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def id_token(self) -> str:
        claims = {"iss": self.url, "aud": CLIENT_ID, "exp": int(time.time()) + 3600, "groups": []}
        claims |= {"sub": self.user.split("@")[0], "email": self.user, "email_verified": True}
        signed = ".".join(encode(json.dumps(part).encode()) for part in [{"alg": "RS256", "kid": "only"}, claims])
        return f"{signed}.{encode(self.key.sign(signed.encode(), padding.PKCS1v15(), hashes.SHA256()))}"


class Endpoints(BaseHTTPRequestHandler):
    server: IdentityProvider

    def do_GET(self) -> None:
        target, url = urlsplit(self.path), self.server.url
        if target.path == "/authorize":
            query = dict(parse_qsl(target.query))
            self.send_response(302)
            self.send_header("Location", f"{query['redirect_uri']}?{urlencode({'code': 'x', 'state': query['state']})}")
            self.end_headers()
        elif target.path == "/keys":
            modulus = encode(self.server.key.public_key().public_numbers().n.to_bytes(256))
            self.send_json({"keys": [{"kty": "RSA", "alg": "RS256", "kid": "only", "n": modulus, "e": "AQAB"}]})
        else:
            endpoints = {"authorization_endpoint": "authorize", "token_endpoint": "token", "jwks_uri": "keys"}
            self.send_json({"issuer": url} | {name: f"{url}/{path}" for name, path in endpoints.items()})

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        tokens = {"access_token": "access", "id_token": self.server.id_token()}
        self.send_json({"token_type": "Bearer", "expires_in": 3600, **tokens})

    def send_json(self, document: dict[str, Any]) -> None:
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(document).encode())
