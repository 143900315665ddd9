package main

import "strings"

var builtIn = []string{
	"$host", "$remote_addr", "$realip_remote_addr", "$scheme", "$https", "$request_method", "$proxy_add_x_forwarded_for",
	"$request_uri", "$uri", "$document_uri", "$args", "$query_string", "$is_args", "$server_port", "$server_protocol",
	"$server_name", "$proxy_protocol_addr", "$content_type", "$content_length", "$request", "$http_host", "$http_x_key", "$http_x_forwarded_proto",
	"$http_cookie", "$http_api_key", "$arg_q", "$arg_Q", "$cookie_sid", "$cookie_Theme", "$one", "$one", "$two", "${uri}",
}

func (f *file) variable(inside *scope) string {
	switch roll := f.IntN(100); {
	case roll < 30 && len(inside.groups) > 0:
		return "$" + f.pick(inside.groups...)
	case roll < 50 && f.uses["maps"]:
		return f.pick("$by_header", "$by_path", "$by_host")
	case roll < 65 && f.uses["auth"]:
		return f.pick("$user", "$session")
	}
	return f.pick(builtIn...)
}

// value gives a quoted text, which mostly has variables.
func (f *file) value(inside *scope) string {
	switch f.IntN(10) {
	case 0:
		return f.pick("plain", `"two words"`, `""`, `'a\'b'`)
	case 1, 2, 3, 4:
		return `"` + f.variable(inside) + `"`
	}
	return `"<` + f.variable(inside) + "|" + f.variable(inside) + `>"`
}

// script gives the statements of a "server", a "location" or an "if".
func (f *file) script(inside *scope, place string) []*node {
	var statements []*node
	for range f.upTo(3) {
		switch roll := f.IntN(100); {
		case roll < 25:
			statements = append(statements, line("set", f.pick("$one", "$two"), f.value(inside)))
		case roll < 55:
			statements = append(statements, f.rewrite())
		case roll < 58:
			statements = append(statements, line("break"))
		case place == "if":
			return append(statements, f.answer(inside))
		default:
			statements = append(statements, f.branch(inside, place))
		}
	}
	return statements
}

func (f *file) rewrite() *node {
	rule := f.pick(
		`^/a/(.*)$ /b/$1`, `^/a(/|$)(.*) /$2`, `^/app/(.*) /$1`, `^/(b|docs)/(.*)$ /app/$2?from=$1`, `\.css$ /page.html?`,
		`^/a/b /docs/?v=$arg_q`, `(?i)^/APP(.*) /a$1`, `^/b/(?<tail>.+)$ /a/b/$tail?`, `^/docs /b$uri`, `^/a /app/$http_x_key`,
		`^/docs/(.*) https://elsewhere.test/$1`, `^/b $scheme://$host/app$request_uri?`, `^/a/(.*) /b/x?rest=$1`,
		`^/app /b/$arg_q?`,
	)
	return line("rewrite", rule, f.pick("", "", "last", "last", "break", "break", "redirect", "permanent"))
}

func (f *file) branch(inside *scope, place string) *node {
	test := f.pick(
		"$request_method = POST", "$request_method = OPTIONS", "$request_method != GET", "$http_x_key", "$arg_q", "$one",
		"$http_x_key = one", `$http_x_forwarded_proto != "https"`, `$uri ~ \.js$`, `$uri !~* ^/A`, "$host = one.test",
		`$request_uri ~* /app`, `$cookie_sid !~ ^o`, "$remote_addr = 10.2.0.1", "$arg_q = $http_x_key",
		`$http_x_key ~ "\<one|two\>"`, `$args ~ "[q&&=]o"`, `$uri ~ "[[.]js"`, `$uri !~ "^[+--/a-z]*$"`, `$uri ~ "[^!-~]"`,
		strings.NewReplacer("{", "", "}", "").Replace(f.variable(inside)),
	)
	branch := block("if (" + test + ")")
	if f.chance(12) {
		return block(`if ($http_x_key ~ ^t(.*)$)`, line("return 200", `"text $1"`))
	}
	if f.chance(45) {
		branch.add(f.answer(inside))
	} else if f.chance(80) {
		branch.add(f.script(inside, "if")...)
	}
	if place == "location" && f.chance(35) {
		branch.add(f.addHeader(inside))
	}
	return branch
}

func (f *file) answer(inside *scope) *node {
	switch f.IntN(10) {
	case 0, 1, 2:
		return line("return", f.pick("204", "200", "401", "403", "403", "404", "410", "500", "503", "444"))
	case 3, 4:
		return line("return", f.pick("301", "302", "307", "308"), f.pick("/docs/", "https://$host$request_uri", "/b$uri"))
	case 5:
		return line("return", f.pick("https://elsewhere.test/", "$scheme://elsewhere.test$request_uri"))
	}
	return line("return", f.pick("200", "200", "201", "403", "503"), `"text `+strings.Trim(f.value(inside), `"'`)+`"`)
}
