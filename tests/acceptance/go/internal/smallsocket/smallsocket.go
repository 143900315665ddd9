// Package smallsocket keeps the kernel's buffers small on the test's own side of a connection.
//
// The kernel has one allowance for all TCP sockets. If a crowd used it up, the kernel would shrink the router's buffers
// too, and hide what the router would hold on a machine of its own.
package smallsocket

import (
	"errors"
	"syscall"
)

const size = 16 << 10

// Control suits net.Dialer and net.ListenConfig. Accepted sockets inherit the sizes from their listener.
func Control(_, _ string, socket syscall.RawConn) error {
	var failed error
	err := socket.Control(func(descriptor uintptr) {
		failed = errors.Join(
			syscall.SetsockoptInt(int(descriptor), syscall.SOL_SOCKET, syscall.SO_RCVBUF, size),
			syscall.SetsockoptInt(int(descriptor), syscall.SOL_SOCKET, syscall.SO_SNDBUF, size),
		)
	})
	return errors.Join(err, failed)
}
