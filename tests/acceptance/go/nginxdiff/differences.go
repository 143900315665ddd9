package main

import (
	"fmt"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
)

// Each rule has the name of a row under "Deliberate differences" in docs/migration.md.

// An adjustment takes one listed difference out of both outcomes. All the rest of them is still compared.
var adjustments = []struct {
	name  string
	apply func(*pair)
}{
	{"server-header", func(p *pair) {
		if strings.HasPrefix(p.nginx.headers["server"], "nginx") {
			delete(p.nginx.headers, "server")
		}
		if p.router.headers["server"] == "" && p.has("error_page") {
			delete(p.nginx.headers, "server")
		}
	}},
	{"request-id", func(p *pair) { delete(p.router.headers, "x-request-id") }},
	{"connections", func(p *pair) {
		p.dropFromReplies("connection", "keep-alive")
		p.dropFromArrivals("connection")
		p.eachArrival(func(theirs, ours *arrival) {
			if theirs.headers["host"] == "" {
				delete(theirs.headers, "host")
				delete(ours.headers, "host")
			}
		})
	}},
	{"reply-framing", func(p *pair) {
		if p.nginx.headers["content-length"] == "" || p.router.headers["content-length"] == "" || p.method == "HEAD" && p.nginx.headers["x-service"] == "grpc" {
			p.dropFromReplies("content-length")
		}
	}},
	{"error-pages", func(p *pair) {
		isOwn := strings.Contains(p.nginx.body, "<center>nginx") || p.nginx.body == "" && p.nginx.headers["x-service"] == ""
		if isOwn && p.nginx.status >= 300 && p.nginx.headers["etag"] == "" {
			p.router.body = p.nginx.body
			p.dropFromReplies("content-type", "content-length", "content-encoding", "x-content-type-options")
		}
		if p.nginx.headers["location"] == "" {
			delete(p.nginx.headers, "location")
		}
	}},
	{"no-files", func(p *pair) {
		if p.nginx.status == 405 && p.router.status == 404 && !slices.Contains([]string{"GET", "HEAD", "POST"}, p.method) {
			p.nginx.status = 404
		}
	}},
	{"retry-after", func(p *pair) { delete(p.router.headers, "retry-after") }},
	{"file-headers", func(p *pair) {
		if p.nginx.headers["etag"] != "" && p.router.headers["etag"] != "" {
			p.dropFromReplies("etag")
		}
		if p.router.status == 206 {
			p.dropFromReplies("accept-ranges")
		}
		delete(p.router.headers, "allow")
	}},
	{"expires", func(p *pair) {
		date := p.nginx.headers["expires"]
		if date != later && !strings.Contains(date, " 1970 ") && !strings.Contains(date, " 2037 ") {
			delete(p.nginx.headers, "expires")
		}
	}},
	{"return-type", func(p *pair) {
		isOwn := p.nginx.headers["x-service"] == "" || strings.HasPrefix(p.nginx.body, "text ")
		isOwn = isOwn && !strings.HasPrefix(p.nginx.body, "file ") && p.nginx.headers["last-modified"] == ""
		byDefault := regexp.MustCompile(`^(application/(octet-stream|x-own))`).MatchString(p.nginx.headers["content-type"])
		if isOwn && (!byDefault || p.router.headers["content-type"] == "") {
			p.dropFromReplies("content-type")
		}
	}},
	{"vary", func(p *pair) { p.dropFromReplies("vary") }},
	{"compressed-replies", func(p *pair) {
		isPlain := p.method != "HEAD" && p.version == "1.1" && p.header("via") == "" && slices.Contains([]int{200, 403, 404}, p.nginx.status)
		if (!isPlain || strings.HasPrefix(p.nginx.body, "text ")) && p.nginx.headers["content-encoding"] != p.router.headers["content-encoding"] {
			p.dropFromReplies("content-encoding", "content-length", "accept-ranges")
		}
	}},
	{"relative-redirects", func(p *pair) {
		if strings.HasPrefix(p.router.headers["location"], "/") && p.nginx.headers["location"] != "" {
			p.nginx.headers["location"] = ownOrigin.ReplaceAllString(p.nginx.headers["location"], "/")
		}
	}},
	{"relative-redirects", func(p *pair) {
		if p.router.headers["location"] == ownLocation && p.file.root.nestsUpstreams() {
			p.dropFromReplies("location")
		}
	}},
	{"redirect-prefix", func(p *pair) {
		ours := p.router.headers["location"]
		if strings.HasPrefix(ours, "/") && strings.HasSuffix(ours, "next") && strings.HasSuffix(p.nginx.headers["location"], "next") {
			p.dropFromReplies("location")
		}
	}},
	{"hidden-headers", func(p *pair) {
		if !p.has("underscores_in_headers on") {
			p.dropFromArrivals("api_key")
		}
	}},
	{"repeated-set-header", func(p *pair) {
		for _, got := range slices.Concat(p.nginx.arrivals, p.router.arrivals) {
			for _, name := range []string{"x-set", "x-user"} {
				items := strings.FieldsFunc(got.headers[name], func(it rune) bool { return strings.ContainsRune(", \n", it) })
				got.headers[name] = strings.Join(items, " ")
			}
		}
	}},
	{"streamed-uploads", func(p *pair) {
		if p.header("transfer-encoding") != "" {
			p.dropFromArrivals("content-length", "transfer-encoding")
			p.dropLengthFromValues()
		}
	}},
	{"dropped-bodies", func(p *pair) {
		if p.body != "" && p.has("error_page") {
			p.dropLengthFromValues()
		}
		p.eachArrival(func(theirs, ours *arrival) {
			isDropped := (ours.method != p.method || p.has("proxy_method")) && p.has("error_page") || theirs.body == "" || theirs.service == "auth"
			if isDropped && ours.body == "" {
				theirs.body = ""
				delete(theirs.headers, "content-length")
				delete(ours.headers, "content-length")
			}
		})
	}},
	{"conditions", func(p *pair) {
		if p.has("error_page") || p.has("auth_request /") {
			p.dropFromArrivals("range", "if-match", "if-none-match", "if-modified-since", "if-unmodified-since")
		}
	}},
	{"server-names", func(p *pair) {
		p.eachArrival(func(theirs, ours *arrival) {
			if theirs.serverName == "" {
				ours.serverName = ""
			}
		})
	}},
	{"escapes", func(p *pair) {
		// A percent sign stays escaped, and so does a byte that is not UTF-8. nginx writes them bare, or loses the sign.
		if strings.Contains(p.path(), "%25") {
			p.nginx.editPaths(withoutPercentSigns)
			p.router.editPaths(withoutPercentSigns)
		}
		if strings.Contains(p.path(), "%FF") {
			escaped := func(text string) string { return strings.ReplaceAll(text, "\xff", "%FF") }
			p.nginx.editPaths(escaped)
			p.router.editPaths(escaped)
		}
		p.eachArrival(func(theirs, ours *arrival) {
			if meaning(theirs.target) == meaning(ours.target) {
				theirs.target = ours.target
			}
		})
		// What a rewrite moves from the path into the query keeps the client's escapes.
		if strings.Contains(p.path(), "%") && movesIntoQuery.MatchString(p.text) {
			p.nginx.editValues(unescaped)
			p.router.editValues(unescaped)
		}
		// What `try_files` has joined with two slashes stays so in nginx's `$uri`.
		if p.has("alias ") && p.has("try_files /") || p.has("try_files $uri/") {
			merged := func(text string) string { return slashes.ReplaceAllString(text, "/") }
			p.nginx.editValues(merged)
			p.router.editValues(merged)
		}
		if theirs := p.nginx.headers["location"]; theirs != "" && meaning(theirs) == meaning(p.router.headers["location"]) {
			p.dropFromReplies("location")
		}
	}},
}

var (
	ownOrigin      = regexp.MustCompile(`^https?://[^/]*/`)
	movesIntoQuery = regexp.MustCompile(`\?(from|rest|v)=\$`)
	percentSign    = regexp.MustCompile(`%([0-9a-fA-F]{2})?`)
	slashes        = regexp.MustCompile(`//+`)
)

// meaning gives a target without the escapes, dot segments and repeated slashes that nginx may have taken out or put in.
func meaning(target string) string {
	target = unescaped(unescaped(target))
	before, query, _ := strings.Cut(target, "?")
	before, query = strings.TrimSpace(before), strings.TrimSuffix(strings.TrimSpace(query), "?")
	end := ""
	if strings.HasSuffix(before, "/") || strings.HasSuffix(before, "/.") || strings.HasSuffix(before, "/..") {
		end = "/"
	}
	return slashes.ReplaceAllString(path.Clean(before)+end+"?"+query, "/")
}

func withoutPercentSigns(text string) string {
	return percentSign.ReplaceAllStringFunc(text, func(found string) string {
		if len(found) == 3 && found != "%25" {
			return found
		}
		return ""
	})
}

func unescaped(text string) string {
	if decoded, err := url.PathUnescape(text); err == nil {
		return decoded
	}
	return text
}

// editValues changes the texts in which a generated file shows its variables.
func (o *outcome) editValues(edit func(string) string) {
	all := []fields{o.headers}
	for _, got := range o.arrivals {
		all = append(all, got.headers)
	}
	for _, headers := range all {
		for _, name := range []string{"x-added", "x-also", "x-set", "x-user", "x-original"} {
			if value, isSent := headers[name]; isSent {
				headers[name] = edit(value)
			}
			if headers[name] == "" {
				delete(headers, name)
			}
		}
	}
	if strings.HasPrefix(o.body, "text ") {
		o.body = edit(o.body)
		delete(o.headers, "content-length")
	}
}

// editPaths changes every text that may have the request's path in it.
func (o *outcome) editPaths(edit func(string) string) {
	o.editValues(edit)
	if location, isSent := o.headers["location"]; isSent {
		o.headers["location"] = edit(location)
	}
	for _, got := range o.arrivals {
		got.target = edit(got.target)
	}
}

// dropLengthFromValues takes `$content_length` out of the texts that show it. While nginx discards a chunked body, that
// is the size of its buffer.
func (p *pair) dropLengthFromValues() {
	if !p.has("$content_length") {
		return
	}
	length := regexp.MustCompile(fmt.Sprintf(`(?m)(^|[ <|])(0|8192|%d)([|>,]|$)`, len(p.body)))
	drop := func(text string) string {
		for length.MatchString(text) {
			text = length.ReplaceAllString(text, "$1$3")
		}
		return strings.Join(strings.Fields(text), " ")
	}
	p.nginx.editValues(drop)
	p.router.editValues(drop)
}

func (p *pair) dropFromReplies(names ...string) {
	for _, name := range names {
		delete(p.nginx.headers, name)
		delete(p.router.headers, name)
	}
}

func (p *pair) dropFromArrivals(names ...string) {
	for _, got := range slices.Concat(p.nginx.arrivals, p.router.arrivals) {
		for _, name := range names {
			delete(got.headers, name)
		}
	}
}

func (p *pair) eachArrival(visit func(theirs, ours *arrival)) {
	for index := range min(len(p.nginx.arrivals), len(p.router.arrivals)) {
		visit(p.nginx.arrivals[index], p.router.arrivals[index])
	}
}
