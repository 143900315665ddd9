package main

import (
	"fmt"
	"slices"
	"strings"
)

const (
	plainPort  = 8080
	secondPort = 8081
)

// A file is one generated configuration, with what a client must know to talk to it.
type file struct {
	dice
	number uint64
	root   *node
	// The `http` block, or the root if the file is only the contents of that.
	http *node
	// What the second port expects: nothing, "ssl" or "proxy_protocol". It may be closed.
	secondListener string
	hasSecondPort  bool
	serverCount    int
	// The features that this file draws from. A few at a time meet each other more often than all would.
	uses map[string]bool
	// The paths that its locations are written for.
	paths []string
}

var features = []string{
	"files", "script", "access", "auth", "errors", "limits", "headers", "gzip", "maps", "nesting", "replies", "realip",
}

func generate(number uint64) *file {
	f := &file{dice: newDice(number), number: number, root: &node{}, uses: map[string]bool{}, serverCount: 1}
	for _, feature := range features {
		f.uses[feature] = f.chance(40)
	}
	f.uses["tls"], f.uses["grpc"] = f.chance(4), f.chance(5)
	f.http = f.root
	if f.chance(40) {
		f.http = &node{text: "http", isBlock: true, isNeeded: true}
		events := &node{text: "events", isBlock: true, isNeeded: true, children: f.tuning("events")}
		f.root.add(f.tuning("main")...)
		f.root.add(processSettings()...)
		f.root.add(events, f.http)
		f.http.add(temporaryPaths()...)
		if f.chance(70) {
			f.http.add(line("include", f.pick("mime.types", "own/mime.types")))
		}
	}
	if f.chance(25) {
		f.serverCount = 1 + f.upTo(2)
	}
	f.hasSecondPort = f.uses["tls"] || f.chance(25)
	if f.uses["tls"] {
		f.secondListener = "ssl"
	} else if f.hasSecondPort && f.uses["realip"] && f.chance(60) {
		f.secondListener = "proxy_protocol"
	}
	f.http.add(f.tuning("http")...)
	f.declarations()
	f.settings(f.http, &scope{}, 8)
	for index := range f.serverCount {
		f.http.add(f.server(index))
	}
	return f
}

// declarations adds what the servers refer to, and what they must all agree on.
func (f *file) declarations() {
	pool := block("upstream pool", line("server", serviceA, f.pick("", "weight=2", "max_fails=0 fail_timeout=1s max_conns=0")))
	if f.chance(30) {
		pool.add(line("server", f.pick(serviceATwin, deadService+" down", deadService+" backup")))
	} else if f.chance(30) {
		pool.children = slices.Insert(pool.children, 0, line(f.pick("ip_hash", "hash $uri consistent", "least_conn", "random")))
	}
	pool.add(f.tuning("upstream")...)
	f.http.add(pool, block("upstream Other", line("server", serviceB)))
	if f.uses["tls"] {
		f.http.add(block("upstream secure.test", line("server", serviceTLS)))
		f.listenerTLS()
	}
	if f.chance(10) {
		f.http.add(line("resolver 127.0.0.1", f.pick("valid=10s", "ipv6=off", "ipv4=on")))
		f.http.add(block("upstream named", line("zone named 64k"), line("server", serviceB, "resolve")))
	}
	if f.chance(15) {
		f.http.add(line(`log_format own escape=json '$remote_addr "$request" $status $request_time'`))
		f.http.add(line("access_log /dev/null own"))
	}
	if f.chance(20) {
		f.http.add(line("underscores_in_headers", f.pick("on", "on", "off")))
	}
	if f.uses["limits"] {
		key := f.pick("$http_x_case", "$binary_remote_addr$http_x_case", "$http_x_case$host", "$http_x_absent")
		f.http.add(line("limit_req_zone", key, "zone=rate:64k rate=1r/m"), line("limit_conn_zone", key, "zone=open:64k"))
	}
	if f.uses["realip"] {
		f.http.add(line("set_real_ip_from", f.pick("127.0.0.2", "127.0.0.2/31")), line("set_real_ip_from 10.1.0.0/16"))
		if f.secondListener == "proxy_protocol" {
			f.http.add(needed("real_ip_header proxy_protocol"))
		} else if f.chance(70) {
			f.http.add(line("real_ip_header", f.pick("X-Forwarded-For", "X-Forwarded-For", "X-Real-IP", "X-Client")))
		}
		f.http.add(line("real_ip_recursive", f.pick("on", "off")))
	}
	if f.uses["maps"] {
		f.maps()
	}
}

func (f *file) listenerTLS() {
	f.http.add(needed("ssl_certificate tls/cert.pem"), needed("ssl_certificate_key tls/key.pem"))
	f.http.add(line("ssl_protocols", f.pick("TLSv1.2 TLSv1.3", "TLSv1.2")))
	f.http.add(line(f.pick("ssl_client_certificate", "ssl_trusted_certificate"), "tls/cert.pem"))
	f.http.add(line("ssl_verify_client", f.pick("on", "optional", "off")))
}

func (f *file) maps() {
	byHeader := block("map " + f.pick("$http_x_key", "$cookie_sid", "$http_x_key:$scheme") + " $by_header")
	for _, entry := range []string{"default d", "one 1", "TWO 2", `"" 0`, `~^t(?<tail>.+) t-$tail`, `~*E$ ends`, `\default x`} {
		if f.chance(55) {
			byHeader.add(line(entry))
		}
	}
	byPath := block("map " + f.pick("$uri", "$arg_q", "$request_method$uri") + " $by_path")
	if f.chance(30) {
		byPath.add(line("volatile"))
	}
	for _, entry := range []string{"default $request_method", "/a/ 1", "one 0", `~^/a/(.*)$ in-$1`, `~\.js$ script`, `~^POST 1`} {
		if f.chance(55) {
			byPath.add(line(entry))
		}
	}
	byHost := block("map $http_host $by_host", needed("hostnames"))
	for _, entry := range []string{"one.test 1", "*.one.test sub", ".two.test two", "www.* www", "default none"} {
		if f.chance(60) {
			byHost.add(line(entry))
		}
	}
	choice := block("map "+f.pick("$http_x_key", "$http_x_key", "$arg_q")+" $service", needed("default pool"), line("one other"), line("two", serviceB))
	f.http.add(byHeader, byPath, byHost, choice)
}

func (f *file) server(index int) *node {
	server := &node{text: "server", isBlock: true, isNeeded: index == 0}
	listen := needed("listen", f.pick("", "127.0.0.1:", "*:")+fmt.Sprint(plainPort))
	if index == f.serverCount-1 && f.chance(50) {
		listen.text += " " + f.pick("default_server", "default")
	}
	if f.serverCount == 1 {
		listen.text += " " + f.pick("", "", "", "reuseport", "deferred bind", "backlog=64 rcvbuf=64k sndbuf=64k", "fastopen=4 so_keepalive=on")
	}
	server.add(listen)
	if f.hasSecondPort && (index == 0 || f.chance(50)) {
		server.add(needed("listen", fmt.Sprint(secondPort), f.secondListener))
	}
	if index == 0 && f.chance(5) {
		server.add(line("listen [::]:8090 http2", f.pick("ipv6only=on", "ipv6only=off")))
	}
	if f.chance(75) {
		names := []string{"one.test", "*.one.test", ".two.test", "www.*", `~^w+\.`, `~TEST$`, "_", `""`, "Three.Test"}
		server.add(line("server_name", f.pick(names...), f.pick(append(names, "", "", "", "")...)))
	}
	inside := &scope{}
	f.settings(server, inside, 14)
	server.add(f.tuning("server")...)
	if f.uses["script"] && f.chance(35) {
		server.add(f.script(inside, "server")...)
	}
	if f.uses["files"] && f.chance(10) {
		server.add(f.tryFiles(inside))
	}
	f.locations(server, inside, "", f.upTo(7-2*f.serverCount+1))
	f.helperLocations(server)
	return server
}

// helperLocations adds the locations that other directives lead to, and one that declares the file's variables.
func (f *file) helperLocations(server *node) {
	text := server.render(router, "") + f.http.render(router, "")
	if strings.Contains(text, "/page.html") && f.chance(80) {
		page := block("location = /page.html")
		f.content(page, &scope{kind: "=", path: "/page.html"})
		server.add(page)
	}
	if strings.Contains(text, "auth_request /") {
		server.add(f.authLocation())
	}
	if strings.Contains(text+server.render(router, ""), "@other") {
		other := block("location @other")
		f.content(other, &scope{kind: "@"})
		server.add(other)
	}
	declaring := block("location = /declared", line("set $one 1"), line("set $two 2"), line("return 204"))
	if f.uses["auth"] {
		declaring.add(authVariables()...)
	}
	server.add(declaring)
}

func authVariables() []*node {
	return []*node{
		line("auth_request_set $user $upstream_http_x_user"),
		line("auth_request_set $session s-$upstream_cookie_session"),
		line("auth_request_set $two $upstream_status:$uri"),
		line("auth_request_set $sign_in $upstream_http_location"),
	}
}

func (f *file) authLocation() *node {
	location, inside := block("location = /auth"), &scope{kind: "=", path: "/auth"}
	if f.chance(70) {
		location.add(line("internal"))
	}
	f.settings(location, inside, 12)
	if f.uses["script"] && f.chance(30) {
		location.add(f.script(inside, "location")...)
	}
	switch f.IntN(10) {
	case 0:
		location.add(block("if ($http_x_auth = 401)", line("return 401")), line("return", f.pick("204", "200 yes", "403")))
	case 1:
		// The guide's `inner-blocks` says why no `if` stands beside `try_files`.
		location.remove("if")
		location.remove("root")
		location.add(line("root site"), line("try_files", f.pick("/index.html", "/$http_x_key.txt"), "=403"))
	default:
		location.add(line("proxy_pass", "http://"+f.pick(serviceAuth, serviceAuth, serviceAuth+"/check", deadService)))
		if !location.has("proxy_pass_request_body") {
			location.add(line("proxy_pass_request_body off"))
		}
		location.add(line(`proxy_set_header Content-Length ""`), line("proxy_set_header X-Original", f.value(inside)))
	}
	return location
}
