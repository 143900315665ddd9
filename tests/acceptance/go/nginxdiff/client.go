package main

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"time"
)

// patience only tells a hang from an answer.
const patience = 30 * time.Second

// The statuses of an outcome without a reply.
const (
	closed = 0
	hung   = -1
)

// An outcome is all that came of one request.
type outcome struct {
	status   int
	headers  fields
	body     string
	arrivals []*arrival
}

// A client keeps one connection for each pair of its own address and the proxy's port.
type client struct {
	certificate tls.Certificate
	open        map[string]*connection
}

type connection struct {
	net.Conn
	tcp     *net.TCPConn
	replies *bufio.Reader
}

func (c *client) hangUp() {
	for key := range c.open {
		c.drop(key)
	}
}

// drop resets a connection, so that thousands of them do not wait in the kernel.
func (c *client) drop(key string) {
	c.open[key].tcp.SetLinger(0)
	c.open[key].tcp.Close()
	delete(c.open, key)
}

func (c *client) connect(r request, secondListener string) *connection {
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(r.from)}}
	tcp := must(dialer.Dial("tcp", fmt.Sprint("127.0.0.1:", r.port))).(*net.TCPConn)
	var stream net.Conn = tcp
	if r.port == secondPort && secondListener == "ssl" {
		stream = tls.Client(tcp, &tls.Config{InsecureSkipVerify: true, Certificates: []tls.Certificate{c.certificate}})
	} else if r.port == secondPort && secondListener == "proxy_protocol" {
		io.WriteString(tcp, "PROXY TCP4 10.2.0.1 127.0.0.1 40000 8081\r\n")
	}
	return &connection{stream, tcp, bufio.NewReader(stream)}
}

func (c *client) send(r request, secondListener string) *outcome {
	key := fmt.Sprint(r.from, r.port)
	if c.open[key] == nil {
		c.open[key] = c.connect(r, secondListener)
	}
	link := c.open[key]
	link.SetDeadline(time.Now().Add(patience))
	link.Write(r.bytes())
	reply, err := http.ReadResponse(link.replies, &http.Request{Method: r.method})
	var body []byte
	if err == nil {
		body, err = io.ReadAll(reply.Body)
	}
	// Either proxy may close after it has left a body unread.
	if err != nil || reply.Close || r.body != "" || r.version == "1.0" {
		c.drop(key)
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return &outcome{status: hung, headers: fields{}}
	} else if err != nil {
		return &outcome{status: closed, headers: fields{}}
	}
	if reply.Header.Get("Content-Encoding") == "gzip" && reply.StatusCode != http.StatusPartialContent {
		if unpacker, err := gzip.NewReader(bytes.NewReader(body)); err == nil {
			body, _ = io.ReadAll(unpacker)
		}
	}
	return &outcome{status: reply.StatusCode, headers: fieldsOf(reply.Header), body: string(body)}
}
