package main

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"log"
	"net/http"
	"strconv"
	"time"

	"acceptance/internal/signature"
)

// Each body begins with its number in this many digits, so that no signature fits two webhooks.
const digits = 12

var started = time.Now()

// An answer's times are in seconds since the sender started. Its status is 0 if none came.
type answer struct {
	Number   int     `json:"number"`
	Begun    float64 `json:"begun"`
	Answered float64 `json:"answered"`
	Status   int     `json:"status"`
	Text     string  `json:"text"`
}

// newFiller makes the rest of a body. It is random, so it neither compresses nor survives being treated as text.
func newFiller(size int) []byte {
	filler := make([]byte, max(size-digits, 0))
	rand.Read(filler)
	return filler
}

func post(client *http.Client, number int, filler []byte) answer {
	body := func() io.Reader {
		return io.MultiReader(bytes.NewReader(fmt.Appendf(nil, "%0*d", digits, number)), bytes.NewReader(filler))
	}
	request, err := http.NewRequest(http.MethodPost, "http://"+*router+*path, body())
	if err != nil {
		log.Fatal(err)
	}
	signed, _ := signature.Of(body())
	request.ContentLength = int64(digits + len(filler))
	request.Header.Set(signature.Header, signed)
	request.Header.Set("X-GitHub-Delivery", strconv.Itoa(number))
	request.Header.Set("X-GitHub-Event", "push")

	result := answer{Number: number, Begun: time.Since(started).Seconds()}
	if reply, err := client.Do(request); err != nil {
		result.Text = err.Error()
	} else {
		// The status alone acknowledges a webhook, even if the text is cut short.
		text, _ := io.ReadAll(reply.Body)
		reply.Body.Close()
		result.Status, result.Text = reply.StatusCode, string(text)
	}
	result.Answered = time.Since(started).Seconds()
	return result
}
