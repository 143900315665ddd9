"""What has become of each numbered request, and the bar that the router must meet."""

import collections
import enum
import itertools
import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

# For how long the manual promises to wait for an upstream that has no pod.
PROMISED_WAIT = 5.0
# The driver's probes and the router see the ends of an outage at slightly different times.
OUTAGE_MARGIN = 1.0
CUT_CAUSES = {"connection_closed", "connection_lost"}
OUTAGE_CAUSES = {"connection_refused", "unreachable"}


class Fate(enum.Enum):
    DELIVERED = "delivered"
    # The proxy delivered it, and the upstream answered with an error, as an event source does while it starts or stops.
    DECLINED = "declined by the upstream"
    CUT = "cut by the upstream"
    OUTAGE = "in an outage of over 5 s"
    # With an nginx file, a request that a Service without pods ignores may wait for longer than its client does.
    ABANDONED = "given up by the client in such an outage"
    NOT_CONNECTED = "found no proxy"
    RESET = "cut by the proxy"
    UNEXCUSED = "for other reasons"


@dataclass(frozen=True)
class Sent:
    """The fields after `method` are those of `sent` in go/cluster/driver/flow.go."""

    upstream: str
    method: str
    number: int
    begun: float
    ended: float
    connected: bool
    status: int
    text: str
    request_id: str
    from_upstream: bool
    echoed: bool
    arrivals: list[str]

    def is_doubled(self) -> bool:
        """A GET is sent again if the process that took it ends without a reply. It then arrives at another."""
        return len(self.arrivals) > (len(set(self.arrivals)) if self.method == "GET" else 1)


class Tally:
    def __init__(
        self,
        proxy: str,
        flows: Sequence[tuple[str, Any]],
        accepted: Mapping[str, list[float]],
        since: float,
        log: str,
    ) -> None:
        self.proxy = proxy
        self.sent = [
            Sent(upstream, flow["kind"], **sent)
            for upstream, flow in flows
            for sent in flow["sent"] or []
            if sent["begun"] >= since and sent["ended"]
        ]
        self.cut_streams = [f"{flow['name']}: {why}" for _, flow in flows for why in flow["cuts"] or []]
        self.out_of_order = sum(flow["outOfOrder"] for _, flow in flows)
        self.doubled = [sent for sent in self.sent if sent.is_doubled()]
        self.long_outages = {
            upstream: [(a, b) for a, b in itertools.pairwise(sorted(times)) if b - a > PROMISED_WAIT - OUTAGE_MARGIN]
            for upstream, times in accepted.items()
        }
        lines = (json.loads(line) for line in log.splitlines() if line.startswith("{") and line.endswith("}"))
        self.causes = {line["request_id"]: line["cause"] for line in lines if "cause" in line and "request_id" in line}

    def cause(self, sent: Sent) -> str | None:
        """What the router has logged. The reply does not say, where the nginx file has an `error_page`."""
        return self.causes.get(sent.request_id)

    def fate(self, sent: Sent) -> Fate:
        if sent.arrivals and (sent.status == 202 or (sent.status == 200 and sent.echoed)):
            return Fate.DELIVERED
        if sent.from_upstream and sent.status >= 400 and not sent.arrivals:
            return Fate.DECLINED
        if not sent.connected:
            return Fate.NOT_CONNECTED
        if sent.status == 0 and "Timeout" not in sent.text:
            return Fate.RESET
        if sent.method == "POST" and self.cause(sent) in CUT_CAUSES:
            return Fate.CUT
        if self.cause(sent) in OUTAGE_CAUSES and self.has_outlasted_the_wait(sent):
            return Fate.OUTAGE
        if sent.status == 0 and self.has_spent_its_time_in_an_outage(sent):
            return Fate.ABANDONED
        return Fate.UNEXCUSED

    def has_outlasted_the_wait(self, sent: Sent) -> bool:
        """Whether the driver's own probes found the Service without a pod for the whole of the promised wait."""
        return any(
            start + PROMISED_WAIT - OUTAGE_MARGIN <= sent.ended and sent.begun <= end + OUTAGE_MARGIN
            for start, end in self.long_outages.get(sent.upstream, [])
        )

    def has_spent_its_time_in_an_outage(self, sent: Sent) -> bool:
        """If the Service had a pod again before the client left, the request must have reached that pod."""
        return any(
            min(end, sent.ended) - max(start, sent.begun) >= PROMISED_WAIT
            and (sent.arrivals or sent.ended <= end + OUTAGE_MARGIN)
            for start, end in self.long_outages.get(sent.upstream, [])
        )

    def having(self, *fates: Fate) -> list[Sent]:
        return [sent for sent in self.sent if self.fate(sent) in fates]

    def lost(self) -> list[Sent]:
        return self.having(*set(Fate) - {Fate.DELIVERED, Fate.DECLINED})

    def assert_loses_only(self, excused: Collection[Fate] = (), *, cuts_streams: bool = False) -> None:
        """A stream must end with the pod at either end of it, and `cuts_streams` says that one of those stops."""
        assert self.sent, "nothing was sent"
        assert not self.doubled, f"{len(self.doubled)} arrived twice: {self.doubled[:5]}"
        lost = [(sent, self.cause(sent)) for sent in self.having(*set(Fate) - {Fate.DELIVERED, *excused})]
        assert not lost, f"{self}; outages {self.long_outages}; the first: {lost[:5]}; the last: {lost[-1]}"
        assert self.out_of_order == 0, "a stream has lost or repeated a message"
        assert cuts_streams or not self.cut_streams, self.cut_streams

    def __str__(self) -> str:
        reasons = collections.Counter(self.fate(sent).value for sent in self.lost())
        why = ", ".join(f"{count} {reason}" for reason, count in reasons.items())
        counts = [
            f"lost {reasons.total()} of {len(self.sent)}" + (why and f" ({why})"),
            f"doubled {len(self.doubled)}",
            f"{Fate.DECLINED.value} {len(self.having(Fate.DECLINED))}",
            f"streams cut {len(self.cut_streams)}",
        ]
        return f"{self.proxy}: {'; '.join(counts)}"


# What no proxy can prevent when an upstream stops, and when its own last pod does.
WHEN_AN_UPSTREAM_STOPS = (Fate.DECLINED, Fate.CUT, Fate.OUTAGE, Fate.ABANDONED)
WHEN_THE_LAST_PROXY_STOPS = (Fate.NOT_CONNECTED, Fate.RESET)
