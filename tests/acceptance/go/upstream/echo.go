package main

import (
	"encoding/json"
	"hash/crc32"
	"io"
	"log"
	"net/http"
	"path"
	"strconv"
	"time"
)

// A record is one request as it arrived.
type record struct {
	Method     string      `json:"method"`
	Target     string      `json:"target"`
	Protocol   string      `json:"protocol"`
	Connection int64       `json:"connection"`
	Header     http.Header `json:"header"`
	BodySize   int         `json:"bodySize"`
	BodyCRC    uint32      `json:"bodyCrc"`
	IsWhole    bool        `json:"isWhole"`
}

// An echo answers with the last segment of the path and then the request's body, or a gRPC call with its own messages.
//
// The query may ask it to wait before it reads the body (stall=8s) or before it replies (delay=50ms), and to add zero
// bytes to the reply (padding=1000).
type echo struct {
	journal *log.Logger
}

func (e *echo) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	pause(query.Get("stall"))
	body, err := io.ReadAll(r.Body)
	// The record comes before the reply, so that a client which has its reply can rely on the journal.
	e.write(record{r.Method, r.RequestURI, r.Proto, connectionNumber(r), r.Header, len(body), crc32.ChecksumIEEE(body), err == nil})
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	pause(query.Get("delay"))

	if r.Header.Get("Content-Type") == "application/grpc" {
		w.Header().Set("Content-Type", "application/grpc")
		w.Header().Set("Trailer", "Grpc-Status")
		w.Write(body)
		w.Header().Set("Grpc-Status", "0")
		return
	}
	padding, _ := strconv.Atoi(query.Get("padding"))
	w.Header().Set("Content-Type", "application/octet-stream")
	io.WriteString(w, path.Base(r.URL.Path))
	w.Write(body)
	w.Write(make([]byte, padding))
}

func (e *echo) write(received record) {
	line, err := json.Marshal(received)
	if err != nil {
		log.Fatal(err)
	}
	e.journal.Printf("%s", line)
}

func pause(duration string) {
	if parsed, err := time.ParseDuration(duration); err == nil {
		time.Sleep(parsed)
	}
}
