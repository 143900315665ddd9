// Driver runs in a pod. It sends numbered requests, keeps streams open, and hears from the upstreams what has arrived.
//
// The tests steer it through the API server, with tests/cluster/rig/load.py. It runs one load at a time.
package main

import (
	"context"
	"encoding/json"
	"io"
	"log"
	"net/http"
	"strconv"
	"sync"
	"time"
)

var (
	// lock guards the two below, and all that a load records.
	lock      sync.Mutex
	current   *load
	isBusDown bool

	started = time.Now()
)

// now is the time in every record: seconds since the driver's start.
func now() float64 {
	return time.Since(started).Seconds()
}

func locked[T any](read func() T) T {
	lock.Lock()
	defer lock.Unlock()
	return read()
}

func update(change func()) {
	lock.Lock()
	defer lock.Unlock()
	change()
}

func currentLoad() *load {
	return locked(func() *load { return current })
}

// command serves a function that takes JSON and gives JSON.
func command[In any](path string, run func(In) any) {
	http.HandleFunc("POST "+path, func(reply http.ResponseWriter, request *http.Request) {
		var input In
		if err := json.NewDecoder(request.Body).Decode(&input); err != nil {
			http.Error(reply, err.Error(), http.StatusBadRequest)
			return
		}
		output := run(input)
		reply.Write(locked(func() []byte {
			text, _ := json.Marshal(output)
			return text
		}))
	})
}

func main() {
	command("/start", func(wanted plan) any {
		update(func() { current = start(wanted) })
		return nil
	})
	command("/settle", func(flows []string) any { return currentLoad().settle(flows) })
	command("/stop", func(any) any { return currentLoad().stop() })
	command("/record", func(any) any { return currentLoad() })
	command("/now", func(any) any { return now() })
	command("/bus", func(isUp bool) any {
		update(func() { isBusDown = !isUp })
		return nil
	})
	command("/fetch", fetch)
	http.HandleFunc("POST /arrivals", noteArrival)
	http.HandleFunc("GET /ready", func(http.ResponseWriter, *http.Request) {})
	log.Fatal(http.ListenAndServe(":9000", nil))
}

func noteArrival(reply http.ResponseWriter, request *http.Request) {
	query := request.URL.Query()
	number, _ := strconv.Atoi(query.Get("number"))
	reply.WriteHeader(locked(func() int {
		if isBusDown && query.Get("publish") == "true" {
			return http.StatusServiceUnavailable
		}
		if sent, known := byNumber[number]; known {
			sent.Arrivals = append(sent.Arrivals, query.Get("process"))
		}
		return http.StatusNoContent
	}))
}

// fetch makes one GET from inside the cluster, and follows no redirect. The status is 0 if no reply came.
func fetch(wanted struct {
	URL     string
	Host    string
	Headers map[string]string
	Seconds time.Duration
}) any {
	waiting, end := context.WithTimeout(context.Background(), wanted.Seconds*time.Second)
	defer end()
	request, err := http.NewRequestWithContext(waiting, http.MethodGet, wanted.URL, nil)
	if err != nil {
		log.Fatal(err)
	}
	request.Host = wanted.Host
	for name, value := range wanted.Headers {
		request.Header.Set(name, value)
	}
	reply, err := client.Transport.RoundTrip(request)
	if err != nil {
		return map[string]any{"status": 0, "text": err.Error()}
	}
	defer reply.Body.Close()
	text, _ := io.ReadAll(reply.Body)
	return map[string]any{"status": reply.StatusCode, "headers": reply.Header, "text": string(text)}
}
