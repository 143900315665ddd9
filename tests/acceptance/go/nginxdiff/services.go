package main

import (
	"bufio"
	"cmp"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"strconv"
	"strings"
	"sync"
)

const (
	serviceA     = "127.0.1.1:9001"
	serviceATwin = "127.0.1.2:9001"
	serviceB     = "127.0.1.1:9002"
	serviceAuth  = "127.0.1.1:9003"
	serviceTLS   = "127.0.1.1:9004"
	serviceGRPC  = "127.0.1.1:9005"
	serviceGRPCS = "127.0.1.1:9006"
	deadService  = "127.0.1.1:9009"
)

// ownLocation is a redirect in which a service names itself.
const ownLocation = "http://" + serviceA + "/v/next"

// fields holds headers by their names in lower case. The values of one name are on lines of their own.
type fields map[string]string

func (f fields) add(name, value string) {
	name = strings.ToLower(name)
	if before, isRepeated := f[name]; isRepeated {
		value = before + "\n" + value
	}
	f[name] = value
}

func fieldsOf(header http.Header) fields {
	all := fields{}
	for name, values := range header {
		all.add(name, strings.Join(values, "\n"))
	}
	return all
}

// An arrival is a request as an upstream or the auth service got it.
type arrival struct {
	service, method, target, body string
	headers                       fields
	serverName                    string
	hasCertificate                bool
}

// services are the stand-ins behind both proxies. They last for the whole run.
type services struct {
	sync.Mutex
	arrivals []*arrival
	caller   proxy
}

func startServices(certificate tls.Certificate) *services {
	s := &services{}
	secure := &tls.Config{Certificates: []tls.Certificate{certificate}, ClientAuth: tls.RequestClientCert, SessionTicketsDisabled: true}
	listen := func(address string) net.Listener { return must(net.Listen("tcp", address)) }
	for address, name := range map[string]string{serviceA: "a", serviceATwin: "a", serviceB: "b", serviceAuth: "auth"} {
		go s.accept(listen(address), name)
	}
	go s.accept(tls.NewListener(listen(serviceTLS), secure), "tls")

	var protocols http.Protocols
	protocols.SetHTTP1(true)
	protocols.SetHTTP2(true)
	protocols.SetUnencryptedHTTP2(true)
	server := func() *http.Server {
		return &http.Server{Handler: s, Protocols: &protocols, TLSConfig: secure.Clone(), ErrorLog: log.New(io.Discard, "", 0)}
	}
	go server().Serve(listen(serviceGRPC))
	go server().ServeTLS(listen(serviceGRPCS), "", "")
	return s
}

// take gives the arrivals since the last call, and notes who makes the next ones.
func (s *services) take(caller proxy) []*arrival {
	s.Lock()
	defer s.Unlock()
	taken := s.arrivals
	s.arrivals, s.caller = nil, caller
	return taken
}

func (s *services) note(got *arrival, state *tls.ConnectionState) {
	if state != nil {
		got.serverName, got.hasCertificate = state.ServerName, len(state.PeerCertificates) > 0
	}
	s.Lock()
	defer s.Unlock()
	s.arrivals = append(s.arrivals, got)
}

func (s *services) accept(listener net.Listener, name string) {
	for {
		go s.serve(must(listener.Accept()), name)
	}
}

// serve reads by hand, since net/http would refuse some of what nginx sends.
func (s *services) serve(connection net.Conn, name string) {
	defer connection.Close()
	reader := bufio.NewReader(connection)
	first, err := reader.ReadString('\r')
	if err != nil {
		return
	}
	got := &arrival{service: name, headers: fields{}}
	got.method, got.target, _ = strings.Cut(first[:max(strings.LastIndex(first, " "), 0)], " ")
	for {
		text, err := reader.ReadString('\r')
		if err != nil {
			return
		}
		key, value, isField := strings.Cut(strings.Trim(text, "\r\n"), ":")
		if !isField {
			break
		}
		got.headers.add(key, strings.Trim(value, " "))
	}
	reader.Discard(1)
	length, _ := strconv.Atoi(got.headers["content-length"])
	s.Lock()
	// nginx writes a short body along with its head, and may announce one that it never sends.
	if s.caller == nginx && reader.Buffered() == 0 {
		length = 0
	}
	s.Unlock()
	source := io.LimitReader(reader, int64(length))
	if got.headers["transfer-encoding"] != "" {
		source = httputil.NewChunkedReader(reader)
	}
	body, err := io.ReadAll(source)
	if err != nil {
		return
	}
	got.body = string(body)
	var state *tls.ConnectionState
	if secure, isSecure := connection.(*tls.Conn); isSecure {
		found := secure.ConnectionState()
		state = &found
	}
	s.note(got, state)

	status, header, text := answer(got)
	var reply strings.Builder
	fmt.Fprintf(&reply, "HTTP/1.1 %d %s\r\nConnection: close\r\n", status, http.StatusText(status))
	header.Write(&reply)
	reply.WriteString("\r\n")
	if got.method != "HEAD" {
		reply.WriteString(text)
	}
	io.WriteString(connection, reply.String())
}

// ServeHTTP is for `grpc_pass`, where nginx speaks HTTP/2.
func (s *services) ServeHTTP(reply http.ResponseWriter, asked *http.Request) {
	body, err := io.ReadAll(asked.Body)
	if err != nil {
		return
	}
	got := &arrival{service: "grpc", method: asked.Method, target: asked.RequestURI, body: string(body), headers: fieldsOf(asked.Header)}
	got.headers["host"] = asked.Host
	// The server has joined the cookies that came by HTTP/2.
	got.headers["cookie"] = strings.ReplaceAll(got.headers["cookie"], "\n", "; ")
	s.note(got, asked.TLS)
	status, header, text := answer(got)
	for name, values := range header {
		reply.Header()[name] = values
	}
	if asked.ProtoMajor == 1 {
		reply.Header().Set("Connection", "close")
	}
	reply.WriteHeader(status)
	io.WriteString(reply, text)
}

// answer gives the reply that the request asks for: a status, and perhaps a type or where to go.
func answer(got *arrival) (int, http.Header, string) {
	wish := map[string]string{"auth": got.headers["x-auth"], "b": ""}
	asked, isSpecial := wish[got.service]
	if !isSpecial {
		asked = got.headers["x-reply"]
	}
	code, detail, _ := strings.Cut(cmp.Or(asked, "200"), " ")
	status := must(strconv.Atoi(code))
	header := http.Header{
		"Server": {"stand-in"}, "X-Service": {got.service}, "X-Up": {"1"}, "X-User": {"ada"}, "Cache-Control": {"private"}, "Expires": {later},
		"Set-Cookie": {"session=1; Path=/v/x; Domain=.inner.test", "other=2;path=/;domain=Inner.test;HttpOnly"},
	}
	text := strings.Repeat("reply of "+got.service+"\n", 4)
	if status == http.StatusNoContent {
		return status, header, ""
	}
	header.Set("Content-Length", strconv.Itoa(len(text)))
	header.Set("Content-Type", "text/plain")
	switch {
	case detail == "own":
		header.Set("Location", ownLocation)
	case strings.HasPrefix(detail, "text/"):
		header.Set("Content-Type", detail)
	case detail != "":
		header.Set("Location", detail)
	}
	if status == http.StatusUnauthorized {
		header["Www-Authenticate"] = []string{"Bearer", `Basic realm="x"`}
	}
	return status, header, text
}
