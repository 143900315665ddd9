package main

import (
	"slices"
	"strings"
)

// A scope is what the directives of a block may refer to.
type scope struct {
	// The location's modifier: "", "^~", "=", "~" or "@".
	kind string
	path string
	// The named groups that are in reach.
	groups   []string
	hasAlias bool
	// How many locations are around it, itself included.
	depth int
}

var (
	prefixes = []string{"/", "/", "/a", "/a/", "/a/", "/a/b", "/a/b/", "/app", "/app/", "/docs/", "/b/"}
	regexes  = []string{
		`~ \.js$`, `~* \.(css|html)$`, `~ ^/a/(.*)$`, `~ ^/app/(?<rest>.+)`, `~ b`, `~* ^/(?<first>[a-z]+)/`, `~ /$`, `~ \.env$`,
	}
)

// locations adds some locations to a server, or to the location whose prefix is `outer`.
func (f *file) locations(parent *node, around *scope, outer string, count int) {
	var taken []string
	for range count {
		inside := &scope{hasAlias: around.hasAlias, depth: around.depth + 1}
		var head string
		if around.kind == "~" || f.chance(30) {
			head = f.pick(regexes...)
			inside.kind = "~"
			for _, group := range []string{"rest", "first"} {
				if strings.Contains(head, group) {
					inside.groups = append(inside.groups, group)
				}
			}
		} else {
			inside.kind, inside.path = f.pick("", "", "", "^~", "="), f.pick(prefixes...)
			if inside.kind == "=" && f.chance(30) {
				inside.path = f.pick("/a/app.js", "/index.html", "/app/data.json")
			}
			key := strings.Trim(inside.kind, "^~") + inside.path
			isOuter := inside.path == outer && outer != "/" && strings.HasSuffix(outer, "/")
			if !strings.HasPrefix(inside.path, outer) || slices.Contains(taken, key) || isOuter {
				continue
			}
			taken, f.paths = append(taken, key), append(f.paths, inside.path)
			head = inside.kind + " " + inside.path
		}
		location := block("location " + head)
		if f.chance(4) {
			location.add(line("internal"))
		}
		f.content(location, inside)
		if f.uses["nesting"] && inside.kind != "=" && f.chance(75-25*inside.depth) {
			f.locations(location, inside, inside.path, f.upTo(4))
		}
		parent.add(location)
	}
}

// content fills a location with its settings, its script, and what it serves.
func (f *file) content(location *node, inside *scope) {
	f.settings(location, inside, 22)
	location.add(f.tuning("location")...)
	// The guide's `numbered-groups` says why only a location without a script reads those of its own regex.
	hasGroup := strings.Contains(location.text, "(.*)") && f.chance(60)
	var script []*node
	if f.uses["script"] && !hasGroup && f.chance(60) {
		script = f.script(inside, "location")
	}
	scriptText := (&node{children: script}).render(router, "")
	location.add(script...)
	// The guide's `inner-blocks` says why these two stand neither beside `try_files` nor beside `set`.
	mayTry := !strings.Contains(scriptText, "if (")
	if f.uses["access"] && inside.kind != "@" && !strings.Contains(scriptText, "set ") && f.chance(20) {
		location.add(block("limit_except "+f.pick("GET", "POST", "GET post", "HEAD OPTIONS"), f.accessRules()...))
		mayTry = false
	}
	switch roll := f.IntN(100); {
	case roll < 15:
		location.add(f.answer(inside))
	case f.uses["files"] && roll < 70:
		f.files(location, inside, hasGroup, mayTry, strings.Contains(scriptText, "break"))
	case f.uses["grpc"] && roll < 85:
		f.grpcPass(location)
	default:
		f.proxyPass(location, inside, hasGroup, script == nil)
	}
}

func (f *file) files(location *node, inside *scope, hasGroup, mayTry, breaks bool) {
	location.remove("root")
	switch {
	case hasGroup:
		location.add(line("alias site/app/$1"))
		return
	case inside.kind == "=" && !breaks && !strings.HasSuffix(inside.path, "/") && f.chance(30):
		location.add(line("alias", f.pick("site/data.json", "site/missing")))
		return
	case inside.path != "" && !breaks && f.chance(35):
		location.add(line("alias", "site/"+f.pick("app", "docs", "a")+strings.Repeat("/", strings.Count(inside.path[len(inside.path)-1:], "/"))))
		inside.hasAlias = true
	case breaks && inside.hasAlias, f.chance(60):
		location.add(line("root", f.pick("site", "site/a", "site/")))
		inside.hasAlias = false
	}
	if mayTry && f.chance(50) {
		location.add(f.tryFiles(inside))
	}
}

func (f *file) tryFiles(inside *scope) *node {
	candidates := f.pick("$uri", "$uri $uri/", "$uri $uri.html", "$uri/index.html $uri", "/index.html", "/missing $uri")
	last := f.pick("=404", "=403", "/index.html", "/page.html", "@other", "/b/x?from=try", "/b/x$is_args$args")
	// The guide's `alias-fallback` says why.
	if inside.hasAlias && strings.Contains(last, "$") {
		last = "/b/x"
	}
	return line("try_files", candidates, last)
}

func (f *file) proxyPass(location *node, inside *scope, hasGroup, isUnscripted bool) {
	service := f.pick(serviceA, serviceA, serviceA, "pool", serviceB, "other", deadService)
	if f.uses["tls"] && f.chance(50) {
		location.add(line("proxy_pass https://" + f.pick(serviceTLS, "secure.test")))
		f.upstreamTLS(location, "proxy")
		return
	}
	url := "http://" + service
	switch roll := f.IntN(100); {
	case hasGroup:
		url += f.pick("/v/$1", "/$1$is_args$args")
	case roll < 30 && inside.path != "":
		url += f.pick("/", "/v/", "/v", inside.path)
	case roll < 40 && !location.has("limit_except"):
		url += f.pick("$request_uri", "/v$uri$is_args$args", "/fixed?from=$request_method")
	case roll < 46 && f.uses["maps"] && isUnscripted && !location.has("limit_except"):
		url = "http://$service" + f.pick("", "$request_uri")
		if f.chance(40) {
			location.add(line("rewrite ^/a/(.*) /b/$1 break"))
		}
	case roll < 52 && isUnscripted && !location.has("limit_except"):
		location.add(needed("set $target", service))
		url = "http://$target" + f.pick("", "/v/")
	case roll < 56 && isUnscripted && !location.has("limit_except"):
		location.add(needed("rewrite ^ $request_uri"), needed("rewrite ^/[a-z]+/(.*) $1 break"), needed("return 400"))
		url += "/$uri"
	}
	location.add(line("proxy_pass", url))
}

func (f *file) grpcPass(location *node) {
	if f.chance(25) {
		location.add(line("grpc_pass grpcs://" + serviceGRPCS))
		f.upstreamTLS(location, "grpc")
	} else {
		location.add(line("grpc_pass", f.pick("", "grpc://")+serviceGRPC))
	}
	for _, setting := range []string{
		"grpc_set_header X-Set $request_method", "grpc_hide_header X-Up", "grpc_pass_header Server", "grpc_intercept_errors on",
		"grpc_connect_timeout 9s", "grpc_send_timeout 9s", "grpc_read_timeout 9s", "grpc_next_upstream error",
	} {
		if f.chance(40) {
			location.add(line(setting))
		}
	}
}

func (f *file) upstreamTLS(location *node, module string) {
	isNamed := f.chance(50)
	if isNamed {
		location.add(needed(module+"_ssl_name", f.pick("secure.test", "secure.test", "wrong.test")))
	}
	if isNamed && f.chance(60) {
		location.add(line(module+"_ssl_verify on"), needed(module+"_ssl_trusted_certificate tls/cert.pem"))
	}
	if f.chance(60) {
		location.add(line(module+"_ssl_server_name on"), line(module+"_ssl_protocols TLSv1.2 TLSv1.3"))
	}
	if f.chance(50) {
		location.add(line(module+"_ssl_certificate tls/cert.pem"), needed(module+"_ssl_certificate_key tls/key.pem"))
	}
}
