package main

import (
	"context"
	"net"
	"slices"
	"sync"
	"time"
)

const (
	// A load ends by itself, in case the test that started it has died.
	lifetime = 15 * time.Minute
	// A flow has settled once so many of its requests in a row have succeeded.
	settledRun    = 5
	settlingLimit = 50 * time.Second
	probeInterval = 100 * time.Millisecond
)

type plan struct {
	Flows []*flow `json:"flows"`
	// Services maps a name to the address of a Service that is probed directly, to learn when it had no pod.
	Services map[string]string `json:"services"`
}

type load struct {
	Flows []*flow `json:"flows"`
	// Accepted has the times at which a connection was begun that the Service then accepted.
	Accepted map[string][]float64 `json:"accepted"`

	end     context.CancelFunc
	working sync.WaitGroup
}

func start(wanted plan) *load {
	running, end := context.WithTimeout(context.Background(), lifetime)
	l := &load{Flows: wanted.Flows, Accepted: map[string][]float64{}, end: end}
	for _, f := range l.Flows {
		if f.isStream() {
			l.spawn(func() { f.follow(running) })
		} else {
			l.every(running, time.Second/time.Duration(f.Rate), f.send)
		}
	}
	for name, address := range wanted.Services {
		l.every(running, probeInterval, func() { l.probe(name, address) })
	}
	return l
}

func (l *load) spawn(work func()) {
	l.working.Add(1)
	go func() {
		defer l.working.Done()
		work()
	}()
}

// every keeps its pace however long the work takes, as senders that know nothing of each other do.
func (l *load) every(running context.Context, interval time.Duration, work func()) {
	l.spawn(func() {
		for ticks := time.Tick(interval); running.Err() == nil; <-ticks {
			l.spawn(work)
		}
	})
}

func (l *load) probe(name, address string) {
	begun := now()
	// This ends before the kernel would send its SYN again, which might meet a later pod.
	if connection, err := net.DialTimeout("tcp", address, 900*time.Millisecond); err == nil {
		connection.Close()
		update(func() { l.Accepted[name] = append(l.Accepted[name], begun) })
	}
}

// settle waits until these flows work from now on, and gives the names of those that do not.
func (l *load) settle(names []string) []string {
	since := now()
	for deadline := time.Now().Add(settlingLimit); ; time.Sleep(50 * time.Millisecond) {
		unsettled := []string{}
		for _, f := range l.Flows {
			if slices.Contains(names, f.Name) && !locked(func() bool { return f.hasWorkedSince(since) }) {
				unsettled = append(unsettled, f.Name)
			}
		}
		if len(unsettled) == 0 || time.Now().After(deadline) {
			return unsettled
		}
	}
}

// stop waits for the answers that are still due.
func (l *load) stop() *load {
	l.end()
	l.working.Wait()
	return l
}
