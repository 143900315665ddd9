// Relay puts a network's delay between a proxy and its upstream, so that a request and a close can cross on the wire.
package main

import (
	"flag"
	"io"
	"log"
	"net"
	"time"
)

// How long a new connection waits for the upstream to listen.
const patience = 10 * time.Second

func main() {
	listen := flag.String("listen", "", "the address to serve")
	upstream := flag.String("upstream", "", "the address to pass connections to")
	roundTrip := flag.Duration("round-trip", 2*time.Millisecond, "the delay there and back")
	flag.Parse()

	listener, err := net.Listen("tcp4", *listen)
	if err != nil {
		log.Fatal(err)
	}
	for {
		client, err := listener.Accept()
		if err != nil {
			log.Fatal(err)
		}
		go relay(client, *upstream, *roundTrip)
	}
}

func relay(client net.Conn, address string, roundTrip time.Duration) {
	defer client.Close()
	upstream, err := dial(address)
	if err != nil {
		log.Print(err)
		return
	}
	defer upstream.Close()

	replied := make(chan struct{})
	go func() {
		forward(client.(*net.TCPConn), upstream, roundTrip/2)
		close(replied)
	}()
	// On a real network the handshake takes a round trip, before which the client can send nothing.
	time.Sleep(roundTrip)
	forward(upstream.(*net.TCPConn), client, roundTrip/2)
	<-replied
}

// dial waits for an upstream that listens. So new connections go to a new pod from the very moment at which the old one
// closes its port, however long the test takes to change the Service.
func dial(address string) (net.Conn, error) {
	deadline := time.Now().Add(patience)
	for {
		connection, err := net.Dial("tcp4", address)
		if err == nil || time.Now().After(deadline) {
			return connection, err
		}
		time.Sleep(time.Millisecond)
	}
}

// forward passes on each piece of the stream, and then its end, a delay after it came.
func forward(to *net.TCPConn, from io.Reader, delay time.Duration) {
	type piece struct {
		data []byte
		due  time.Time
	}
	onTheWire := make(chan piece, 64)
	go func() {
		defer close(onTheWire)
		for {
			buffer := make([]byte, 4096)
			size, err := from.Read(buffer)
			onTheWire <- piece{buffer[:size], time.Now().Add(delay)}
			if err != nil {
				return
			}
		}
	}()
	for next := range onTheWire {
		time.Sleep(time.Until(next.due))
		// What is sent to a peer that has closed is lost, and the other direction reports that close.
		to.Write(next.data)
	}
	to.CloseWrite()
}
