package main

import (
	"context"
	"io"
	"net"
	"net/http"
	"sync/atomic"
)

// uploadOverHTTP2 sends on each stream as much as the router's windows let through.
func uploadOverHTTP2(connection net.Conn) error {
	var used atomic.Bool
	transport := &http.Transport{
		Protocols:       new(http.Protocols),
		MaxConnsPerHost: 1,
		DialContext: func(context.Context, string, string) (net.Conn, error) {
			if used.Swap(true) {
				return nil, net.ErrClosed
			}
			return connection, nil
		},
	}
	transport.Protocols.SetUnencryptedHTTP2(true)
	client := &http.Client{Transport: transport}

	for range *streams {
		count("streams")
		go func() {
			reply, err := client.Post("http://a"+*path, "application/octet-stream", io.LimitReader(filler{}, uploadSize))
			if err != nil {
				count("cut")
				return
			}
			countReply(reply)
			reply.Body.Close()
		}()
	}
	return nil
}

type filler struct{}

func (filler) Read(buffer []byte) (int, error) {
	return copy(buffer, zeros), nil
}
