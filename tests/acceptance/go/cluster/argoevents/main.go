// Argoevents takes signed webhooks, and starts and stops as an event source of Argo Events does.
//
// Its port opens before its endpoint is registered, and until then it answers 404. After SIGTERM it answers 400 for a
// while, and then exits without closing its connections in order. The driver is its bus.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"net/http"
	"os/signal"
	"syscall"
	"time"

	"acceptance/internal/ledger"
	"acceptance/internal/signature"
)

var (
	listen       = flag.String("listen", ":12000", "the address to serve")
	unregistered = flag.Duration("unregistered", 500*time.Millisecond, "how long it answers 404 after its start")
	inactive     = flag.Duration("inactive", 100*time.Millisecond, "how long it answers 400 before its exit")
	maxPayload   = flag.Int64("max-payload", 1<<20, "the largest body that it takes")
)

type endpoint struct {
	registeredAt time.Time
	running      context.Context
}

func main() {
	flag.Parse()
	running, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	go func() {
		log.Fatal(http.ListenAndServe(*listen, ledger.Upstream(endpoint{time.Now().Add(*unregistered), running})))
	}()
	<-running.Done()
	time.Sleep(*inactive)
}

func (e endpoint) ServeHTTP(reply http.ResponseWriter, request *http.Request) {
	if time.Now().Before(e.registeredAt) {
		http.NotFound(reply, request)
		return
	}
	status, text := e.take(reply, request)
	reply.WriteHeader(status)
	fmt.Fprint(reply, text)
}

func (e endpoint) take(reply http.ResponseWriter, request *http.Request) (int, string) {
	if e.running.Err() != nil {
		return http.StatusBadRequest, "endpoint is inactive"
	}
	expected, err := signature.Of(http.MaxBytesReader(reply, request.Body, *maxPayload))
	if err != nil {
		return http.StatusBadRequest, err.Error()
	}
	if request.Header.Get(signature.Header) != expected {
		return http.StatusBadRequest, "payload signature check failed"
	}
	if ledger.Record(request, true) != nil {
		return http.StatusInternalServerError, "failed to record event"
	}
	reply.Header().Set(ledger.NumberHeader, request.Header.Get(ledger.NumberHeader))
	return http.StatusOK, "success"
}
