// Source is the upstream for a crowd. It holds thousands of costly replies open, and counts them.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"sync/atomic"

	"acceptance/internal/smallsocket"
)

func main() {
	listen := flag.String("listen", "", "the address to serve")
	flag.Parse()

	var arrived, open atomic.Int64
	mux := http.NewServeMux()
	for path, reply := range replies {
		mux.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) {
			arrived.Add(1)
			open.Add(1)
			defer open.Add(-1)
			reply(w, r)
		})
	}
	mux.HandleFunc("/counts", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"arrived": %d, "open": %d}`, arrived.Load(), open.Load())
	})

	config := net.ListenConfig{Control: smallsocket.Control, KeepAlive: -1}
	config.SetMultipathTCP(false)
	listener, err := config.Listen(context.Background(), "tcp", *listen)
	if err != nil {
		log.Fatal(err)
	}
	log.Fatal(http.Serve(listener, mux))
}
