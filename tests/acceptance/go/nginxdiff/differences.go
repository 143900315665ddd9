package main

import (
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
		if p.router.headers["server"] == "" && strings.Contains(p.text, "error_page") {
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
	{"redirect-prefix", func(p *pair) {
		ours := p.router.headers["location"]
		if strings.HasPrefix(ours, "/") && strings.HasSuffix(ours, "next") && strings.HasSuffix(p.nginx.headers["location"], "next") {
			p.dropFromReplies("location")
		}
	}},
	{"hidden-headers", func(p *pair) {
		if !strings.Contains(p.text, "underscores_in_headers on") {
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
		}
	}},
	{"dropped-bodies", func(p *pair) {
		p.eachArrival(func(theirs, ours *arrival) {
			isDropped := ours.method != p.method && strings.Contains(p.text, "error_page") || theirs.body == "" || theirs.service == "auth"
			if isDropped && ours.body == "" {
				theirs.body = ""
				delete(theirs.headers, "content-length")
				delete(ours.headers, "content-length")
			}
		})
	}},
	{"conditions", func(p *pair) {
		if strings.Contains(p.text, "error_page") || strings.Contains(p.text, "auth_request /") {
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
		// Under an alias, nginx joins the location's path and a name from `try_files` with two slashes.
		if strings.Contains(p.text, "alias ") && strings.Contains(p.text, "try_files /") {
			merged := func(text string) string { return slashes.ReplaceAllString(text, "/") }
			p.nginx.editValues(merged)
			p.router.editValues(merged)
		}
		if theirs := p.nginx.headers["location"]; theirs != "" && meaning(theirs) == meaning(p.router.headers["location"]) {
			p.dropFromReplies("location")
		}
	}},
}

// An excuse covers a listed difference that changes the request's whole way, so that nothing more can be compared.
var excuses = []struct {
	name  string
	holds func(*pair) bool
}{
	{"error-pages", func(p *pair) bool {
		isMalformed := p.router.status == 400 && p.nginx.status == 400
		mayLoop := strings.Contains(p.text, "rewrite ") || strings.Contains(p.text, "try_files ")
		isOwn := p.router.headers["x-content-type-options"] != ""
		return isMalformed || p.nginx.status == 500 && p.router.status == 500 && mayLoop && isOwn && !p.isForwarded()
	}},
	{"error-pages", func(p *pair) bool {
		isAskedInVain := strings.Contains(p.text, "auth_request /") && strings.Contains(p.text, "return 444")
		return p.nginx.status == closed && p.router.status == 500 && isAskedInVain && !p.isForwarded()
	}},
	{"reserved-escapes", func(p *pair) bool { return reservedEscape.MatchString(p.path()) && !p.isGuardWeaker() }},
	{"other-readings", func(p *pair) bool { return strings.Contains(p.path(), ";") && !p.isGuardWeaker() }},
	{"dot-files", func(p *pair) bool {
		return strings.Contains(meaning(p.path()), "/.") && !strings.Contains(p.router.body, "/.env\n") && !p.isGuardWeaker()
	}},
	{"internal-404", func(p *pair) bool {
		isBare := strings.Contains(p.router.body, "no route") || p.method == "HEAD"
		return p.router.status == 404 && isBare && strings.Contains(p.text, "internal;") && len(p.router.arrivals) == 0
	}},
	{"body-size", func(p *pair) bool { return len(p.body) > 1024 && strings.Contains(p.text, "client_max_body_size 1k") }},
	{"sent-once", func(p *pair) bool {
		isRepeatable := p.body == "" && !slices.Contains([]string{"POST", "PUT", "DELETE"}, p.method) && !strings.Contains(p.text, "proxy_method")
		isLast := len(p.router.arrivals) > 0 && p.router.arrivals[len(p.router.arrivals)-1].service != "auth"
		return !isRepeatable && isLast && p.router.status >= 400 && strings.Contains(p.text, "_intercept_errors on") && strings.Contains(p.text, "@other;")
	}},
	{"conditions", func(p *pair) bool {
		isConditional := slices.ContainsFunc(p.headers, func(it string) bool { return strings.HasPrefix(it, "If-") || strings.HasPrefix(it, "Range") })
		switch theirs, ours := p.nginx.status, p.router.status; {
		case !isConditional:
			return false
		case theirs == 416 && ours == 416:
			return strings.Contains(p.text, "add_header") || strings.Contains(p.text, "expires")
		case theirs == 206 && ours == 200 && strings.Contains(p.header("range"), ","):
			return true
		case theirs == 200 && p.nginx.headers["content-encoding"] != "" && (ours == 206 || ours == 416):
			return true
		}
		return slices.Contains([]int{206, 304, 412, 416}, p.nginx.status) && p.router.status == 200 &&
			(p.router.headers["etag"] == "" || strings.Contains(p.text, "=200"))
	}},
	{"streamed-uploads", func(p *pair) bool {
		return p.header("transfer-encoding") != "" && strings.Contains(p.text, "$content_length")
	}},
	{"dropped-bodies", func(p *pair) bool {
		return p.body != "" && strings.Contains(p.text, "$content_length") && strings.Contains(p.text, "error_page")
	}},
	{"compressed-replies", func(p *pair) bool {
		hasOnlyCompressed := strings.Contains(p.text, "gzip_static on") && strings.Contains(unescaped(p.path()), "only.js")
		return hasOnlyCompressed && p.header("accept-encoding") != "" && (p.header("via") != "" || p.version == "1.0")
	}},
	{"real-ip", func(p *pair) bool {
		return p.header("x-forwarded-for") == "unknown" && strings.Contains(p.text, "real_ip_header X-Forwarded-For")
	}},
	{"guard-order", func(p *pair) bool {
		hasOtherGuard := strings.Contains(p.text, "deny ") || strings.Contains(p.text, "auth_request /") && strings.Contains(p.text, "error_page")
		return p.repeat > 0 && strings.Contains(p.text, "limit_req zone") && hasOtherGuard
	}},
}

var (
	ownOrigin      = regexp.MustCompile(`^https?://[^/]*/`)
	reservedEscape = regexp.MustCompile(`(?i)%(2f|3f|25|0a|3b|2b)`)
	movesIntoQuery = regexp.MustCompile(`\?(from|rest|v)=\$`)
	slashes        = regexp.MustCompile(`//+`)
)

// meaning gives a target without the escapes, dot segments and repeated slashes that nginx may have taken out or put in.
func meaning(target string) string {
	target = unescaped(unescaped(target))
	before, query, _ := strings.Cut(target, "?")
	before, query = strings.TrimSpace(before), strings.TrimSpace(query)
	end := ""
	if strings.HasSuffix(before, "/") || strings.HasSuffix(before, "/.") || strings.HasSuffix(before, "/..") {
		end = "/"
	}
	return slashes.ReplaceAllString(path.Clean(before)+end+"?"+query, "/")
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
		}
	}
	if strings.HasPrefix(o.body, "text ") {
		o.body = edit(o.body)
		delete(o.headers, "content-length")
	}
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

func (o *outcome) isServed() bool {
	return strings.HasPrefix(o.body, "file ") || slices.ContainsFunc(o.arrivals, func(got *arrival) bool { return got.service != "auth" })
}

func (p *pair) isForwarded() bool {
	return p.nginx.isServed() || p.router.isServed()
}

// isGuardWeaker tells whether the router has served a request that nginx has turned away.
func (p *pair) isGuardWeaker() bool {
	// Such a 403 may be that of a folder without an index, or of the path that `try_files` has gone on to.
	isFolder := strings.HasSuffix(unescaped(p.path()), "/")
	if p.nginx.status == 403 && (isFolder && strings.Contains(p.text, "site") || strings.Contains(p.text, "try_files ")) {
		return false
	}
	return (p.nginx.status == 401 || p.nginx.status == 403) && !p.nginx.isServed() && p.router.isServed() && p.router.status < 400
}
