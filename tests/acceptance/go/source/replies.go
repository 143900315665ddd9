package main

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"time"
)

var replies = map[string]http.HandlerFunc{
	"/json":        wholeJSON,
	"/endless":     endless,
	"/events":      eventsAfter([]byte("data: first\n\n")),
	"/large-event": eventsAfter(fmt.Appendf(nil, "data: %s\n\n", pods(300_000))),
	"/stall":       stall,
}

var document = pods(200_000)

// pods is text that compresses well, but not to nothing.
func pods(size int) []byte {
	var text []byte
	for len(text) < size {
		text = fmt.Appendf(text, `{"kind":"Pod","uid":"%x"},`, rand.Uint64())
	}
	return text[:size]
}

func wholeJSON(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	w.Write(document)
}

func endless(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/octet-stream")
	for {
		if _, err := w.Write(document); err != nil {
			return
		}
	}
}

// eventsAfter sends its first event at once, and then a small one every two seconds.
func eventsAfter(first []byte) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		for event := first; ; event = []byte("data: next\n\n") {
			w.Write(event)
			w.(http.Flusher).Flush()
			select {
			case <-r.Context().Done():
				return
			case <-time.After(2 * time.Second):
			}
		}
	}
}

// stall neither reads the request's body nor replies.
func stall(_ http.ResponseWriter, r *http.Request) {
	<-r.Context().Done()
}
