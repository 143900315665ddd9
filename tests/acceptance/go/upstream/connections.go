package main

import (
	"context"
	"net"
	"net/http"
	"sync/atomic"
)

type connectionKey struct{}

var accepted atomic.Int64

// numberConnection tells connections apart. The peer's address cannot, since its ports are used again.
func numberConnection(ctx context.Context, _ net.Conn) context.Context {
	return context.WithValue(ctx, connectionKey{}, accepted.Add(1))
}

func connectionNumber(r *http.Request) int64 {
	return r.Context().Value(connectionKey{}).(int64)
}
