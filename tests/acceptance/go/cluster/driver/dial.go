package main

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"syscall"
)

// These lie between the driver's own port and those that the kernel hands out.
const firstPort, lastPort = 10000, 32767

var dialed atomic.Int64

// dial takes the source ports in turn, so that none comes again for minutes.
//
// For two minutes conntrack remembers where an unanswered SYN went, and sends a later connection from the same port
// there too. The kernel's own choice comes round within one, which would lose a request long after its cause.
func dial(ctx context.Context, network, address string) (net.Conn, error) {
	for {
		port := firstPort + int(dialed.Add(1)%(lastPort-firstPort))
		dialer := net.Dialer{LocalAddr: &net.TCPAddr{Port: port}}
		if connection, err := dialer.DialContext(ctx, network, address); !errors.Is(err, syscall.EADDRINUSE) {
			return connection, err
		}
	}
}
