// Sender posts numbered, signed webhooks to a router on this machine. Like GitHub, it never sends one again.
//
// It writes a line of JSON for each answer to standard output or, with -measure, one line for all of them. On SIGTERM
// it begins no more webhooks, and waits for the answers that it is owed.
package main

import (
	"context"
	"encoding/json"
	"flag"
	"log"
	"net/http"
	"net/netip"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"
)

// A sender ends by itself, in case the test that started it has died.
const lifetime = 10 * time.Minute

var (
	router   = flag.String("router", "127.0.0.1:8080", "the router's address, on loopback")
	path     = flag.String("path", "/webhooks/runtime/github", "where to post")
	first    = flag.Int("first", 0, "the number of the first webhook")
	count    = flag.Int("count", 1, "how many to send")
	size     = flag.Int("size", 1000, "the bytes in each body")
	senders  = flag.Int("senders", 1, "the most webhooks that wait for an answer at once")
	rate     = flag.Int("rate", 0, "begin this many a second, each on a new connection (0: as fast as answers come)")
	patience = flag.Duration("patience", 10*time.Second, "how long to wait for an answer")
	measure  = flag.Bool("measure", false, "report only how fast the webhooks were stored")
	journal  = log.New(os.Stdout, "", 0)
)

func main() {
	flag.Parse()
	if address, err := netip.ParseAddrPort(*router); err != nil || !address.Addr().IsLoopback() {
		log.Fatalf("expected an address on loopback with its port, found %q", *router)
	}
	terminated, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	running, end := context.WithTimeout(terminated, lifetime)
	defer end()

	answers := make(chan answer, *senders)
	go sendAll(running, answers)
	if *measure {
		report(summarise(answers))
		return
	}
	for answer := range answers {
		report(answer)
	}
}

func sendAll(running context.Context, answers chan<- answer) {
	transport := &http.Transport{MaxIdleConnsPerHost: *senders, DisableKeepAlives: *rate > 0}
	client := &http.Client{Transport: transport, Timeout: *patience}
	filler := newFiller(*size)
	places := make(chan struct{}, *senders)
	var waiting sync.WaitGroup

	start := time.Now()
	for index := 0; index < *count && running.Err() == nil; index++ {
		if *rate > 0 {
			time.Sleep(time.Until(start.Add(time.Duration(index) * time.Second / time.Duration(*rate))))
		}
		places <- struct{}{}
		waiting.Add(1)
		go func() {
			defer waiting.Done()
			answers <- post(client, *first+index, filler)
			<-places
		}()
	}
	waiting.Wait()
	close(answers)
}

func report(value any) {
	line, _ := json.Marshal(value)
	journal.Print(string(line))
}
