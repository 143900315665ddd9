// Crowd opens many costly connections to a router that a test has started, and keeps them open.
//
// Several times a second it writes a line of JSON that counts what has become of them.
package main

import (
	"flag"
	"log"
	"net"
	"strconv"
	"time"

	"acceptance/internal/smallsocket"
)

const (
	// A crowd ends by itself, in case the test that started it has died.
	lifetime = 2 * time.Minute
	// Faster arrivals would measure how the kernel's queue overflows on a small machine, and not the router.
	arrivalsPerSecond = 4000
)

var (
	host        = flag.String("host", "127.0.0.1", "the router's address")
	port        = flag.Int("port", 8080, "the router's port")
	kind        = flag.String("kind", "", "what each connection does: a key of `clients` in main.go")
	connections = flag.Int("connections", 1, "how many to open")
	streams     = flag.Int("streams", 1, "the requests on each HTTP/2 connection")
	path        = flag.String("path", "/", "what to ask for")
	encoding    = flag.String("encoding", "identity", "the Accept-Encoding of HTTP/2 requests")
)

// A client returns when its connection has ended, or when it has nothing more to do but hold it open.
var clients = map[string]func(net.Conn) error{
	"idle":         awaitReply,
	"half-head":    sendHalfAHead,
	"read":         read,
	"read-slowly":  readSlowly,
	"upload":       upload,
	"http2-unread": askWithoutReading,
	"http2-upload": uploadOverHTTP2,
}

func main() {
	flag.Parse()
	client, known := clients[*kind]
	if !known {
		log.Fatalf("no client of the kind %q", *kind)
	}
	go report()

	start := time.Now()
	for number := range *connections {
		time.Sleep(time.Until(start.Add(time.Duration(number) * time.Second / arrivalsPerSecond)))
		go join(client, start.Add(lifetime))
	}
	time.Sleep(time.Until(start.Add(lifetime)))
}

func join(client func(net.Conn) error, end time.Time) {
	dialer := net.Dialer{Control: smallsocket.Control, KeepAlive: -1, Timeout: 5 * time.Second}
	connection, err := dialer.Dial("tcp", net.JoinHostPort(*host, strconv.Itoa(*port)))
	count("tried")
	if err != nil {
		count("not connected")
		return
	}
	defer connection.Close()
	// Without a reset, the kernel would go on offering unsent bytes after the crowd has gone.
	connection.(*net.TCPConn).SetLinger(0)
	if client(connection) != nil {
		count("cut")
		return
	}
	time.Sleep(time.Until(end))
}
