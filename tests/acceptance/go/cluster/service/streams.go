package main

import (
	"crypto/sha1"
	"encoding/base64"
	"fmt"
	"net/http"
	"strconv"
	"time"
)

const (
	messageInterval = 200 * time.Millisecond
	// These two are from RFC 6455.
	acceptSuffix   = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
	wholeTextFrame = 0x81
)

// count sends 0, 1, 2 and so on, until that fails.
func count(send func(message string) error) {
	for number := 0; send(strconv.Itoa(number)) == nil; number++ {
		time.Sleep(messageInterval)
	}
}

func serveEvents(reply http.ResponseWriter) {
	reply.Header().Set("Content-Type", "text/event-stream")
	// Without this, nginx would hold the events back until its buffer is full.
	reply.Header().Set("X-Accel-Buffering", "no")
	count(func(message string) error {
		fmt.Fprintf(reply, "data: %s\n\n", message)
		return http.NewResponseController(reply).Flush()
	})
}

func serveWebSocket(reply http.ResponseWriter, request *http.Request) {
	accept := sha1.Sum([]byte(request.Header.Get("Sec-WebSocket-Key") + acceptSuffix))
	reply.Header().Set("Sec-WebSocket-Accept", base64.StdEncoding.EncodeToString(accept[:]))
	reply.Header().Set("Connection", "Upgrade")
	reply.Header().Set("Upgrade", "websocket")
	reply.WriteHeader(http.StatusSwitchingProtocols)
	connection, _, err := http.NewResponseController(reply).Hijack()
	if err != nil {
		return
	}
	defer connection.Close()
	count(func(message string) error {
		_, err := connection.Write(append([]byte{wholeTextFrame, byte(len(message))}, message...))
		return err
	})
}
