"""What the load generators send, and what they report."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field

BROWSER = {
    "User-Agent": "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0 Safari/537.36",
    "Accept": "application/json, text/plain, */*",
    "Accept-Encoding": "gzip, deflate, br, zstd",
    "Accept-Language": "en-US,en;q=0.9",
    "Origin": "https://g.codefresh.io",
    "Referer": "https://g.codefresh.io/2.0/applications-dashboard/list",
    "Sec-Fetch-Dest": "empty",
    "Sec-Fetch-Mode": "cors",
    "Sec-Fetch-Site": "cross-site",
    "Cookie": f"theme=dark; session={'s' * 180}",
}
GITHUB = {
    "User-Agent": "GitHub-Hookshot/5f3a1c2",
    "Content-Type": "application/json",
    "X-GitHub-Event": "push",
    "X-GitHub-Delivery": "72d3162e-cc78-11e3-81ab-4c9367dc0958",
    "X-Hub-Signature-256": f"sha256={'5' * 64}",
}
GITLAB = {
    "User-Agent": "GitLab/18.4.1",
    "Content-Type": "application/json",
    "X-Gitlab-Event": "Merge Request Hook",
    "X-Gitlab-Instance": "https://gitlab.example.com",
    "X-Gitlab-Event-UUID": "13792a34-cac6-4fda-95a8-c58e00a3954e",
    "X-Gitlab-Webhook-UUID": "02affd2d-2cba-4033-917d-ec22d5dc4b38",
    "X-Gitlab-Token": "t" * 32,
    "X-Forwarded-For": "203.0.113.7, 10.1.2.3",
    "X-Forwarded-Proto": "https",
    "X-Request-Id": "7" * 32,
}
GO_CLIENT = {"User-Agent": "Go-http-client/1.1", "Authorization": f"Bearer {'b' * 900}", "Accept-Encoding": "gzip"}
GZIP = {**BROWSER, "Accept-Encoding": "gzip, deflate"}
SSO = {**BROWSER, "Cookie": f"argocd.token={'t' * 4000}", **{f"X-Extra-{index}": "value" for index in range(15)}}
PHONE = {
    "User-Agent": "Mozilla/5.0 (iPhone; CPU iPhone OS 18_5 like Mac OS X) AppleWebKit/605.1.15 Mobile/15E148",
    "Accept": "image/webp,image/avif,image/png,image/svg+xml,image/*;q=0.8,*/*;q=0.5",
    "Accept-Language": "de-DE,de;q=0.9",
    "Priority": "u=5, i",
    "Cookie": f"_ga=GA1.1.1187.1790; track=canary; _oauth2_proxy={'o' * 1300}; lang=de",
    "X-Forwarded-For": "198.51.100.23",
    "X-Forwarded-Proto": "https",
}
UPLOADER = {"User-Agent": "curl/8.14.1", "Content-Type": "application/gzip", "Authorization": f"Basic {'c' * 60}"}
WEBSOCKET = "Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n"
WEBSOCKET += f"Sec-WebSocket-Key: {'A' * 22}==\r\n"
WEBHOOK_BYTES = 20_000

#: How long a reply may take. It is far longer than a lap, so that a pause fails no request.
PATIENCE_SECONDS = 30


@dataclass
class Outcome:
    done: int
    failed: int = 0
    received: int = 0
    #: In microseconds.
    latencies: Sequence[float] = field(default_factory=list)

    def p99(self) -> float | None:
        return statistics.quantiles(self.latencies, n=100)[98] if self.latencies else None
