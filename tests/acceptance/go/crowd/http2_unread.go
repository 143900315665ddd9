package main

import (
	"encoding/binary"
	"io"
	"net"
	"slices"
)

// net/http always reads what arrives, so this client writes its own frames. The numbers are those of RFC 9113.
const (
	preface = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"

	headersFrame, settingsFrame, windowUpdateFrame = 1, 4, 8
	acknowledgement, endStream, endHeaders         = 1, 1, 4
	maxConcurrentStreams, initialWindowSize        = 3, 4

	frameHeadSize, settingSize = 9, 6
	wideWindow                 = 1 << 30
)

// askWithoutReading opens wide windows and as many streams as the router allows. It reads nothing but the settings.
func askWithoutReading(connection net.Conn) error {
	window := binary.BigEndian.AppendUint32(nil, wideWindow)
	greeting := slices.Concat(
		[]byte(preface),
		frame(settingsFrame, 0, 0, append([]byte{0, initialWindowSize}, window...)),
		frame(windowUpdateFrame, 0, 0, window),
	)
	if _, err := connection.Write(greeting); err != nil {
		return err
	}
	allowed, err := readStreamLimit(connection)
	if err != nil {
		return err
	}

	head := slices.Concat(
		field(":method", "GET"), field(":scheme", "http"), field(":authority", "a"), field(":path", *path),
		field("accept-encoding", *encoding),
	)
	frames := frame(settingsFrame, acknowledgement, 0, nil)
	for number := range min(*streams, allowed) {
		frames = append(frames, frame(headersFrame, endStream|endHeaders, 2*number+1, head)...)
		count("streams")
	}
	_, err = connection.Write(frames)
	return err
}

// readStreamLimit relies on a server's first frame being its settings.
func readStreamLimit(connection net.Conn) (int, error) {
	head := make([]byte, frameHeadSize)
	if _, err := io.ReadFull(connection, head); err != nil {
		return 0, err
	}
	settings := make([]byte, binary.BigEndian.Uint32(head)>>8)
	if _, err := io.ReadFull(connection, settings); err != nil {
		return 0, err
	}
	for setting := range slices.Chunk(settings, settingSize) {
		if binary.BigEndian.Uint16(setting) == maxConcurrentStreams {
			return int(binary.BigEndian.Uint32(setting[2:])), nil
		}
	}
	return *streams, nil
}

func frame(kind, flags byte, stream int, payload []byte) []byte {
	head := binary.BigEndian.AppendUint32(nil, uint32(len(payload))<<8|uint32(kind))
	head = binary.BigEndian.AppendUint32(append(head, flags), uint32(stream))
	return append(head, payload...)
}

// field is HPACK's plain literal, for a name and a value of under 127 bytes.
func field(name, value string) []byte {
	return slices.Concat([]byte{0, byte(len(name))}, []byte(name), []byte{byte(len(value))}, []byte(value))
}
