package main

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"
)

const (
	uploadSize       = 100 << 20
	slowBytesASecond = 16 << 10
)

var (
	halfHead = append([]byte("GET / HTTP/1.1\r\nHost: a\r\nX-Padding: "), bytes.Repeat([]byte("x"), 100<<10)...)
	zeros    = make([]byte, 64<<10)
)

func sendHalfAHead(connection net.Conn) error {
	if _, err := connection.Write(halfHead); err != nil {
		return err
	}
	return awaitReply(connection)
}

func upload(connection net.Conn) error {
	fmt.Fprintf(connection, "POST %s HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n", *path, uploadSize)
	go func() {
		for range uploadSize / len(zeros) {
			if _, err := connection.Write(zeros); err != nil {
				return
			}
		}
	}()
	return awaitReply(connection)
}

func read(connection net.Conn) error {
	return download(connection, 0)
}

func readSlowly(connection net.Conn) error {
	return download(connection, time.Second)
}

// download reads a reply that has no end, so any end is an error.
func download(connection net.Conn, pause time.Duration) error {
	fmt.Fprintf(connection, "GET %s HTTP/1.1\r\nHost: a\r\n\r\n", *path)
	reply, err := readHead(connection)
	if err != nil || reply.StatusCode != http.StatusOK {
		return err
	}
	for piece := make([]byte, slowBytesASecond); ; time.Sleep(pause) {
		if _, err := io.ReadFull(reply.Body, piece); err != nil {
			return err
		}
	}
}

func awaitReply(connection net.Conn) error {
	_, err := readHead(connection)
	return err
}

func readHead(connection net.Conn) (*http.Response, error) {
	reply, err := http.ReadResponse(bufio.NewReader(connection), nil)
	if err == nil {
		countReply(reply)
	}
	return reply, err
}
