package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"sync"
	"time"
)

var (
	tally     = map[string]int{}
	tallyLock sync.Mutex
)

func count(outcome string) {
	tallyLock.Lock()
	defer tallyLock.Unlock()
	tally[outcome]++
}

// countReply tells the router's orderly refusal from any other reply.
func countReply(reply *http.Response) {
	if reply.StatusCode == http.StatusServiceUnavailable && reply.Header.Get("Retry-After") != "" {
		count("refused")
	} else {
		count(strconv.Itoa(reply.StatusCode))
	}
}

func report() {
	for range time.Tick(200 * time.Millisecond) {
		tallyLock.Lock()
		line, _ := json.Marshal(tally)
		tallyLock.Unlock()
		fmt.Printf("%s\n", line)
	}
}
