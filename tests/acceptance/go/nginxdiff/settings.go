package main

// settings adds inherited directives to a block, each kind with this chance in a hundred.
func (f *file) settings(to *node, inside *scope, percent int) {
	maybe := func(feature string, weight int, texts ...string) {
		if (feature == "" || f.uses[feature]) && f.chance(percent*weight/100) {
			to.add(line(f.pick(texts...)))
		}
	}
	if f.uses["access"] && f.chance(percent*2) {
		to.add(f.accessRules()...)
	}
	if f.uses["auth"] && f.chance(percent*2) {
		to.add(line("auth_request", f.pick("/auth", "/auth", "/auth", "off")))
		if f.chance(60) {
			to.add(authVariables()...)
		}
	}
	for range 2 {
		if f.uses["headers"] && f.chance(percent*2) {
			to.add(f.addHeader(inside))
		}
		if f.uses["headers"] && f.chance(percent*2) {
			to.add(f.setHeader(inside, to))
		}
		if f.uses["errors"] && f.chance(percent*2) {
			to.add(f.errorPage())
		}
	}
	maybe("errors", 200, "proxy_intercept_errors on", "proxy_intercept_errors on", "proxy_intercept_errors off")
	maybe("limits", 200, "limit_req zone=rate", "limit_req zone=rate burst=1 nodelay", "limit_req zone=rate burst=1 delay=1")
	maybe("limits", 100, "limit_req_status 429")
	maybe("limits", 60, "limit_conn open 4")
	maybe("limits", 60, "limit_conn_status 429")
	maybe("limits", 100, "client_max_body_size 1k", "client_max_body_size 0", "client_max_body_size 1M")
	maybe("files", 250, "root site", "root site/a")
	maybe("files", 100, "index start.htm index.html", "index app.js", "index missing.html")
	maybe("files", 100, "gzip_static on", "gzip_static always", "gzip_static off")
	maybe("replies", 100, "default_type application/x-own", "default_type text/plain")
	maybe("replies", 150, "charset utf-8", "charset utf-8", "charset off")
	maybe("replies", 50, "charset_types text/css application/json", "charset_types *")
	if f.uses["replies"] && f.chance(percent/2) {
		to.add(block("types", line("text/x-script js CSS"), line("text/html htm")))
	}
	maybe("replies", 100, "expires 1h", "expires -1", "expires max", "expires epoch", "expires off", "expires 0", "expires 1d12h")
	maybe("replies", 100, "proxy_hide_header X-Up", "proxy_hide_header Set-Cookie", "proxy_hide_header Cache-Control")
	maybe("replies", 50, "proxy_pass_header Server", "proxy_pass_header X-Up")
	maybe("replies", 150,
		"proxy_redirect off", "proxy_redirect http://elsewhere.test/ /mirror/", `proxy_redirect ~*^http://ELSE[^/]+(/.*)$ https://$host$1`)
	maybe("replies", 120, "proxy_cookie_path /v/ /app/", "proxy_cookie_path / /a/", `proxy_cookie_path ~*^/V(.*) /b$1`, "proxy_cookie_path off")
	maybe("replies", 120,
		"proxy_cookie_domain inner.test $host", "proxy_cookie_domain .INNER.test .one.test", `proxy_cookie_domain ~^\.?(\w+)\.TEST$ $1.example`,
		"proxy_cookie_domain off")
	maybe("gzip", 400, "gzip on", "gzip on", "gzip off")
	maybe("gzip", 250, "gzip_types application/javascript text/css", "gzip_types text/plain application/json", "gzip_types *")
	maybe("gzip", 100, "gzip_min_length 1", "gzip_min_length 1k")
	maybe("headers", 30, "proxy_method POST", "proxy_method PUT")
	maybe("headers", 30, "proxy_pass_request_body off", "proxy_pass_request_body on")
	maybe("headers", 30, "proxy_pass_request_headers off")
	maybe("", 15, "proxy_http_version 1.1", "proxy_http_version 1.0")
	maybe("", 15, "proxy_connect_timeout 9", "proxy_send_timeout 9s", "proxy_read_timeout 1m", "client_body_timeout 9000ms")
	maybe("", 10, "proxy_next_upstream error timeout", "proxy_next_upstream off")
	maybe("", 10, "access_log off")
}

func (f *file) accessRules() []*node {
	var rules []*node
	for range f.upTo(2) {
		rules = append(rules, line(f.pick("allow", "allow", "deny"), f.pick("127.0.0.1", "127.0.0.2/31", "10.0.0.0/8", "10.2.0.1", "::1")))
	}
	if f.chance(65) {
		rules = append(rules, line(f.pick("deny", "deny", "deny", "allow"), "all"))
	}
	return rules
}

func (f *file) addHeader(inside *scope) *node {
	always := f.pick("", "always")
	if f.chance(12) {
		return line("add_header", f.pick("Cache-Control no-store", `ETag ""`, `Last-Modified ""`, "X-Up more", "Set-Cookie own=1"), always)
	}
	return line("add_header", f.pick("X-Added", "X-Also"), f.value(inside), always)
}

func (f *file) setHeader(inside *scope, to *node) *node {
	if f.chance(35) && !to.has("proxy_set_header") {
		return line("proxy_set_header", f.pick(
			"Host $host", "Host $http_host", "Host $proxy_host", "Host fixed.test", "X-Forwarded-For $proxy_add_x_forwarded_for",
			`X-Key ""`, `Connection ""`, "X-Id $request_id", "X-Via $proxy_host", "Cookie $cookie_sid", `Accept-Encoding ""`,
		))
	}
	return line("proxy_set_header", f.pick("X-Set", "X-User"), f.value(inside))
}

func (f *file) errorPage() *node {
	codes := f.pick("404", "403", "401", "401 403", "502", "500 502 503", "404 405 410", "429 503")
	target := f.pick("/page.html", "/page.html", "@other", "@other", "/b/x?from=$uri", "https://elsewhere.test/in?to=$request_uri", "/missing")
	if f.uses["auth"] && f.chance(25) {
		codes, target = "401", "$sign_in"
	}
	return line("error_page", codes, f.pick("", "", "", "=", "=", "=200", "=503", "=302", "=307"), target)
}
