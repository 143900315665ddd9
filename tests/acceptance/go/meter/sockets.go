package main

import (
	"encoding/binary"
	"fmt"
	"syscall"
)

// The numbers and layouts are those of sock_diag(7). Running ss would take too much of a core for 40,000 sockets.
const (
	sockDiagByFamily = 20
	memoryAttribute  = 7
	requestSize      = syscall.NLMSG_HDRLEN + 56
	messageSize      = 72

	established, timeWait, closeWait = 1, 6, 8
	// These are places in the memory attribute.
	received, reserved, queuedToSend = 0, 4, 5
)

var native = binary.NativeEndian

type socket struct {
	localPort, remotePort uint16
	charged               int
}

// tcpSockets lists the IPv4 sockets of this network namespace.
func tcpSockets() ([]socket, error) {
	link, err := syscall.Socket(syscall.AF_NETLINK, syscall.SOCK_DGRAM, syscall.NETLINK_INET_DIAG)
	if err != nil {
		return nil, err
	}
	defer syscall.Close(link)
	if _, err := syscall.Write(link, dumpRequest()); err != nil {
		return nil, err
	}

	var sockets []socket
	for buffer := make([]byte, 64<<10); ; {
		size, err := syscall.Read(link, buffer)
		if err != nil {
			return nil, err
		}
		messages, err := syscall.ParseNetlinkMessage(buffer[:size])
		if err != nil {
			return nil, err
		}
		for _, message := range messages {
			switch message.Header.Type {
			case syscall.NLMSG_DONE:
				return sockets, nil
			case syscall.NLMSG_ERROR:
				return nil, fmt.Errorf("sock_diag: %w", syscall.Errno(-int32(native.Uint32(message.Data))))
			}
			sockets = append(sockets, parse(message.Data))
		}
	}
}

func dumpRequest() []byte {
	request := make([]byte, requestSize)
	native.PutUint32(request, requestSize)
	native.PutUint16(request[4:], sockDiagByFamily)
	native.PutUint16(request[6:], syscall.NLM_F_REQUEST|syscall.NLM_F_DUMP)
	body := request[syscall.NLMSG_HDRLEN:]
	body[0], body[1], body[2] = syscall.AF_INET, syscall.IPPROTO_TCP, 1<<(memoryAttribute-1)
	native.PutUint32(body[4:], ^uint32(1<<timeWait))
	return request
}

func parse(message []byte) socket {
	found := socket{localPort: binary.BigEndian.Uint16(message[4:]), remotePort: binary.BigEndian.Uint16(message[6:])}
	// A pod is charged for a connection only once it has accepted it, but also after it has closed it with bytes unsent.
	state, inode := message[1], native.Uint32(message[68:])
	if inode == 0 && (state == established || state == closeWait) {
		return found
	}
	for attributes := message[messageSize:]; len(attributes) > 0; {
		size := int(native.Uint16(attributes))
		if native.Uint16(attributes[2:]) == memoryAttribute {
			for _, place := range []int{received, reserved, queuedToSend} {
				found.charged += int(int32(native.Uint32(attributes[4+4*place:])))
			}
		}
		attributes = attributes[(size+3)&^3:]
	}
	return found
}
