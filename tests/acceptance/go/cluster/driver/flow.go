package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptrace"
	"slices"
	"strconv"
	"time"

	"acceptance/internal/ledger"
	"acceptance/internal/signature"
)

var (
	// Each request has a connection of its own, so Go never repeats one. It waits a little longer than GitHub does.
	client   = &http.Client{Timeout: 12 * time.Second, Transport: &http.Transport{DisableKeepAlives: true, DialContext: dial}}
	byNumber = map[int]*sent{}
)

// A flow is a series of like requests, or a stream that is opened again whenever it ends.
type flow struct {
	Name string `json:"name"`
	// Kind is GET, POST, websocket or events.
	Kind string `json:"kind"`
	URL  string `json:"url"`
	Rate int    `json:"rate"`
	Size int    `json:"size"`

	Sent []*sent `json:"sent"`
	// Cuts says why each stream ended that had begun to flow.
	Cuts          []string `json:"cuts"`
	OutOfOrder    int      `json:"outOfOrder"`
	lastMessageAt float64
}

type sent struct {
	Number int     `json:"number"`
	Begun  float64 `json:"begun"`
	Ended  float64 `json:"ended"`
	// Connected says whether the proxy took the connection.
	Connected bool `json:"connected"`
	// Status is 0 if no reply came, and Text is then the error.
	Status       int    `json:"status"`
	Text         string `json:"text"`
	RequestID    string `json:"request_id"`
	FromUpstream bool   `json:"from_upstream"`
	// Echoed says whether the reply has this request's number.
	Echoed bool `json:"echoed"`
	// Arrivals names the process of each upstream that took it.
	Arrivals []string `json:"arrivals"`
}

func (f *flow) isStream() bool {
	return f.Kind == "websocket" || f.Kind == "events"
}

func (f *flow) hasWorkedSince(since float64) bool {
	if f.isStream() {
		return f.lastMessageAt > since
	}
	run := 0
	for _, s := range slices.Backward(f.Sent) {
		if s.Ended == 0 && run == 0 {
			continue
		}
		if s.Begun < since || s.Status/100 != 2 || run == settledRun {
			break
		}
		run++
	}
	return run == settledRun
}

func (f *flow) send() {
	record := &sent{Begun: now(), Arrivals: []string{}}
	update(func() {
		record.Number = len(byNumber) + 1
		byNumber[record.Number] = record
		f.Sent = append(f.Sent, record)
	})
	trace := &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { update(func() { record.Connected = true }) }}
	reply, err := client.Do(f.request(record.Number).WithContext(httptrace.WithClientTrace(context.Background(), trace)))
	var text []byte
	if err == nil {
		text, err = io.ReadAll(reply.Body)
		reply.Body.Close()
	}
	update(func() {
		record.Ended = now()
		if err != nil {
			record.Text = err.Error()
			return
		}
		record.Status, record.Text = reply.StatusCode, string(text)
		record.RequestID = reply.Header.Get("X-Request-Id")
		record.FromUpstream = reply.Header.Get(ledger.ReplyHeader) != ""
		record.Echoed = reply.Header.Get(ledger.NumberHeader) == strconv.Itoa(record.Number)
	})
}

// request makes a GET, or a POST that is signed as a webhook of GitHub's is.
func (f *flow) request(number int) *http.Request {
	var body []byte
	if f.Kind == http.MethodPost {
		body = fmt.Appendf(nil, "%0*d", f.Size, number)
	}
	request, err := http.NewRequest(f.Kind, f.URL, bytes.NewReader(body))
	if err != nil {
		log.Fatal(err)
	}
	request.Header.Set(ledger.NumberHeader, strconv.Itoa(number))
	if body != nil {
		signed, _ := signature.Of(bytes.NewReader(body))
		request.Header.Set(signature.Header, signed)
		request.Header.Set("X-GitHub-Event", "push")
	}
	return request
}
