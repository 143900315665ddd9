// Upstream is a net/http server, like the real services behind the router, that records each request it receives.
//
// It speaks HTTP/1 and unencrypted HTTP/2, and writes one line of JSON for each request to standard output. SIGTERM
// shuts it down gracefully.
package main

import (
	"flag"
	"log"
	"net/http"
	"os"

	"acceptance/internal/graceful"
)

func main() {
	listen := flag.String("listen", "127.0.0.1:8000", "the address to serve")
	idleTimeout := flag.Duration("idle-timeout", 0, "close a connection that has been idle this long (0: never)")
	flag.Parse()

	// A ServeMux redirects a path that is not clean, and the tests must meet that as real clients do.
	mux := http.NewServeMux()
	mux.Handle("/", &echo{journal: log.New(os.Stdout, "", 0)})
	server := &http.Server{Addr: *listen, Handler: mux, IdleTimeout: *idleTimeout, Protocols: new(http.Protocols)}
	server.ConnContext = numberConnection
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)

	graceful.Serve(server)
}
