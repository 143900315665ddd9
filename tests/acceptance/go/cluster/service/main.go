// Service stands in for app-proxy, Argo Workflows or Argo CD in the cluster.
//
// A path that ends in /socket is a WebSocket, and one that ends in /events an event stream. One that ends in /echo is
// answered with its own head. Any other request that has a number is recorded, and answered with that number.
package main

import (
	"context"
	"encoding/json"
	"flag"
	"io"
	"log"
	"net/http"
	"os/signal"
	"path"
	"syscall"

	"acceptance/internal/ledger"
)

var (
	listen      = flag.String("listen", ":8080", "the address to serve")
	idleTimeout = flag.Duration("idle-timeout", 0, "close a connection that has been idle this long (0: never)")
	drain       = flag.Duration("drain", 0, "how long open requests may take after SIGTERM (0: exit at once)")
)

func main() {
	flag.Parse()
	running, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	server := &http.Server{Addr: *listen, Handler: ledger.Upstream(http.HandlerFunc(serve)), IdleTimeout: *idleTimeout}
	go func() {
		if err := server.ListenAndServe(); err != http.ErrServerClosed {
			log.Fatal(err)
		}
	}()
	<-running.Done()
	if *drain > 0 {
		draining, end := context.WithTimeout(context.Background(), *drain)
		defer end()
		server.Shutdown(draining)
	}
}

func serve(reply http.ResponseWriter, request *http.Request) {
	switch path.Base(request.URL.Path) {
	case "socket":
		serveWebSocket(reply, request)
	case "events":
		serveEvents(reply)
	case "echo":
		head := map[string]any{"host": request.Host, "target": request.RequestURI, "headers": request.Header}
		json.NewEncoder(reply).Encode(head)
	default:
		serveNumbered(reply, request)
	}
}

func serveNumbered(reply http.ResponseWriter, request *http.Request) {
	number := request.Header.Get(ledger.NumberHeader)
	if _, err := io.Copy(io.Discard, request.Body); err != nil {
		http.Error(reply, err.Error(), http.StatusBadRequest)
		return
	}
	if number == "" {
		return
	}
	if err := ledger.Record(request, false); err != nil {
		http.Error(reply, err.Error(), http.StatusInternalServerError)
		return
	}
	reply.Header().Set(ledger.NumberHeader, number)
}
