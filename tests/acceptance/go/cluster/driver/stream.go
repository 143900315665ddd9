package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"
)

// openingLimit ends an attempt that hangs, as one of nginx's does when its SYN has gone to a deleted pod.
const openingLimit = 6 * time.Second

// follow keeps a stream open, as a browser does, and notes each time that it was cut.
func (f *flow) follow(running context.Context) {
	for ; running.Err() == nil; time.Sleep(200 * time.Millisecond) {
		if messages, err := f.read(running); messages > 0 && running.Err() == nil {
			update(func() { f.Cuts = append(f.Cuts, err.Error()) })
		}
	}
}

// read gives the number of messages that came, and why no more did.
func (f *flow) read(running context.Context) (int, error) {
	reading, end := context.WithCancel(running)
	defer end()
	request, err := http.NewRequestWithContext(reading, http.MethodGet, f.URL, nil)
	if err != nil {
		return 0, err
	}
	next := nextEvent
	if f.Kind == "websocket" {
		next = nextFrame
		request.Header.Set("Connection", "Upgrade")
		request.Header.Set("Upgrade", "websocket")
		request.Header.Set("Sec-WebSocket-Version", "13")
		request.Header.Set("Sec-WebSocket-Key", "c2l4dGVlbiBieXRlcyBvaw==")
	}
	opening := time.AfterFunc(openingLimit, end)
	reply, err := client.Transport.RoundTrip(request)
	opening.Stop()
	if err != nil {
		return 0, err
	}
	// An upgraded connection no longer heeds the request's context.
	context.AfterFunc(reading, func() { reply.Body.Close() })
	if reply.StatusCode > http.StatusOK {
		return 0, fmt.Errorf("the status is %s", reply.Status)
	}

	stream := bufio.NewReader(reply.Body)
	for messages := 0; ; messages++ {
		message, err := next(stream)
		if err != nil {
			return messages, err
		}
		update(func() {
			f.lastMessageAt = now()
			if message != strconv.Itoa(messages) {
				f.OutOfOrder++
			}
		})
	}
}

func nextEvent(stream *bufio.Reader) (message string, err error) {
	line, err := stream.ReadString('\n')
	if err != nil {
		return "", err
	}
	fmt.Sscanf(line, "data: %s", &message)
	_, err = stream.Discard(len("\n"))
	return message, err
}

// nextFrame reads the short, unmasked frames that the service sends.
func nextFrame(stream *bufio.Reader) (string, error) {
	var head [2]byte
	if _, err := io.ReadFull(stream, head[:]); err != nil {
		return "", err
	}
	message := make([]byte, head[1])
	_, err := io.ReadFull(stream, message)
	return string(message), err
}
