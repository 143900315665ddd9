package main

import (
	"regexp"
	"slices"
	"strings"
)

// An excuse covers a listed difference that changes the request's whole way, so that nothing more can be compared. It
// has the name of a row under "Deliberate differences" in docs/migration.md.
type excuse struct {
	name  string
	holds func(*pair) bool
}

func excuses() []excuse {
	return []excuse{
		{"error-pages", isOwnErrorBare},
		{"error-pages", isAuthClosed},
		{"escapes", isLineBreakKeptEscaped},
		{"escapes", isFoundPathMerged},
		{"numbered-groups", isGroupKept},
		{"dot-segments", isRawClimbRefused},
		{"no-files", isLongBodyUnrouted},
		{"other-readings", isOtherReadingRefused},
		{"internal-404", isInternalBare},
		{"body-size", isBodySizeLater},
		{"sent-once", isSentOnce},
		{"conditions", isConditionIgnored},
		{"dropped-bodies", isDroppedLengthTested},
		{"dropped-bodies", isDroppedLengthLimited},
		{"compressed-replies", isPrecompressedAnyway},
		{"real-ip", isClientUnknown},
		{"guard-order", isCountedAfterDeny},
		{"guard-order", isLimitPageGuarded},
	}
}

func isOwnErrorBare(p *pair) bool {
	isMalformed := p.router.status == 400 && len(p.router.arrivals) == 0
	return p.nginx.status == p.router.status && !p.nginx.isServed() && !p.router.isServed() && (isMalformed || p.loops())
}

// loops tells whether the request has ended in a rewrite loop. If an error page loops, the router names the first error.
func (p *pair) loops() bool {
	if p.router.status != 500 || !p.says("Internal Server Error") {
		return false
	}
	if p.says("more than 10 times") {
		return true
	}
	isLoop := func(p *pair) bool {
		return p.nginx.status == 500 && p.without("rewrite ", "try_files ").nginx.status != 500
	}
	// An auth location that has lost its `try_files` causes a 500 too.
	return p.has("error_page") && (isLoop(p) || isLoop(p.without("auth_request /")))
}

func isAuthClosed(p *pair) bool {
	if p.nginx.status != closed || p.nginx.isServed() || !p.has("auth_request /") {
		return false
	}
	return p.router.status == 500 && !p.router.isServed() && p.without("auth_request /").nginx.status != closed
}

// nginx writes the decoded line break into a header, which spoils the rest of that head.
func isLineBreakKeptEscaped(p *pair) bool {
	if !strings.Contains(strings.ToLower(p.path()), "%0a") || p.isGuardWeaker() {
		return false
	}
	for name, value := range p.router.flat() {
		if !strings.HasSuffix(name, "target") && strings.Contains(strings.ToLower(value), "%0a") && value != p.nginx.flat()[name] {
			return true
		}
	}
	return false
}

func isRawClimbRefused(p *pair) bool {
	isClimbing := func(got *arrival) bool { return strings.Contains(unescaped(got.target), "/..") }
	isSent := slices.ContainsFunc(p.nginx.arrivals, isClimbing) || strings.Contains(unescaped(p.path()), "/..") && p.has(deadService)
	return p.has("rewrite ^ $request_uri") && isSent && !p.router.isServed() && (p.router.status == 400 || p.has("error_page"))
}

func isLongBodyUnrouted(p *pair) bool {
	return p.nginx.status == 413 && p.router.status == 404 && p.says("no route") && len(p.router.arrivals) == 0
}

// The path must climb once its parameters are dropped, or the file must have something that turns a request away. The
// refusal may have an error page, which is what the client sees of it.
func isOtherReadingRefused(p *pair) bool {
	path := unescaped(p.path())
	climbs := strings.Contains(path, "..;")
	canRefuse := slices.ContainsFunc([]string{"deny ", "auth_request /", "internal;", "return ", "rewrite "}, p.has)
	// A location that serves nothing answers 404, which is a refusal too.
	if !strings.Contains(path, ";") || !(climbs || canRefuse || p.router.status == 404) {
		return false
	}
	isRefused := slices.Contains([]int{403, 404}, p.router.status) || climbs && p.router.status == 400
	return isRefused && len(p.router.arrivals) == 0 || p.has("error_page") && (!p.isGuardWeaker() || p.isPageOfBarePath())
}

var parameters = regexp.MustCompile(`;[^/?]*`)

// isPageOfBarePath tells whether nginx refuses the path without its parameters, and serves that same error page for it.
func (p *pair) isPageOfBarePath() bool {
	bare := *p
	bare.target = parameters.ReplaceAllString(p.target, "")
	bare.series = []request{bare.request}
	page := bare.without().nginx
	return page.isServed() && page.status == p.router.status && !bare.without("error_page").nginx.isServed()
}

// The regex of an `if` or a `rewrite` empties nginx's numbered groups even if it does not match.
func isGroupKept(p *pair) bool {
	return p.has("alias site/app/$1") && p.agreesWithout("if (", "rewrite ")
}

// After this candidate, nginx's `$uri` has two slashes in a row.
func isFoundPathMerged(p *pair) bool {
	const candidate = "try_files $uri/index.html"
	for name, value := range p.nginx.flat() {
		if ours := p.router.flat()[name]; ours != value && ours == strings.Replace(value, "/index.html", "index.html", 1) {
			return p.has(candidate) && strings.HasSuffix(p.path(), "/") && p.nginx.status == p.router.status
		}
	}
	return false
}

func isInternalBare(p *pair) bool {
	if p.router.status != 404 || !p.says("no route") || len(p.router.arrivals) > 0 || !p.has("internal;") {
		return false
	}
	bare := p.without("error_page").nginx
	return bare.status == 404 && len(bare.arrivals) == 0
}

// nginx also checks the length in the location of an auth request, and has the whole of a chunked body before it sends
// any. Its page for a 413 is behind no guard.
func isBodySizeLater(p *pair) bool {
	const limit = "client_max_body_size 1k"
	if len(p.body) <= 1024 || !p.has(limit) {
		return false
	}
	isChunked := p.header("transfer-encoding") != ""
	if p.has("auth_request /") && p.without("auth_request /").nginx.status != 413 && p.agreesWithout(limit) {
		return true
	}
	isCut := isChunked && !slices.ContainsFunc(p.router.arrivals, func(got *arrival) bool { return len(got.body) > 1024 })
	if isCut && (p.router.status == 413 && p.nginx.status == 413 || p.agreesWithout(limit)) {
		return true
	}
	return !p.isGuardWeaker() && p.has("error_page") && p.without("error_page").nginx.status == 413
}

func isSentOnce(p *pair) bool {
	isRepeatable := p.body == "" && !slices.Contains([]string{"POST", "PUT", "DELETE"}, p.method) && !p.has("proxy_method")
	mayIntercept := p.has("_intercept_errors on") && p.has("@other;")
	return !isRepeatable && mayIntercept && p.router.status >= 400 &&
		p.agreesWithout("proxy_intercept_errors on", "grpc_intercept_errors on")
}

func isConditionIgnored(p *pair) bool {
	isConditional := slices.ContainsFunc(p.headers, func(it string) bool { return strings.HasPrefix(it, "If-") || strings.HasPrefix(it, "Range") })
	switch theirs, ours := p.nginx.status, p.router.status; {
	case !isConditional:
		return false
	case theirs == 416 && ours == 416:
		return p.has("add_header") || p.has("expires")
	case theirs == 206 && ours == 200 && strings.Contains(p.header("range"), ","):
		return true
	case theirs == 200 && ours == 206 && p.header("if-range") == modified && p.nginx.headers["last-modified"] == "":
		return p.has(`add_header Last-Modified ""`)
	case theirs == 200 && p.nginx.headers["content-encoding"] != "" && (ours == 206 || ours == 416):
		return true
	}
	return slices.Contains([]int{206, 304, 412, 416}, p.nginx.status) && p.router.status == 200 &&
		(p.router.headers["etag"] == "" || p.has("=200"))
}

func isPrecompressedAnyway(p *pair) bool {
	hasOnlyCompressed := p.has("gzip_static on") && strings.Contains(unescaped(p.path()), "only.js")
	isPartOfCompressed := p.has("gzip_static on") && p.router.status == 206 && p.router.headers["content-encoding"] != ""
	return (hasOnlyCompressed || isPartOfCompressed) && p.header("accept-encoding") != "" && (p.header("via") != "" || p.version == "1.0")
}

func isDroppedLengthTested(p *pair) bool {
	const test = "if ($content_length)"
	return p.body != "" && p.has(test) && p.has("error_page") && p.agreesWithout(test)
}

// nginx holds the length of a body that it will not send against the limit of an error page's location.
func isDroppedLengthLimited(p *pair) bool {
	const limit = "client_max_body_size 1k"
	if len(p.body) <= 1024 || p.nginx.status != 413 || !p.has(limit) || !p.has("error_page") {
		return false
	}
	first := p.without("error_page").nginx.status
	return first >= 400 && first != 413 && p.agreesWithout(limit)
}

func isClientUnknown(p *pair) bool {
	isUnknown := p.from == "127.0.0.2" && p.header("x-forwarded-for") == "unknown" && p.has("real_ip_header X-Forwarded-For")
	return isUnknown && !p.isGuardWeaker()
}

// A request that `deny` turns away uses up nothing of that location's limit. Its error page may then count it.
func isCountedAfterDeny(p *pair) bool {
	if p.repeat == 0 || !p.has(rateLimit) || !p.has("deny ") {
		return false
	}
	isDenied := func(got *outcome) bool { return got.status == 403 && !got.isServed() }
	if isDenied(p.without(rateLimit).nginx) && p.agreesWithout(rateLimit) {
		return true
	}
	return p.has("error_page") && isDenied(p.without(rateLimit, "error_page").nginx)
}

func isLimitPageGuarded(p *pair) bool {
	if p.repeat == 0 || !p.has(rateLimit) || !p.has("auth_request /") || !p.has("error_page") {
		return false
	}
	bare := p.without("error_page").nginx
	isLimited := (bare.status == 429 || bare.status == 503) && len(bare.arrivals) == 0
	return isLimited && (!p.isGuardWeaker() || p.hasOnlyAskedForAuth())
}

// An auth request can end at an ordinary upstream, by its location or by an error page. That does not serve the client.
func (p *pair) hasOnlyAskedForAuth() bool {
	if p.router.status < 400 || len(p.router.arrivals) != 1 {
		return false
	}
	isSame := func(got *arrival) bool { return got.target == p.router.arrivals[0].target }
	return slices.ContainsFunc(p.without(rateLimit).nginx.arrivals, isSame) &&
		!slices.ContainsFunc(p.without(rateLimit, "auth_request /").nginx.arrivals, isSame)
}

const rateLimit = "limit_req zone"

// says tells whether the router has explained an error with these words. A reply to HEAD cannot show that.
func (p *pair) says(words string) bool {
	return strings.Contains(p.router.body, words) || p.method == "HEAD" && p.router.headers["x-content-type-options"] != ""
}

func (o *outcome) isServed() bool {
	return strings.HasPrefix(o.body, "file ") || slices.ContainsFunc(o.arrivals, func(got *arrival) bool { return got.service != "auth" })
}

// isGuardWeaker tells whether the router has served a request that nginx has not.
func (p *pair) isGuardWeaker() bool {
	return p.router.isServed() && !p.nginx.isServed()
}
