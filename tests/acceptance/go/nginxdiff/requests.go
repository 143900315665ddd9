package main

import (
	"fmt"
	"slices"
	"strings"
)

const requestsPerFile = 50

type request struct {
	method, target, version string
	headers                 []string
	body                    string
	// The client's own address, and the port that it connects to.
	from string
	port int
	// How many requests just like it came before. They count against the same limits.
	repeat int
}

func (r request) header(name string) string {
	for _, header := range r.headers {
		if key, value, _ := strings.Cut(header, ":"); strings.EqualFold(key, name) {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

func (r request) path() string {
	path, _, _ := strings.Cut(r.target, "?")
	return path
}

func (r request) bytes() []byte {
	headers, body := slices.Clone(r.headers), r.body
	if r.header("transfer-encoding") != "" {
		body = fmt.Sprintf("%x\r\n%s\r\n0\r\n\r\n", len(body), body)
	} else if body != "" {
		headers = append(headers, fmt.Sprint("Content-Length: ", len(body)))
	}
	first := r.method + " " + r.target + " HTTP/" + r.version
	return []byte(strings.Join(slices.Concat([]string{first}, headers, []string{"", body}), "\r\n"))
}

func (f *file) requests() []request {
	var all []request
	for len(all) < requestsPerFile {
		next := f.request()
		if f.uses["limits"] {
			next.headers = append(next.headers, fmt.Sprint("X-Case: ", len(all)))
		}
		if !f.uses["limits"] || f.chance(70) {
			all = append(all, next)
			continue
		}
		for next.repeat = range 3 {
			all = append(all, next)
		}
	}
	return all[:requestsPerFile]
}

func (f *file) request() request {
	r := request{target: f.target(), version: "1.1", port: plainPort, from: f.pick("127.0.0.1", "127.0.0.2", "127.0.0.4")}
	r.method = f.pick("GET", "GET", "GET", "GET", "GET", "GET", "HEAD", "POST", "POST", "OPTIONS", "DELETE", "PUT")
	if f.hasSecondPort && f.chance(30) {
		r.port = secondPort
		if f.secondListener == "proxy_protocol" {
			r.from = "127.0.0.2"
		}
	}
	maybe := func(percent int, headers ...string) {
		if f.chance(percent) {
			r.headers = append(r.headers, strings.Split(f.pick(headers...), "\n")...)
		}
	}
	if f.chance(8) {
		r.version = "1.0"
	}
	if r.version == "1.1" || f.chance(50) {
		maybe(100, "Host: one.test", "Host: one.test", "Host: ONE.test.", "Host: x.one.test:8080", "Host: two.test", "Host: www.two.test",
			"Host: www.other.example", "Host: three.test", "host: 127.0.0.1")
	}
	if r.method == "POST" || r.method == "PUT" {
		r.body = f.pick("", "a=1", "a=1", strings.Repeat("long", 500))
		maybe(50, "Content-Type: application/json")
		if r.body != "" && r.version == "1.1" {
			maybe(15, "Transfer-Encoding: chunked")
		}
	}
	maybe(45, "X-Key: one", "X-Key: two", "x-key: ONE", "X-Key: 0", "X-Key:", "X-Key: one\nX-Key: two", "X-Key: two words", "X-Key: default")
	maybe(20, "Cookie: sid=one", "Cookie: a=1; SID=two; theme=dark", "Cookie: xsid=1\nCookie: sid=one", "Cookie: Theme = light;sid=")
	maybe(8, "Api-Key: dashed", "Api_Key: underscored", "X-User: forged")
	maybe(25, "X-Forwarded-For: 10.2.0.1", "X-Forwarded-For: 10.2.0.1, 10.1.0.1", "X-Forwarded-For: 192.0.2.1\nX-Forwarded-For: 10.1.0.1",
		"X-Real-IP: 10.2.0.1", "X-Client: 10.2.0.1:99", "X-Forwarded-For: ::1", "X-Forwarded-For: unknown")
	maybe(15, "X-Forwarded-Proto: https", "X-Forwarded-Proto: http\nX-Forwarded-Host: front.test")
	maybe(30, "X-Reply: 404", "X-Reply: 401", "X-Reply: 403", "X-Reply: 500", "X-Reply: 503", "X-Reply: 201", "X-Reply: 204",
		"X-Reply: 302 http://elsewhere.test/x", "X-Reply: 302 /next", "X-Reply: 302 own", "X-Reply: 200 text/css", "X-Reply: 200 text/html")
	if f.uses["auth"] {
		maybe(45, "X-Auth: 401", "X-Auth: 401 https://login.test/", "X-Auth: 401 /docs/start.htm", "X-Auth: 403", "X-Auth: 500", "X-Auth: 302 /in", "X-Auth: 204")
	}
	if f.uses["gzip"] || f.uses["files"] {
		maybe(35, "Accept-Encoding: gzip", "Accept-Encoding: gzip", "Accept-Encoding: br, GZIP;q=0.5", "Accept-Encoding: gzip;q=0", "Accept-Encoding: gzip\nVia: 1.1 front")
	}
	if f.uses["files"] || f.chance(20) {
		maybe(12, "Range: bytes=2-5", "Range: bytes=-5", "Range: bytes=-5000", "Range: bytes=5000-", "Range: bytes=0-", "Range: bytes=0-1,4-5",
			"Range: lines=1-2", "Range: bytes=2-5\nIf-Range: "+modified, "Range: bytes=2-5\nIf-Range: "+earlier)
		maybe(12, "If-Modified-Since: "+modified, "If-Modified-Since: "+earlier, "If-Modified-Since: "+later, "If-None-Match: *",
			`If-None-Match: "other"`, `If-Match: "other"`, "If-Match: *", "If-Unmodified-Since: "+earlier, "If-Unmodified-Since: "+later)
	}
	return r
}

func (f *file) target() string {
	path := f.pick(prefixes...)
	if len(f.paths) > 0 && f.chance(60) {
		path = f.pick(f.paths...)
	}
	if roll := f.IntN(100); roll < 12 && path != "/" {
		path = strings.TrimSuffix(path, "/")
	} else if roll < 80 {
		if !strings.HasSuffix(path, "/") && f.chance(85) {
			path += "/"
		}
		path += f.pick(append([]string{"x", "b/", "b", "docs", "missing.js", "only.js", "page", "sp%20ace.txt", "b/app.js"}, fileNames...)...)
	} else if roll < 83 {
		path = f.pick("/auth", "/page.html", "/declared")
	}
	if f.chance(25) {
		path = f.respell(path)
	}
	return path + f.pick("", "", "", "", "", "?q=one", "?q=two&Q=1", "?x=%2F+y&q=0", "?", "?xq=1&q")
}

// respell gives a path that is awkward, and mostly means the same.
func (f *file) respell(path string) string {
	at := f.IntN(len(path))
	slash := strings.LastIndex(path[:at+1], "/")
	switch f.IntN(10) {
	case 0, 1, 2:
		if at > 0 && !strings.Contains(path, "%") {
			return path[:at] + fmt.Sprintf(f.pick("%%%02x", "%%%02X"), path[at]) + path[at+1:]
		}
	case 3, 4, 5:
		return path[:slash] + f.pick("/", "/.", "/x/..", "/x/%2e%2E", "/x//..", "/..", "%2Fx/..") + path[slash:]
	case 6:
		return path[:at] + strings.ToUpper(path[at:])
	}
	return path + f.pick(".", "/.", "/..", "%20", "%0a", ";v=1", "%3Fq", "%25", "%C3%A9", "%FF", "+", "%00", "%zz")
}
