// Package ledger is how an upstream in the cluster tells the driver that a request has arrived.
//
// It does so before it answers, so the record outlives a pod that is killed.
package ledger

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"time"
)

const (
	// NumberHeader holds a request's number.
	NumberHeader = "X-GitHub-Delivery"
	// ReplyHeader is on every reply that an upstream has made, and on none that a proxy has.
	ReplyHeader = "X-Stand-In"
)

var (
	// Process tells this run of the program from all others.
	Process = rand.Text()
	client  = &http.Client{Timeout: 30 * time.Second, Transport: &http.Transport{MaxIdleConnsPerHost: 256}}
)

// Record notes the arrival of a request. With `publish`, it fails while the driver plays a bus that is down.
func Record(request *http.Request, publish bool) error {
	query := url.Values{
		"number":  {request.Header.Get(NumberHeader)},
		"process": {Process},
		"publish": {fmt.Sprint(publish)},
	}
	reply, err := client.Post("http://"+os.Getenv("DRIVER")+"/arrivals?"+query.Encode(), "", nil)
	if err != nil {
		return err
	}
	reply.Body.Close()
	if reply.StatusCode != http.StatusNoContent {
		return fmt.Errorf("the driver answered %s", reply.Status)
	}
	return nil
}

// Upstream marks a handler's replies, and adds /crash, which ends the process as abruptly as SIGKILL does.
func Upstream(handler http.Handler) http.Handler {
	return http.HandlerFunc(func(reply http.ResponseWriter, request *http.Request) {
		reply.Header().Set(ReplyHeader, Process)
		if request.URL.Path == "/crash" {
			time.AfterFunc(200*time.Millisecond, func() { os.Exit(137) })
			return
		}
		handler.ServeHTTP(reply, request)
	})
}
