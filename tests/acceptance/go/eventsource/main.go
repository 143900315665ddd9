// Eventsource is a net/http server that takes numbered webhooks and verifies each signature, as Argo Events does.
//
// Before it answers a webhook, it writes a line of JSON about it to standard output. SIGTERM shuts it down gracefully.
package main

import (
	"encoding/json"
	"flag"
	"log"
	"net/http"
	"os"
	"strconv"
	"time"

	"acceptance/internal/graceful"
	"acceptance/internal/signature"
)

var (
	listen  = flag.String("listen", "127.0.0.1:8000", "the address to serve")
	delay   = flag.Duration("delay", 0, "how long to work on each webhook before the reply")
	journal = log.New(os.Stdout, "", 0)
)

type arrival struct {
	Number   int    `json:"number"`
	Target   string `json:"target"`
	Verified bool   `json:"verified"`
}

func main() {
	flag.Parse()
	server := &http.Server{Addr: *listen, Handler: http.HandlerFunc(receive)}
	graceful.Serve(server)
}

func receive(reply http.ResponseWriter, request *http.Request) {
	expected, err := signature.Of(request.Body)
	if err != nil {
		// A webhook that was cut short starts no pipeline, so it has not arrived.
		http.Error(reply, err.Error(), http.StatusBadRequest)
		return
	}
	number, err := strconv.Atoi(request.Header.Get("X-GitHub-Delivery"))
	verified := err == nil && request.Method == http.MethodPost && request.Header.Get(signature.Header) == expected
	line, _ := json.Marshal(arrival{number, request.RequestURI, verified})
	journal.Print(string(line))

	time.Sleep(*delay)
	if !verified {
		http.Error(reply, "the signature does not hold", http.StatusUnauthorized)
	}
}
