// Package graceful runs a server as a pod does.
package graceful

import (
	"context"
	"log"
	"net/http"
	"os/signal"
	"syscall"
)

// Serve serves until SIGTERM, and then lets the open requests finish.
func Serve(server *http.Server) {
	terminated, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	go func() {
		if err := server.ListenAndServe(); err != http.ErrServerClosed {
			log.Fatal(err)
		}
	}()
	<-terminated.Done()
	if err := server.Shutdown(context.Background()); err != nil {
		log.Fatal(err)
	}
}
